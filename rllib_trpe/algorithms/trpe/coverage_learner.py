"""TRPE's update for the coverage objective, with or without rewards."""

import math
from typing import Any

import numpy as np
import torch

from rllib_trpe.algorithms.config import BatchedConfig
from rllib_trpe.algorithms.critic import CriticTrainer, standardised
from rllib_trpe.algorithms.learner import Experience
from rllib_trpe.algorithms.trpe.learner import TRPELearner
from rllib_trpe.algorithms.trpe.surrogates import Surrogate, following
from rllib_trpe.objectives.credit import discounted_sums, generalised_advantages, less_others
from rllib_trpe.objectives.pools import Values
from rllib_trpe.policies.steps import Steps

_CRITIC, _WEIGHT = "critic", "coverage_weight"
_LEAST_RATE = 0.15
_CRITIC_STEPS, _CRITIC_LR = 5, 4e-3


class CoverageLearner(TRPELearner):
    """Only the advantages differ from those of the entropies. The trust region is the same."""

    figures = (*TRPELearner.figures, _WEIGHT)

    def build(self) -> None:
        self._critics: dict[str, CriticTrainer] = {}
        super().build()

    def configure_optimizers_for_module(self, module_id: str, config: BatchedConfig) -> None:
        super().configure_optimizers_for_module(module_id, config)
        self._critics[module_id] = CriticTrainer(self.module[module_id].timed_critic)
        self.use_adam(module_id, self._critics[module_id].weights, _CRITIC_LR, name=_CRITIC)

    def update(self, *, coverage_weight: float, **kwargs: Any) -> dict[str, Any] | None:  # type: ignore[override]
        self._weight = coverage_weight
        return super().update(**kwargs)

    def update_policy(
        self, policy: str, config: BatchedConfig, steps: Steps, experience: Experience
    ) -> dict[str, float]:
        # Long steps find a reward sooner, and short ones keep it. `update` sets the rate afresh.
        self.get_optimizer(policy).param_groups[0]["lr"] *= max(self._weight, _LEAST_RATE)
        return super().update_policy(policy, config, steps, experience) | {_WEIGHT: self._weight}

    def least_randomness(self, policy: str) -> float | None:
        """It fades with the bonus: a team that has found the reward need not wander."""
        return (floor := super().least_randomness(policy)) and floor * self._weight

    def surrogate(
        self, policy: str, config: BatchedConfig, steps: Steps, experience: Experience
    ) -> Surrogate:
        advantages = self._weight * self._for_coverage(policy, config, steps, experience)
        if config.follow_rewards:
            advantages += _for_rewards(experience, config.gamma)
        return following(steps, advantages, len(experience.episodes))

    def _for_coverage(
        self, policy: str, config: BatchedConfig, steps: Steps, experience: Experience
    ) -> Values:
        """Against a critic: batches are too small, and the pay too uneven, to compare episodes."""
        episodes, acting, critic = experience.episodes, experience.acting, self._critics[policy]
        assert episodes.gains is not None
        time = acting.nonzero()[-1] / acting.shape[-1]
        seen = steps.features[torch.as_tensor(steps.row_of_step)]
        features, rows = (
            torch.column_stack([seen, steps.tensor(2 * time - 1)]),
            np.arange(len(seen)),
        )
        values = np.zeros((*acting.shape[:2], acting.shape[2] + 1))  # Nothing pays after the end.
        values[..., :-1][acting] = estimates = critic.values(features, rows)

        pay, ended = episodes.gains[..., 1:], episodes.terminated[experience.agents]
        advantages = experience.per_step(
            generalised_advantages(pay, values, acting, ended, config.gamma, config.lambda_)
        )
        optimizer = self.get_optimizer(policy, _CRITIC)
        critic.fit(optimizer, features, rows, advantages + estimates, _CRITIC_STEPS)
        scores = standardised(advantages)
        return np.zeros(len(rows)) if scores is None else scores


def _for_rewards(experience: Experience, gamma: float) -> Values:
    """How much better than the batch's others each action did, or 0.

    With no critic, the first success reinforces the whole of its path at once. A failure took
    mostly the same actions, and to punish them loses the way.
    """
    rewards, acting = experience.rewards, experience.acting
    advantages = experience.per_step(less_others(discounted_sums(rewards, gamma) * acting, acting))
    advantages = advantages.clip(min=0)
    return advantages / (math.sqrt(np.square(advantages).mean()) or 1.0)
