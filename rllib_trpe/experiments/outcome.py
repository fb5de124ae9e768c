"""What the terminal says when a run is over."""

import math
import re
import shlex
from typing import Any

from ray.tune.experiment import Trial

from rllib_trpe.envs import BUILT_IN
from rllib_trpe.experiments.examples import examples
from rllib_trpe.experiments.logs import flatten_result
from rllib_trpe.experiments.plain import label, shown
from rllib_trpe.experiments.results import headline
from rllib_trpe.experiments.running import RunOutcome
from rllib_trpe.imports import get_import_path
from rllib_trpe.policies.module import has_team_modules
from rllib_trpe.storage.paths import StoragePath, resolve_path

_EXCEPTION_LINE = re.compile(r"^(?:[\w.]+\.)?(\w+(?:Error|Exception|Exit)\b.*)$", re.MULTILINE)


def format_trial_error(trial: Trial, directory: StoragePath) -> str:
    """Return one line on why `trial` failed. Tune keeps only the text of the tracebacks."""
    text = str(trial.get_error()).strip()
    # An error of this package explains those before it. Otherwise the last one is the cause.
    lines = _EXCEPTION_LINE.findall(text) or text.splitlines()[-1:]
    explained = [line for line in lines if line.startswith(("InputError", "UnsupportedSetting"))]
    cause = explained[-1].partition(": ")[2] if explained else lines[-1]
    return f"trial {directory.name} failed: {cause} (details in {directory / 'error.txt'})"


def format_summary(outcome: RunOutcome, metric: str | None, mode: str) -> list[str]:
    """Return where the checkpoints are, and what to look at and to run next."""
    trials = [
        trial
        for trial in outcome.trials.trials.values()
        if trial.status != Trial.ERROR and trial.last_result.get("training_iteration")
    ]
    if len(trials) <= 1:
        formatters = _format_location, _format_best, _save_heatmaps, _format_next_command
        return ["", *(line for trial in trials for f in formatters for line in f(outcome, trial))]
    lines, scores = [], {}
    for trial in trials:
        result = flatten_result(trial.last_result)
        lines += ["", f"{label(trial.evaluated_params)}  {headline(result)}".strip()]
        lines += _format_location(outcome, trial) + _format_best(outcome, trial)
        if not math.isnan(score := result.get(metric or "", math.nan)):
            scores[trial] = score
    if scores:
        best = (max if mode == "max" else min)(scores, key=scores.__getitem__)
        figure = f"{metric} {shown(float(scores[best]))}"
        lines += ["", f"Best:       {label(best.evaluated_params)}, with {figure}"]
        lines += _format_location(outcome, best)
    return [*lines, "", f"Next:       rllib report {shlex.quote(str(outcome.trials.directory))}"]


def _get_latest_checkpoint(outcome: RunOutcome, trial: Trial) -> StoragePath | None:
    saved = trial.run_metadata.checkpoint_manager.latest_checkpoint_result
    return saved and outcome.trials.get_directory(trial) / resolve_path(saved.checkpoint).name


def _format_location(outcome: RunOutcome, trial: Trial) -> list[str]:
    if checkpoint := _get_latest_checkpoint(outcome, trial):
        return [f"Checkpoint: {checkpoint}"]
    return [f"Results:    {outcome.trials.get_directory(trial)}"]


def _format_best(outcome: RunOutcome, trial: Trial) -> list[str]:
    if not (best := outcome.retention.find_best(trial)):
        return []
    key, iteration = (
        outcome.retention.get_score_key(trial)[0] or "",
        best.result["training_iteration"],
    )
    return [
        f"Best saved: {best.path} ({key} {shown(float(best.result[key]))} at iteration {iteration})"
    ]


def _save_heatmaps(outcome: RunOutcome, trial: Trial) -> list[str]:
    # Here, so that the first iteration does not wait for matplotlib.
    from rllib_trpe.experiments.heatmaps import read_visits, save_heatmaps

    checkpoint = _get_latest_checkpoint(outcome, trial)
    if outcome.is_interrupted or not checkpoint or not (visits := read_visits(checkpoint)):
        return []
    return [f"Heatmap:    {file}" for file in save_heatmaps(visits, checkpoint.parent)]


def _format_next_command(outcome: RunOutcome, trial: Trial) -> list[str]:
    checkpoint, config = (
        _get_latest_checkpoint(outcome, trial),
        outcome.trials.variants[trial].config,
    )
    if not checkpoint or trial not in outcome.trials.finished_trials:
        return []
    command: list[Any] = ["evaluate", checkpoint]
    example = f"{config.env}/trpo_pretrained"
    if not has_team_modules(config):
        command += ["--algo", trial.trainable_name]
    elif hasattr(config, "objective") and example in examples() and not config.env_config:
        command = ["example", "run", example, "--pretrained", checkpoint]
    elif config.env not in BUILT_IN:
        command += [
            "--env",
            config.env if isinstance(config.env, str) else get_import_path(config.env),
        ]
    return [f"Next:       rllib {shlex.join(map(str, command))}"]
