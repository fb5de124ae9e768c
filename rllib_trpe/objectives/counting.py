"""Counting the states that occur, with no table over those that could."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

# Labels stay below this, so that one fits in an int64 beside a position or another label.
_LABEL_LIMIT = 2**31


def label_tuples(components: Iterable[NDArray[np.integer]]) -> NDArray[np.int64]:
    """One non-negative integer per tuple, equal exactly where all its components are equal.

    Args:
        components: One array per component, all of one shape, which is the result's.
    """
    labels: NDArray[np.int64] | None = None
    for component in components:
        digits = component.astype(np.int64)
        lowest, highest = int(digits.min()), int(digits.max())
        digits -= lowest
        base = highest - lowest + 1
        if base > _LABEL_LIMIT:
            digits, base = _ranks(component), component.size
        labels = digits if labels is None else labels * base + digits
        if labels.max() >= _LABEL_LIMIT:
            labels = _ranks(labels)
    assert labels is not None, "a state needs at least one component"
    return labels


def earlier_visits(states: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each visit, how often its state has occurred before it.

    Args:
        states: Labels from `label_tuples`, [episodes, visits].
    """
    episodes, visits = states.shape
    position = np.arange(visits)
    # With the position in the low bits, a plain sort is stable and says where each came from.
    bits = visits.bit_length()
    keys = np.sort(states << bits | position, axis=-1)
    ordered = keys >> bits

    run_start = np.zeros_like(keys)
    np.multiply(ordered[:, 1:] != ordered[:, :-1], position[1:], out=run_start[:, 1:])
    np.maximum.accumulate(run_start, axis=-1, out=run_start)

    counts = np.empty(states.size, np.int64)
    origin = (keys & ((1 << bits) - 1)) + visits * np.arange(episodes)[:, None]
    counts[origin] = position - run_start
    return counts.reshape(states.shape)


def visits_before(states: NDArray[np.int64]) -> NDArray[np.int64]:
    """The same, with all of a pool's other episodes counted first. [pools, trials, visits]."""
    pools, _, visits = states.shape
    keys = np.arange(pools)[:, None, None] << 32 | states
    _, kinds, totals = np.unique(keys, return_inverse=True, return_counts=True)
    later = earlier_visits(states.reshape(-1, visits)[:, ::-1])[:, ::-1]
    return totals[kinds].reshape(states.shape) - later.reshape(states.shape) - 1


def _ranks(values: NDArray[np.integer]) -> NDArray[np.int64]:
    return np.unique(values, return_inverse=True)[1].reshape(values.shape)
