"""Reading experiment files, and laying the command's flags over them."""

import runpy
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from rllib_trpe.errors import InputError, prefix_errors, wrap_user_errors
from rllib_trpe.experiments.directions import Mode, get_mode, split_mode_prefix
from rllib_trpe.experiments.legacy import todays_entries, todays_result
from rllib_trpe.experiments.yaml_files import parse_yaml_with_anchors
from rllib_trpe.experiments.yaml_limits import MAX_FILE_BYTES
from rllib_trpe.settings import Count, Flag, Index, NonNegative, Number, Settings, check

SEARCHES = ("grid_search", "choice", "uniform", "loguniform", "quniform", "randint", "lograndint")

Text = Annotated[str, Field(strict=True, min_length=1)]
_OptionalMode = Literal["max", "min"] | None


class CheckpointSettings(Settings):
    checkpoint_frequency: Index = 0
    """Iterations between checkpoints, besides the
    [automatic ones](runs.md#which-checkpoints-are-kept)."""
    checkpoint_at_end: Flag = True
    """Whether a trial ends with a checkpoint."""
    num_to_keep: Count | None = None
    """Keep only so many: the latest, or the best by the next setting and the latest."""
    checkpoint_score_attribute: Text | None = None
    """The result that ranks checkpoints, such as `entropy/mixture`."""
    checkpoint_score_order: Literal["max", "min"] | None = None
    """Which end of that ranking is best. By default the one that training moves towards."""


class TrialResources(Settings):
    cpu: NonNegative | None = None
    gpu: NonNegative | None = None


class Experiment(Settings):
    run: Any
    """The algorithm's name: `TRPE`, `TRPO`, `IndependentPG`, or one of RLlib's."""
    env: Text | dict[Literal["grid_search", "choice"], list[Text]] | None = None
    """The environment's name, or a search over names. It may stand under `config` instead."""
    pretrained: Text | None = None
    """A checkpoint, or a run's directory, that the policies start from, as a path or a URI. A
    relative path starts at the current directory."""
    restore: Text | None = None
    """A checkpoint of the same algorithm to go on from, with its optimiser and counters."""
    stop: dict[str, Any] = Field(default={})
    """Results and their limits. A trial ends when it has risen or fallen to any of them."""
    config: dict[Any, Any] = Field(default={})
    """The algorithm's settings. A search such as `{grid_search: [...]}` may replace any value."""
    num_samples: Count = 1
    """Trials for each combination of settings."""
    metric: Text | None = None
    """The result that a scheduler or Optuna compares trials by."""
    mode: Literal["max", "min"] | None = None
    """Which end of `metric` is best. By default the one that training moves towards."""
    search_alg: Literal["random", "optuna"] = "random"
    """What draws from the ranges. `optuna` needs the package's extra of that name."""
    scheduler: Text = "fifo"
    """`fifo`, `asha`, `hyperband`, `median_stopping_rule` or `pbt`."""
    scheduler_config: dict[str, Any] = Field(default={})
    """The arguments of that scheduler's class in Tune."""
    checkpoint_config: dict[str, Any] = Field(default={})
    """When checkpoints are taken and kept."""
    storage_path: Text = "~/ray_results"
    """The directory or URI under which the run gets a directory of its own."""
    resources_per_trial: dict[str, Any] | None = None
    """`cpu` and `gpu`, in all. The main process gets what its runners leave."""

    def limits(self) -> dict[str, float]:
        def flat(limits: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, float]]:
            for key, limit in limits.items():
                if isinstance(limit, Mapping):
                    yield from flat(limit, f"{prefix}{key}/")
                else:
                    name, mode = split_mode_prefix(f"{prefix}{key}")
                    name = f"{mode}-{todays_result(name)}" if mode else todays_result(name)
                    yield name, check(key, limit, Number, "stop")

        return dict(flat(self.stop, ""))

    def goal(self) -> tuple[str | None, Mode]:
        """The metric and the mode, which the old command took under scheduler_config."""
        metric = check("metric", self.scheduler_config.get("metric", self.metric), Text | None)
        mode = check("mode", self.scheduler_config.get("mode", self.mode), _OptionalMode)
        metric = metric and todays_result(metric)
        return metric, mode or get_mode(metric or "")

    def result_keys(self) -> dict[str, str]:
        """The results that are relied on, each with where it is named."""
        named = {
            "checkpoint_config": self.checkpoints().checkpoint_score_attribute,
            "metric": self.goal()[0],
            "scheduler_config": self.scheduler_config.get("time_attr"),
        }
        return {key: where for where, key in named.items() if key} | {
            split_mode_prefix(key)[0]: "stop" for key in self.limits()
        }

    def checkpoints(self) -> CheckpointSettings:
        settings = CheckpointSettings.parse(self.checkpoint_config, "checkpoint_config")
        if not settings.checkpoint_score_attribute:
            return settings
        key, mode = split_mode_prefix(settings.checkpoint_score_attribute)
        key = todays_result(key)
        mode = mode or settings.checkpoint_score_order or get_mode(key)
        update = {"checkpoint_score_attribute": key, "checkpoint_score_order": mode}
        return settings.model_copy(update=update)


