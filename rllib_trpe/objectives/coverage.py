"""Coverage: Σ ln count over the cells of the state's components and of pairs of them."""

from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rllib_trpe.objectives.counting import earlier_visits
from rllib_trpe.objectives.pools import Mask, Values

MOST_PROJECTIONS = 128
# A cell's key is its projection's number, then 28 bits for each of its two components.
_BITS = 28
_MOST_TOGETHER, _PARTS, _WEIGHT_TOGETHER = 8, 4, 5.0
ABSENT = 1 << _BITS - 1
"""The value of every component of an agent that is not there."""


def pairs_of(components: int) -> NDArray[np.int64]:
    """Pairs of components, [projections, 2]. A single component is paired with itself.

    Where they are too many, the singles and the pairs of nearest neighbours are kept.
    """
    pairs = ((a, a + gap) for gap in range(components) for a in range(components - gap))
    if components > MOST_PROJECTIONS // 2:  # Pairs that do not overlap reach twice as far.
        starts = np.linspace(0, components - 2, min(-(-components // 2), MOST_PROJECTIONS))
        pairs = ((a, a + 1) for a in starts.round().astype(int))
    return np.array(list(islice(pairs, MOST_PROJECTIONS)))


def project(
    states: NDArray[np.int64], sizes: NDArray[np.int64]
) -> tuple[NDArray[np.int64], Values]:
    """From [components, ...] to the keys of their cells, [projections, ...], and the weights.

    A small state gets one more projection: all its components together, each cut into a few parts.
    No pair tells a team that is in a far corner together from agents who were there in turn.

    Args:
        sizes: About how many values each component takes.
    """
    first, second = (states & (1 << _BITS) - 1)[pairs_of(len(states)).T]
    cells, weights = first << _BITS | second, np.ones(len(first))
    if 2 < len(states) <= _MOST_TOGETHER:
        base = 1 << 2 * _BITS // _MOST_TOGETHER
        parts = (states.T * _PARTS // sizes + base // 2).clip(0, base - 1)
        cells = np.append(cells, [(parts @ base ** np.arange(len(states))).T], axis=0)
        weights = np.append(weights, _WEIGHT_TOGETHER)
    return (cells.T | np.arange(len(cells)) << 2 * _BITS).T, weights


class CellCounts:
    """How many episodes have visited each cell. Only cells that were visited are held."""

    def __init__(self, keys: list[int] | None = None, counts: list[float] | None = None) -> None:
        self.keys = np.array(keys or [], np.int64)
        """In rising order."""
        self.counts = np.array(counts or [], float)

    def add(
        self,
        keys: NDArray[np.int64],
        weights: Values,
        present: Mask,
        kept: float = 1.0,
        sampled: int | None = None,
    ) -> Values:
        """Count a batch, and return what each of its states earns, [episodes, time].

        An episode's first visit to a cell earns 1/count, with the whole batch counted, times its
        projection's weight over the cells known there. So a new cell of a small projection, such as
        a door's two, is not drowned by the many new cells of a large one.

        Args:
            keys: From `project`, [projections, episodes, time].
            kept: The share of the earlier counts that remains.
            sampled: How many of the episodes are new. The rest have been counted before.
        """
        # Each cell that an episode enters. Most steps leave most components as they were.
        enters = np.broadcast_to(present, keys.shape).copy()
        enters[..., 1:] &= keys[..., 1:] != keys[..., :-1]
        steps = enters.reshape(len(keys), -1).nonzero()[1]
        visited, cells = np.unique(keys[enters], return_inverse=True)
        is_first = earlier_visits(cells[None] * len(present) + steps // present.shape[1])[0] == 0
        steps, cells = steps[is_first], cells[is_first]

        is_new = steps < present[:sampled].size
        counts = self._raise(visited, np.bincount(cells, is_new), kept)
        starts = self.keys.searchsorted(np.arange(len(keys)) << 2 * _BITS)
        known = np.diff(starts, append=len(self.keys))
        worth = (weights / known)[visited >> 2 * _BITS] / counts.clip(min=1)
        return np.bincount(steps, worth[cells], present.size).astype(float).reshape(present.shape)

    def _raise(self, keys: NDArray[np.int64], by: NDArray[Any], kept: float) -> Values:
        """The new counts of `keys`, which are distinct and in order."""
        places = self.keys.searchsorted(keys)
        is_new = places == self.keys.searchsorted(keys, "right")
        self.keys = np.insert(self.keys, places[is_new], keys[is_new])
        self.counts = np.insert(self.counts * kept, places[is_new], 0)
        places += is_new.cumsum() - is_new
        self.counts[places] += by
        return self.counts[places]
