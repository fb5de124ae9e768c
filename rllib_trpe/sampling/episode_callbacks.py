"""RLlib's per-episode callbacks on episodes that run as one batch."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode

from rllib_trpe.envs.batched import BatchedEnv, PerAgent
from rllib_trpe.sampling.agent_dicts import AgentDictEncoder
from rllib_trpe.sampling.rollout import RolloutObserver, Transition
from rllib_trpe.spaces import Layout

EPISODE_EVENTS = ("on_episode_created", "on_episode_start", "on_episode_step", "on_episode_end")


class EpisodeCallbackObserver(RolloutObserver):
    """Builds a `MultiAgentEpisode` step by step for each episode, which is slow.

    Observations, infos and agent ids are the environment's own. Actions are as the policies sampled
    them, before any scaling, as in RLlib.

    Args:
        emit: Calls the callbacks of one of `EPISODE_EVENTS` with keyword arguments.
    """

    def __init__(
        self, env: BatchedEnv, agent_to_policy: dict[str, str], emit: Callable[..., None]
    ) -> None:
        self._env, self._emit = env, emit
        self._agent_ids = [env.id_of(agent) for agent in env.agents]
        self._module_ids = dict(zip(self._agent_ids, agent_to_policy.values(), strict=True))
        self._layouts = [Layout(env.observation_spaces[agent]) for agent in env.agents]

    def before_reset(self, episode_count: int) -> None:
        self._episodes = [
            MultiAgentEpisode(agent_module_ids=dict(self._module_ids)) for _ in range(episode_count)
        ]
        self._encoders = [
            AgentDictEncoder(self._agent_ids, index, partial(self._observe, index))
            for index in range(episode_count)
        ]
        for index, episode in enumerate(self._episodes):
            self._emit("on_episode_created", episode=episode, env_index=index)

    def on_reset(self, observations: PerAgent, active_mask: NDArray[np.bool_]) -> None:
        for index, episode in enumerate(self._episodes):
            by_agent, infos = self._encoders[index].encode_reset(observations, active_mask)
            episode.add_env_reset(observations=by_agent, infos=infos)
            self._emit("on_episode_start", episode=episode, env_index=index)

    def on_step(self, transition: Transition) -> None:
        for index in transition.acted_mask.any(axis=0).nonzero()[0].tolist():
            episode, encoder = self._episodes[index], self._encoders[index]
            observations, rewards, terminations, truncations, infos = encoder.encode_step(
                transition
            )
            episode.add_env_step(
                observations,
                encoder.encode_actions(transition),
                rewards,
                infos,
                terminateds=terminations,
                truncateds=truncations,
            )
            self._emit("on_episode_step", episode=episode, env_index=index)
            if episode.is_done:
                self._emit(
                    "on_episode_end", episode=episode, env_index=index, prev_episode_chunks=[]
                )

    def _observe(self, episode_index: int, agent: int, row: Any) -> tuple[Any, dict[str, Any]]:
        info = self._env.get_agent_info(self._env.agents[agent], episode_index)
        # The environment may reuse the dictionary.
        return self._layouts[agent].unflatten(np.asarray(row)), copy.copy(info)
