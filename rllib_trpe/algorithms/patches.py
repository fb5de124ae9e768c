"""The methods of RLlib's `Algorithm` that this package replaces, for every algorithm.

A subclass would not do: `Tuner("PPO")` and `Algorithm.from_checkpoint` name RLlib's own classes.
Each is a module-level function, so that a process which unpickles one installs them all.
"""

import functools
from typing import Any

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module import RLModuleSpec
from ray.tune import tune

from rllib_trpe.algorithms import checkpointing
from rllib_trpe.algorithms.resources import limit_to_free_resources, require_actor_resources
from rllib_trpe.algorithms.stock import TEAM_ENV_SPEC, fit_team_policies, label_team_modules
from rllib_trpe.algorithms.team import ADDED_MODULES, validate_new_mapping
from rllib_trpe.cluster import start_ray
from rllib_trpe.policies.module import has_team_modules
from rllib_trpe.sampling.env_spec import close_idle_env, read_env_spec
from rllib_trpe.sampling.stock import TeamEnvRunner

_rllib_init, _rllib_auto_init = Algorithm.__init__, tune._ray_auto_init
_rllib_add_module, _rllib_remove_module = Algorithm.add_module, Algorithm.remove_module
_NEW_MAPPING = "new_agent_to_module_mapping_fn"


def install_patches() -> None:
    Algorithm.__init__ = initialize_algorithm
    Algorithm.add_module, Algorithm.remove_module = add_module, remove_module
    for name in "save", "restore", "save_to_path", "restore_from_path":
        setattr(Algorithm, name, getattr(checkpointing, name))
    Algorithm.from_checkpoint = classmethod(checkpointing.from_checkpoint)
    tune._ray_auto_init = _prepare_for_tune


def initialize_algorithm(
    self: Algorithm, config: Any = None, env: Any = None, **kwargs: Any
) -> None:
    # RLlib's own start of Ray asks cloud metadata addresses. A user's ray.init() is left as it is.
    start_ray()
    is_checkpoint_state = isinstance(config, dict) and "class" in config
    if is_checkpoint_state:
        config = limit_to_free_resources(AlgorithmConfig.from_state(config))
    elif isinstance(config, dict) and config.get("env_runner_cls") is TeamEnvRunner:
        config = self.get_default_config().update_from_dict(config)
    try:
        if getattr(config, "env_runner_cls", None) is TeamEnvRunner and has_team_modules(config):
            # The config may have been changed since `with_team_policies`.
            config = config.copy(copy_frozen=False).environment(env or config.env)
            env_spec = read_env_spec(config) if is_checkpoint_state else fit_team_policies(config)
            setattr(self, TEAM_ENV_SPEC, env_spec)
            require_actor_resources(config)
        _rllib_init(self, config, env, **kwargs)
    finally:
        close_idle_env()
    label_team_modules(self)


def add_module(self: Algorithm, module_id: str, module_spec: RLModuleSpec, **kwargs: Any) -> Any:
    if not has_team_modules(self.config):
        return _rllib_add_module(self, module_id, module_spec, **kwargs)
    specs = self.config._rl_module_spec.rl_module_specs | {module_id: module_spec}
    change = functools.partial(_rllib_add_module, self, module_id, module_spec)
    return _change_team_modules(self, specs, change, kwargs)


def remove_module(self: Algorithm, module_id: str, **kwargs: Any) -> Any:
    if not has_team_modules(self.config):
        return _rllib_remove_module(self, module_id, **kwargs)
    specs = dict(self.config._rl_module_spec.rl_module_specs)
    specs.pop(module_id, None)
    change = functools.partial(_rllib_remove_module, self, module_id)
    return _change_team_modules(self, specs, change, kwargs)


def _change_team_modules(
    algorithm: Algorithm, specs: dict[str, RLModuleSpec], change: Any, kwargs: dict[str, Any]
) -> Any:
    """Run `change`, if every agent then has a fitting one of the policies in `specs`."""
    env_spec = getattr(algorithm, TEAM_ENV_SPEC, None) or algorithm.env_runner.env_spec
    mapping = kwargs.get(_NEW_MAPPING) or algorithm.config.policy_mapping_fn
    table = validate_new_mapping(mapping, env_spec, specs)
    result = change(**kwargs | {_NEW_MAPPING: table})
    vars(algorithm.config)[ADDED_MODULES] = True
    label_team_modules(algorithm)
    return result


def _prepare_for_tune(*args: Any, **kwargs: Any) -> Any:
    close_idle_env()  # Trials run in other processes, and may need its port or its license.
    start_ray()
    return _rllib_auto_init(*args, **kwargs)
