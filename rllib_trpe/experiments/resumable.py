"""Tune's schedulers, with their memory of earlier results after a resume."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from ray.tune.experiment import Trial
from ray.tune.schedulers import AsyncHyperBandScheduler, HyperBandScheduler, MedianStoppingRule

from rllib_trpe.checkpoints.format import read_json
from rllib_trpe.sampling.streams import fork_global_rng, seed_globals
from rllib_trpe.storage.atomic import write_atomically
from rllib_trpe.storage.paths import StoragePath

_STATE_FILE = "scheduler.json"
_BRACKET_FIELDS = ("_n", "_r", "_cumul_r", "_halves")


class TrialStore(Protocol):
    """What a scheduler needs of a run's trials."""

    directory: StoragePath

    def get_resumed_results(self, trial: Trial) -> list[dict[str, Any]]:
        """Return the flat results that an earlier process logged up to the trial's checkpoint."""

    def record_exploit(self, trial: Trial, source: Trial, last_result: dict[str, Any]) -> None:
        """Persist that `trial` goes on from the checkpoint of `source` after `last_result`."""


class ResumableScheduler:
    seed: int
    store: TrialStore

    @contextmanager
    def use_seeded_rng(self, draw_index: int) -> Iterator[None]:
        """Tune's schedulers draw from the global generators. A resume repeats a `draw_index`."""
        with fork_global_rng():
            seed_globals(self.seed, False, draw_index)
            yield

    def read_state(self) -> dict[str, Any]:
        file = self.store.directory / _STATE_FILE
        return read_json(file) if file.is_file() else {}

    def write_state(self, state: dict[str, Any]) -> None:
        write_atomically(self.store.directory / _STATE_FILE, json.dumps(state))


class ResumableASHA(ResumableScheduler, AsyncHyperBandScheduler):
    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        with self.use_seeded_rng(len(tune_controller.get_trials())):  # It draws the bracket.
            super().on_trial_add(tune_controller, trial)
        for result in self.store.get_resumed_results(trial):
            self.on_trial_result(tune_controller, trial, result)


class ResumableMedianRule(ResumableScheduler, MedianStoppingRule):
    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        super().on_trial_add(tune_controller, trial)
        results = self.store.get_resumed_results(trial)
        if results := [r for r in results if self._metric in r and self._time_attr in r]:
            self._results[trial] = results


class ResumableHyperBand(ResumableScheduler, HyperBandScheduler):
    """Trials are added in the same order as before, and so to the same brackets."""

    _is_restored = False

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        if not self._is_restored:
            self._is_restored, saved_brackets = True, self.read_state()
            for trial, (bracket, _) in self._trial_info.items():
                vars(bracket).update(saved_brackets.get(_get_bracket_key(bracket), {}))
                if trial.is_finished():
                    bracket.cleanup_trial(trial)
                elif results := self.store.get_resumed_results(trial):
                    bracket.update_trial_stats(trial, results[-1])
        return super().choose_trial_to_run(tune_controller)

    def _process_bracket(self, tune_controller: Any, bracket: Any) -> str:
        if not bracket.current_trials():
            return self.STOP
        decision = super()._process_bracket(tune_controller, bracket)
        fields = {name: getattr(bracket, name) for name in _BRACKET_FIELDS}
        self.write_state(self.read_state() | {_get_bracket_key(bracket): fields})
        return decision


def _get_bracket_key(bracket: Any) -> str:
    """`max_t` is part of it, because brackets for another one have other milestones."""
    return f"{bracket._all_trials[0].relative_logdir} {bracket._max_t_attr}"
