"""Tune's schedulers, from an experiment's `scheduler` and `scheduler_config`."""

import inspect
import math
from collections.abc import Mapping
from functools import partial
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search.sample import Categorical, Domain

from rllib_trpe.algorithms.strict import checked
from rllib_trpe.algorithms.support import get_attribute_name
from rllib_trpe.errors import (
    InputError,
    UnsupportedSettingError,
    make_unknown_name_error,
    prefix_errors,
    wrap_user_errors,
)
from rllib_trpe.experiments.files import Experiment
from rllib_trpe.experiments.legacy import STEPS, todays_result
from rllib_trpe.experiments.pbt import ResumablePBT
from rllib_trpe.experiments.resumable import (
    ResumableASHA,
    ResumableHyperBand,
    ResumableMedianRule,
    ResumableScheduler,
)
from rllib_trpe.experiments.space import with_domains

_CLASSES: dict[str, Any] = {
    "fifo": FIFOScheduler,
    **dict.fromkeys(["asha", "async_hyperband", "asynchyperband"], ResumableASHA),
    "hyperband": ResumableHyperBand,
    **dict.fromkeys(["median_stopping_rule", "medianstopping"], ResumableMedianRule),
    "pbt": ResumablePBT,
}
MUTATIONS = "hyperparam_mutations"
# Tune's defaults for these are 60 seconds.
_INTERVALS: dict[type, str] = {
    ResumablePBT: "perturbation_interval",
    ResumableMedianRule: "grace_period",
}
_INTERVALS_PER_TRIAL = 10
_TIME_KEYS = ("training_iteration", STEPS, "num_epochs_lifetime", "time_total_s")


def add_initial_mutations(
    experiment: Experiment, settings: dict[str, Any], config: AlgorithmConfig
) -> dict[str, Any]:
    """Return `settings` with a draw for each setting that PBT mutates and that they leave open."""
    mutations = experiment.scheduler_config.get(MUTATIONS)
    if experiment.scheduler.lower() != "pbt" or not isinstance(mutations, Mapping):
        return settings
    if experiment.search_alg == "optuna":
        raise UnsupportedSettingError(
            "'scheduler' is pbt, which changes the settings that 'search_alg' optuna would be "
            "told a trial's result for. Use one of the two.",
            "scheduler",
        )
    given_names = {get_attribute_name(config, key) for key in settings}
    return settings | {
        key: {"choice": values} if isinstance(values, list) else values
        for key, values in mutations.items()
        if get_attribute_name(config, key) not in given_names
    }


def make_scheduler(experiment: Experiment, config: AlgorithmConfig, seed: int) -> TrialScheduler:
    """Build the experiment's scheduler. Tune would drop a misspelt option in silence."""
    name, limits = experiment.scheduler, experiment.limits()
    if (cls := _CLASSES.get(name.lower())) is None:
        raise make_unknown_name_error("scheduler", name, _CLASSES)
    parameters = inspect.signature(cls).parameters
    metric, mode = experiment.goal()
    options = {**experiment.scheduler_config, "metric": metric, "mode": mode}
    for key in options.keys() - {*parameters, "metric", "mode"}:
        raise make_unknown_name_error("setting", key, parameters, "scheduler_config")
    if cls is FIFOScheduler:
        return cls()
    if not metric:
        raise InputError(f"the scheduler {name!r} needs a 'metric' to compare trials by.")

    if "time_attr" in options:
        options["time_attr"] = todays_result(str(options["time_attr"]))
    if cls in _INTERVALS and _INTERVALS[cls] not in options:
        options |= _derive_interval(_INTERVALS[cls], options.get("time_attr"), limits)
    options.setdefault("time_attr", "training_iteration")
    if "max_t" in parameters and "max_t" not in options:
        # Left at its default, it would end every trial after 100 iterations, whatever `stop` says.
        if options["time_attr"] not in limits:
            raise InputError(
                f"the scheduler {name!r} needs 'max_t' under scheduler_config, or a limit on its "
                f"time_attr, {options['time_attr']!r}, under stop."
            )
        options["max_t"] = int(limits[options["time_attr"]])
    if cls is ResumablePBT:
        with prefix_errors(MUTATIONS):
            options[MUTATIONS] = mutations = _mutations(options.get(MUTATIONS), config)
        options.setdefault("custom_explore_fn", partial(_within_ranges, mutations))
        options.setdefault("synch", True)  # Otherwise the outcome depends on which trial is faster.
    with wrap_user_errors(f"the scheduler {name!r} refuses its settings:"):
        scheduler: ResumableScheduler = cls(**options)
    scheduler.seed = seed
    return scheduler


def _derive_interval(
    name: str, time_attr: str | None, limits: Mapping[str, float]
) -> dict[str, Any]:
    """Return `time_attr` and the interval `name`: a tenth of the run, or else Tune's 60 seconds."""
    time_attr = time_attr or next((key for key in _TIME_KEYS if key in limits), "time_total_s")
    if time_attr in limits:
        interval = limits[time_attr] / _INTERVALS_PER_TRIAL
        return {"time_attr": time_attr, name: max(math.ceil(interval), 1)}
    if time_attr != "time_total_s":
        raise InputError(
            f"{name!r} is needed under scheduler_config, or a limit on {time_attr!r} under stop."
        )
    return {"time_attr": time_attr}


def _mutations(given: Any, config: AlgorithmConfig) -> dict[str, Any]:
    """Under the names that `config.to_dict()` uses, with the values at either end checked."""
    if not isinstance(given, Mapping) or not given:
        raise InputError("is needed under scheduler_config: a range or a list for each setting.")
    mutations, current = {}, config.to_dict()
    for key, values in with_domains(dict(given)).items():
        values = values.categories if isinstance(values, Categorical) else values
        if not isinstance(values, list | Domain):
            raise InputError(f"{key!r} needs a range or a list of values.")
        for value in values if isinstance(values, list) else [values.lower, values.upper]:
            (name,) = checked(config, {key: value})
            config.copy(copy_frozen=False).update_from_dict({name: value}).validate()
        name = name if name in current else name.rstrip("_")
        if isinstance(values, Domain) and not isinstance(current[name], int | float):
            raise InputError(f"{key!r} must start as a number, not as {current[name]}.")
        mutations[name] = values
    return mutations


def _within_ranges(mutations: dict[str, Any], config: dict[str, Any]) -> dict[str, Any]:
    """PBT multiplies a value by 1.2 whatever its range, which soon takes γ past 1."""
    for name, values in mutations.items():
        if isinstance(values, Domain):
            config[name] = min(max(config[name], values.lower), values.upper)
    return config