def read_experiments(file: Path) -> dict[str, Any]:
    """What the file holds for each experiment, by name. Nothing in that is checked yet."""
    with prefix_errors(file):
        if not file.is_file():
            raise InputError("is a directory, not a file." if file.is_dir() else "no such file.")
        if file.suffix == ".py":
            return {file.stem: _run_python(file)}
        try:
            with file.open("rb") as stream:
                experiments, anchored = parse_yaml_with_anchors(stream.read(MAX_FILE_BYTES + 1))
        except OSError as error:
            raise InputError(f"{error.strerror}.") from error
        if not isinstance(experiments, dict) or not experiments:
            raise InputError("holds no experiment. The form is NAME: {run, env, stop, config}.")
        experiments = {
            name: entries
            for name, entries in experiments.items()
            if not _is_template(name, entries, name in anchored)
        }
        for name, experiment in experiments.items():
            if not isinstance(experiment, dict):
                raise InputError(
                    f"{name!r} is no experiment. The form is NAME: {{run, env, stop, config}}."
                )
        if not experiments:
            raise InputError("holds only templates, whose names start with '.' or 'x-'.")
    return {str(name): experiment for name, experiment in experiments.items()}


def _is_template(name: Any, entries: Any, has_anchor: bool) -> bool:
    """`x-axis` may just as well be an experiment's name. Nothing can use it without an anchor."""
    is_experiment = isinstance(entries, dict) and "run" in entries and not has_anchor
    return str(name).startswith(".") or (str(name).startswith("x-") and not is_experiment)


def parse_experiment(entries: Mapping[str, Any], flags: Mapping[str, Any]) -> Experiment:
    """One experiment of a file with `flags`, which have the same form, laid over it."""
    given = {key: value for key, value in todays_entries(entries).items() if value is not None}
    # A flag's stop replaces the file's. Merged, the file's could still end the run first.
    if "stop" in flags:
        given.pop("stop", None)
    if isinstance(settings := flags.get("config"), Mapping) and "env" in settings:
        given.pop("env", None)
    return Experiment.parse(_merged(given, todays_entries(flags)))


def _merged(base: Any, over: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(over, Mapping)) or {*base, *over} & {
        *SEARCHES
    }:
        return over
    return {**base, **{key: _merged(base.get(key), value) for key, value in over.items()}}


def _run_python(file: Path) -> dict[str, Any]:
    with wrap_user_errors("running it raised"):
        names = runpy.run_path(str(file))
    config: Any = names.get("config")
    if not hasattr(config, "algo_class"):
        raise InputError("needs a variable 'config' that holds an AlgorithmConfig.")
    return {"run": config.algo_class, "config": config.to_dict(), "stop": names.get("stop")}
