"""Estimates of the objective under a changed policy, as functions of its log-ratios.

At the sampling policy, the gradient of each estimates the objective's.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rllib_trpe.algorithms.learner import Experience
from rllib_trpe.objectives.credit import less_others, step_advantages
from rllib_trpe.policies.steps import Steps


class Surrogate(NamedTuple):
    estimate: Callable[[Tensor], Tensor]
    """From `Steps.log_ratios` to a scalar."""
    scale: float
    """The size of one episode's learning signal, which other terms of the loss are set against."""


def step_credit(steps: Steps, experience: Experience, gamma: float, trials: int = 1) -> Surrogate:
    """(1/N) Σ_n Σ_t ρ_nt A_nt, for an action's ratio ρ and the advantage A of its later gains."""
    advantages = step_advantages(_gains(experience, trials), experience.acting, gamma, trials)
    return following(steps, experience.per_step(advantages), len(experience.episodes))


def following(steps: Steps, advantages: NDArray[np.float64], episodes: int) -> Surrogate:
    """The same for any `advantages`, one per step."""
    weights = steps.sum_by_choice(advantages / episodes)
    # Not a dot product: waking BLAS's threads for it can take milliseconds.
    scale = math.sqrt(np.square(advantages).sum() * len(advantages)) / episodes
    return Surrogate(lambda log_ratios: log_ratios.exp().dot(weights), scale)


def episode_credit(steps: Steps, experience: Experience, trials: int = 1) -> Surrogate:
    """Σ_n ρ_n ζ_n / Σ_n ρ_n, for an episode's entropy ζ and the product ρ of its ratios.

    Normalising by Σ ρ scales the expected gradient by (N − 1)/N.
    """
    gains = _gains(experience, trials)
    agents, episodes, _ = gains.shape
    # With several trials, the first gain is what the others add.
    entropies = gains[..., int(trials > 1) :].sum(axis=-1, keepdims=True)
    # For single trials this only takes off the mean, which the weights' sum of 1 does anyway.
    centred = less_others(entropies, np.ones(entropies.shape, bool), trials)[..., 0]
    centred *= (episodes - 1) / episodes
    owner = np.broadcast_to(
        np.arange(agents * episodes).reshape(agents, episodes, 1), experience.acting.shape
    )
    targets = steps.tensor(centred)
    episode_of_step = torch.tensor(experience.per_step(owner), device=targets.device)
    choice_of_step = torch.tensor(steps.choice_of_step, device=targets.device)
    zeros = targets.new_zeros(agents * episodes)

    def estimate(log_ratios: Tensor) -> Tensor:
        log_products = zeros.index_add(
            0, episode_of_step, log_ratios.index_select(0, choice_of_step)
        )
        return (log_products.view_as(targets).softmax(-1) * targets).sum()

    return Surrogate(estimate, float(centred.std()) * len(choice_of_step) / episodes)


def _gains(experience: Experience, trials: int) -> NDArray[np.float64]:
    """[agents, episodes, time + 1], for the agents that follow the policy."""
    gains = experience.episodes.gains
    assert gains is not None, "EntropyObjectiveCallback has not scored this batch"
    gains = gains.take(experience.agents, axis=0, mode="clip")  # A shared objective has one row.
    return gains * trials  # A pool's gradient is the sum of its episodes', not their mean.
