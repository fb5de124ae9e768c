"""How states are told apart. It is settled once, before training, so that figures compare."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from rllib_trpe.objectives.counting import label_tuples
from rllib_trpe.objectives.entropy import OBJECTIVES, SHANNON, Objective, entropy_gains, knn_gains
from rllib_trpe.objectives.pools import Mask, Values
from rllib_trpe.objectives.utilities import Utility

_FARTHEST_BIN = 2.0**60


class Axis(BaseModel):
    """One component of the states."""

    low: float = -0.5
    span: float = 1.0
    bins: int = 1
    """How many bins the span holds."""
    bounded: bool = False
    """Otherwise bins of the same width go on in both directions."""


class Counting(BaseModel):
    """Plain data, which checkpoints hold as JSON."""

    settings: str
    """What this was settled for."""
    state_from: Literal["observation", "state"]
    features: dict[str, list[int] | None]
    """By agent. None stands for a function."""
    estimator: Literal["plug_in", "knn"]
    neighbours: int
    axes: list[Axis] | None
    """None: the states are whole numbers, and each counts by itself."""
    varies: list[list[bool]]
    """[agents, components]."""
    description: str

    def cells(self, states: NDArray[Any]) -> NDArray[np.int64]:
        """The bin of each component of `states` [..., components]."""
        if self.axes is None:
            return states if states.dtype.kind == "i" else _whole(np.rint(states))
        bins, bounded = (
            np.array([getattr(a, name) for a in self.axes]) for name in ("bins", "bounded")
        )
        cells = np.floor(self._scaled(states) * bins)
        return _whole(np.where(bounded, cells.clip(0, bins - 1), cells))

    def labels(self, states: NDArray[Any]) -> NDArray[np.int64]:
        """One integer per cell, [..., 1]."""
        return label_tuples(np.moveaxis(self.cells(states), -1, 0))[..., None]

    def gains(
        self,
        states: NDArray[Any],
        present: Mask,
        objectives: Sequence[Objective] = OBJECTIVES,
        utility: Utility = SHANNON,
        trials: int = 1,
    ) -> dict[Objective, Values]:
        """`entropy_gains` for each of `objectives`."""
        if self.estimator == "plug_in":
            cells = self.cells(states) if utility.needs_states else self.labels(states)
            return {o: entropy_gains(o, cells, present, utility, trials) for o in objectives}
        ranges = np.array([axis.span for axis in self.axes or ()], float) * np.array(self.varies)
        scaled = self._scaled(states)
        return {
            o: knn_gains(o, scaled, present, ranges, self.neighbours, trials) for o in objectives
        }

    def _scaled(self, states: NDArray[Any]) -> Values:
        low, span = np.array([(axis.low, axis.span) for axis in self.axes or ()]).T
        if states.shape[-1] < len(low):  # The agents with the longest states were absent.
            states = np.pad(
                states, [*[(0, 0)] * (states.ndim - 1), (0, len(low) - states.shape[-1])]
            )
        return (states - low) / span


def _whole(values: Values) -> NDArray[np.int64]:
    return values.clip(-_FARTHEST_BIN, _FARTHEST_BIN).astype(np.int64)
