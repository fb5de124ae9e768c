"""Writing the page, with its pictures and its numbers beside it."""

import base64
import warnings
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Template
from matplotlib.figure import Figure

from rllib_trpe.algorithms.independent_pg.algorithm import AVERAGE, LAST
from rllib_trpe.algorithms.trpe.algorithm import FINE_TUNING, UTILITY
from rllib_trpe.checkpoints.discovery import list_checkpoint_directories
from rllib_trpe.errors import wrap_write_errors
from rllib_trpe.experiments.heatmaps import read_visits, team_heatmap
from rllib_trpe.experiments.logs import as_csv
from rllib_trpe.experiments.reports.curves import Point, draw_curves, final_figure, mean_curve
from rllib_trpe.experiments.reports.groups import grouped
from rllib_trpe.experiments.reports.trials import Trial, read_trials
from rllib_trpe.experiments.results import RETURN
from rllib_trpe.storage.atomic import require_writable

_FIGURES = {
    "entropy/mixture": "mixture entropy",
    "entropy/joint": "joint entropy",
    "entropy/disjoint": "disjoint entropy",
    "policy_entropy": "policy entropy",
    RETURN: "team return",
    FINE_TUNING: "return while fine-tuning",
    UTILITY: "utility",
    f"{LAST}/min_player": "min exploitability",
    f"{LAST}/max_player": "max exploitability",
    f"{AVERAGE}/min_player": "average min exploitability",
    f"{AVERAGE}/max_player": "average max exploitability",
}
_MOST_HEATMAPS = 12


def write_report(runs: list[str], output_directory: Path) -> Path:
    """Returns the page."""
    groups = grouped(read_trials(runs))
    require_writable(output_directory)
    with wrap_write_errors(output_directory):
        return _write_files(groups, output_directory)


def _write_files(groups: dict[str, list[Trial]], output_directory: Path) -> Path:
    curves = {
        key: {name: mean_curve(trials, key) for name, trials in groups.items()} for key in _FIGURES
    }
    curves = {key: own for key, own in curves.items() if any(own.values())}
    returns = [point.mean for points in curves.get(RETURN, {}).values() for point in points]
    if len(curves) > 1 and not any(returns):  # There was no reward.
        curves.pop(RETURN, None)
    if all(_count_agents(trial) == 1 for trials in groups.values() for trial in trials):
        for key in "entropy/joint", "entropy/disjoint":  # For one agent, both equal the mixture's.
            curves.pop(key, None)
    finals = {
        key: {name: final_figure(trials, key) for name, trials in groups.items()} for key in curves
    }
    _write_table(output_directory / "curves.csv", curves)
    _write_table(
        output_directory / "finals.csv",
        {
            key: {name: [point] * bool(point) for name, point in own.items()}
            for key, own in finals.items()
        },
    )

    pictures = {
        _FIGURES[key]: _saved(
            draw_curves(own, _FIGURES[key]),
            output_directory / f"{_FIGURES[key].replace(' ', '_')}.png",
        )
        for key, own in curves.items()
    }
    heatmaps: list[Any] = []
    for number, (name, trials) in enumerate(groups.items(), 1):
        if len(heatmaps) < _MOST_HEATMAPS and (found := _latest_visits(trials)):
            trial, visits = found
            picture = _saved(team_heatmap(visits), output_directory / f"heatmap_{number}.png")
            heatmaps.append((name, trial, visits.episodes, picture))

    template = Template((files(__package__) / "page.html").read_text("utf-8"), autoescape=True)
    page = template.render(
        groups=groups, titles=_FIGURES, finals=finals, pictures=pictures, heatmaps=heatmaps
    )
    (output_directory / "report.html").write_text(page, encoding="utf-8")
    return output_directory / "report.html"


def _count_agents(trial: Trial) -> int:
    return sum(
        key.startswith("env_runners/agent_episode_returns_mean/") for key in trial.results[-1]
    )


def _write_table(file: Path, curves: dict[str, dict[str, Any]]) -> None:
    rows = [
        [name, key, *point]
        for key, own in curves.items()
        for name, points in own.items()
        for point in points
    ]
    file.write_text(as_csv([["group", "result", *Point._fields], *rows]), "utf-8", newline="")


def _latest_visits(trials: list[Trial]) -> tuple[Trial, Any] | None:
    """Of the trial that got furthest. Seeds divide the space differently, so a mean would blur."""
    for trial in sorted(trials, key=lambda trial: -trial.steps):
        for checkpoint in reversed(list_checkpoint_directories(trial.directory).values()):
            if visits := read_visits(checkpoint):
                return trial, visits
    return None


def _saved(figure: Figure, file: Path) -> str:
    """Returns the picture as a URL that holds it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The page still has the name as text.
        figure.savefig(file, dpi=150)
    return f"data:image/png;base64,{base64.b64encode(file.read_bytes()).decode()}"
