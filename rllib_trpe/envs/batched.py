"""An environment that runs many episodes side by side."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from rllib_trpe.envs.vector_api import VectorEnvApi
from rllib_trpe.errors import InputError

# One [episodes, ...] array per agent, in the order of `agents`. One stacked array is fastest.
type PerAgent = Sequence[NDArray[Any]] | NDArray[Any]


class Step(NamedTuple):
    """What follows one action of every agent in every episode."""

    observations: PerAgent
    rewards: NDArray[np.floating]
    """[agents, episodes]."""
    terminated: NDArray[np.bool_] | None = None
    """[episodes], or [agents, episodes] where `acting` is set. None: nothing terminates here."""
    truncated: NDArray[np.bool_] | None = None
    """[episodes], for a cut before the horizon. Unused where `acting` is set."""


class BatchedEnv(VectorEnvApi, ABC):
    """The rules of an environment, written once over a batch of episodes.

    The caller stops at the horizon, and ignores what an episode returns after its end, which must
    still lie in the spaces. An observation of a Dict or a Tuple is given flat.
    """

    agents: Sequence[str]
    observation_spaces: dict[str, Space[Any]]
    action_spaces: dict[str, Space[Any]]
    horizon: int | None = None
    """Steps per episode, unless the algorithm's settings say otherwise."""
    longest: int = 10_000
    """Without a horizon, an episode that outlasts this is an error."""
    state_features: Sequence[int] | Mapping[str, Sequence[int]] | None = None
    """The components of an observation that entropy is counted over, or each agent's. None: all."""
    bins: int | None = None
    """Bins per counted component, unless the algorithm's settings say otherwise."""
    acting: NDArray[np.bool_] | None = None
    """For agents that leave or join: who acts next, [agents, episodes], set by `reset` and `step`.
    An episode then ends when nobody does."""
    side_by_side: int = 4096
    """The most episodes that one `reset` is asked for."""
    is_vectorised: bool = True
    """Whether a step of many episodes costs little more than a step of one."""

    @abstractmethod
    def reset(self, episodes: int, rng: np.random.Generator) -> PerAgent:
        """Start `episodes` episodes, which draw all their randomness from `rng`."""

    @abstractmethod
    def step(self, actions: PerAgent) -> Step:
        """Move every agent in every episode."""

    def reserve_episodes(self, episode_count: int) -> int:
        """Prepare to run up to `episode_count` episodes at once, and return how many can be."""
        return min(episode_count, self.side_by_side)

    def state(self) -> NDArray[Any]:
        """The whole state of each episode now, [episodes, ...]."""
        raise InputError(f"'state_from' is 'state', but {type(self).__name__} has no state().")

    def id_of(self, agent: str) -> Hashable:
        """The agent's id in the user's own code, which need not be a string."""
        return agent

    def get_agent_info(self, agent: str, episode_index: int) -> dict[str, Any]:
        """Return the agent's latest `info` in one of the running episodes."""
        return {}

    def render(self) -> NDArray[np.uint8]:
        """The first episode now, as an RGB image [height, width, 3]."""
        raise InputError(f"{type(self).__name__} cannot be rendered.")

    def close(self) -> None:
        """Release what the environment holds."""


def advance_masks(
    env: BatchedEnv, step: Step, active_mask: NDArray[np.bool_], terminated: NDArray[np.bool_]
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return which agents act after `step`, and which have terminated, ignoring the horizon.

    Args:
        active_mask: The agents that acted in `step`, [agents, episodes].
        terminated: The agents that had terminated before it, of the same shape.
    """
    if step.terminated is not None:
        terminated = np.where(active_mask, step.terminated, terminated)
    if env.acting is not None:
        return env.acting & active_mask.any(axis=0), terminated
    has_ended = terminated if step.truncated is None else terminated | step.truncated
    return active_mask & ~has_ended, terminated


def get_initial_mask(env: BatchedEnv, episode_count: int) -> NDArray[np.bool_]:
    """Return which agents act first after a reset, [agents, episodes]."""
    if env.acting is None:
        return np.ones((len(env.agents), episode_count), bool)
    return env.acting.copy()
