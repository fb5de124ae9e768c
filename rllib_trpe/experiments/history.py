"""What an earlier process left in a trial's directory, and how much of it a resume builds on."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ray.tune.utils import flatten_dict

from rllib_trpe.algorithms.validation import validate_checkpoint
from rllib_trpe.checkpoints.discovery import list_checkpoint_directories
from rllib_trpe.checkpoints.format import TAKEN_AT_FILE, read_json
from rllib_trpe.errors import InputError
from rllib_trpe.experiments.directions import is_limit_reached
from rllib_trpe.experiments.logs import Result, read_results
from rllib_trpe.storage.atomic import TEMPORARY_PREFIX, delete, is_complete, write_atomically
from rllib_trpe.storage.paths import StoragePath, list_directory

FINISHED_FILE = "finished.json"
"""The limits that were in force when the trial ended."""
EXPLOITS_FILE = "exploits.json"
"""Each time that PBT gave the trial another's checkpoint: its index, and the new settings."""
FOLLOWS_KEY = "follows_time_total_s"
"""In the `TAKEN_AT_FILE` of such a checkpoint: the trial's own result that came before it."""


class SavedCheckpoint(NamedTuple):
    number: int
    path: StoragePath
    result_count: int
    """How many of the trial's results came before it."""
    metrics: Result


@dataclass
class TrialHistory:
    results: list[Result] = field(default_factory=list)
    checkpoints: list[SavedCheckpoint] = field(default_factory=list)
    """Oldest first. The last one has been validated."""
    last_checkpoint_number: int = -1
    """Of any checkpoint, also a corrupted one, which is never overwritten."""
    exploits: list[dict[str, Any]] = field(default_factory=list)
    errors: list[InputError] = field(default_factory=list)
    """Why later checkpoints were passed over."""
    is_finished: bool = False
    kept_result_count: int = 0
    """The results after these are computed again."""


def read_history(
    directory: StoragePath,
    limits: dict[str, float],
    algorithm_name: str | None,
    has_scheduler: bool,
) -> TrialHistory:
    """Read a trial's directory, and delete only the temporary files of an interrupted save.

    Args:
        algorithm_name: As for `validate_checkpoint`.
    """
    for entry in list_directory(directory):
        if entry.name.startswith(TEMPORARY_PREFIX):
            delete(entry)
    history = TrialHistory(read_results(directory))
    for number, path in reversed(list_checkpoint_directories(directory).items()):
        history.last_checkpoint_number = max(history.last_checkpoint_number, number)
        if not is_complete(path):
            continue
        try:
            if not history.checkpoints:
                validate_checkpoint(path, algorithm_name)
            history.checkpoints.insert(0, _read_checkpoint(number, path, history.results))
        except InputError as error:
            history.errors += [] if history.checkpoints else [error]
    latest = history.checkpoints[-1] if history.checkpoints else None
    history.kept_result_count = latest.result_count if latest else 0
    if (directory / EXPLOITS_FILE).is_file():
        exploits = read_json(directory / EXPLOITS_FILE)
        history.exploits = [e for e in exploits if latest and e["checkpoint"] <= latest.number]
        if history.exploits != exploits:  # Those numbers may go to other checkpoints now.
            write_atomically(directory / EXPLOITS_FILE, json.dumps(history.exploits))

    if history.results and not history.errors and (directory / FINISHED_FILE).is_file():
        last_result, earlier_limits = (
            flatten_dict(history.results[-1]),
            read_json(directory / FINISHED_FILE),
        )
        is_ended_by_scheduler = has_scheduler and not is_limit_reached(earlier_limits, last_result)
        if (
            earlier_limits == limits
            or is_ended_by_scheduler
            or is_limit_reached(limits, last_result)
        ):
            history.is_finished, history.kept_result_count = True, len(history.results)
    if history.kept_result_count and not history.is_finished:
        last_result = flatten_dict(history.results[history.kept_result_count - 1])
        history.is_finished = is_limit_reached(limits, last_result)
    if not history.is_finished:
        (directory / FINISHED_FILE).unlink(missing_ok=True)
    return history


def _read_checkpoint(number: int, path: StoragePath, results: list[Result]) -> SavedCheckpoint:
    taken_at = read_json(path / TAKEN_AT_FILE)
    times = [result["time_total_s"] for result in results]
    if (time := taken_at.get(FOLLOWS_KEY, taken_at["time_total_s"])) in times:
        result_count = times.index(time) + 1
        metrics = taken_at if FOLLOWS_KEY in taken_at else results[result_count - 1]
        return SavedCheckpoint(number, path, result_count, metrics)
    iteration = taken_at["training_iteration"]
    result_count = sum(result["training_iteration"] <= iteration for result in results)
    return SavedCheckpoint(number, path, result_count, taken_at)
