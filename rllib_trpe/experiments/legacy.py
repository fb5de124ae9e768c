"""Files written for Ray's old command: what has a new name is renamed, and the rest is named."""

import re
from collections.abc import Mapping
from typing import Any

from rllib_trpe.errors import InputError

STEPS = "num_env_steps_sampled_lifetime"

_ENTRIES = {"local_dir": "storage_path"}
_CHECKPOINT_ENTRIES = {
    "checkpoint_freq": "checkpoint_frequency",
    "checkpoint_at_end": "checkpoint_at_end",
    "keep_checkpoints_num": "num_to_keep",
    "checkpoint_score_attr": "checkpoint_score_attribute",
}
_SETTINGS = {
    "evaluation_num_workers": "evaluation_num_env_runners",
    "ignore_worker_failures": "ignore_env_runner_failures",
    "metrics_smoothing_episodes": "metrics_num_episodes_for_smoothing",
    "min_iter_time_s": "min_time_s_per_iteration",
    "num_cpus_per_learner_worker": "num_cpus_per_learner",
    "num_cpus_per_worker": "num_cpus_per_env_runner",
    "num_envs_per_worker": "num_envs_per_env_runner",
    "num_gpus_per_learner_worker": "num_gpus_per_learner",
    "num_gpus_per_worker": "num_gpus_per_env_runner",
    "num_learner_workers": "num_learners",
    "num_rollout_workers": "num_env_runners",
    "num_sgd_iter": "num_epochs",
    "num_workers": "num_env_runners",
    "recreate_failed_workers": "restart_failed_env_runners",
    "sgd_minibatch_size": "minibatch_size",
}
_API_STACK_FLAGS = ("_enable_new_api_stack", "_enable_rl_module_api", "_enable_learner_api")
_RESULTS = {
    r"^(timesteps_total|num_env_steps_sampled)$": STEPS,
    r"^episodes_total$": "env_runners/num_episodes_lifetime",
    r"^(evaluation/)?(sampler_results/|env_runner_results/)?episode_": r"\1env_runners/episode_",
    r"episode_reward_": "episode_return_",
}


def todays_entries(entries: Mapping[str, Any]) -> dict[str, Any]:
    """One experiment of a file, under today's names."""
    result = _renamed(entries, _ENTRIES)
    if old := {name: result.pop(name) for name in _CHECKPOINT_ENTRIES if name in result}:
        result["checkpoint_config"] = _renamed(old, _CHECKPOINT_ENTRIES) | (
            result.get("checkpoint_config") or {}
        )
    # A Python file's config has both the old attributes and the new.
    if isinstance(config := result.get("config"), Mapping) and "_rl_module_spec" not in config:
        result["config"] = _rename_settings(config, is_old_stack=False)
    return result


def _rename_settings(config: Mapping[str, Any], is_old_stack: bool) -> dict[str, Any]:
    config = dict(config)
    for name in _API_STACK_FLAGS:
        if (is_enabled := config.pop(name, None)) is not None:
            config.setdefault("enable_rl_module_and_learner", is_enabled)
            config.setdefault("enable_env_runner_and_connector_v2", is_enabled)
    is_old_stack |= config.get("enable_rl_module_and_learner") is False
    if isinstance(evaluation_config := config.get("evaluation_config"), Mapping):
        config["evaluation_config"] = _rename_settings(evaluation_config, is_old_stack)
    # The old API stack reads `model`, and not `model_config`.
    return _renamed(config, _SETTINGS if is_old_stack else _SETTINGS | {"model": "model_config"})


def todays_result(key: str) -> str:
    """The name that RLlib now reports a result under."""
    for pattern, name in _RESULTS.items():
        key = re.sub(pattern, name, key, count=1)
    return key


def _renamed(entries: Mapping[Any, Any], names: Mapping[str, str]) -> dict[Any, Any]:
    result: dict[Any, Any] = {}
    for key, value in entries.items():
        if (name := names.get(key, key)) in result:
            raise InputError(f"{name!r} is given twice, once under an older name.")
        result[name] = value
    return result
