"""Giving each agent its policy, in the config of any RLlib algorithm."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.policy.policy import PolicySpec

from rllib_trpe.checkpoints.env_config import encode_env_config
from rllib_trpe.errors import (
    InputError,
    UnsupportedSettingError,
    make_unknown_name_error,
    prefix_errors,
)
from rllib_trpe.imports import get_import_path
from rllib_trpe.policies.architecture import Architecture, PolicyClass, count_weights
from rllib_trpe.policies.checkpoint import Team
from rllib_trpe.policies.distributions import distribution_for
from rllib_trpe.policies.encoding import Encoder
from rllib_trpe.policies.module import START, VIEW, PolicyModule, TeamModule, has_team_modules
from rllib_trpe.policies.network import fitting_layout
from rllib_trpe.policies.space_json import same_space
from rllib_trpe.policies.view import View
from rllib_trpe.sampling.env_spec import EnvSpec
from rllib_trpe.sampling.memory import require_weight_memory

# The pickles of format 1 look for PolicyTable and own_policy in this module.
from rllib_trpe.sampling.policy_mapping import PolicyTable, evaluate_mapping, own_policy
from rllib_trpe.spaces import Layout

ADDED_MODULES = "_has_added_modules"
"""An attribute of the config."""
_UNROLLED = DefaultModelConfig.max_seq_len


def map_agents(config: AlgorithmConfig, env: EnvSpec) -> EnvSpec:
    """Give `config` a static policy mapping, and return `env` with each agent's policy."""
    declared = [policy for policy in config.policies if policy != DEFAULT_MODULE_ID]
    if config.policy_mapping_fn is own_policy:
        declared = []  # From an earlier call, perhaps with other agents.
    elif not has_mapping(config):
        shared = len(declared) == 1 and declared != list(map(own_policy, env.agents))
        table = PolicyTable(dict.fromkeys(env.agents, declared[0])) if shared else own_policy
        config.policy_mapping_fn = table

    policy_of = evaluate_mapping(config.policy_mapping_fn, env.agent_ids)
    if config.policy_mapping_fn is not own_policy and not isinstance(
        config.policy_mapping_fn, PolicyTable
    ):
        # Sampling, learning and checkpoints then cannot disagree, and no pickle needs the function.
        config.policy_mapping_fn = PolicyTable(policy_of)
    for agent, policy in policy_of.items():
        with prefix_errors(agent):
            _check_policy_name(policy)
            if declared and policy not in declared:
                raise make_unknown_name_error("policy", policy, declared)
    spare_policies = _get_spare_specs(config, policy_of)
    if idle := sorted(set(declared) - {*policy_of.values(), *spare_policies}):
        raise InputError(f"no agent follows the policy {idle[0]!r}.")
    if not callable(config.policies_to_train):
        for policy in set(config.policies_to_train or ()) - {*policy_of.values(), *spare_policies}:
            error = make_unknown_name_error(
                "policy", policy, {*policy_of.values()}, "policies_to_train"
            )
            raise UnsupportedSettingError(str(error), "policies_to_train")
    env = replace(env, agent_to_policy=policy_of)
    _validate_policy_specs(config, env)
    return env


