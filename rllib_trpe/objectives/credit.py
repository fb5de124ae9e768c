"""From what each step gains to what each action is worth. Arrays are [..., episodes, time]."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dtbtrs

from rllib_trpe.objectives.pools import Values


def discounted_sums(rewards: NDArray[np.floating], gamma: float) -> Values:
    """G_t = Σ_k γ^k r_{t+k}."""
    # G_t − γ G_{t+1} = r_t is a triangular system with one band above a diagonal of ones.
    time = rewards.shape[-1]
    sums, _ = dtbtrs(np.full((2, time), -gamma), rewards.reshape(-1, time).T, diag="U")
    return sums.T.reshape(rewards.shape)


def credit_late_rewards(rewards: Values, active_mask: NDArray[np.bool_]) -> Values:
    """Move each reward that arrives while an agent is absent to the agent's latest action.

    One that arrives before its first action is dropped, as in RLlib.
    """
    is_late = (rewards != 0) & ~active_mask
    if not is_late.any():
        return rewards
    action_times = np.where(active_mask, np.arange(rewards.shape[-1]), -1)
    latest_action_times = np.maximum.accumulate(action_times, axis=-1)
    is_late &= latest_action_times >= 0
    credited = np.where(active_mask, rewards, 0.0)
    np.add.at(credited, (*is_late.nonzero()[:-1], latest_action_times[is_late]), rewards[is_late])
    return credited


def step_advantages(
    gains: Values, acting: NDArray[np.bool_], gamma: float, trials: int = 1
) -> Values:
    """Each action's later gains, less those of the batch's other episodes at the same time.

    Args:
        gains: What each state adds to the objective, [..., episodes, time + 1]. The action at t
            leads to the state at t + 1.
        acting: Whether an action was taken.
    """
    return less_others(discounted_sums(gains[..., 1:], gamma) * acting, acting, trials) * acting


def less_others(returns: Values, acting: NDArray[np.bool_], trials: int = 1) -> Values:
    """`returns` less their mean over the episodes of other pools, which keeps gradients unbiased.

    Where the batch is one pool, the mean is over its other episodes.
    """

    def elsewhere(values: NDArray[Any]) -> NDArray[Any]:
        own = values
        if 1 < trials < values.shape[-2]:
            pools = np.add.reduceat(values, np.arange(0, values.shape[-2], trials), -2, float)
            own = pools.repeat(trials, axis=-2)
        return values.sum(axis=-2, keepdims=True) - own

    return returns - elsewhere(returns) / np.maximum(elsewhere(acting), 1)


def generalised_advantages(
    rewards: Values,
    values: Values,
    acting: NDArray[np.bool_],
    terminated: NDArray[np.bool_],
    gamma: float,
    lambda_: float,
) -> Values:
    """GAE: Σ_k (γλ)^k δ_{t+k}, with δ_t = r_t + γ V_{t+1} − V_t.

    Args:
        values: [..., episodes, time + 1]. The value after an agent's last step counts if it was
            truncated, and not if it terminated.
        terminated: [..., episodes].
    """
    is_last = acting.copy()
    is_last[..., :-1] &= ~acting[..., 1:]
    following = np.where(is_last & terminated[..., None], 0.0, values[..., 1:])
    errors = np.where(acting, rewards + gamma * following - values[..., :-1], 0.0)
    return discounted_sums(errors, gamma * lambda_)
