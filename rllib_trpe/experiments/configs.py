"""From one trial's settings to its checked config."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

import gymnasium
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.registry import ALGORITHMS as RLLIB_ALGORITHMS
from ray.rllib.connectors.env_to_module import FlattenObservations
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from rllib_trpe.algorithms.config import BatchedConfig
from rllib_trpe.algorithms.pretrained import with_pretrained
from rllib_trpe.algorithms.registry import ALGORITHMS
from rllib_trpe.algorithms.stock import FreshRates, with_callback, with_team_policies
from rllib_trpe.algorithms.strict import checked
from rllib_trpe.algorithms.team import map_agents
from rllib_trpe.envs import BUILT_IN
from rllib_trpe.errors import InputError, make_unknown_name_error, wrap_user_errors
from rllib_trpe.experiments.files import TrialResources
from rllib_trpe.experiments.stock_settings import ObservationConnectors, translate_settings
from rllib_trpe.sampling.env_spec import read_env_spec
from rllib_trpe.sampling.factories import (
    GAME_FILE_SUFFIX,
    import_env,
    is_gymnasium_id,
    is_registered,
    takes_whole_config,
)
from rllib_trpe.sampling.stock import TeamEnvRunner
from rllib_trpe.settings import Count, check
from rllib_trpe.spaces import Layout

_EPISODE_BUFFERS = ("EpisodeReplayBuffer", "PrioritizedEpisodeReplayBuffer")


def find_algorithm(run: Any) -> type[Algorithm]:
    if isinstance(run, type):
        return run
    if check("run", run, str) in ALGORITHMS:
        return ALGORITHMS[run]
    if run not in RLLIB_ALGORITHMS:
        raise make_unknown_name_error("algorithm", run, [*ALGORITHMS, *RLLIB_ALGORITHMS])
    return RLLIB_ALGORITHMS[run]()[0]


def make_config(
    algorithm: type[Algorithm],
    settings: dict[str, Any],
    pretrained: Any = None,
    resources_per_trial: Mapping[str, Any] | None = None,
) -> AlgorithmConfig:
    """`pretrained` is a checkpoint, as `with_pretrained` takes it."""
    try:
        config = algorithm.get_default_config()
        if isinstance(config, BatchedConfig):
            config.update_from_dict(settings)
            config = with_pretrained(config, pretrained) if pretrained else config
        else:
            config = _make_stock_config(config, dict(settings), pretrained)
        _apply_resources(
            config, TrialResources.parse(resources_per_trial or {}, "resources_per_trial")
        )
        if isinstance(config, BatchedConfig):
            return config.completed()
        if isinstance(config.evaluation_config, dict):
            config.evaluation_config = checked(config, config.evaluation_config)
        config.copy(copy_frozen=False).validate()
    except InputError:
        raise
    except (ValueError, TypeError, AssertionError) as error:  # RLlib's own checks.
        raise InputError(str(error).strip().partition("\n")[0]) from error
    return with_callback(config, FreshRates) if config.enable_rl_module_and_learner else config


def _make_stock_config(
    config: AlgorithmConfig, settings: dict[str, Any], pretrained: Any
) -> AlgorithmConfig:
    horizon = check("horizon", settings.pop("horizon", None), Count | None)
    is_new_stack = settings.get("enable_rl_module_and_learner", True)
    is_from_python = "_rl_module_spec" in settings  # Its config has the old attributes and the new.
    rllib_env = None
    if not pretrained and settings.get("env_runner_cls") is not TeamEnvRunner:
        rllib_env = _find_rllib_env(settings, horizon)
    has_team_policies = (
        rllib_env is None
        and isinstance(config, PPOConfig)
        and (
            settings.get("_rl_module_spec") is None
            or settings.get("env_runner_cls") is TeamEnvRunner
        )
    )
    normalizes = (
        is_new_stack
        and not has_team_policies
        and settings.get("observation_filter") == "MeanStdFilter"
    )
    if normalizes:
        del settings["observation_filter"]
    if is_new_stack and not is_from_python:
        translate_settings(config, settings)
    config.update_from_dict(checked(config, settings))

    if pretrained:
        return with_pretrained(config, pretrained, horizon)
    if has_team_policies:
        return with_team_policies(config, horizon)
    if rllib_env is None:
        _use_team_runner(config, horizon)
    else:
        config.env = rllib_env
        if horizon:
            config.environment(env_config={"max_episode_steps": horizon})
        _require_constructible(config)
    if config._env_to_module_connector and normalizes:
        raise InputError("give either 'observation_filter' or 'env_to_module_connector', not both.")
    if is_new_stack and not config._env_to_module_connector:
        has_rllib_module = config._rl_module_spec is None and not config.is_multi_agent
        flattens = True if rllib_env is None else None if has_rllib_module else False
        connectors = ObservationConnectors(config.is_multi_agent, flattens, normalizes)
        config.env_runners(env_to_module_connector=connectors)
    return config


def _find_rllib_env(settings: Mapping[str, Any], horizon: int | None) -> Any:
    """Return the `env` under which RLlib's own runners can build it, or None if they cannot."""
    env, env_config = settings["env"], settings.get("env_config") or {}
    if isinstance(env, str):
        if is_registered(env):
            return None if horizon else env
        if env in BUILT_IN or env.endswith(GAME_FILE_SUFFIX):
            return None
        if is_gymnasium_id(env):
            return env
        if ":" in env or isinstance(env := import_env(env), ModuleType):
            return None
    if horizon or not (isinstance(env, type) and issubclass(env, gymnasium.Env)):
        return None
    has_policies = any(settings.get(key) for key in ("policies", "multiagent"))
    if issubclass(env, MultiAgentEnv) and not has_policies:
        return None
    return env if "_rl_module_spec" in settings or takes_whole_config(env, env_config) else None


