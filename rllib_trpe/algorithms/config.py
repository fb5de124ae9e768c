"""What the configs of our algorithms share."""

import inspect
import secrets
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

import torch
from pydantic import Field
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.utils import force_list
from ray.rllib.utils.from_config import NotProvided
from ray.util import log_once

from rllib_trpe.algorithms.strict import checked
from rllib_trpe.algorithms.support import (
    RUNNER_SETTINGS,
    is_same_value,
    list_unsupported,
    make_unsupported_error,
    validate_overrides,
)
from rllib_trpe.algorithms.team import assign_policies
from rllib_trpe.errors import InputError, make_unknown_name_error, prefix_errors
from rllib_trpe.policies.module import PolicyModule
from rllib_trpe.sampling.env_spec import EnvSpec, borrow_env
from rllib_trpe.sampling.factories import GAME_FILE_SUFFIX, resolve_game_file
from rllib_trpe.sampling.memory import require_memory
from rllib_trpe.sampling.runner import BatchedEnvRunner, get_policy_spaces
from rllib_trpe.settings import Count, Index, Positive, Settings, check

SEEDS = 2**31
PER_MODULE_OVERRIDES = "algorithm_config_overrides_per_module"
# A report costs as much as several epochs, but a checkpoint can only follow one.
_AGENT_STEPS_PER_REPORT, _PYTHON_STEPS_PER_REPORT = 40_000, 2000
_OLD_API_STACK_CALLBACKS = (
    "on_sub_environment_created",
    "on_postprocess_trajectory",
    "on_create_policy",
    "on_learn_on_batch",
)
_RLLIB_SETTING_TYPES = {
    "seed": Annotated[Index, Field(lt=SEEDS)] | None,
    "num_envs_per_env_runner": Count | None,
    "sample_timeout_s": Positive | None,
}


def callback_class(make: Any) -> type:
    """The class of the callback that an entry of `callbacks_class` makes."""
    target = getattr(make, "func", make)
    return target if isinstance(target, type) else type(make())


class BatchedSettings(Settings):
    horizon: Count | None = None
    """Where episodes are cut. By default they run until the environment ends them."""


