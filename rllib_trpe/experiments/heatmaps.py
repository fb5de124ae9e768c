"""Pictures of where each agent goes."""

import io
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from rllib_trpe.checkpoints.format import VISITS_FILE, wrap_read_errors
from rllib_trpe.errors import wrap_write_errors
from rllib_trpe.sampling.policy_mapping import own_policy
from rllib_trpe.sampling.visits import Visits
from rllib_trpe.storage.paths import StoragePath

_PER_ROW, _MOST_AGENTS = 4, 15


def read_visits(checkpoint: StoragePath) -> Visits | None:
    if not (checkpoint / VISITS_FILE).is_file():
        return None
    with wrap_read_errors(checkpoint / VISITS_FILE) as file:
        return Visits.model_validate_json(file.read_bytes())


def save_heatmaps(visits: Visits, directory: StoragePath) -> list[StoragePath]:
    """One PNG per agent."""
    shares, files = shares_of(visits), []
    for agent, share in shares.items():
        title = f"{agent}, {visits.episodes} episodes"
        files.append(directory / f"heatmap_{own_policy(agent)}.png")
        png = io.BytesIO()
        draw_heatmaps({title: (visits, share)}, np.max([*shares.values()])).savefig(png, dpi=120)
        with wrap_write_errors(files[-1]):
            files[-1].write_bytes(png.getvalue())
    return files


def team_heatmap(visits: Visits) -> Figure:
    """The team's mixture, and the first agents beside it."""
    shares = shares_of(visits)
    present = [share for share in shares.values() if share.any()]
    team = {"the whole team": np.mean(present, axis=0)} if len(shares) > 1 else {}
    panels = team | dict([*shares.items()][:_MOST_AGENTS])
    return draw_heatmaps({title: (visits, share) for title, share in panels.items()})


def shares_of(visits: Visits) -> dict[str, NDArray[np.float64]]:
    return {a: np.transpose(counts) / (np.sum(counts) or 1) for a, counts in visits.counts.items()}


def draw_heatmaps(
    panels: dict[str, tuple[Visits, NDArray[np.float64]]], highest: float = 0
) -> Figure:
    """Each panel is a title, the visits that give its axes, and its shares."""
    highest = highest or max(share.max() for _, share in panels.values())
    # One scale for the team, and a square root so that rarely visited states still show.
    scale = PowerNorm(0.5, vmin=0, vmax=highest)
    colours = colormaps["viridis"].with_extremes(bad="#e6e6e6")
    columns, rows = min(len(panels), _PER_ROW), -(-len(panels) // _PER_ROW)
    figure = Figure(figsize=(3.4 * columns + 1.2, 3.6 * rows), layout="constrained")
    mesh: Any = None
    for index, (title, (visits, share)) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, columns, index + 1)
        mesh = axes.pcolormesh(
            *visits.edges, np.ma.masked_equal(share, 0), norm=scale, cmap=colours
        )
        for axis, name in zip((axes.xaxis, axes.yaxis), visits.names, strict=False):
            axis.set_label_text(name, parse_math=False)
            axis.set_major_locator(MaxNLocator(6, integer=visits.is_grid))
        axes.yaxis.set_inverted(visits.is_grid)  # As grids are drawn.
        axes.yaxis.set_visible(len(visits.names) > 1)
        axes.set_title(title, parse_math=False)
    label = "share of time (grey: never)"
    figure.colorbar(mesh, ax=figure.axes, label=label, format=PercentFormatter(1))
    return figure
