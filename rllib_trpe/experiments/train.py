"""`rllib train`: check everything, then run it."""

import sys
from collections.abc import Mapping
from typing import Any

from ray.tune.experiment import Trial

from rllib_trpe.algorithms.migration import remove_setting
from rllib_trpe.errors import UnsupportedSettingError, prefix_errors
from rllib_trpe.experiments.files import Experiment, parse_experiment
from rllib_trpe.experiments.guided import require_optuna
from rllib_trpe.experiments.outcome import format_summary, format_trial_error
from rllib_trpe.experiments.plan import Plan
from rllib_trpe.experiments.running import check_resources, run_plan
from rllib_trpe.experiments.runs import Run

FAILED = 1


def train(
    experiments: Mapping[str, Any],
    source: object,
    flags: Mapping[str, Any],
    *,
    resume: bool,
    verbosity: int,
    summarise: bool = True,
) -> int:
    """Run `experiments`, read from `source`, with `flags` over each. Returns the exit status.

    Ray must be running.

    Raises:
        KeyboardInterrupt: Also after SIGTERM, once the trials have saved.
    """
    jobs = []
    for name, entries in experiments.items():
        with prefix_errors(source if len(experiments) == 1 else f"{source}: {name}"):
            experiment = parse_experiment(entries, flags)
            if experiment.search_alg == "optuna":
                require_optuna()
            run = Run(name, experiment, resume)
            plan = _make_plan(experiment, run)
            run.check_writable()
            jobs.append((run, plan, bool(run.resumed or experiment.restore)))

    with prefix_errors(source):
        for _, plan, continues in jobs:
            check_resources(plan, continues)

    status = 0
    for run, plan, continues in jobs:
        if resume:
            print(
                f"Resuming {run.resumed}."
                if run.resumed
                else f"No run of {run.name} to resume: starting one."
            )
        if run.start and not run.resumed:
            print(f"Starting from {run.start}.")
        for line in plan.notices:
            print(line, flush=True)
        with prefix_errors(source), run.open() as directory:
            plan.start = run.start
            outcome = run_plan(plan, directory, continues, verbosity)
        if summarise:
            print(*format_summary(outcome, *plan.experiment.goal()), sep="\n")
        for trial in outcome.trials.trials.values():
            if trial.status == Trial.ERROR:
                print(
                    format_trial_error(trial, outcome.trials.get_directory(trial)), file=sys.stderr
                )
                status = FAILED
        if outcome.is_interrupted:
            raise KeyboardInterrupt
    return status


def _make_plan(experiment: Experiment, run: Run) -> Plan:
    """A run of version 0.1.0 resumes without the settings that it accepted and ignored."""
    while True:
        try:
            return Plan(experiment, run.manifest.seed, run.start)
        except UnsupportedSettingError as error:
            if not run.resumed or run.manifest.name is not None:
                raise
            if error.key_path == ("scheduler",):
                metric, mode = experiment.goal()
                update: dict[str, Any] = {
                    "scheduler": "fifo",
                    "scheduler_config": {},
                    "metric": metric,
                    "mode": mode,
                }
                experiment = experiment.model_copy(update=update)
            elif not remove_setting(experiment.config, error.key_path):
                raise
            print(f"Ignoring {'/'.join(error.key_path)!r}, which this version rejects: {error}")
