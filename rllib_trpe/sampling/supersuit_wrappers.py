"""SuperSuit's wrappers, as `env_config` lists them."""

from collections.abc import Mapping, Sequence
from typing import Any

from pettingzoo import ParallelEnv

from rllib_trpe.envs import BatchedEnv
from rllib_trpe.errors import InputError, make_unknown_name_error, wrap_user_errors
from rllib_trpe.spaces import Layout

WRAPPERS_KEY = "supersuit"
"""The key of `env_config` that lists wrappers. The environment does not get it."""


def apply_wrappers(env: ParallelEnv, wrappers: Any) -> tuple[ParallelEnv, dict[Any, int]]:
    """Apply a list of SuperSuit's wrappers, each `NAME` or `{NAME: {its arguments}}`.

    Returns:
        The wrapped environment, and by agent the index in its flat observation at which the
        latest observation of `env` starts.
    """
    import supersuit  # It takes a while, and few need it.

    by_name = {name: value for name, value in vars(supersuit).items() if "_v" in name.strip("_")}
    offsets = dict.fromkeys(getattr(env, "possible_agents", ()), 0)
    for entry in wrappers if isinstance(wrappers, list | tuple) else [wrappers]:
        for name, options in (entry if isinstance(entry, Mapping) else {str(entry): {}}).items():
            if name not in by_name:
                raise make_unknown_name_error("wrapper", name, by_name, WRAPPERS_KEY)
            with wrap_user_errors(f"supersuit's {name} raised"):
                inner_env, env = env, by_name[name](env, **(options or {}))
            if not isinstance(env, ParallelEnv):
                raise InputError(
                    f"supersuit's {name} returns no ParallelEnv, so it cannot be used."
                )
            if name.startswith("frame_stack"):  # The latest frame is last. Others only append.
                for agent in offsets:
                    sizes = [Layout(one.observation_space(agent)).size for one in (env, inner_env)]
                    offsets[agent] += sizes[0] - sizes[1]
    return env, offsets


def shift_state_features(env: BatchedEnv, offsets: Mapping[str, int]) -> dict[str, Sequence[int]]:
    """Return `env.state_features` by agent, as indices of the observation that wrappers give."""
    features = env.state_features
    by_agent = features if isinstance(features, Mapping) else dict.fromkeys(env.agents, features)
    shifted: dict[str, Sequence[int]] = {}
    for agent in env.agents:
        layout = Layout(env.observation_spaces[agent])
        indices = by_agent.get(agent) or range(layout.size - layout.mask_size)
        shifted[agent] = [index + offsets[agent] for index in indices]
    return shifted
