"""Building the `BatchedEnv` that an RLlib config's `env` and `env_config` stand for."""

import copy
from collections.abc import Mapping
from typing import Any

from ray.rllib.env.env_context import EnvContext

from rllib_trpe import envs
from rllib_trpe.envs import BatchedEnv, BatchOfOne, MarkovGameEnv, TeamGameEnv
from rllib_trpe.errors import wrap_user_errors
from rllib_trpe.games import MarkovGame, TeamGame
from rllib_trpe.policies.space_json import same_space
from rllib_trpe.sampling.adapter import PettingZooBatch
from rllib_trpe.sampling.checked import CheckedEnv
from rllib_trpe.sampling.conversions import as_parallel, is_unmodified
from rllib_trpe.sampling.factories import find_factory
from rllib_trpe.sampling.instances import EnvInstance, EnvInstances
from rllib_trpe.sampling.supersuit_wrappers import (
    WRAPPERS_KEY,
    apply_wrappers,
    shift_state_features,
)


def make_batched(
    env: object,
    env_config: Mapping[str, Any],
    *,
    horizon: int | None = None,
    max_env_count: int | None = None,
    first_instance: Any = None,
) -> BatchedEnv:
    """Build the environment. Each instance gets its own copy of `env_config`.

    Args:
        env_config: An `EnvContext` also gives the runner's index.
        horizon: The config's, which replaces a batched environment's own.
        max_env_count: The most episodes to run at once.
        first_instance: One that the creator has already returned.
    """
    factory, wrappers = find_factory(env), env_config.get(WRAPPERS_KEY)
    options = {key: value for key, value in env_config.items() if key != WRAPPERS_KEY}
    context = env_config if isinstance(env_config, EnvContext) else EnvContext({}, 0, num_workers=0)
    offsets: dict[Any, int] = {}

    def create_user_env(vector_index: int) -> Any:
        instance_context = context.copy_with_overrides({}, vector_index=vector_index)
        instance_context.update(copy.deepcopy(options))
        with wrap_user_errors(f"cannot make {env!r}:"):
            user_env = factory.create(instance_context)
        if isinstance(user_env, TeamGame):
            return TeamGameEnv(user_env)
        return MarkovGameEnv(user_env) if isinstance(user_env, MarkovGame) else user_env

    def adapt(user_env: Any) -> EnvInstance:
        is_batched = isinstance(user_env, BatchedEnv)
        parallel_env = BatchOfOne(user_env, "rgb_array") if is_batched else as_parallel(user_env)
        if wrappers:
            if horizon and is_unmodified(parallel_env, BatchOfOne):
                parallel_env.horizon = (
                    None  # The runner cuts, after as many of the wrappers' steps.
                )
            parallel_env, wrapper_offsets = apply_wrappers(parallel_env, wrappers)
            offsets.update(wrapper_offsets)
        return EnvInstance(user_env, parallel_env)

    user_env = create_user_env(context.vector_index) if first_instance is None else first_instance
    if isinstance(user_env, BatchedEnv) and not wrappers:
        return _validate_batched(user_env, max_env_count)
    first = adapt(user_env)
    if is_unmodified(first.parallel_env, BatchOfOne):
        return _validate_batched(first.parallel_env.batched, max_env_count)

    instances = EnvInstances(first, lambda index: adapt(create_user_env(index)), max_env_count)
    adapter = PettingZooBatch(instances, horizon)
    if isinstance(base := first.parallel_env.unwrapped, BatchOfOne):
        _inherit_defaults(adapter, base.batched, offsets)
    return CheckedEnv(adapter)


def _validate_batched(env: BatchedEnv, max_env_count: int | None) -> BatchedEnv:
    if max_env_count:
        env.side_by_side = min(env.side_by_side, max_env_count)
    return env if type(env).__module__.startswith(f"{envs.__name__}.") else CheckedEnv(env)


def _inherit_defaults(adapter: PettingZooBatch, base: BatchedEnv, offsets: dict[str, int]) -> None:
    """Give wrappers the `state_features` and `bins` of the batched environment inside them.

    Where the user applied them, there are no `offsets`, and the spaces must be unchanged.
    """
    if list(adapter.agents) != list(base.agents):
        return
    spaces = [(adapter.observation_spaces[a], base.observation_spaces[a]) for a in base.agents]
    if offsets or all(same_space(*pair) for pair in spaces):
        adapter.state_features = shift_state_features(
            base, offsets or dict.fromkeys(base.agents, 0)
        )
        adapter.bins = base.bins
    if offsets:
        adapter.horizon = base.horizon