class BatchedConfig(AlgorithmConfig):
    """The config of an algorithm that learns from batches of whole episodes."""

    settings_class: ClassVar[type[BatchedSettings]]
    """Declares what `training` takes. Each setting becomes an attribute."""
    module_class: type[PolicyModule]
    per_policy_settings: ClassVar[list[str]]
    """Those that the learner reads for each policy, and that may differ between policies."""

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class)
        self.__dict__.update(dict(self.settings_class.parse({})))
        self.env_runner_cls = BatchedEnvRunner
        self.min_sample_timesteps_per_iteration: int | None = None  # `fit_to` fills it in.
        self._shares: int | None = None
        self._config_version, self._has_added_modules = 2, False
        self.num_envs_per_env_runner: int | None = None  # As many as are shown to be independent.
        self.sample_timeout_s: float | None = None  # `EpochSampler` derives one.
        self.log_sys_usage = False
        # Runners have no connectors whose state would need syncing.
        self.merge_env_runner_states = self.broadcast_env_runner_states = False

    def training(self, **settings: Any) -> Self:
        """Set any of `settings_class`, which docs/settings.md lists."""
        inherited = inspect.signature(AlgorithmConfig.training).parameters
        own = self.settings_class.model_fields
        for name, value in settings.items():
            if name in own:
                if value is not NotProvided:
                    setattr(self, name, value)
            elif name in inherited:
                super().training(**{name: value})
            else:
                raise make_unknown_name_error("setting", name, own)
        return self

    def update_from_dict(self, config_dict: Mapping[str, Any]) -> Self:
        return super().update_from_dict(checked(self, config_dict))

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(module_class=self.module_class)

    def validate(self) -> None:
        self._check_settings()
        if not self.in_evaluation:
            self._reject_ignored_settings()
        log_once(f"{self.algo_class.__name__}_on_new_api_stack")  # Spares a pointless warning.
        super().validate()

    def completed(self) -> Self:
        """A checked copy, with all that depends on the environment or on chance filled in."""
        config = self.copy(copy_frozen=False)
        config._check_settings()
        if config.seed is None:
            config.seed = secrets.randbelow(SEEDS)
        if isinstance(config.env, str) and config.env.endswith(GAME_FILE_SUFFIX):
            config.env = str(resolve_game_file(config.env))
        if isinstance(config.evaluation_config, AlgorithmConfig):
            config.evaluation_config = config._list_differences(config.evaluation_config)
        config._reject_ignored_settings()
        with borrow_env(config) as env:
            config.fit_to(EnvSpec.from_env(env))
            config.validate()
        return config

    def fit_to(self, env: EnvSpec) -> EnvSpec:
        """Fill in what depends on `env`, and reject what does not suit it.

        Returns:
            `env` with each agent's policy.
        """
        horizon = self.horizon or env.horizon
        if env.horizon and self.env_config.get("horizon", horizon) != horizon:
            raise InputError(
                f"'horizon' is {horizon}, but {self.env_config['horizon']} under env_config."
            )
        if self.min_sample_timesteps_per_iteration is None:
            steps = min(_AGENT_STEPS_PER_REPORT // len(env.agents), _AGENT_STEPS_PER_REPORT // 2)
            self.min_sample_timesteps_per_iteration = (
                steps if env.is_vectorised else min(steps, _PYTHON_STEPS_PER_REPORT)
            )
        env = assign_policies(self, env, self.module_class)
        policy_of = env.agent_to_policy
        with torch.random.fork_rng(devices=[]):
            spec = self.get_multi_rl_module_spec(spaces=get_policy_spaces(self))
            networks = spec.build().networks()
        team = [networks[policy] for policy in policy_of.values()]
        require_memory(team, self.episodes_per_epoch, horizon or 1)
        for policy in self.algorithm_config_overrides_per_module:
            if policy not in self.policies:
                raise make_unknown_name_error("policy", policy, self.policies, PER_MODULE_OVERRIDES)
        self._per_module_overrides: dict[str, Self] = {}  # RLlib's cache, of earlier settings.
        for policy in self.algorithm_config_overrides_per_module:
            with prefix_errors(policy):
                self.get_config_for_module(policy)._check_settings()
        return env

    def validate_overrides(self) -> None:
        """Reject what would have no effect for one policy alone, or for evaluation alone."""
        for policy, overrides in self.algorithm_config_overrides_per_module.items():
            with prefix_errors(policy):
                checked(self, overrides)  # For the suggestion on a misspelt name.
                supported = self.per_policy_settings
                validate_overrides(self, overrides, supported, PER_MODULE_OVERRIDES, policy)
        overrides = self.evaluation_config or {}
        if not isinstance(overrides, AlgorithmConfig):
            checked(self, overrides)
            validate_overrides(self, overrides, ["horizon", *RUNNER_SETTINGS], "evaluation_config")

    @property
    def shares(self) -> int:
        """How many parts a batch is sampled in, each from a random stream of its own."""
        return self.num_env_runners if self._shares is None else self._shares

    def _check_settings(self) -> None:
        """Also turns counts such as `1e6` into integers, which even a frozen config may do."""
        values = {name: getattr(self, name) for name in self.settings_class.model_fields}
        self.__dict__.update(dict(self.settings_class.parse(values)))
        for name, annotation in _RLLIB_SETTING_TYPES.items():
            self.__dict__[name] = check(name, getattr(self, name), annotation)

    def _list_differences(self, other: AlgorithmConfig) -> dict[str, Any]:
        """Return what `other` sets to something else than both its defaults and this config."""
        defaults = vars(type(other)())
        return {
            name: value
            for name, value in vars(other).items()
            if name not in ("evaluation_config", "_is_frozen", "policies")
            and not any(is_same_value(value, one.get(name)) for one in (defaults, vars(self)))
        }

    def _reject_ignored_settings(self) -> None:
        for name in list_unsupported(self):
            raise make_unsupported_error(self.algo_class.__name__, name, vars(self)[name])
        self.validate_overrides()
        if not self.explore:
            raise InputError("'explore' can be off only under evaluation_config.")
        if self.num_env_runners > self.episodes_per_epoch:
            raise InputError(
                f"'num_env_runners' is {self.num_env_runners}, which is more than "
                f"'episodes_per_epoch', {self.episodes_per_epoch}."
            )
        for name, value, base in [
            ("env_runner_cls", self.env_runner_cls, BatchedEnvRunner),
            ("learner_class", self.learner_class, self.get_default_learner_class()),
        ]:
            if not (isinstance(value, type) and issubclass(value, base)):
                raise InputError(f"{name!r} is {value!r}, which is no subclass of {base.__name__}.")
        for cls in map(callback_class, force_list(self.callbacks_class)):
            for name in _OLD_API_STACK_CALLBACKS:
                if getattr(cls, name, None) is not getattr(RLlibCallback, name):
                    raise InputError(
                        f"the callback {cls.__name__} has {name}, which only RLlib's old API stack "
                        "calls."
                    )
