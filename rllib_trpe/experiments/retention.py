"""When a trial saves a checkpoint without being asked to, and which checkpoints are deleted.

Tune deletes none: it would count those that a resume finds, and it keeps either the latest or the
best.
"""

import math
import time
from typing import Any, NamedTuple

from ray.tune import Callback
from ray.tune.experiment import Trial
from ray.tune.result import SHOULD_CHECKPOINT

from rllib_trpe.algorithms.durable import CHECKPOINT_INTERVAL_S
from rllib_trpe.algorithms.return_estimate import LAST_EPOCH, ReturnEstimate
from rllib_trpe.checkpoints.format import BEFORE_COLLAPSE, TAKEN_AT_FILE
from rllib_trpe.checkpoints.writing import write_taken_at
from rllib_trpe.errors import wrap_write_errors
from rllib_trpe.experiments.directions import Mode, get_mode
from rllib_trpe.experiments.files import Experiment
from rllib_trpe.experiments.logs import Result, flatten_result
from rllib_trpe.experiments.results import RETURN, get_default_score_key
from rllib_trpe.experiments.trials import Trials
from rllib_trpe.storage.atomic import delete
from rllib_trpe.storage.paths import StoragePath, resolve_path

DEFAULT_KEPT_COUNT = 3


class ScoredCheckpoint(NamedTuple):
    path: StoragePath
    result: Result
    """Flat."""
    is_automatic: bool
    """Whether this process saved it unasked. No other is deleted without `num_to_keep`."""


class CheckpointRetention(Callback):
    def __init__(self, experiment: Experiment, trials: Trials) -> None:
        self._experiment, self._settings, self._trials = (
            experiment,
            experiment.checkpoints(),
            trials,
        )
        self._checkpoints: dict[Trial, list[ScoredCheckpoint]] = {}
        self._save_times: dict[Trial, float] = {}
        settings = self._settings
        # With a schedule or a count of the user's, the best is chosen among those checkpoints.
        self._saves_best = not settings.checkpoint_frequency and bool(
            settings.checkpoint_score_attribute
            or (settings.checkpoint_at_end and not settings.num_to_keep)
        )

    def get_score_key(self, trial: Trial) -> tuple[str | None, Mode]:
        """Return the result that ranks the trial's checkpoints, and which end of it is best."""
        if key := self._settings.checkpoint_score_attribute:
            return key, self._settings.checkpoint_score_order or get_mode(key)
        if self._experiment.goal()[0]:
            return self._experiment.goal()
        key = get_default_score_key(self._trials.variants[trial].config)
        return key, get_mode(key or "")

    def find_best(self, trial: Trial) -> ScoredCheckpoint | None:
        """Return the trial's checkpoint with the best score, and the latest of several."""
        best = self._rank(trial)[-1:]
        if not best or self._compute_score(trial, best[0].result) == -math.inf:
            return None
        path, result, is_automatic = best[0]
        if self._get_estimate(trial, result, BEFORE_COLLAPSE):
            path /= BEFORE_COLLAPSE
            result = result | {RETURN: result[f"{BEFORE_COLLAPSE}/episode_return_mean"]}
        return ScoredCheckpoint(path, result, is_automatic)

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Trial, result: Result, **info: Any
    ) -> None:
        # This package's algorithms keep time themselves, so that they do under any Tuner.
        elapsed_s = time.monotonic() - self._save_times.setdefault(trial, time.monotonic())
        result.setdefault(SHOULD_CHECKPOINT, elapsed_s > CHECKPOINT_INTERVAL_S)
        if self._saves_best and not trial.is_saving:
            best = self.find_best(trial)
            best_score = self._compute_score(trial, best.result) if best else -math.inf
            result[SHOULD_CHECKPOINT] |= (
                self._compute_score(trial, flatten_result(result)) > best_score
            )

    def on_checkpoint(
        self, iteration: int, trials: Any, trial: Trial, checkpoint: Any, **info: Any
    ) -> None:
        self._save_times[trial] = time.monotonic()
        path = self._trials.get_directory(trial) / resolve_path(checkpoint).name
        if not (path / TAKEN_AT_FILE).exists():  # RLlib's old API stack is saved by Tune.
            write_taken_at(path, trial.last_result)
        is_automatic = not trial.should_checkpoint()
        checkpoints = self._list_checkpoints(trial)
        checkpoints[:] = [other for other in checkpoints if other.path != path]
        checkpoints.append(ScoredCheckpoint(path, flatten_result(trial.last_result), is_automatic))

    def on_trial_save(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        checkpoints, ranked = self._list_checkpoints(trial), self._rank(trial)
        if not (count := self._settings.num_to_keep):
            kept = checkpoints[-DEFAULT_KEPT_COUNT:] + ranked[-1:]
            kept += [checkpoint for checkpoint in checkpoints if not checkpoint.is_automatic]
        elif self._settings.checkpoint_score_attribute:
            kept = ranked[-count:] + checkpoints[-1:]
        else:
            kept = checkpoints[-count:]
        kept += [
            saved
            for saved in checkpoints
            if self._trials.is_exploitable(trial, saved.path, saved.result)
        ]
        kept_paths = {checkpoint.path for checkpoint in kept}
        for checkpoint in checkpoints:
            if checkpoint.path not in kept_paths:
                with wrap_write_errors(checkpoint.path):
                    delete(checkpoint.path)
        checkpoints[:] = [checkpoint for checkpoint in checkpoints if checkpoint.path in kept_paths]

    def _list_checkpoints(self, trial: Trial) -> list[ScoredCheckpoint]:
        if trial not in self._checkpoints:
            self._checkpoints[trial] = [
                ScoredCheckpoint(saved.path, flatten_result(saved.metrics), is_automatic=False)
                for saved in self._trials.histories[trial].checkpoints
            ]
        return self._checkpoints[trial]

    def _rank(self, trial: Trial) -> list[ScoredCheckpoint]:
        """Worst first."""
        checkpoints = self._list_checkpoints(trial)
        return sorted(checkpoints, key=lambda saved: self._compute_score(trial, saved.result))

    def _compute_score(self, trial: Trial, result: Result) -> float:
        """Higher is better. A result without the key, or with NaN, scores −∞."""
        key, mode = self.get_score_key(trial)
        score = float(result.get(key or "", math.nan))
        # An iteration has many epochs, and the policy may have collapsed in the last ones.
        if estimate := self._get_estimate(trial, result, BEFORE_COLLAPSE):
            score = estimate.lower_bound
        elif estimate := self._get_estimate(trial, result, LAST_EPOCH):
            score = min(score, estimate.upper_bound)
        return -math.inf if math.isnan(score) else score if mode == "max" else -score

    def _get_estimate(self, trial: Trial, result: Result, prefix: str) -> ReturnEstimate | None:
        is_ranked_by_return = self.get_score_key(trial) == (RETURN, "max")
        return ReturnEstimate.from_result(result, prefix) if is_ranked_by_return else None
