"""A progress bar per trial, in place of Tune's tables."""

from collections.abc import Mapping
from typing import Any, Self

from ray.tune import Callback
from rich.progress import BarColumn, Progress, TaskID, TextColumn
from rich.table import Column

from rllib_trpe.experiments import plain
from rllib_trpe.experiments.legacy import STEPS
from rllib_trpe.experiments.logs import flatten_result
from rllib_trpe.experiments.results import headline

# These limits are approached at a steady pace, so they say how far a trial has come.
_STEADY = (
    STEPS,
    f"env_runners/{STEPS}",
    "training_iteration",
    "num_epochs_lifetime",
    "time_total_s",
)


class ProgressBars(Callback):
    """Draws while it is entered. Where the output is no terminal, it prints a line each tenth."""

    def __init__(self, name: str, limits: Mapping[str, float]) -> None:
        self._name = name
        self._limits = {key: limit for key, limit in limits.items() if key in _STEADY and limit > 0}
        label, figures = (
            TextColumn(
                f"{{task.fields[{field}]}}", markup=False, table_column=Column(no_wrap=False)
            )
            for field in ("label", "figures")
        )
        self._display = Progress(label, BarColumn(bar_width=12), figures)
        self._unclaimed = [self._add_bar(name)]
        self._bars: dict[str, TaskID] = {}
        self._tenths: dict[str, int] = {}

    def __enter__(self) -> Self:
        if self._display.console.is_terminal:
            self._display.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._display.console.is_terminal:
            self._display.stop()

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: Any, **info: Any
    ) -> None:
        flat = flatten_result(result)
        label = plain.label(trial.evaluated_params) or (
            self._name if len(trials) == 1 else trial.relative_logdir
        )
        figures = f"{int(flat[STEPS]):,} steps  {headline(flat)}"
        shares = [flat[key] / limit for key, limit in self._limits.items() if key in flat]
        share = 1.0 if flat["done"] else min(max(shares, default=0.0), 1.0)

        if trial.trial_id not in self._bars:
            self._bars[trial.trial_id] = (
                self._unclaimed.pop() if self._unclaimed else self._add_bar(label)
            )
        total = 1.0 if shares or flat["done"] else None
        self._display.update(
            self._bars[trial.trial_id], total=total, completed=share, label=label, figures=figures
        )
        tenth = int(10 * share) if total else flat["training_iteration"] // 10
        if not self._display.console.is_terminal and self._tenths.get(trial.trial_id) != tenth:
            self._tenths[trial.trial_id] = tenth
            print(f"{label}  {figures}", flush=True)

    def _add_bar(self, label: str) -> TaskID:
        return self._display.add_task("", total=None, label=label, figures="starting")
