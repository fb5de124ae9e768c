"""Starting from pre-trained policies."""

import logging
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core import DEFAULT_MODULE_ID

from rllib_trpe.algorithms.config import BatchedConfig
from rllib_trpe.algorithms.stock import with_team_policies
from rllib_trpe.algorithms.team import assign_policies, has_mapping
from rllib_trpe.errors import InputError
from rllib_trpe.policies.checkpoint import read_policies
from rllib_trpe.policies.direct import DirectPolicy
from rllib_trpe.policies.module import START, VIEW, ActorCriticModule, DirectModule, Start
from rllib_trpe.sampling.env_spec import read_env_spec
from rllib_trpe.sampling.policy_mapping import PolicyTable
from rllib_trpe.settings import Count, check
from rllib_trpe.storage.paths import resolve_path

_logger = logging.getLogger("ray.rllib_trpe")


def with_pretrained[Config: AlgorithmConfig](
    config: Config, checkpoint: Any, horizon: int | None = None
) -> Config:
    """A copy of `config` whose policies start as those of `checkpoint`, or of a run's latest one.

    The network's shape, the policy mapping and any coverage counts come along. The critic, the
    optimiser and the counters start fresh. The weights are read now and travel in the config, so
    every runner is built with them, and the directory may move afterwards. No code from the
    checkpoint is run.

    Args:
        config: For PPO, TRPO or TRPE, with its environment set.
        checkpoint: A path, a URI or Tune's `Checkpoint`.
        horizon: Where episodes are cut. PPO has no setting of its own for that.
    """
    module = getattr(config, "module_class", ActorCriticModule)
    if not isinstance(config, BatchedConfig | PPOConfig) or module is DirectModule:
        raise InputError(
            f"pre-trained policies need PPO, TRPO or TRPE, not {type(config).__name__}."
        )
    saved = read_policies(checkpoint)
    if any(isinstance(network, DirectPolicy) for network in saved.networks.values()):
        raise InputError(
            f"{saved.path} holds IndependentPG's tables, which no network can start from."
        )
    if saved.path != resolve_path(checkpoint):
        _logger.info("Starting from %s.", saved.path)
    config, coverage = config.copy(copy_frozen=False), saved.read_coverage()
    config.horizon = check("horizon", horizon, Count | None) or getattr(config, "horizon", None)
    if not has_mapping(config) and list(config.policies) == [DEFAULT_MODULE_ID]:
        config.multi_agent(policy_mapping_fn=PolicyTable(saved.team.policy_of))

    env = read_env_spec(config)
    saved.check_fits(env.observation_spaces, env.action_spaces)
    env = assign_policies(config, env, module)
    specs = config._rl_module_spec.rl_module_specs
    sources: dict[str, str] = {}
    for agent, policy in env.agent_to_policy.items():
        source = saved.team.policy_of[agent]
        if sources.setdefault(policy, source) != source:
            raise InputError(
                f"{saved.path}: {agent} has a policy of its own here, but would have to share "
                f"{policy!r} with an agent that learned another."
            )
        network = saved.networks[source]
        start = {START: Start(saved, source, coverage), VIEW: network.view}
        specs[policy].model_config = network.architecture.model_dump() | start
    assign_policies(config, env, module)  # Checks the config against what it now starts from.
    return with_team_policies(config) if isinstance(config, PPOConfig) else config
