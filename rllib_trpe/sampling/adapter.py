"""A user's PettingZoo environment behind the batched interface."""

import copy
from collections.abc import Hashable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from rllib_trpe.envs.batched import BatchedEnv, PerAgent, Step
from rllib_trpe.errors import InputError, format_exception, prefix_errors, wrap_user_errors
from rllib_trpe.policies.distributions import Categorical, distribution_for
from rllib_trpe.sampling.checked import CheckedEnv
from rllib_trpe.sampling.instances import EnvInstance, EnvInstances
from rllib_trpe.sampling.isolation import are_isolated
from rllib_trpe.sampling.streams import fork_global_rng
from rllib_trpe.spaces import MASK, Layout, WithInfoMask

type ByAgent = Mapping[Any, Any]


class PettingZooBatch(BatchedEnv):
    """One instance of a `ParallelEnv` per episode. An agent's name is its id as text.

    Args:
        max_episode_length: The config's `horizon`.
    """

    acting: NDArray[np.bool_]
    is_vectorised = False
    batch_episode_count = 1
    """How many episodes the runner samples per batch."""

    def __init__(self, instances: EnvInstances, max_episode_length: int | None = None) -> None:
        self.instances, self._max_episode_length = instances, max_episode_length
        first = instances.instances[0].parallel_env
        self._running = [first]
        if not hasattr(first, "possible_agents"):
            raise InputError(
                f"{type(first.unwrapped).__name__} has no 'possible_agents'. Set it to the ids of "
                "all agents that can appear, so that each can be given a policy."
            )
        self._ids = list(first.possible_agents)
        self._index_of = {agent: index for index, agent in enumerate(self._ids)}
        self.agents = [str(agent) for agent in self._ids]
        if not self.agents or len(set(self.agents)) < len(self.agents):
            raise InputError(
                f"the environment's possible_agents must name each agent once, not {self._ids}."
            )
        self.observation_spaces, self.action_spaces, self._layouts = {}, {}, []
        masks = _info_masks(first)
        for name, agent in zip(self.agents, self._ids, strict=True):
            with prefix_errors(name), wrap_user_errors("asking for its spaces raised"):
                space = first.observation_space(agent)
                if agent in masks and not Layout(space).mask_size:
                    space = WithInfoMask.of(space, masks[agent])
                self._layouts.append(Layout(space))
                self.observation_spaces[name] = space
                self.action_spaces[name] = first.action_space(agent)

    @cached_property
    def envs(self) -> list[Any]:
        """No instance is created afterwards: it would miss what a callback does to these."""
        instances = self.instances
        count = self.reserve_episodes(max(self.batch_episode_count, len(instances.instances)))
        instances.max_count = count
        return [instance.user_env for instance in instances.instances[:count]]

    def reserve_episodes(self, episode_count: int) -> int:
        return self.instances.reserve(episode_count, self._are_isolated)

    def reset(self, episodes: int, rng: np.random.Generator) -> PerAgent:
        if (available_count := self.reserve_episodes(episodes)) < episodes:
            raise InputError(f"cannot run {episodes} episodes at once, only {available_count}.")
        self._running = [instance.parallel_env for instance in self.instances.instances]
        # An agent that has not joined yet needs some observation in its space.
        self._seen = [
            np.tile(np.clip(0, own.low, own.high), (episodes, 1)) for own in self._layouts
        ]
        self._infos: list[ByAgent] = [{}] * episodes
        self._waiting: list[list[int]] = [[]] * episodes
        self._stepped, self._states = list(range(episodes)), [np.empty(0)] * episodes
        self.acting = np.zeros((len(self.agents), episodes), bool)
        for episode, seed in enumerate(rng.integers(2**31, size=episodes).tolist()):
            outcome = self._running[episode].reset(seed=seed)
            if not isinstance(outcome, tuple) or len(outcome) != 2:
                raise InputError("reset() must return the observations and the infos.")
            self._take_in(episode, *outcome, {}, {})
            if not self._waiting[episode]:
                raise InputError("no agent is in the episode after reset().")
        return self._seen

    def step(self, actions: PerAgent) -> Step:
        rewards, terminated = np.zeros(self.acting.shape), np.zeros(self.acting.shape, bool)
        self.acting = np.zeros(self.acting.shape, bool)
        self._stepped = [episode for episode, waiting in enumerate(self._waiting) if waiting]
        for episode in self._stepped:
            acted = self._waiting[episode]
            own = {self._ids[index]: actions[index][episode] for index in acted}
            try:
                seen, rewards_by_id, terminations, truncations, infos = self._running[episode].step(
                    own
                )
            except Exception as error:
                shown = ", ".join(f"{self.agents[i]} {actions[i][episode]}" for i in acted)
                raise InputError(
                    f"the environment raised {format_exception(error)} (the actions were: {shown})"
                ) from error
            self._take_in(episode, seen, infos, terminations, truncations)
            try:
                rewards[:, episode] = [rewards_by_id.get(agent, 0.0) for agent in self._ids]
            except AttributeError, TypeError, ValueError:
                rewards[:, episode] = self._read_rewards(rewards_by_id)
            if self._waiting[episode] != acted:
                for index in set(acted).difference(self._waiting[episode]):
                    agent = self._ids[index]
                    terminated[index, episode] = terminations.get(agent) or not truncations.get(
                        agent
                    )
        return Step(self._seen, rewards, terminated)

    def state(self) -> NDArray[np.float64]:
        with wrap_user_errors("'state_from' is 'state', but the environment's state() raised"):
            for episode in self._stepped:
                self._states[episode] = np.array(self._running[episode].state(), float)
            return np.array(self._states)

    def id_of(self, agent: str) -> Hashable:
        return self._ids[self.agents.index(agent)]

    def get_agent_info(self, agent: str, episode_index: int) -> dict[str, Any]:
        return self._infos[episode_index].get(self.id_of(agent)) or {}

    def render(self) -> NDArray[np.uint8]:
        frame = self._running[0].render()
        if not isinstance(frame, np.ndarray):
            raise InputError(
                "the environment gave no image. Set render_mode: rgb_array in env_config."
            )
        return frame

    def close(self) -> None:
        self.instances.close()

    def _are_isolated(self, *instances: EnvInstance) -> bool | None:
        first, second = copy.copy(self), copy.copy(self)
        for env, instance in zip((first, second), instances, strict=True):
            env.instances = EnvInstances(instance, lambda _: instances[0], max_count=1)
        return are_isolated(
            CheckedEnv(first), CheckedEnv(second), self._max_episode_length or self.horizon
        )

    def _read_rewards(self, rewards: Any) -> list[float]:
        """Accept arrays and tensors that hold one number, and name the agent of any other."""
        if not isinstance(rewards, Mapping):
            raise InputError(f"the rewards are {rewards!r}, not a dictionary by agent.")
        numbers = []
        for agent in self._ids:
            reward = rewards.get(agent, 0.0)
            try:
                numbers.append(float(np.asarray(reward).item()))
            except TypeError, ValueError:
                raise InputError(f"{agent} got the reward {reward!r}, not one number.") from None
        return numbers

    def _take_in(
        self,
        episode: int,
        seen: ByAgent,
        infos: ByAgent,
        terminations: ByAgent,
        truncations: ByAgent,
    ) -> None:
        """Note what one copy's agents observe, and which of them act next."""
        self._infos[episode] = infos
        waiting = self._waiting[episode] = []
        live = set(getattr(self._running[episode], "agents", seen))
        if strangers := live - self._index_of.keys():
            raise InputError(f"{strangers.pop()} is not among the environment's possible_agents.")
        for index, agent in enumerate(self._ids):
            acts = agent in live and not (terminations.get(agent) or truncations.get(agent))
            if acts:
                waiting.append(index)
                self.acting[index, episode] = True
                if agent not in seen:
                    raise InputError(f"{agent} is in the episode but got no observation.")
            elif seen.get(agent) is None:
                continue
            layout, info = self._layouts[index], infos.get(agent)
            if not acts and not truncations.get(agent):
                with suppress(InputError):  # Nothing learns from it, and some fill it with junk.
                    flat = layout.flatten(seen[agent], info)
                    self._seen[index][episode] = layout.checked(flat[None]).ravel()
                continue
            try:  # `located` would cost more than the rest of this loop.
                self._seen[index][episode] = layout.flatten(seen[agent], info)
                if info and not layout.mask_size and info.get(MASK) is not None:
                    raise InputError("has an action mask in `info`, but had none at the start.")
            except InputError as error:
                raise InputError(f"{agent} {error}") from None


def _info_masks(env: ParallelEnv) -> dict[Any, Any]:
    """An example of each agent's action mask, if a reset or a first step shows any in `info`."""
    masks: dict[Any, Any] = {}

    def note(infos: ByAgent) -> None:
        for agent in env.possible_agents:
            if (mask := (infos.get(agent) or {}).get(MASK)) is not None:
                masks[agent] = mask

    # Any fault here will recur in training, which reports it with its step.
    with suppress(Exception), fork_global_rng():
        seen, infos = env.reset(seed=0)
        note(infos)
        if not masks and not any(isinstance(own, Mapping) and MASK in own for own in seen.values()):
            note(env.step({agent: _some_action(env, agent) for agent in seen})[-1])
    if masks:  # An agent that joins later has one too.
        for agent in set(env.possible_agents) - masks.keys():
            if isinstance(family := distribution_for(env.action_space(agent)), Categorical):
                masks[agent] = np.ones(family.size)
    return masks


def _some_action(env: ParallelEnv, agent: Any) -> Any:
    family = distribution_for(env.action_space(agent))
    return family.for_env(family.idle[None])[0]
