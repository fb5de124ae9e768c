"""Catching what goes wrong in a user's environment, at the step where it does."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rllib_trpe.envs.batched import BatchedEnv, PerAgent, Step
from rllib_trpe.errors import InputError, prefix_errors, wrap_user_errors
from rllib_trpe.sampling.forwarding import AttributeForwarder
from rllib_trpe.spaces import Layout


class CheckedEnv(AttributeForwarder, BatchedEnv):
    """Also copies what `env` returns, so that it may reuse its arrays."""

    def __init__(self, env: BatchedEnv) -> None:
        self.env = env
        for name in BatchedEnv.__annotations__:
            with wrap_user_errors("the environment is incomplete:"):
                setattr(self, name, getattr(env, name))
        self._layouts = []
        for agent in self.agents:
            with prefix_errors(agent):
                self._layouts.append(Layout(self.observation_spaces[agent]))
        self.forward_attributes_to(env)

    @cached_property
    def unwrapped(self) -> Any:
        return self.env

    @cached_property
    def envs(self) -> list[Any]:
        return self.env.envs

    def reserve_episodes(self, episode_count: int) -> int:
        return self.env.reserve_episodes(episode_count)

    def reset(self, episodes: int, rng: np.random.Generator) -> PerAgent:
        self._time = 0
        return self._watched(lambda: self._observed(self.env.reset(episodes, rng)))

    def step(self, actions: PerAgent) -> Step:
        self._time += 1
        return self._watched(lambda: self._step(actions))

    def state(self) -> NDArray[Any]:
        return self._watched(self.env.state)

    def id_of(self, agent: str) -> Hashable:
        return self.env.id_of(agent)

    def get_agent_info(self, agent: str, episode_index: int) -> dict[str, Any]:
        return self.env.get_agent_info(agent, episode_index)

    def render(self) -> NDArray[np.uint8]:
        return self._watched(self.env.render)

    def close(self) -> None:
        self.env.close()

    def _watched[Result](self, call: Callable[[], Result]) -> Result:
        with prefix_errors(f"step {self._time}"), wrap_user_errors("the environment raised"):
            return call()

    def _step(self, actions: PerAgent) -> Step:
        # The environment may write over the actions too, and the batch keeps them.
        step = self.env.step([own.copy() for own in actions])
        rewards = np.array(step.rewards, float)
        if rewards.shape != (len(self.agents), len(actions[0])):
            raise InputError(f"the rewards have the shape {rewards.shape}, not [agents, episodes].")
        if not np.isfinite(rewards).all():
            agent = self.agents[int(np.isfinite(rewards).all(axis=1).argmin())]
            raise InputError(f"{agent} got a reward that is not finite.")
        return step._replace(observations=self._observed(step.observations), rewards=rewards)

    def _observed(self, observations: PerAgent) -> PerAgent:
        self.acting = None if self.env.acting is None else np.array(self.env.acting, bool)
        checked = []
        for agent, layout, own in zip(self.agents, self._layouts, observations, strict=True):
            try:
                checked.append(layout.checked(own))
            except InputError as error:
                raise InputError(f"{agent} {error}") from None
        return checked
