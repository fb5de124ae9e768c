"""A batch of whole episodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass
class Episodes:
    """Episodes side by side. What an array holds where its agent is absent means nothing."""

    agents: Sequence[str]
    observations: Sequence[NDArray[Any]]
    """Per agent, [episodes, time + 1, ...]."""
    actions: Sequence[NDArray[Any]]
    """Per agent, [episodes, time, ...], as the policy drew them."""
    rewards: NDArray[np.float64]
    """[agents, episodes, time], zero after an episode's end."""
    acting: NDArray[np.bool_]
    """Whether each agent took an action at each time, [agents, episodes, time]."""
    terminated: NDArray[np.bool_]
    """[agents, episodes]. The other agents were truncated."""
    states: NDArray[Any] | None = None
    """The environment's `state()`, [episodes, time + 1, ...], if it was asked for."""
    gains: NDArray[np.float64] | None = None
    """What each state adds to the objective, from `EntropyObjectiveCallback`."""

    def __post_init__(self) -> None:
        self.lengths: NDArray[np.int64] = self.acting.any(axis=0).sum(axis=-1)

    def __len__(self) -> int:
        return len(self.lengths)

    def one(self, index: int) -> Episodes:
        """A copy of one of them, unscored."""
        own = [index]
        return Episodes(
            self.agents,
            [seen[own] for seen in self.observations],
            [taken[own] for taken in self.actions],
            self.rewards[:, own],
            self.acting[:, own],
            self.terminated[:, own],
            None if self.states is None else self.states[own],
        )

    def env_steps(self) -> int:
        return int(self.lengths.sum())

    def agent_steps(self) -> int:
        return int(self.acting.sum())


def concatenate(parts: Sequence[Episodes]) -> Episodes:
    """One batch from several, padded to the longest."""
    if len(parts) == 1:
        return parts[0]

    def join(arrays: Sequence[Any], axis: int, mode: Any) -> Any:
        if arrays[0] is None:
            return None
        longest = max(array.shape[axis + 1] for array in arrays)
        padded = []
        for array in arrays:
            widths = np.zeros((array.ndim, 2), int)
            widths[axis + 1, 1] = longest - array.shape[axis + 1]
            padded.append(np.pad(array, widths, mode) if widths.any() else array)
        return np.concatenate(padded, axis)

    agents = range(len(parts[0].agents))
    return Episodes(
        parts[0].agents,
        [join([part.observations[agent] for part in parts], 0, "edge") for agent in agents],
        [join([part.actions[agent] for part in parts], 0, "edge") for agent in agents],
        join([part.rewards for part in parts], 1, "constant"),
        join([part.acting for part in parts], 1, "constant"),
        np.concatenate([part.terminated for part in parts], 1),
        join([part.states for part in parts], 0, "edge"),
        join([part.gains for part in parts], 1, "constant"),
    )
