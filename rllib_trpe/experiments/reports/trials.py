"""Reading trials from their directories, with all that sets each apart from another."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from ray.tune.result import EXPR_RESULT_FILE
from ray.tune.utils import flatten_dict

from rllib_trpe.checkpoints.format import MANIFEST_FILE, read_json
from rllib_trpe.errors import InputError
from rllib_trpe.experiments.legacy import STEPS
from rllib_trpe.experiments.logs import read_results
from rllib_trpe.experiments.plain import plain
from rllib_trpe.experiments.provenance import START_PATTERN, read_settings
from rllib_trpe.settings import whole
from rllib_trpe.storage.paths import StoragePath, list_directory, resolve_path

START_IDENTITY = "start"
_MAX_SEARCH_DEPTH = 2
# The last iteration passes a limit on steps by a part of an episode, or of a batch.
_MAX_OVERSHOOT = 1.1


@dataclass
class Trial:
    directory: StoragePath
    settings: dict[str, Any]
    results: list[dict[str, Any]]
    """Flat, and in the order of their steps."""

    @property
    def steps(self) -> int:
        return int(self.results[-1][STEPS])

    @property
    def is_finished(self) -> bool:
        return bool(self.results[-1].get("done"))

    def curve(self, key: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The steps at which `key` was reported, and its values."""
        pairs = [
            (result[STEPS], value)
            for result in self.results
            if isinstance(value := result.get(key), int | float) and math.isfinite(value)
        ]
        steps, values = np.reshape(pairs, (-1, 2)).T.astype(float)
        return steps, values


def read_trials(runs: Iterable[Any]) -> list[Trial]:
    """Each of `runs` is the directory of a run, of a trial, or of several runs."""
    trials: dict[StoragePath, Trial] = {}
    for run in runs:
        root = resolve_path(run)
        if not root.is_dir():
            raise InputError(f"{root}: no such directory.")
        directories = _find_trial_directories(root.resolve() if isinstance(root, Path) else root, 0)
        if not (found := {path: trial for path in directories if (trial := _read_trial(path))}):
            raise InputError(f"{root}: holds no trial that has reported a result.")
        trials |= found
    _infer_limits(list(trials.values()))
    return list(trials.values())


def _find_trial_directories(directory: StoragePath, depth: int) -> Iterator[StoragePath]:
    if (directory / EXPR_RESULT_FILE).is_file():
        yield directory.resolve() if isinstance(directory, Path) else directory
    elif depth < _MAX_SEARCH_DEPTH:
        for entry in list_directory(directory):
            yield from _find_trial_directories(entry, depth + 1)


def _read_trial(directory: StoragePath) -> Trial | None:
    results: list[dict[str, Any]] = []
    for result in map(flatten_dict, read_results(directory)):
        if STEPS in result:
            # After a resume, Tune's own log repeats the iterations since the checkpoint.
            while results and results[-1][STEPS] >= result[STEPS]:
                results.pop()
            results.append(result)
    if not results:
        return None
    settings = read_settings(directory)
    for key in settings:  # PBT changes settings, and a trial is named by those that it ended with.
        first_value, last_value = (results[index].get(f"config/{key}") for index in (0, -1))
        settings[key] = settings[key] if first_value == last_value else plain(last_value)
    algorithm = re.search(r"(\w+)'>$", str(settings.get("algo_class")))
    settings["algorithm"] = algorithm[1] if algorithm else directory.name.partition("_")[0]
    if start := START_PATTERN.search(module_spec := str(settings.get("_rl_module_spec"))):
        settings["pretrained"], settings[START_IDENTITY] = start[1], start[2] or start[1]
        settings["_rl_module_spec"] = START_PATTERN.sub("Start", module_spec)
    return Trial(directory, settings | _read_run_settings(directory), results)


def _read_run_settings(trial_directory: StoragePath) -> dict[str, Any]:
    """Return what the command's manifest adds to a trial's config."""
    if not (file := trial_directory.parent / MANIFEST_FILE).is_file():
        return {}
    manifest = read_json(file)
    experiment, settings = manifest["experiment"], {}
    if experiment["scheduler"] != "fifo":
        settings = {key: experiment[key] for key in ("scheduler", "scheduler_config", "metric")}
    if (limits := manifest.get("stop")) is not None:
        settings["stop"] = {key: whole(limit) for key, limit in limits.items()}
    start_key = "restore" if experiment["restore"] else "pretrained"
    if manifest.get("start"):
        settings[start_key], settings[START_IDENTITY] = (
            manifest["start"],
            manifest["start_identity"],
        )
    elif experiment["restore"]:
        settings[start_key] = settings[START_IDENTITY] = experiment["restore"]
    return settings


def _infer_limits(trials: list[Trial]) -> None:
    """Where a run's `stop` was not recorded, its longest finished trial stands for it."""
    unrecorded = [trial for trial in trials if "stop" not in trial.settings]
    step_limits: dict[StoragePath, int] = {}
    for trial in sorted(unrecorded, key=lambda trial: trial.steps):
        if trial.is_finished:
            step_limits[trial.directory.parent] = trial.steps
    distinct_limits: list[int] = []
    for limit in sorted(step_limits.values()):
        if not distinct_limits or limit > _MAX_OVERSHOOT * distinct_limits[-1]:
            distinct_limits.append(limit)
    for trial in unrecorded:
        # A run with no finished trial is counted with the shortest that it could still become.
        steps = step_limits.get(trial.directory.parent, trial.steps)
        candidates = [limit for limit in distinct_limits if steps <= _MAX_OVERSHOOT * limit]
        trial.settings["stop"] = {STEPS: candidates[0]} if candidates else None
