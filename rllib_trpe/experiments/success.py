"""Which episodes of an evaluation count as successes."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rllib_trpe.envs import BatchedEnv
from rllib_trpe.errors import InputError
from rllib_trpe.sampling.episodes import Episodes
from rllib_trpe.sampling.rollout import RolloutObserver, Transition
from rllib_trpe.settings import Number

SuccessRule = Literal["auto", "info", "positive_reward", "terminated", "truncated"] | Number


class EpisodeOutcomes(NamedTuple):
    """Each array is [episodes]."""

    team_returns: NDArray[np.float64]
    has_positive_reward: NDArray[np.bool_]
    has_negative_reward: NDArray[np.bool_]
    is_terminated: NDArray[np.bool_]
    reported: list[dict[str, bool]]
    """What `update_reported` made of each episode's infos. Empty if there were none."""

    @classmethod
    def from_batch(cls, episodes: Episodes, reported: list[dict[str, bool]]) -> EpisodeOutcomes:
        rewards = episodes.rewards
        has_acted = episodes.acting.any(axis=-1)
        return cls(
            rewards.sum(axis=(0, 2)),
            (rewards > 0).any(axis=(0, 2)),
            (rewards < 0).any(axis=(0, 2)),
            (episodes.terminated | ~has_acted).all(axis=0),
            reported,
        )


def update_reported(reported: dict[str, bool], infos: Iterable[Mapping[str, Any]]) -> None:
    """Add one step's infos. `is_success` counts as last reported, and `success` at any step."""
    infos = list(infos)
    for key in "is_success", "success":
        if flags := [bool(np.any(info[key])) for info in infos if key in info]:
            reported[key] = any(flags) or (key == "success" and reported.get(key, False))


class SuccessObserver(RolloutObserver):
    """Collects, for each episode, what its infos say of success."""

    def __init__(self, env: BatchedEnv) -> None:
        self._env = env
        self.reported: list[dict[str, bool]] = []

    def before_reset(self, episode_count: int) -> None:
        self._first_index = len(self.reported)
        self.reported += [{} for _ in range(episode_count)]

    def on_step(self, transition: Transition) -> None:
        env, acted_mask = self._env, transition.acted_mask
        for index in acted_mask.any(axis=0).nonzero()[0].tolist():
            agents = (env.agents[agent] for agent in acted_mask[:, index].nonzero()[0].tolist())
            infos = (env.get_agent_info(agent, index) for agent in agents)
            update_reported(self.reported[self._first_index + index], infos)


def judge_episodes(outcomes: EpisodeOutcomes, rule: Any) -> tuple[NDArray[np.bool_], str]:
    """Return which episodes succeeded under a `SuccessRule`, and that rule in words."""
    key = next(
        (k for k in ("is_success", "success") if any(k in r for r in outcomes.reported)), None
    )
    if rule == "auto":
        has_only_costs = (
            outcomes.has_negative_reward.any() and not outcomes.has_positive_reward.any()
        )
        rule = "info" if key else "terminated" if has_only_costs else "positive_reward"
    match rule:
        case "info" if key is None:
            raise InputError("'success' is info, but no info has 'is_success' or 'success'.")
        case "info":
            time = "at its end" if key == "is_success" else "at any step"
            flags = [reported.get(key or "", False) for reported in outcomes.reported]
            return np.array(flags), f"info[{key!r}] is true {time}"
        case "positive_reward":
            return outcomes.has_positive_reward, "an agent gets a positive reward"
        case "terminated":
            return outcomes.is_terminated, "it terminates, and is not truncated"
        case "truncated":
            return ~outcomes.is_terminated, "it lasts until it is truncated"
    return outcomes.team_returns >= rule, f"the team's return is {rule:g} or more"
