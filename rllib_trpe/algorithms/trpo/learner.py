"""TRPO's update of one policy and its critic."""

import math

import numpy as np
import torch
from numpy.typing import NDArray

from rllib_trpe.algorithms.config import BatchedConfig
from rllib_trpe.algorithms.critic import CriticTrainer, standardised
from rllib_trpe.algorithms.learner import POLICY_ENTROPY, BatchedLearner, Experience
from rllib_trpe.objectives.credit import generalised_advantages
from rllib_trpe.optim.flat import FlatParameters
from rllib_trpe.optim.natural_gradient import (
    LineSearch,
    exact_slope,
    fisher_product,
    line_search,
    natural_step,
    slope_by_differences,
)
from rllib_trpe.policies.steps import Steps, encode_distinct


class TRPOLearner(BatchedLearner):
    """One natural-gradient step per policy and epoch, then a few Adam steps for its critic."""

    figures = (POLICY_ENTROPY, *LineSearch._fields, "critic_error")

    def build(self) -> None:
        self._policies: dict[str, FlatParameters] = {}
        self._critics: dict[str, CriticTrainer] = {}
        super().build()

    def configure_optimizers_for_module(self, module_id: str, config: BatchedConfig) -> None:
        self._policies[module_id] = FlatParameters(self.module[module_id].policy)
        self._critics[module_id] = CriticTrainer(self.module[module_id].critic)
        self.use_adam(module_id, self._critics[module_id].weights, config.lr)

    def update_policy(
        self, policy: str, config: BatchedConfig, steps: Steps, experience: Experience
    ) -> dict[str, float]:
        episodes, values = experience.episodes, self._values(policy, experience)
        terminated = episodes.terminated[experience.agents]
        advantages = generalised_advantages(
            experience.rewards, values, experience.acting, terminated, config.gamma, config.lambda_
        )
        targets = experience.per_step(advantages + values[..., :-1])
        advantages = experience.per_step(advantages)
        search = self._improve(policy, config, steps, advantages)
        self._critics[policy].fit(
            self.get_optimizer(policy),
            steps.features,
            steps.row_of_step,
            targets,
            config.critic_steps,
        )
        return {**search._asdict(), "critic_error": math.sqrt(np.square(advantages).mean())}

    @torch.no_grad()
    def _values(self, policy: str, experience: Experience) -> NDArray[np.float64]:
        """[agents, episodes, time + 1]."""
        network = self.module[policy].policy
        seen = experience.observations(network.view)
        features, rows = encode_distinct(network, seen.reshape(-1, *seen.shape[3:]))
        return self._critics[policy].values(features, rows).reshape(seen.shape[:3])

    def _improve(
        self, policy: str, config: BatchedConfig, steps: Steps, advantages: NDArray[np.float64]
    ) -> LineSearch:
        if (scores := standardised(advantages)) is None:  # No reward yet.
            return LineSearch(0, 0, 0.0)
        weights = steps.sum_by_choice(scores / len(scores))

        def improvement(parameters: torch.Tensor) -> torch.Tensor:
            return steps.log_ratios(parameters).expm1().dot(weights)

        def measure() -> tuple[float, float]:
            parameters = steps.parameters()
            return improvement(parameters).item(), steps.mean_kl(parameters).item()

        flat = self._policies[policy]
        if self.module[policy].policy.memory:
            slope = slope_by_differences(flat, steps.parameters)
        else:
            slope = exact_slope(flat, steps.start)
        step = natural_step(
            fisher_product(flat, steps.start, steps.information(), slope),
            flat.gradient(improvement(steps.start), retain_graph=True),
            max_kl=config.max_kl,
            iterations=config.cg_iterations,
            damping=config.cg_damping,
        )
        return line_search(
            flat.vector, step, measure, max_kl=config.max_kl, max_backtracks=config.max_backtracks
        )