def assign_policies(config: AlgorithmConfig, env: EnvSpec, module: type[PolicyModule]) -> EnvSpec:
    """Fill in the policies, their mapping and their modules, where `config` leaves them open.

    Returns:
        `env` with each agent's policy.
    """
    env = map_agents(config, env)
    policy_of = env.agent_to_policy
    spaces: dict[str, tuple[Any, Any]] = {}
    for agent, policy in policy_of.items():
        own = env.observation_spaces[agent], env.action_spaces[agent]
        with prefix_errors(agent):
            fitting_layout(own[0], distribution_for(own[1]))
            if not all(map(same_space, spaces.setdefault(policy, own), own, strict=True)):
                raise InputError(
                    f"shares the policy {policy!r} with an agent that has other spaces."
                )

    earlier = config._rl_module_spec
    if earlier is not None and not has_team_modules(config):
        raise InputError(
            "'rl_module_spec' is not supported. Describe the network in 'model_config'."
        )
    requested = requested_architecture(config)
    # In the agents' order: a set's would let PYTHONHASHSEED decide who gets which initial weights.
    specs = {policy: RLModuleSpec(module, *own) for policy, own in spaces.items()}
    if _has_added_modules(config):
        specs = earlier.rl_module_specs
        validate_new_mapping(config.policy_mapping_fn, env, specs)
    elif earlier and any(
        START in (spec.model_config or {}) for spec in earlier.rl_module_specs.values()
    ):
        _keep_starts(earlier.rl_module_specs, specs, list(env.agents), requested)
    else:
        horizon = getattr(config, "horizon", None) or env.horizon
        chosen = {name: True for name in PolicyClass.model_fields if requested.get(name)}
        for policy, view in _views(env, policy_of, chosen, horizon).items():
            specs[policy].model_config = {**chosen, VIEW: view}
        _require_weight_memory(Architecture.parse(requested), specs)
    for spec in specs.values():
        if spec.model_config.get("recurrent"):
            spec.model_config["max_seq_len"] = config.model_config.get("max_seq_len", _UNROLLED)
    config.multi_agent(policies=list(specs))
    config.rl_module(rl_module_spec=MultiRLModuleSpec(TeamModule, rl_module_specs=specs))
    return env


def validate_new_mapping(mapping: Any, env: EnvSpec, specs: dict[str, RLModuleSpec]) -> PolicyTable:
    """Return `mapping` as a table, if it gives each agent one of `specs` that has its spaces."""
    policy_of = evaluate_mapping(mapping, env.agent_ids)
    for agent, policy in policy_of.items():
        with prefix_errors(agent):
            if policy not in specs:
                raise make_unknown_name_error("policy", policy, specs)
            if not (
                same_space(specs[policy].observation_space, env.observation_spaces[agent])
                and same_space(specs[policy].action_space, env.action_spaces[agent])
            ):
                raise InputError(f"the policy {policy!r} was built for other spaces.")
    return PolicyTable(policy_of)


def _has_added_modules(config: AlgorithmConfig) -> bool:
    """Whether `add_module` or `remove_module` has replaced the specs with the running modules'."""
    return getattr(config, ADDED_MODULES, False)


def _get_spare_specs(config: AlgorithmConfig, policy_of: dict[str, str]) -> list[str]:
    """Return the policies that `add_module` has left without an agent."""
    specs = config._rl_module_spec.rl_module_specs if _has_added_modules(config) else ()
    return [policy for policy in specs if policy not in policy_of.values()]


def _validate_policy_specs(config: AlgorithmConfig, env: EnvSpec) -> None:
    """Reject what a `PolicySpec` under `policies` asks for, since the modules are built anew."""
    for agent, policy in env.agent_to_policy.items():
        spec = config.policies.get(policy) if isinstance(config.policies, Mapping) else None
        spec = spec if isinstance(spec, PolicySpec) else PolicySpec(*spec or ())
        is_overridden = {
            "policy_class": spec.policy_class is not None,
            "observation_space": spec.observation_space
            not in (None, env.observation_spaces[agent]),
            "action_space": spec.action_space not in (None, env.action_spaces[agent]),
            "config": bool(spec.config),
        }
        if name := next(filter(is_overridden.get, is_overridden), None):
            raise UnsupportedSettingError(
                f"the {name} of {policy!r} under 'policies' is not supported. The spaces are the "
                "environment's, and a policy's settings go under "
                "'algorithm_config_overrides_per_module'.",
                "policies",
            )


def _require_weight_memory(architecture: Architecture, specs: dict[str, RLModuleSpec]) -> None:
    input_sizes: dict[str, int] = {}
    weight_count = 0
    for spec in specs.values():
        space = view.space if (view := spec.model_config[VIEW]) else spec.observation_space
        if (key := repr(space)) not in input_sizes:
            input_sizes[key] = Encoder(Layout(space), architecture.encoding).size
        weight_count += count_weights((input_sizes[key], *architecture.fcnet_hiddens))
        if architecture.recurrent:
            cell_size = architecture.lstm_cell_size
            weight_count += count_weights((input_sizes[key] + cell_size, 4 * cell_size))
    require_weight_memory(weight_count, architecture.fcnet_hiddens)


