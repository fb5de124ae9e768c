"""Where each agent spent its time, over the first two components of its state."""

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from rllib_trpe.sampling.calibration import declared_bounds
from rllib_trpe.sampling.counting import Axis
from rllib_trpe.sampling.episodes import Episodes
from rllib_trpe.sampling.meter import Meter

_MOST_BINS = 100


class Visits(BaseModel):
    episodes: int
    is_grid: bool
    names: list[str]
    """Of the one or two components."""
    edges: list[list[float]]
    counts: dict[str, list[list[int]]]
    """By agent, [first component, second component]."""


def count_visits(episodes: Episodes, meter: Meter) -> Visits:
    counting, states = meter.counting, meter.reader.read(episodes)[..., :2]
    low, high = declared_bounds(meter.reader, len(counting.varies[0]))
    # A small grid is shown whole, so that what was never visited is plain to see.
    grid = [
        Axis(low=start, span=size, bins=round(size), bounded=True)
        if size <= _MOST_BINS and start % 1 == 0.5
        else Axis()
        for start, size in zip(low, high - low, strict=True)
    ]
    shared = {tuple(own[:2]) if own else None for own in counting.features.values()}
    indices = shared.pop() if len(shared) == 1 else None
    names = [
        f"{counting.state_from}[{indices[index]}]" if indices else f"feature {index}"
        for index in range(states.shape[-1])
    ]
    axes = [*(counting.axes or grid)[: len(names)], Axis()]
    if len(names) == 1:
        states = np.concatenate([states, np.zeros_like(states)], -1)
    edges = [_edges(*pair) for pair in zip(states[episodes.acting].T, axes, strict=False)]
    counts = {
        agent: np.histogramdd(own[acting], edges)[0].astype(int).tolist()
        for agent, own, acting in zip(episodes.agents, states, episodes.acting, strict=True)
    }
    return Visits(
        episodes=len(episodes),
        is_grid=counting.axes is None,
        names=names,
        edges=[own.tolist() for own in edges],
        counts=counts,
    )


def _edges(values: NDArray[np.number], axis: Axis) -> NDArray[np.float64]:
    """Those of the counted bins, as far as `values` reach."""
    width = axis.span / axis.bins
    first, last = np.floor((np.array([values.min(), values.max()], float) - axis.low) / width)
    if axis.bounded:
        first, last = 0, axis.bins - 1
    bins = int(min(last + 1 - first, _MOST_BINS))
    return axis.low + width * np.linspace(first, last + 1, bins + 1)
