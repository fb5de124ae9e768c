"""Testing whether two instances of an environment can run episodes at the same time."""

from collections.abc import Iterator, Sequence
from itertools import chain, count, islice

import numpy as np
from numpy.typing import NDArray

from rllib_trpe.envs.batched import BatchedEnv, advance_masks, get_initial_mask
from rllib_trpe.policies.acting import team_actor
from rllib_trpe.policies.network import PolicyNetwork, build_uniform_policy
from rllib_trpe.sampling.streams import fork_global_rng, seed_globals

MAX_PROBE_STEPS = 1000


def are_isolated(first: BatchedEnv, second: BatchedEnv, horizon: int | None) -> bool | None:
    """Whether an episode of `first` is the same with and without episodes of `second` beside it.

    Returns:
        None if that cannot be told, because the seed and the actions do not determine an episode.
    """
    networks = [
        build_uniform_policy(first.observation_spaces[agent], first.action_spaces[agent])
        for agent in first.agents
    ]
    step_count = min(horizon or MAX_PROBE_STEPS, MAX_PROBE_STEPS)

    def record_episode(is_interleaved: bool, reseeds_globals: bool) -> list[bytes]:
        other_steps = chain.from_iterable(_play(second, networks, seed) for seed in count(1))
        trajectory: list[bytes] = []
        if reseeds_globals:
            seed_globals(0, False, 0)
        for outcome in islice(_play(first, networks, 0), step_count + 1):
            trajectory.append(outcome)
            if is_interleaved:
                next(other_steps)
            if reseeds_globals:
                seed_globals(len(trajectory), False, 0)
        return trajectory

    # An environment that ignores its seed and draws from the global generators is reproducible
    # only with those reseeded. One that seeds them itself shares them, which reseeding would hide.
    with fork_global_rng():
        for reseeds_globals in (False, True):
            reference = record_episode(False, reseeds_globals)
            if record_episode(True, reseeds_globals) == reference:
                return True
            if record_episode(False, reseeds_globals) == reference:
                return False
    return None


def _play(env: BatchedEnv, networks: Sequence[PolicyNetwork], seed: int) -> Iterator[bytes]:
    """Run one episode, and yield all that the environment returns from the reset and each step."""
    rng = np.random.default_rng(seed)
    sample_actions, observations = team_actor(networks, rng, 1), env.reset(1, rng)
    active_mask = get_initial_mask(env, 1)
    terminated = np.zeros_like(active_mask)
    rewards: NDArray[np.floating] = np.zeros(active_mask.shape)
    while True:
        yield b"".join(part.tobytes() for part in [*observations, rewards, active_mask, terminated])
        if not active_mask.any():
            return
        step = env.step(sample_actions(observations, active_mask)[1])
        observations, rewards = step.observations, step.rewards
        active_mask, terminated = advance_masks(env, step, active_mask, terminated)
