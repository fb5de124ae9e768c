"""Handing Tune a plan's trials, each as far as an earlier process took it.

A resume needs only the trials' own directories. Tune's snapshot of a run is up to ten seconds old,
is not written in one step, and may name a checkpoint that has been deleted since.
"""

import json
from collections.abc import Callable
from typing import Any

from ray.train._internal.session import _TrainingResult
from ray.tune import Checkpoint
from ray.tune.experiment import Trial
from ray.tune.search import BasicVariantGenerator
from ray.tune.utils import flatten_dict

from rllib_trpe.checkpoints.writing import replace_checkpoint, write_taken_at
from rllib_trpe.experiments.guided import Guide
from rllib_trpe.experiments.history import (
    EXPLOITS_FILE,
    FINISHED_FILE,
    FOLLOWS_KEY,
    TrialHistory,
    read_history,
)
from rllib_trpe.experiments.logs import Result, write_results
from rllib_trpe.experiments.pbt import ResumablePBT
from rllib_trpe.experiments.plain import label, plain
from rllib_trpe.experiments.plan import Plan, Variant
from rllib_trpe.experiments.resumable import ResumableScheduler
from rllib_trpe.experiments.schedulers import MUTATIONS
from rllib_trpe.storage.atomic import copy_tree, write_atomically
from rllib_trpe.storage.paths import StoragePath, resolve_path, split_filesystem


