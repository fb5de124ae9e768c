"""Checking a dictionary of settings. RLlib's `update_from_dict` takes any key and any value."""

import inspect
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, get_args

from pydantic import BeforeValidator, Field
from ray._common.deprecation import DEPRECATED_VALUE
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.models import MODEL_DEFAULTS
from ray.rllib.utils import force_list

from rllib_trpe.algorithms.support import (
    OLD_API_STACK,
    STORED_AS,
    format_setting,
    get_attribute_name,
    is_same_value,
)
from rllib_trpe.errors import (
    InputError,
    UnsupportedSettingError,
    make_unknown_name_error,
    prefix_errors,
)
from rllib_trpe.imports import imported
from rllib_trpe.policies.architecture import Architecture
from rllib_trpe.sampling.policy_mapping import PolicyTable
from rllib_trpe.settings import Count, Flag, Fraction, Index, NonNegative, check, whole

# RLlib's algorithms still take these, but only its old API stack reads them.
_UNREAD = {
    **OLD_API_STACK,
    **dict.fromkeys(
        [
            "adam_epsilon",
            "before_learn_on_batch",
            "categorical_distribution_temperature",
            "hiddens",
            "learner_queue_timeout",
            "minibatch_buffer_size",
            "noisy",
            "num_multi_gpu_tower_stacks",
            "optimization",
            "policy_model_config",
            "q_model_config",
            "replay_buffer_num_slots",
            "replay_proportion",
            "sigma0",
            "store_buffer_in_checkpoints",
            "use_gae",
            "vtrace",
            "_deterministic_loss",
            "_lr_vf",
            "_separate_vf_optimizer",
            "_use_beta_distribution",
        ],
        "",
    ),
    "entropy_coeff_schedule": "Give 'entropy_coeff' the schedule.",
    "lr_schedule": "Give 'lr' the schedule.",
}
_ALWAYS_ON = ("use_gae", "vtrace", "_disable_preprocessor_api")
_UNREAD_BY_IMPALA = dict.fromkeys(["decay", "epsilon", "momentum", "opt_type"], "")
_IMPORTED = ("callbacks_class", "policy_mapping_fn")
_SCALARS: dict[type, Any] = {
    bool: Flag,
    int: Annotated[int, Field(strict=True), BeforeValidator(whole)],
    float: Annotated[float, Field(strict=True)],
    str: Annotated[str, Field(strict=True)],
    dict: Mapping,
}


def checked(config: AlgorithmConfig, settings: Mapping[str, Any]) -> dict[str, Any]:
    """`settings` in the form that `config.update_from_dict` applies in full."""
    current = vars(config)
    config_class: type = type(config)
    unread = _UNREAD | (_UNREAD_BY_IMPALA if "opt_type" in current else {})
    if not settings.get("enable_rl_module_and_learner", config.enable_rl_module_and_learner):
        unread = {}
    result: dict[str, Any] = {}
    for key, value in settings.items():
        if key == "class" or str(key).startswith("__"):  # Left there by RLlib and by Tune.
            continue
        if key == "multiagent" and isinstance(value, Mapping):
            result |= checked(config, value)
            continue
        name = get_attribute_name(config, key)
        if name not in current:
            public = [n for n, v in current.items() if n[0] != "_" and v is not DEPRECATED_VALUE]
            raise make_unknown_name_error("setting", key, [*public, *STORED_AS], "config")
        if (
            current[name] is DEPRECATED_VALUE
            and value != DEPRECATED_VALUE
            and name != "simple_optimizer"
        ):
            raise InputError(f"RLlib has dropped the setting {key!r}.")
        if name in unread:
            is_off = not value and name not in _ALWAYS_ON
            if is_same_value(value, current[name]) or is_off or (value and name in _ALWAYS_ON):
                continue
            message = (
                f"RLlib no longer reads {key!r}, which is {format_setting(value)}. {unread[name]}"
            )
            raise UnsupportedSettingError(message.strip(), key)
        if name == "framework_str" and value != "torch":
            raise InputError(f"'framework' cannot be {value!r}: RLlib supports only torch now.")
        if name == "_model_config" and isinstance(value, Mapping):
            _check_model_config(config, settings, value)
        if value is None and isinstance(current[name], dict):  # A heading with nothing under it.
            continue
        if name == "policy_mapping_fn" and isinstance(value, Mapping):
            value = PolicyTable({str(agent): policy for agent, policy in value.items()})
        elif name in _IMPORTED and any(isinstance(item, str) for item in force_list(value)):
            value = _imported(key, value)
        elif value is not current[name] and (kind := _declared_type(config_class, name)):
            value = check(key, value, kind, "config")
        result[name] = value
    return result


def _check_model_config(
    config: AlgorithmConfig, settings: Mapping[str, Any], given: Mapping[str, Any]
) -> None:
    if settings.get("_rl_module_spec") or settings.get("rl_module_spec"):
        return  # A module of the user's takes what it likes.
    known = {
        *vars(DefaultModelConfig()),
        *config._model_config_auto_includes,
        *Architecture.model_fields,
    }
    for key in given.keys() - known:
        if key in MODEL_DEFAULTS:
            raise InputError(f"RLlib has dropped the setting {key!r} of the model.")
        raise make_unknown_name_error("setting", key, known, "model_config")


def _imported(key: str, paths: Any) -> Any:
    if not isinstance(paths, str):
        return [_imported(key, path) if isinstance(path, str) else path for path in paths]
    with prefix_errors(repr(key)):
        return imported(paths)


@cache
def _declared_type(config_class: type, name: str) -> Any:
    """What RLlib's setter for `name` is annotated to take, if that is a plain type."""
    if name == "gamma":
        return Fraction
    for owner in config_class.__mro__:
        for method in filter(inspect.isfunction, vars(owner).values()):
            parameter = inspect.signature(method).parameters.get(name)
            if parameter is None or parameter.kind is not parameter.KEYWORD_ONLY:
                continue
            options = set(get_args(parameter.annotation) or [parameter.annotation]) - {type(None)}
            if len(options) != 1 or not options <= _SCALARS.keys():
                return None
            (kind,) = options
            if "_cpus" in name or "_gpus" in name:  # Shares of a device, whatever is annotated.
                return NonNegative
            if name == "num_envs_per_env_runner":
                return Count | None
            if kind is int and (name.startswith("num_") or name == "seed"):
                return Index | None if name == "seed" else Index
            if kind in (int, float) and owner is AlgorithmConfig and not name.startswith("max_num"):
                return Annotated[_SCALARS[kind], Field(ge=0)] | None
            return _SCALARS[kind] | None
    return None
