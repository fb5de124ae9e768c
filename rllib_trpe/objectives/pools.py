"""The visits that are scored together, and what an estimator says of them.

A *pool* is one payee's visits in `trials` episodes. Each episode is scored on top of the pool's
others, so that what it gains at a step never depends on its own later actions.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

type Values = NDArray[np.float64]
type Mask = NDArray[np.bool_]


class Pools(NamedTuple):
    states: NDArray[Any]
    """[pools, trials, time, visits per step, components]."""
    counted: Mask
    """[pools, trials, time, visits per step]."""
    weights: Values | None
    """Each visit's share of its pool. None: equal shares."""
    is_full: bool
    """Whether every visit is counted."""

    def running(self, values: NDArray[Any], totals: NDArray[Any]) -> Values:
        """Sum one value per visit over the other trials and this one so far, [pools, trials, time].

        Args:
            totals: The sum over each whole pool, [pools].
        """
        sums = (values.reshape(self.counted.shape) @ np.ones(self.counted.shape[-1])).cumsum(-1)
        return sums if sums.shape[1] == 1 else sums + (totals[:, None, None] - sums[..., -1:])

    def sizes(self) -> Values | int:
        """The count of visits that `running` is divided by."""
        if self.is_full:  # Known from the start, so no step is blamed for what others will add.
            return self.counted[0].size
        return np.maximum(self.running(self.counted, self.counted.sum(axis=(1, 2, 3))), 1)


class Estimate(NamedTuple):
    levels: Values
    """The objective once each episode has reached each time, [pools, trials, time]."""
    values: Values | None
    """[pools], where the objective is not quite the last level."""


type Estimator = Callable[[Pools], Estimate]
