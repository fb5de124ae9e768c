"""A group's learning curves and final figures, with 95% intervals over its trials."""

from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from rllib_trpe.experiments.reports.trials import Trial
from rllib_trpe.experiments.scores import mean_with_interval

_MOST_POINTS = 400
_MIN_TRIALS_FOR_INTERVAL = 3
_STYLES = ("-", "--", ":", "-.")


class Point(NamedTuple):
    steps: float
    trials: int
    mean: float
    low: float | None
    high: float | None
    minimum: float
    maximum: float


def mean_curve(trials: list[Trial], key: str) -> list[Point]:
    """At each step, over the trials that got that far. Between its reports, a trial is linear."""
    curves = [curve for trial in trials if len((curve := trial.curve(key))[0])]
    if not curves:
        return []
    grid = np.unique(np.concatenate([steps for steps, _ in curves]))
    grid = grid[np.unique(np.linspace(0, len(grid) - 1, _MOST_POINTS).round().astype(int))]
    table = np.array([np.interp(grid, *curve, left=np.nan, right=np.nan) for curve in curves])
    return [_point(steps, column) for steps, column in zip(grid.tolist(), table.T, strict=True)]


def final_figure(trials: list[Trial], key: str) -> Point | None:
    """Over the last reports of the finished trials, or, while none is, at the last common step."""
    finished = [trial for trial in trials if trial.is_finished]
    curves = [curve for trial in finished or trials if len((curve := trial.curve(key))[0])]
    if not curves:
        return None
    ends = [steps[-1] for steps, _ in curves]
    at = ends if finished else [min(ends)] * len(ends)
    values = [np.interp(end, *curve) for end, curve in zip(at, curves, strict=True)]
    return _point(float(np.mean(at)), np.array(values))


def draw_curves(curves: dict[str, list[Point]], title: str) -> Figure:
    figure = Figure(figsize=(7.5, 4 + 0.2 * len(curves)), layout="constrained")
    add_legend(figure, plot_curves(figure.subplots(), curves, title))
    return figure


def plot_curves(axes: Axes, curves: dict[str, list[Point]], title: str) -> dict[str, Line2D]:
    lines = {}
    for index, (name, points) in enumerate(curves.items()):
        if not points:
            continue
        steps, counts, mean, low, high, minimum, maximum = np.array(points, float).T
        # An interval over two trials is 13 times as wide as their range.
        low, high = np.where(counts < _MIN_TRIALS_FOR_INTERVAL, [minimum, maximum], [low, high])
        colour, marker = colormaps["tab10"](index % 10), "o" if len(points) < 12 else None
        (lines[name],) = axes.plot(
            steps, mean, color=colour, marker=marker, linestyle=_STYLES[index // 10 % 4]
        )
        axes.fill_between(steps, low, high, color=colour, alpha=0.18, linewidth=0)
    axes.set(xlabel="env steps", ylabel=title)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return lines


def add_legend(figure: Figure, lines: dict[str, Line2D], columns: int = 1) -> None:
    # Blank at first, because matplotlib hides a label that starts with "_" and parses "$".
    legend = figure.legend(
        [*lines.values()],
        [" "] * len(lines),
        loc="outside lower left",
        frameon=False,
        ncols=columns,
    )
    for text, name in zip(legend.get_texts(), lines, strict=True):
        text.set(text=name if len(name) < 90 else f"{name[:44]}…{name[-44:]}", parse_math=False)


def _point(steps: float, values: np.ndarray) -> Point:
    values = values[np.isfinite(values)]
    interval = mean_with_interval(values)
    mean, extremes = float(values.mean()), (float(values.min()), float(values.max()))
    return Point(steps, len(values), mean, interval["low"], interval["high"], *extremes)