def _views(
    env: EnvSpec, policy_of: dict[str, str], chosen: dict[str, bool], horizon: int | None
) -> dict[str, View | None]:
    """By policy."""
    sees_state, sees_time = chosen.get("sees_state"), chosen.get("sees_time")
    if not sees_state and not sees_time:
        return dict.fromkeys(policy_of.values())
    spaces, views = [env.observation_spaces[agent] for agent in policy_of], {}
    for index, (agent, policy) in enumerate(policy_of.items()):
        others = spaces[index + 1 :] + spaces[:index] if sees_state else []
        if policy not in views:
            views[policy] = View(spaces[index], others, horizon if sees_time else 0)
        if not all(map(same_space, views[policy].others, others, strict=True)):
            raise InputError(
                f"{agent} shares the policy {policy!r} with an agent whose teammates have other "
                "spaces, so 'sees_state' would show them different things."
            )
    return dict(views)


def _check_policy_name(policy: object) -> None:
    if not isinstance(policy, str) or re.search(r'[<>:"/\\|?*]|^\.|[. ]$|^$', policy):
        raise InputError(f"its policy {policy!r} needs a name that can be a directory's.")


def _keep_starts(
    earlier: dict[str, RLModuleSpec],
    specs: dict[str, RLModuleSpec],
    agents: list[str],
    requested: dict[str, Any],
) -> None:
    """Carry pre-trained weights over to `specs`, unless the config has moved away from them."""
    start = next(iter(earlier.values())).model_config[START]
    with prefix_errors(start.source):
        if earlier.keys() != specs.keys() or set(start.agents) != set(agents):
            raise InputError("the agents or their policies have changed since with_pretrained.")
        for policy, spec in specs.items():
            saved = earlier[policy]
            if not (
                same_space(saved.observation_space, spec.observation_space)
                and same_space(saved.action_space, spec.action_space)
            ):
                raise InputError(f"{policy}'s spaces have changed since with_pretrained.")
            for name, value in requested.items():
                if saved.model_config[name] != value:
                    raise InputError(
                        f"{policy}'s {name} is {saved.model_config[name]} in the checkpoint, but "
                        f"{value} in model_config."
                    )
            spec.model_config = saved.model_config


def has_mapping(config: AlgorithmConfig) -> bool:
    """Whether `config` has a policy mapping other than RLlib's placeholder."""
    return config.policy_mapping_fn is not AlgorithmConfig.DEFAULT_POLICY_MAPPING_FN


def requested_architecture(config: AlgorithmConfig) -> dict[str, Any]:
    """The settings of `Architecture` that `model_config` names. Any other is an error."""
    if not isinstance(config._model_config, dict | DefaultModelConfig):
        raise InputError(f"'model_config' cannot be {config._model_config!r}: should be a mapping.")
    if isinstance(config._model_config, dict) and config._model_config.get("vf_share_layers"):
        raise InputError("'vf_share_layers' is not supported: the critic has its own weights.")
    if config.model_config.get("use_lstm"):
        raise InputError("'use_lstm' is not supported. Set 'recurrent' under model_config instead.")
    # RLlib's own description of a network, DefaultModelConfig, lists every setting that it has.
    untouched = vars(DefaultModelConfig()) | config._model_config_auto_includes
    given = {
        name: value
        for name, value in config.model_config.items()
        if name in Architecture.model_fields
        or (name not in ("vf_share_layers", "max_seq_len") and value != untouched.get(name, ...))
    }
    given |= {name: True for name in PolicyClass.model_fields if getattr(config, name, False)}
    return Architecture.parse(given, "model_config").model_dump(include=set(given))


def label_modules(algorithm: Algorithm, policy_of: dict[str, str], counting: Any = None) -> None:
    """Tell the learner's modules their team, so that every checkpoint names it in JSON."""
    config = algorithm.config
    env_config, unsaved_keys = encode_env_config(config.env_config)
    team = Team(
        policy_of=policy_of,
        env=get_import_path(config.env) if isinstance(config.env, type) else config.env,
        env_config=env_config,
        unsaved_env_config=unsaved_keys,
        horizon=getattr(config, "horizon", None),
        counting=counting,
    )

    def label(learner: Any) -> None:
        for module in learner.module.values():
            module.unwrapped().team = team

    algorithm.learner_group.foreach_learner(label)
