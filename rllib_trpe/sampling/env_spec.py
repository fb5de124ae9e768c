"""What a config needs to know of its environment, read from one instance that is then reused.

A simulator may be expensive to start, or allow one instance per process. So the instance that a
config is checked against stays open, idle, until this process's runner takes it over.
"""

import atexit
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from gymnasium import Space
from ray import cloudpickle
from ray.rllib.env.env_context import EnvContext

from rllib_trpe.envs import BatchedEnv, MarkovGameEnv
from rllib_trpe.sampling.checked import CheckedEnv
from rllib_trpe.sampling.environments import make_batched
from rllib_trpe.sampling.factories import find_factory, is_registered
from rllib_trpe.sampling.streams import get_global_rng_state


@dataclass(frozen=True)
class EnvSpec:
    """The attributes of `BatchedEnv` that do not change, and each agent's policy."""

    agents: Sequence[str]
    agent_ids: Mapping[str, Hashable]
    """Each agent's id in the user's own code."""
    observation_spaces: dict[str, Space[Any]]
    action_spaces: dict[str, Space[Any]]
    horizon: int | None
    state_features: Sequence[int] | Mapping[str, Sequence[int]] | None
    is_vectorised: bool
    is_markov_game: bool
    agent_to_policy: dict[str, str] = field(default_factory=dict)
    """Empty until `assign_policies` has evaluated the config's mapping."""

    @classmethod
    def from_env(cls, env: BatchedEnv) -> Self:
        return cls(
            agents=list(env.agents),
            agent_ids={agent: env.id_of(agent) for agent in env.agents},
            observation_spaces=env.observation_spaces,
            action_spaces=env.action_spaces,
            horizon=env.horizon,
            state_features=env.state_features,
            is_vectorised=env.is_vectorised,
            is_markov_game=isinstance(env, MarkovGameEnv),
        )


class _IdleEnv(NamedTuple):
    key: tuple[Any, ...]
    env: BatchedEnv


_idle_envs: list[_IdleEnv] = []
"""At most one."""


def read_env_spec(config: Any) -> EnvSpec:
    with borrow_env(config) as env:
        return EnvSpec.from_env(env)


@contextmanager
def borrow_env(config: Any) -> Iterator[BatchedEnv]:
    """Yield the environment of the config's local runner, and leave it idle afterwards."""
    context, rng_state = create_env_context(config, worker_index=0), get_global_rng_state()
    env = open_env(config, context)
    # The runner seeds the global generators first, so it must construct one that draws from them.
    is_reusable = isinstance(env, CheckedEnv) and get_global_rng_state() == rng_state
    try:
        yield env
    except BaseException:
        env.close()
        raise
    if is_reusable and (key := _get_key(config, context)):
        _idle_envs.append(_IdleEnv(key, env))
    else:
        env.close()


def open_env(config: Any, context: EnvContext) -> BatchedEnv:
    """Return the idle environment if it was built the same way, and otherwise a new one."""
    if _idle_envs and _idle_envs[0].key == _get_key(config, context):
        return _idle_envs.pop().env
    close_idle_env()
    horizon, max_env_count = _get_limits(config)
    return make_batched(config.env, context, horizon=horizon, max_env_count=max_env_count)


@atexit.register
def close_idle_env() -> None:
    while _idle_envs:
        _idle_envs.pop().env.close()


def create_env_context(config: Any, worker_index: int) -> EnvContext:
    return EnvContext(config.env_config, worker_index, num_workers=config.num_env_runners)


def _get_limits(config: Any) -> tuple[int | None, int | None]:
    """Return the horizon and the most instances. RLlib's runners count those themselves."""
    is_batched = hasattr(config, "episodes_per_epoch")
    return getattr(config, "horizon", None), config.num_envs_per_env_runner if is_batched else None


def _get_key(config: Any, context: EnvContext) -> tuple[Any, ...] | None:
    source = find_factory(config.env).source
    with suppress(Exception):  # An environment whose arguments cannot be compared is not reused.
        if isinstance(config.env, str) and is_registered(config.env):
            source = cloudpickle.dumps(source)  # Tune's registry gives a new copy each time.
        indices = context.worker_index, context.vector_index, context.num_workers
        return source, cloudpickle.dumps(dict(context)), indices, _get_limits(config)
    return None
