"""Running a team in a batched environment."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rllib_trpe.envs.batched import BatchedEnv, PerAgent, Step, advance_masks, get_initial_mask
from rllib_trpe.errors import InputError
from rllib_trpe.policies.acting import team_actor
from rllib_trpe.policies.network import PolicyNetwork
from rllib_trpe.sampling.episodes import Episodes, concatenate
from rllib_trpe.sampling.memory import require_memory


class Transition(NamedTuple):
    """One step of the episodes that run at once. The masks are [agents, episodes]."""

    actions: PerAgent
    """As the policies sampled them."""
    step: Step
    acted_mask: NDArray[np.bool_]
    active_mask: NDArray[np.bool_]
    """The agents that act next. At the horizon there are none."""
    terminated: NDArray[np.bool_]


class RolloutObserver:
    """Follows the episodes that run at once. Without one, a rollout does no work per episode."""

    def before_reset(self, episode_count: int) -> None:
        pass

    def on_reset(self, observations: PerAgent, active_mask: NDArray[np.bool_]) -> None:
        pass

    def on_step(self, transition: Transition) -> None:
        pass


def roll_out(
    env: BatchedEnv,
    networks: Sequence[PolicyNetwork],
    rng: np.random.Generator,
    *,
    episodes: int,
    horizon: int | None,
    explore: bool = True,
    with_states: bool = False,
    observer: RolloutObserver | None = None,
) -> Episodes:
    """Whole episodes, with one network per agent.

    Args:
        horizon: Where episodes are cut. By default the environment's own, if it has one.
        with_states: Also keep the environment's `state()`.
    """
    horizon, remaining_count = horizon or env.horizon, episodes
    chunks: list[Episodes] = []
    while remaining_count:
        size = env.reserve_episodes(remaining_count)
        chunks.append(
            _roll_out_chunk(env, networks, rng, size, horizon, explore, with_states, observer)
        )
        remaining_count -= size
        if len(chunks) == 1 and remaining_count:  # Without a horizon, only now is the length known.
            require_memory(networks, episodes, int(chunks[0].lengths.max()))
    return concatenate(chunks)


def _roll_out_chunk(
    env: BatchedEnv,
    networks: Sequence[PolicyNetwork],
    rng: np.random.Generator,
    episodes: int,
    horizon: int | None,
    explore: bool,
    with_states: bool,
    observer: RolloutObserver | None,
) -> Episodes:
    if observer:
        observer.before_reset(episodes)
    act = team_actor(networks, rng, episodes, explore)
    observations, actions, rewards, acted = [env.reset(episodes, rng)], [], [], []
    acting = get_initial_mask(env, episodes)
    terminated, states = np.zeros_like(acting), [np.array(env.state())] if with_states else []
    if observer:
        observer.on_reset(observations[0], acting)

    for time in range(1, (horizon or env.longest) + 1):
        drawn, for_env = act(observations[-1], acting)
        step = env.step(for_env)
        if with_states:
            states.append(np.array(env.state()))
        observations.append(step.observations)
        actions.append(drawn)
        rewards.append(step.rewards)
        acted.append(acting)
        may_end = not (step.terminated is None and step.truncated is None and env.acting is None)
        if may_end:
            acting, terminated = advance_masks(env, step, acting, terminated)
        if observer:
            observer.on_step(
                Transition(drawn, step, acted[-1], acting & (time != horizon), terminated)
            )
        if may_end and not acting.any():
            break
    else:
        if horizon is None:
            raise InputError(
                f"an episode has not ended after {env.longest:,} steps. Set 'horizon' to say "
                "where episodes are cut."
            )

    mask = np.array(acted).transpose(1, 2, 0).copy()
    return Episodes(
        env.agents,
        _over_time(observations),
        _over_time(actions),
        np.array(rewards, float).transpose(1, 2, 0) * mask.any(axis=0),
        mask,
        terminated,
        np.array(states).swapaxes(0, 1) if states else None,
    )


def _over_time(steps: list[PerAgent]) -> list[NDArray[Any]]:
    """From [time][agent][episodes, ...] to [agent][episodes, time, ...]."""
    if isinstance(steps[0], np.ndarray):
        return list(np.moveaxis(np.array(steps), 0, 2))
    return [np.array(own).swapaxes(0, 1) for own in zip(*steps, strict=True)]
