"""Tune's usual log files, written straight into each trial's directory.

Tune's own loggers write elsewhere and copy every ten seconds, so a kill loses results that a
checkpoint already includes. They also repeat the whole config in every line, and their CSV drops
any key that the first result lacks.
"""

import csv
import io
import json
import time
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ray.tune import Callback
from ray.tune.logger import TBXLoggerCallback
from ray.tune.result import EXPR_PARAM_FILE, EXPR_PROGRESS_FILE, EXPR_RESULT_FILE
from ray.tune.utils import flatten_dict

from rllib_trpe.checkpoints.format import wrap_read_errors
from rllib_trpe.errors import wrap_write_errors
from rllib_trpe.experiments.plain import plain
from rllib_trpe.storage.atomic import write_atomically
from rllib_trpe.storage.paths import StoragePath

type Result = dict[str, Any]

SUPERSEDED_FILE = "superseded_results.json"
"""The results that came after the checkpoint that a trial was resumed from."""
_UPLOAD_INTERVAL_S = 10


def read_results(trial: StoragePath, name: str = EXPR_RESULT_FILE) -> list[Result]:
    """Those of result.json. A last line that a kill cut short is left out."""
    if not (trial / name).is_file():
        return []
    with wrap_read_errors(trial / name) as file:
        return [json.loads(line) for line in file.read_bytes().split(b"\n")[:-1] if line.strip()]


def write_results(trial: StoragePath, results: list[Result]) -> list[str]:
    """Replace result.json and progress.csv, and return the columns of the latter."""
    write_atomically(trial / EXPR_RESULT_FILE, _format_json_lines(results))
    rows = [flatten_result(result) for result in results]
    columns = list({key: None for row in rows for key in row})
    lines: list[Any] = [columns, *([row.get(key) for key in columns] for row in rows)]
    write_atomically(trial / EXPR_PROGRESS_FILE, as_csv(lines))
    return columns


def as_csv(rows: Iterable[Iterable[Any]]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe."""

    def cell(value: Any) -> Any:
        is_formula = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
        return f"'{value}" if is_formula else value

    text = io.StringIO()
    csv.writer(text).writerows(map(cell, row) for row in rows)
    return text.getvalue()


def flatten_result(result: Result) -> Result:
    return flatten_dict({key: value for key, value in result.items() if key != "config"})


def _format_json_lines(results: list[Result]) -> str:
    return "".join(f"{json.dumps(result)}\n" for result in results)


class _TrialLog:
    """One trial's results. An object store cannot append, so there they are uploaded in batches.

    Args:
        kept_count: How many of the results that are there already the first new one follows.
    """

    def __init__(self, directory: StoragePath, kept_count: int) -> None:
        self._directory, self._kept_count = directory, kept_count
        self._columns: dict[str, None] | None = None
        self._pending: list[Result] = []
        self._write_time = -float("inf")

    def add(self, result: Result) -> None:
        self._pending.append(result)
        is_local = isinstance(self._directory, Path)
        if is_local or time.monotonic() - self._write_time > _UPLOAD_INTERVAL_S:
            self.flush()

    def flush(self) -> None:
        if not self._pending:
            return
        directory, rows = self._directory, [flatten_result(result) for result in self._pending]
        columns = self._columns or {}
        if isinstance(directory, Path) and all(row.keys() <= columns.keys() for row in rows):
            for name, lines in [
                (EXPR_RESULT_FILE, _format_json_lines(self._pending)),
                (EXPR_PROGRESS_FILE, as_csv(map(row.get, columns) for row in rows)),
            ]:
                file = directory / name
                with (
                    wrap_write_errors(file),
                    file.open("a", encoding="utf-8", newline="") as stream,
                ):
                    stream.write(lines)
        else:
            earlier = read_results(directory) if self._columns else self._archive_superseded()
            self._columns = dict.fromkeys(write_results(directory, earlier + self._pending))
        self._pending, self._write_time = [], time.monotonic()

    def _archive_superseded(self) -> list[Result]:
        """Return the results to keep. Until a resume has a result of its own, it changes none."""
        results = read_results(self._directory)
        if superseded := results[self._kept_count :]:
            archived = read_results(self._directory, SUPERSEDED_FILE) + superseded
            write_atomically(self._directory / SUPERSEDED_FILE, _format_json_lines(archived))
        return [result | {"done": False} for result in results[: self._kept_count]]


class Logs(Callback):
    """A result's `config` holds the settings in `keys`, and params.json holds all.

    Args:
        locate: Gives a trial's directory, and how many of the results in it to keep.
    """

    def __init__(
        self, keys: Iterable[str], locate: Callable[[Any], tuple[StoragePath, int]]
    ) -> None:
        self._keys, self._locate = list(keys), locate
        self._logs: dict[Any, _TrialLog] = {}
        self._settings: dict[Any, dict[str, Any]] = {}

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        # PBT changes `trial.config` before the last result under the earlier one is logged.
        self._settings[trial] = {
            key: trial.config[key] for key in self._keys if key in trial.config
        }
        if trial not in self._logs:
            directory, kept_count = self._locate(trial)
            self._logs[trial] = _TrialLog(directory, kept_count)
            with wrap_write_errors(directory):
                directory.mkdir(exist_ok=True)
            if not (file := directory / EXPR_PARAM_FILE).exists():
                write_atomically(file, json.dumps(plain(trial.config), indent=2, sort_keys=True))

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: Result, **info: Any
    ) -> None:
        self._logs[trial].add(plain(result | {"config": self._settings[trial]}))

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        for trial, log in self._logs.items():
            if trial.is_saving or trial.status != trial.RUNNING:  # A checkpoint needs its results.
                log.flush()

    def on_experiment_end(self, trials: Any, **info: Any) -> None:
        for log in self._logs.values():
            log.flush()


class TensorBoardLogs(TBXLoggerCallback):
    """A trial waits while its result is handled, so this writes once the trial has gone on."""

    def __init__(self) -> None:
        super().__init__()
        self._waiting: deque[tuple[int, Any, Result]] = deque()

    def log_trial_result(self, iteration: int, trial: Any, result: Result) -> None:
        self._waiting.append((iteration, trial, result))

    def on_step_end(self, *args: Any, **info: Any) -> None:
        while self._waiting:
            super().log_trial_result(*self._waiting.popleft())

    def log_trial_end(self, trial: Any, failed: bool = False) -> None:
        self.on_step_end()
        super().log_trial_end(trial, failed)

    def log_trial_start(self, trial: Any) -> None:
        if trial in self._trial_writer:
            return
        # After a resume, TensorBoard drops what the earlier process logged from this step on.
        step = trial.last_result.get("training_iteration", 0) + 1
        # Tune uploads what is in `local_path`.
        is_local = trial.storage.storage_filesystem.type_name == "local"
        self._trial_writer[trial] = self._summary_writer_cls(
            trial.path if is_local else trial.local_path, flush_secs=30, purge_step=step
        )
        self._trial_result[trial] = {}
