"""Stock RLlib PPO on our environments and policies."""

import math
from typing import Any

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.utils import force_list
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME

from rllib_trpe.algorithms.support import (
    OLD_API_STACK,
    TEAM_POLICY_CONFLICTS,
    is_same_value,
    make_unsupported_error,
    validate_overrides,
)
from rllib_trpe.algorithms.team import assign_policies, label_modules
from rllib_trpe.errors import InputError, make_unknown_name_error, prefix_errors
from rllib_trpe.policies.module import ActorCriticModule
from rllib_trpe.sampling.env_spec import EnvSpec, read_env_spec
from rllib_trpe.sampling.policy_mapping import evaluate_mapping
from rllib_trpe.sampling.stock import TeamEnvRunner
from rllib_trpe.settings import Count, check

TEAM_ENV_SPEC = "_team_env_spec"
"""An attribute of one of RLlib's algorithms that has this package's policies."""

# What PPO's learner reads from each module's config.
_PER_POLICY_SETTINGS = [
    "lr",
    "clip_param",
    "vf_clip_param",
    "vf_loss_coeff",
    "entropy_coeff",
    "use_critic",
    "use_kl_loss",
    "kl_coeff",
    "kl_target",
    "grad_clip",
    "grad_clip_by",
]


def with_team_policies(config: PPOConfig, horizon: int | None = None) -> PPOConfig:
    """A copy of `config` with one of our policies per agent, unless it maps agents itself.

    Its checkpoints open with `load_policies`. Set the environment first.

    Args:
        horizon: Where episodes are cut. PPO has no setting of its own for that.
    """
    if not isinstance(config, PPOConfig):
        raise InputError(f"team policies need a PPOConfig, not a {type(config).__name__}.")
    config = config.copy(copy_frozen=False)
    config.horizon = check("horizon", horizon, Count | None) or getattr(config, "horizon", None)
    fit_team_policies(config)
    config.env_runner_cls = TeamEnvRunner
    # The default, 10, stops the critic learning from any error above 3.2. Only the very object
    # that PPOConfig starts with counts as unset, so a user's own 10.0 stays.
    if config.vf_clip_param is PPOConfig().vf_clip_param:
        config.vf_clip_param = math.inf
    # RLlib drops a weight sync while this many are in flight, as happens right after a restore.
    config.max_requests_in_flight_per_env_runner = max(
        config.max_requests_in_flight_per_env_runner, 16
    )
    return config


def with_callback(config: Any, callback: type[RLlibCallback]) -> Any:
    """`config`, with `callback` before the user's own."""
    theirs = [make for make in force_list(config.callbacks_class) if make is not callback]
    return config.callbacks([callback, *theirs])


def fit_team_policies(config: PPOConfig) -> EnvSpec:
    """Give `config` its policies, reject what they would ignore, and return the env."""
    defaults = vars(type(config)())
    api_stack = ["enable_rl_module_and_learner", "enable_env_runner_and_connector_v2"]
    for name in [*TEAM_POLICY_CONFLICTS, *OLD_API_STACK, *api_stack]:
        if not is_same_value(vars(config)[name], defaults[name]):
            raise make_unsupported_error("PPO with team policies", name, vars(config)[name])
    env = assign_policies(config, read_env_spec(config), ActorCriticModule)
    key = "algorithm_config_overrides_per_module"
    for policy, overrides in getattr(config, key).items():
        if policy not in config.policies:
            raise make_unknown_name_error("policy", policy, config.policies, key)
        with prefix_errors(policy):
            validate_overrides(config, overrides, _PER_POLICY_SETTINGS, key, policy)
    with_callback(config, FreshRates)
    return env


def label_team_modules(algorithm: Algorithm) -> None:
    """Call `label_modules` if `algorithm` is one of RLlib's with team policies."""
    if env := getattr(algorithm, TEAM_ENV_SPEC, None):
        label_modules(
            algorithm, evaluate_mapping(algorithm.config.policy_mapping_fn, env.agent_ids)
        )


class TeamCallback(RLlibCallback):
    """Does nothing. The PPO checkpoints of version 0.1.0 name it."""


class FreshRates(RLlibCallback):
    """After a restore, sets the config's learning rates, which PBT may just have changed.

    RLlib would take one more update at the checkpoint's.
    """

    def on_checkpoint_loaded(self, *, algorithm: Algorithm, **kwargs: Any) -> None:
        steps = algorithm.metrics.peek(
            (ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME), default=0
        )

        def refresh(learner: Any) -> None:
            for optimizer, schedule in learner._optimizer_lr_schedules.items():
                learner._set_optimizer_lr(optimizer, schedule.update(steps))

        algorithm.learner_group.foreach_learner(refresh)
