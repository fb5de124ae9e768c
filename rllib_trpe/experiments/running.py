"""Running a planned experiment under Tune."""

import os
from contextlib import nullcontext
from typing import Any, NamedTuple

import ray
from ray import tune
from ray.tune.experiment import Trial

from rllib_trpe.algorithms.config import BatchedConfig
from rllib_trpe.algorithms.registry import register
from rllib_trpe.algorithms.resources import limit_to_resources
from rllib_trpe.cluster import fixed_resources, require_resources
from rllib_trpe.experiments.logs import Logs, TensorBoardLogs
from rllib_trpe.experiments.pbt import ResumablePBT
from rllib_trpe.experiments.plain import plain
from rllib_trpe.experiments.plan import Plan
from rllib_trpe.experiments.progress import ProgressBars
from rllib_trpe.experiments.resumable import ResumableScheduler
from rllib_trpe.experiments.retention import CheckpointRetention
from rllib_trpe.experiments.signals import restore_stop_handlers
from rllib_trpe.experiments.startup import TRIAL_ENV_VARS
from rllib_trpe.experiments.stopping import RunMonitor, RunStopper
from rllib_trpe.experiments.trials import Trials
from rllib_trpe.storage.paths import StoragePath, split_filesystem


class RunOutcome(NamedTuple):
    trials: Trials
    retention: CheckpointRetention
    is_interrupted: bool


def limit_config(config: Any, continues: bool) -> Any:
    """A run that `continues` makes do with the machine that it finds."""
    if continues and (resources := fixed_resources()):
        cpus = resources.get("CPU", 0) - config.num_cpus_for_main_process
        return limit_to_resources(config, resources | {"CPU": cpus})
    return config


def check_resources(plan: Plan, continues: bool) -> None:
    for variant in plan.variants:
        require_resources(plan.resources(limit_config(variant.config, continues)))


def run_plan(plan: Plan, directory: StoragePath, continues: bool, verbosity: int) -> RunOutcome:
    """Run all the trials, until they end or a signal arrives. Ray must be running."""
    register()
    experiment, checkpoints = plan.experiment, plan.experiment.checkpoints()
    os.environ.update(TRIAL_ENV_VARS, TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1")
    if not verbosity:
        os.environ["RAY_AIR_NEW_OUTPUT"] = "0"  # The newer output prints tables even when silent.

    resources = plan.resources(plan.variants[0].config)
    concurrent_count = ray.cluster_resources().get("CPU", 1) // max(resources["CPU"], 0.1)
    trials = Trials(
        plan,
        directory,
        lambda config: limit_config(config, continues),
        max(int(concurrent_count), 1),
    )
    if isinstance(plan.scheduler, ResumableScheduler):
        plan.scheduler.store = trials
    if isinstance(plan.scheduler, ResumablePBT) and plan.reuses_processes:
        # An idle process could hold the resources that a trial of another size waits for.
        plan.scheduler.keeps_processes = not any(
            key.startswith(("num_", "evaluation_num_")) for key in trials.mutated_keys
        ) and all(plan.resources(variant.config) == resources for variant in plan.variants)
    stopper, retention = RunStopper(experiment.limits()), CheckpointRetention(experiment, trials)
    monitor = RunMonitor(stopper, trials, plan.unverified)
    logs = Logs(
        [*_set_keys(plan), *trials.mutated_keys],
        lambda trial: (trials.get_directory(trial), trials.histories[trial].kept_result_count),
    )
    storage_path, filesystem = split_filesystem(directory.parent)
    progress = nullcontext() if verbosity else ProgressBars(directory.name, experiment.limits())
    with restore_stop_handlers(), progress as bars:
        tune.run(
            plan.algorithm,
            name=directory.name,
            storage_path=storage_path,
            storage_filesystem=filesystem,
            stop=stopper,
            num_samples=plan.trials,
            search_alg=trials,
            scheduler=plan.scheduler,
            checkpoint_config=tune.CheckpointConfig(
                checkpoint_frequency=checkpoints.checkpoint_frequency,
                checkpoint_at_end=checkpoints.checkpoint_at_end,
            ),
            callbacks=[retention, monitor, logs, TensorBoardLogs(), *([bars] if bars else [])],
            reuse_actors=plan.reuses_processes,
            raise_on_failed_trial=False,
            verbose=verbosity,
        )
    if monitor.error:
        raise monitor.error
    ended_count = sum(
        trial in trials.finished_trials or trial.status == Trial.ERROR
        for trial in trials.trials.values()
    )
    return RunOutcome(trials, retention, ended_count < plan.trials or monitor.has_signal)


def _set_keys(plan: Plan) -> list[str]:
    """The algorithm's own settings, and those of RLlib's that a trial does not leave alone."""
    default = plan.algorithm.get_default_config()
    keys = ["env", "env_config", "seed", "lr"]
    if isinstance(default, BatchedConfig):
        keys += default.settings_class.model_fields
    untouched = plain(default.to_dict())
    for variant in plan.variants:
        settings = plain(variant.config.to_dict())
        keys += [
            key
            for key in settings
            if settings[key] != untouched.get(key) and key != "_rl_module_spec"
        ]
    return list(dict.fromkeys(keys))
