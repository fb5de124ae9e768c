"""Ending a trial at its limits, and a run on a signal, once every trial has saved."""

import signal
import time
from collections.abc import Mapping
from typing import Any

from ray.tune import Callback, Stopper
from ray.tune.experiment import Trial
from ray.tune.result import SHOULD_CHECKPOINT

from rllib_trpe.errors import InputError, make_unknown_name_error
from rllib_trpe.experiments.directions import is_limit_reached
from rllib_trpe.experiments.logs import Result, flatten_result
from rllib_trpe.experiments.signals import install_stop_handler
from rllib_trpe.experiments.trials import Trials

_REPEAT_DELAY_S = 1.0  # A wrapper such as `timeout` passes on a signal that arrived already.
_MAX_SAVE_WAIT_S = 2.0


class RunStopper(Stopper):
    def __init__(self, limits: Mapping[str, float]) -> None:
        self._limits = dict(limits)
        self.should_stop_all = False

    def __call__(self, trial_id: str, result: Result) -> bool:
        return is_limit_reached(self._limits, flatten_result(result))

    def stop_all(self) -> bool:
        return self.should_stop_all


class RunMonitor(Callback):
    """Tells `stopper` to end the run after a signal, or if a result lacks a key that is awaited.

    Args:
        unverified_keys: The results that the experiment names, and that the plan could not confirm.
    """

    def __init__(self, stopper: RunStopper, trials: Trials, unverified_keys: set[str]) -> None:
        self._stopper, self._trials, self._unverified_keys = stopper, trials, unverified_keys
        self.error: InputError | None = None
        self._signal_time: float | None = None
        self._unsaved_trials: set[Trial] = set()
        self._awaited_trials: set[Trial] | None = None
        """Since the signal: those that have yet to save."""
        self._save_time = 0.0

    @property
    def has_signal(self) -> bool:
        return self._signal_time is not None

    def setup(self, *args: Any, **info: Any) -> None:
        install_stop_handler(self._handle_signal)

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Trial, result: Result, **info: Any
    ) -> None:
        self._unsaved_trials.add(trial)
        if self._unverified_keys and result["iterations_since_restore"] == 1:
            reported = flatten_result(result)
            for key in self._unverified_keys - reported.keys():
                self.error = make_unknown_name_error("result", key, reported)
        if self._is_stopping() and not trial.is_saving:
            result[SHOULD_CHECKPOINT] = True

    def on_trial_save(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        self._unsaved_trials.discard(trial)
        if self._awaited_trials and trial in self._awaited_trials:
            self._awaited_trials.remove(trial)
            self._save_time = time.monotonic()

    def on_trial_complete(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        if not self.error:
            self._trials.record_finished(trial)

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if not self._is_stopping():
            return
        unsaved = {trial for trial in self._unsaved_trials if trial.status == Trial.RUNNING}
        if self._awaited_trials is None:
            self._awaited_trials = set(unsaved)
            if unsaved and not self.error:
                print("Saving after the current iteration. Ctrl-C exits without.", flush=True)
        # Trials go on after they have saved, so a moment at which all have may never come.
        is_overdue = time.monotonic() - self._save_time > _MAX_SAVE_WAIT_S
        if not unsaved or (is_overdue and not unsaved & self._awaited_trials):
            self._stopper.should_stop_all = True

    def _is_stopping(self) -> bool:
        return self.has_signal or self.error is not None

    def _handle_signal(self, number: int, frame: Any) -> None:
        if self._signal_time is None:
            self._signal_time = time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._signal_time > _REPEAT_DELAY_S:
            raise KeyboardInterrupt
