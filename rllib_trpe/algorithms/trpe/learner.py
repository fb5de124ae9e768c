"""TRPE's update of one policy."""

from typing import Any, ClassVar

from ray.rllib.utils.schedules.scheduler import Scheduler
from torch import Tensor

from rllib_trpe.algorithms.config import BatchedConfig
from rllib_trpe.algorithms.learner import POLICY_ENTROPY, BatchedLearner, Experience
from rllib_trpe.algorithms.trpe.surrogates import Surrogate, episode_credit, step_credit
from rllib_trpe.optim.flat import FlatParameters
from rllib_trpe.optim.floor import Floor
from rllib_trpe.optim.trust_region import Descent, descend
from rllib_trpe.policies.steps import Steps

_FLOORS = "entropy_floors"


class TRPELearner(BatchedLearner):
    """Ascends a surrogate of the entropy objective, within each policy's own trust region."""

    figures: ClassVar[tuple[str, ...]] = (POLICY_ENTROPY, *Descent._fields, "entropy_bonus")

    def build(self) -> None:
        self._weights: dict[str, FlatParameters] = {}
        self._floors: dict[str, Floor] = {}
        self._targets: dict[str, Scheduler] = {}
        super().build()

    def configure_optimizers_for_module(self, module_id: str, config: BatchedConfig) -> None:
        self._weights[module_id] = FlatParameters(self.module[module_id].policy)
        self._floors[module_id] = Floor()
        self._targets[module_id] = Scheduler(config.min_randomness)
        self.use_adam(module_id, self._weights[module_id], config.lr, config.momentum)

    def surrogate(
        self, policy: str, config: BatchedConfig, steps: Steps, experience: Experience
    ) -> Surrogate:
        if config.credit == "step":
            return step_credit(steps, experience, config.gamma, config.pool_size)
        return episode_credit(steps, experience, config.pool_size)

    def least_randomness(self, policy: str) -> float | None:
        return self._targets[policy].update(self.env_steps)

    def update_policy(
        self, policy: str, config: BatchedConfig, steps: Steps, experience: Experience
    ) -> dict[str, float]:
        surrogate, bonus = self.surrogate(policy, config, steps, experience), 0.0
        if (target := self.least_randomness(policy)) is not None:
            bonus = self._floors[policy].multiplier(shortfall=target - steps.randomness_before())
        # Where all episodes scored alike, the bonus is all that there is to follow.
        entropy_weight = bonus * (surrogate.scale or 1.0)

        def loss(parameters: Tensor) -> Tensor:
            estimate = surrogate.estimate(steps.log_ratios(parameters))
            if entropy_weight:
                estimate = estimate.add(steps.mean_entropy(parameters), alpha=entropy_weight)
            return -estimate

        def measure() -> tuple[Tensor, float]:
            parameters = steps.parameters()
            return loss(parameters), steps.mean_kl(parameters.detach()).item()

        descent = descend(
            self._weights[policy],
            self.get_optimizer(policy),
            loss(steps.start),
            measure,
            max_kl=config.max_kl,
            max_steps=config.inner_steps,
            max_backtracks=config.max_backtracks,
        )
        return {**descent._asdict(), "entropy_bonus": bonus}

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        floors = {policy: floor.integral for policy, floor in self._floors.items()}
        return {**super().get_state(*args, **kwargs), _FLOORS: floors}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._floors |= {policy: Floor(value) for policy, value in state.get(_FLOORS, {}).items()}
