"""Configs from the checkpoints of version 0.1.0."""

from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from rllib_trpe.algorithms.support import list_unsupported
from rllib_trpe.errors import UnsupportedSettingError

CONFIG_VERSION = "_config_version"
"""An attribute of this package's configs, which those of version 0.1.0 lack."""


def load_config(state: dict[str, Any]) -> AlgorithmConfig:
    """Return the config that a checkpoint of one of this package's algorithms holds.

    Version 0.1.0 ignored some settings that are honored or rejected now. They get their defaults,
    so that the run goes on as it was.
    """
    config = AlgorithmConfig.from_state(state)
    if CONFIG_VERSION in state:
        return config
    defaults = vars(type(config)())
    for name in [*list_unsupported(config), "num_envs_per_env_runner", "sample_timeout_s"]:
        setattr(config, name, defaults[name])
    config._per_module_overrides = {}
    if not callable(config.policies_to_train) and config.policies_to_train is not None:
        config.policies_to_train = [p for p in config.policies_to_train if p in config.policies]
    while True:
        try:
            config.validate_overrides()
        except UnsupportedSettingError as error:
            if not remove_setting(vars(config), error.key_path):
                raise
        else:
            return config


def remove_setting(settings: Any, key_path: tuple[str, ...]) -> bool:
    """Delete the entry at `key_path` from nested dictionaries, and return whether it was there."""
    for key in key_path[:-1]:
        settings = settings.get(key) if isinstance(settings, dict) else None
    if is_present := isinstance(settings, dict) and key_path[-1] in settings:
        del settings[key_path[-1]]
    return is_present
