"""Tune's population-based training, seeded, and with its state on disk."""

from pathlib import Path
from typing import Any

from ray.tune import Checkpoint
from ray.tune.experiment import Trial
from ray.tune.schedulers import PopulationBasedTraining

from rllib_trpe.experiments.plain import plain
from rllib_trpe.experiments.resumable import ResumableScheduler
from rllib_trpe.storage.paths import StoragePath, resolve_path

_LOG_FILE = "pbt_global.txt"
_TRIAL_FIELDS = ("last_score", "last_perturbation_time", "last_train_time")


class ResumablePBT(ResumableScheduler, PopulationBasedTraining):
    """With `synch`, a round of exploits runs once every live trial is paused with its checkpoint.

    Tune runs it from the last result instead, while other trials may still be saving, and waits
    for ever if the trial that is awaited ends. A round depends only on the scores and the seed, so
    one that a kill cuts short is simply run again.
    """

    _next_perturbation_sync: float
    keeps_processes = False
    """Whether paused trials leave their processes to the next round."""

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        super().on_trial_add(tune_controller, trial)
        if self.keeps_processes:
            tune_controller._tune_controller._actor_cache.increase_max(
                trial.placement_group_factory
            )
        if not (results := self.store.get_resumed_results(trial)):
            return
        saved, state = self.read_state(), self._trial_state[trial]
        self._next_perturbation_sync = saved.get("next_round_time", self._next_perturbation_sync)
        vars(state).update(saved.get("trials", {}).get(trial.relative_logdir, {}))
        state.last_result, state.last_checkpoint = results[-1], trial.checkpoint
        if self._synch and not trial.is_finished() and self._is_round_due(results[-1]):
            self._save_trial_state(state, results[-1][self._time_attr], results[-1], trial)
            trial.set_status(Trial.PAUSED)

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        state = self._trial_state[trial]
        if not self._synch:
            previous_time = state.last_train_time
            with self.use_seeded_rng(
                int(result["training_iteration"]) * 10_000 + self._num_checkpoints
            ):
                decision = super().on_trial_result(tune_controller, trial, result)
            if state.last_train_time != previous_time:
                self._write_state()
            return decision
        if not self._is_round_due(result):
            return self.CONTINUE
        self._save_trial_state(state, result[self._time_attr], result, trial)
        return self.PAUSE

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        if not self._synch:
            return super().choose_trial_to_run(tune_controller)
        live_states = {t: state for t, state in self._trial_state.items() if not t.is_finished()}
        if live_states and all(
            trial.status == Trial.PAUSED and state.last_train_time >= self._next_perturbation_sync
            for trial, state in live_states.items()
        ):
            latest_time = max(state.last_train_time for state in live_states.values())
            round_index = int(latest_time // self._perturbation_interval)
            lower_quantile, upper_quantile = self._quantiles()
            with self.use_seeded_rng(round_index):
                for trial in [*upper_quantile, *lower_quantile]:
                    self._checkpoint_or_exploit(
                        trial, tune_controller, upper_quantile, lower_quantile
                    )
            self._next_perturbation_sync = (round_index + 1) * self._perturbation_interval
            self._write_state()
        due_trials = [
            trial
            for trial, state in live_states.items()
            if state.last_train_time < self._next_perturbation_sync
        ]
        paused = [trial for trial in due_trials if trial.status == Trial.PAUSED]
        pending = [trial for trial in due_trials if trial.status == Trial.PENDING]
        # The chosen trial gets any idle process, and loses the one that was starting for it. That
        # is the first in the queue, so with Tune's order short rounds would never get a second.
        return next(iter(paused + pending[::-1]), None)

    def is_exploitable(self, trial: Trial, checkpoint: StoragePath, result: dict[str, Any]) -> bool:
        """Whether `checkpoint` is from the trial's latest round, or the one that a resume found."""
        state = self._trial_state[trial]
        return result.get(self._time_attr) == state.last_train_time or (
            isinstance(state.last_checkpoint, Checkpoint)
            and resolve_path(state.last_checkpoint).name == checkpoint.name
        )

    def _exploit(self, tune_controller: Any, trial: Trial, trial_to_clone: Trial) -> None:
        last_result = self._trial_state[trial].last_result
        # Tune appends to a local log, which it later copies over the one in the run's directory.
        local_log = Path(trial.local_experiment_path, _LOG_FILE)
        stored_log = self.store.directory / _LOG_FILE
        local_log.parent.mkdir(parents=True, exist_ok=True)
        if stored_log.is_file() and not local_log.exists():
            local_log.write_bytes(stored_log.read_bytes())
        super()._exploit(tune_controller, trial, trial_to_clone)
        self.store.record_exploit(trial, trial_to_clone, last_result)

    def _is_round_due(self, result: dict[str, Any]) -> bool:
        return (
            self._metric in result
            and result.get(self._time_attr, -1) >= self._next_perturbation_sync
        )

    def _write_state(self) -> None:
        trials = {
            trial.relative_logdir: {name: plain(getattr(state, name)) for name in _TRIAL_FIELDS}
            for trial, state in self._trial_state.items()
        }
        self.write_state({"next_round_time": self._next_perturbation_sync, "trials": trials})
