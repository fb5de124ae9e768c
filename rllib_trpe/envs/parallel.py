"""A batched environment behind PettingZoo's parallel API."""

from typing import Any

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from rllib_trpe.envs.batched import BatchedEnv, PerAgent, advance_masks, get_initial_mask
from rllib_trpe.errors import InputError, make_unknown_name_error
from rllib_trpe.spaces import Layout

type ByAgent = dict[str, Any]


class BatchOfOne(ParallelEnv):
    """One episode at a time of a `BatchedEnv`, truncated at its horizon."""

    def __init__(self, batched: BatchedEnv, render_mode: str | None = None) -> None:
        modes = ["rgb_array"]
        if render_mode not in (None, *modes):
            raise make_unknown_name_error("render_mode", render_mode, modes)
        self.metadata = {"name": type(batched).__name__, "render_modes": modes, "render_fps": 8}
        self.batched = batched
        self.render_mode = render_mode
        self.possible_agents = list(batched.agents)
        self.agents: list[str] = []
        self.horizon = batched.horizon
        self.np_random = np.random.default_rng()  # Some of SuperSuit's wrappers draw from it.
        self._layouts = [Layout(batched.observation_spaces[agent]) for agent in batched.agents]

    def observation_space(self, agent: str) -> Space[Any]:
        return self.batched.observation_spaces[agent]

    def action_space(self, agent: str) -> Space[Any]:
        return self.batched.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        if seed is not None:
            self.np_random = np.random.default_rng(seed)
        observations = self.batched.reset(1, self.np_random)
        self._time, self._active_mask = 0, get_initial_mask(self.batched, 1)
        self._terminated = np.zeros_like(self._active_mask)
        self.agents = list(self._select_agents(self._active_mask))
        return self._observe(observations, self._select_agents(self._active_mask))

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        if not self.agents:
            raise InputError("no episode is running: call reset() first.")
        step = self.batched.step(
            [self._read_action(a, actions)[None] for a in self.possible_agents]
        )
        self._time += 1
        acted_mask = self._active_mask
        self._active_mask, self._terminated = advance_masks(
            self.batched, step, acted_mask, self._terminated
        )
        is_cut = self._time == self.horizon
        reported = self._select_agents(acted_mask | (self._active_mask & (not is_cut)))
        has_left = acted_mask & ~self._active_mask
        terminated = has_left & self._terminated
        truncated = (has_left & ~terminated) | is_cut
        self.agents = [] if is_cut else list(self._select_agents(self._active_mask))
        # A team's reward may also go to an agent that has left.
        rewarded = reported | self._select_agents(np.asarray(step.rewards) != 0)
        observations, infos = self._observe(step.observations, reported)
        return (
            observations,
            {agent: float(step.rewards[index][0]) for agent, index in rewarded.items()},
            {agent: bool(terminated[index, 0]) for agent, index in reported.items()},
            {agent: bool(truncated[index, 0]) for agent, index in reported.items()},
            infos,
        )

    def state(self) -> NDArray[Any]:
        if type(self.batched).state is BatchedEnv.state:
            return super().state()  # Raises NotImplementedError, as PettingZoo's tools expect.
        return np.array(self.batched.state()[0])

    def render(self) -> NDArray[np.uint8] | None:
        return self.batched.render() if self.render_mode else None

    def close(self) -> None:
        self.batched.close()

    def _select_agents(self, mask: NDArray[np.bool_]) -> dict[str, int]:
        """Return the index of each agent for which `mask` [agents, 1] is set."""
        return {self.possible_agents[index]: index for index in mask[:, 0].nonzero()[0].tolist()}

    def _observe(self, observations: PerAgent, agents: dict[str, int]) -> tuple[ByAgent, ByAgent]:
        return (
            {
                a: self._layouts[i].unflatten(np.asarray(observations[i][0]))
                for a, i in agents.items()
            },
            {agent: self.batched.get_agent_info(agent, 0) for agent in agents},
        )

    def _read_action(self, agent: str, actions: ByAgent) -> NDArray[Any]:
        space = self.action_space(agent)
        if agent not in self.agents:  # A batched environment takes one for every agent.
            layout = Layout(space)
            return layout.unflatten(np.clip(0, layout.low, layout.high))
        if agent not in actions or not space.contains(actions[agent]):
            raise InputError(f"{agent} needs an action in {space}, got {actions.get(agent)!r}.")
        return np.asarray(actions[agent])