class Trials(BasicVariantGenerator):
    """Tune makes blank trials, and this fills them in.

    Args:
        limit_config: Adapts a config to this machine.
        max_concurrent_trials: How many trials can run at once.
    """

    def __init__(
        self,
        plan: Plan,
        directory: StoragePath,
        limit_config: Callable[[Any], Any],
        max_concurrent_trials: int,
    ) -> None:
        # A guided search proposes a trial only when it can start, so that it learns from others.
        self._guide = Guide(plan, directory) if plan.experiment.search_alg == "optuna" else None
        super().__init__(max_concurrent=max_concurrent_trials if self._guide else 0)
        self._plan, self.directory, self._limit_config = plan, directory, limit_config
        self.mutated_keys = list(getattr(plan.scheduler, f"_{MUTATIONS}", {}))
        self.trials: dict[str, Trial] = {}
        self.variants: dict[Trial, Variant] = {}
        """What each trial runs now. PBT replaces it with another trial's."""
        self.histories: dict[Trial, TrialHistory] = {}
        self.finished_trials: set[Trial] = set()

    def next_trial(self) -> Trial | None:
        if (trial := super().next_trial()) is None:
            return None
        plan, number = self._plan, len(self.trials)
        self.trials[trial.trial_id] = trial
        variant = self._guide.propose(trial.trial_id) if self._guide else plan.variants[number]
        self._set_variant(trial, variant, {})
        trial.set_experiment_tag(f"{number}_{label(variant.searched)}")
        trial.relative_logdir = trial.storage.trial_dir_name = f"{trial.trainable_name}_{number:05}"
        if plan.experiment.restore:
            trial._restore_checkpoint_result = _make_training_result(resolve_path(plan.start), {})
        self.histories[trial] = TrialHistory()
        if self.get_directory(trial).is_dir():
            self._resume(trial)
        return trial

    def is_finished(self) -> bool:
        """Once this is true, Tune ends the process of each trial that PBT pauses."""
        is_waiting = getattr(self._plan.scheduler, "keeps_processes", False) and not all(
            trial.is_finished() for trial in self.trials.values()
        )
        return super().is_finished() and not is_waiting

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        super().on_trial_complete(trial_id, result, error)
        if self._guide:
            self._guide.learn(trial_id, result, error)

    def save_to_dir(self, *args: Any, **kwargs: Any) -> None:
        """A resume makes the same trials again."""

    def get_directory(self, trial: Trial) -> StoragePath:
        return self.directory / trial.relative_logdir

    def get_resumed_results(self, trial: Trial) -> list[Result]:
        history = self.histories[trial]
        return [flatten_dict(result) for result in history.results[: history.kept_result_count]]

    def is_exploitable(self, trial: Trial, checkpoint: StoragePath, result: Result) -> bool:
        """Whether PBT may yet copy the `checkpoint` that `trial` saved after `result`."""
        scheduler = self._plan.scheduler
        return isinstance(scheduler, ResumablePBT) and scheduler.is_exploitable(
            trial, checkpoint, result
        )

    def record_finished(self, trial: Trial) -> None:
        """So that a resume leaves the trial alone, also if a scheduler ended it."""
        self.finished_trials.add(trial)
        limits = self._plan.experiment.limits()
        write_atomically(self.get_directory(trial) / FINISHED_FILE, json.dumps(limits))

    def record_exploit(self, trial: Trial, source: Trial, last_result: Result) -> None:
        """Copy the checkpoint into the trial's own directory, where a resume looks for it."""
        settings = {key: trial.config[key] for key in self.mutated_keys}
        self._set_variant(trial, self.variants[source], settings)
        directory, number = self.get_directory(trial), trial.storage.current_checkpoint_index + 1
        variant_index = [id(variant) for variant in self._plan.variants].index(
            id(self.variants[trial])
        )
        exploits = self.histories[trial].exploits
        exploits.append(
            {"checkpoint": number, "variant": variant_index, "settings": plain(settings)}
        )
        write_atomically(directory / EXPLOITS_FILE, json.dumps(exploits))

        exploited, path = trial.latest_checkpoint_result, directory / f"checkpoint_{number:06}"
        with replace_checkpoint(path) as copy:
            copy_tree(resolve_path(exploited.checkpoint), copy)
            write_taken_at(copy, exploited.metrics, **{FOLLOWS_KEY: last_result["time_total_s"]})
        trial.on_checkpoint(_make_training_result(path, exploited.metrics))

    def _set_variant(self, trial: Trial, variant: Variant, mutated: dict[str, Any]) -> None:
        self.variants[trial] = variant
        trial.set_config(self._limit_config(variant.config).to_dict() | mutated)
        searched = {key.rstrip("_"): value for key, value in variant.searched.items()}
        trial.evaluated_params = searched | mutated if mutated else dict(variant.searched)

    def _resume(self, trial: Trial) -> None:
        plan, directory = self._plan, self.get_directory(trial)
        history = self.histories[trial] = read_history(
            directory,
            plan.experiment.limits(),
            getattr(plan.algorithm, "name", None),
            has_scheduler=isinstance(plan.scheduler, ResumableScheduler),
        )
        trial.storage.current_checkpoint_index = history.last_checkpoint_number
        for checkpoint in history.checkpoints[-1:]:
            result = _make_training_result(checkpoint.path, dict(checkpoint.metrics))
            trial.run_metadata.checkpoint_manager.register_checkpoint(result)
        if history.kept_result_count:
            last_result = history.results[history.kept_result_count - 1]
            trial.update_last_result(last_result | {"done": history.is_finished})
            mutated = {key: last_result["config"][key] for key in self.mutated_keys}
            self._set_variant(trial, self.variants[trial], mutated)
        for exploit in history.exploits[-1:]:
            self._set_variant(trial, plan.variants[exploit["variant"]], exploit["settings"])
        _print_resume_point(trial.relative_logdir, history)

        if history.is_finished:
            if (
                history.kept_result_count == len(history.results)
                and not history.results[-1]["done"]
            ):
                history.results[-1]["done"] = True
                write_results(directory, history.results)
            self.finished_trials.add(trial)
            trial.set_status(Trial.TERMINATED)
            self.on_trial_complete(trial.trial_id, flatten_dict(trial.last_result))


def _make_training_result(checkpoint: StoragePath, metrics: Result) -> _TrainingResult:
    return _TrainingResult(Checkpoint(*split_filesystem(checkpoint)), metrics)


def _print_resume_point(name: str, history: TrialHistory) -> None:
    for error in history.errors:
        print(f"Skipping a checkpoint: {error}", flush=True)
    if history.is_finished:
        return
    if history.checkpoints:
        print(f"{name} resumes from {history.checkpoints[-1].path}.", flush=True)
    elif history.results:
        print(f"{name} has no checkpoint to resume from, and starts again.", flush=True)
