"""One episode of a batch as the dictionaries by agent that RLlib's episodes are built from."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rllib_trpe.envs.batched import PerAgent
from rllib_trpe.sampling.rollout import Transition

type ByAgent = dict[Any, Any]


class AgentDictEncoder:
    """Follows one episode from its reset.

    RLlib ends an episode once the agents so far are done, and never takes one back. So an agent
    that leaves only falls silent, and is reported as done when the episode is. RLlib then adds the
    rewards that it got meanwhile to its last action's.

    Args:
        agent_ids: The dictionaries' keys, in the order of the batch's agents.
        observe: From an agent's index and its row of the batch to its observation and its `info`.
    """

    def __init__(
        self,
        agent_ids: Sequence[Hashable],
        episode_index: int,
        observe: Callable[[int, Any], tuple[Any, dict[str, Any]]],
    ) -> None:
        self._agent_ids, self._episode_index, self._observe = agent_ids, episode_index, observe
        self._latest: dict[int, tuple[Any, dict[str, Any]]] = {}
        self._participants: dict[int, None] = {}
        """The agents that have acted, as an ordered set."""

    def encode_reset(
        self, observations: PerAgent, active_mask: NDArray[np.bool_]
    ) -> tuple[ByAgent, ByAgent]:
        active = self._list_agents(active_mask)
        self._update_observations(observations, active)
        return self._get_observations(active)

    def encode_actions(self, transition: Transition) -> ByAgent:
        return {
            self._agent_ids[agent]: transition.actions[agent][self._episode_index]
            for agent in self._list_agents(transition.acted_mask)
        }

    def encode_step(self, transition: Transition) -> tuple[ByAgent, ...]:
        """Return the observations, rewards, terminations, truncations and infos."""
        acted, active = map(self._list_agents, (transition.acted_mask, transition.active_mask))
        self._participants |= dict.fromkeys(acted)
        self._update_observations(transition.step.observations, [*dict.fromkeys(acted + active)])
        step_rewards = transition.step.rewards[:, self._episode_index].tolist()
        rewards = {
            self._agent_ids[agent]: step_rewards[agent]
            for agent in self._participants
            if agent in acted or step_rewards[agent]
        }
        terminations: ByAgent = {"__all__": False}
        truncations: ByAgent = {"__all__": False}
        if not active:
            terminated = transition.terminated[:, self._episode_index].tolist()
            terminations = {self._agent_ids[a]: terminated[a] for a in self._participants}
            terminations["__all__"] = all(terminations.values())
            truncations = {agent: not flag for agent, flag in terminations.items()}
        observations, infos = self._get_observations(active or [*self._participants])
        return observations, rewards, terminations, truncations, infos

    def _list_agents(self, mask: NDArray[np.bool_]) -> list[int]:
        return mask[:, self._episode_index].nonzero()[0].tolist()

    def _update_observations(self, observations: PerAgent, agents: list[int]) -> None:
        for agent in agents:
            self._latest[agent] = self._observe(agent, observations[agent][self._episode_index])

    def _get_observations(self, agents: list[int]) -> tuple[ByAgent, ByAgent]:
        return (
            {self._agent_ids[agent]: self._latest[agent][0] for agent in agents},
            {self._agent_ids[agent]: self._latest[agent][1] for agent in agents},
        )