def _use_team_runner(config: AlgorithmConfig, horizon: int | None) -> None:
    """Run RLlib's own networks on an environment that only this package can build."""
    if not config.enable_rl_module_and_learner:
        raise InputError(f"RLlib's old API stack cannot run the environment {config.env!r}.")
    config.env_runner_cls, config.horizon = TeamEnvRunner, horizon
    env = map_agents(config, read_env_spec(config))
    if any(Layout(space).mask_size for space in env.observation_spaces.values()):
        raise InputError("RLlib's own networks ignore action masks. Use PPO, TRPO or TRPE.")
    config.multi_agent(policies=list(dict.fromkeys(env.agent_to_policy.values())))
    buffer = getattr(config, "replay_buffer_config", {})
    if (name := getattr(buffer.get("type"), "__name__", buffer.get("type"))) in _EPISODE_BUFFERS:
        buffer["type"] = f"MultiAgent{name}"


def _require_constructible(config: AlgorithmConfig) -> None:
    if (
        isinstance(config.env, str)
        and is_gymnasium_id(config.env)
        and not is_registered(config.env)
    ):
        with wrap_user_errors(f"cannot make {config.env!r}:"):
            gymnasium.make(config.env, **config.env_config).close()


def _apply_resources(config: AlgorithmConfig, resources: TrialResources) -> None:
    if resources.gpu is not None:
        config.num_gpus_per_learner = resources.gpu / max(config.num_learners, 1)
    if resources.cpu is not None:
        runner_count = config.num_env_runners + config.evaluation_num_env_runners
        actor_cpus = runner_count * config.num_cpus_per_env_runner + config.num_learners
        if resources.cpu <= actor_cpus:
            raise InputError(
                f"'cpu' under resources_per_trial is {resources.cpu:g}, but the runners and "
                f"learners take {actor_cpus:g}, and the main process needs some too."
            )
        config.num_cpus_for_main_process = resources.cpu - actor_cpus


def _flattened(*_: Any) -> FlattenObservations:
    """The checkpoints of version 0.1.0 name this connector."""
    return FlattenObservations(multi_agent=True)
