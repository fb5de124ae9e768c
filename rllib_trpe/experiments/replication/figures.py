"""The paper's figures, each from a list of studies, by the name of its file."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rllib_trpe.experiments.heatmaps import draw_heatmaps, shares_of
from rllib_trpe.experiments.replication.study import STARTS, UNTRAINED, Study
from rllib_trpe.experiments.reports.curves import Point, add_legend, mean_curve, plot_curves
from rllib_trpe.experiments.results import RETURN
from rllib_trpe.objectives.entropy import OBJECTIVES
from rllib_trpe.sampling.visits import Visits

type Figures = dict[str, Figure]
_PER_ROW = 3


def entropy(studies: list[Study]) -> Figures:
    figure, grid = _grid(len(OBJECTIVES) * len(studies))
    for study in studies:
        for name in OBJECTIVES:
            curves: dict[str, list[Point]] = {
                o: mean_curve(study.pretraining[o], f"entropy/{name}") for o in OBJECTIVES
            }
            lines = plot_curves(axes := next(grid), curves, f"{name} entropy")
            level = np.mean([own["entropy"][name]["mean"] for own in study.fresh[UNTRAINED]])
            lines[UNTRAINED] = axes.axhline(level, color="tab:red", linestyle=":")
            axes.autoscale(axis="y")
            axes.set_title(study.title)
    add_legend(figure, lines, len(STARTS))
    return {"entropy": figure}


def heatmaps(studies: list[Study]) -> Figures:
    """Of the first seed. Seeds divide the space differently, so a mean would blur."""
    figures = {}
    for study in studies:
        visits = {start: Visits(**study.fresh[start][0]["visits"]) for start in STARTS}
        edges = visits[UNTRAINED]
        panels = {
            f"{start}, {agent}": (visits[start], shares_of(visits[start])[agent])
            for agent in edges.counts
            for start in STARTS
        }
        figures[f"heatmaps_{study.name}"] = draw_heatmaps(panels)
    return figures


def policy_entropy(studies: list[Study]) -> Figures:
    return {"policy_entropy": _curves(studies, "pretraining", "policy_entropy", "policy entropy")}


def fine_tuning(studies: list[Study]) -> Figures:
    return {"fine_tuning": _curves(studies, "fine_tuning", RETURN, "team return")}


def zero_shot(studies: list[Study]) -> Figures:
    figure, grid = _grid(len(studies))
    for study, axes in zip(studies, grid, strict=True):
        for place, start in enumerate(STARTS):
            shares = [own["success_rate"]["mean"] for own in study.fresh[start]]
            axes.bar(start, np.mean(shares), alpha=0.45, color=f"C{place}")
            axes.scatter(
                place + np.linspace(-0.2, 0.2, len(shares)), shares, s=16, color=f"C{place}"
            )
        axes.set(title=study.title, ylabel="episodes that touch the goal", ylim=(-0.02, 1.02))
        axes.spines[["top", "right"]].set_visible(False)
    return {"zero_shot": figure}


def _curves(studies: list[Study], stage: str, key: str, title: str) -> Figure:
    figure, grid = _grid(len(studies))
    for study, axes in zip(studies, grid, strict=True):
        trials = getattr(study, stage)
        curves = {start: mean_curve(trials[start], key) for start in STARTS if start in trials}
        lines = plot_curves(axes, curves, title)
        axes.set_title(study.title)
    add_legend(figure, lines, len(STARTS))
    return figure


def _grid(panels: int) -> tuple[Figure, Iterator[Axes]]:
    columns, rows = min(panels, _PER_ROW), -(-panels // _PER_ROW)
    figure = Figure(figsize=(max(4 * columns, 5.5), 2.7 * rows + 0.5), layout="constrained")
    return figure, (figure.add_subplot(rows, columns, index + 1) for index in range(panels))
