"""What the learners of our algorithms share."""

import copy
from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from ray.rllib.core.learner.learner import DEFAULT_OPTIMIZER
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.core.learner.training_data import TrainingData
from ray.rllib.utils.metrics import (
    ALL_MODULES,
    NUM_ENV_STEPS_SAMPLED_LIFETIME,
    NUM_ENV_STEPS_TRAINED_LIFETIME,
)
from torch.optim import Adam

from rllib_trpe.algorithms.config import BatchedConfig
from rllib_trpe.objectives.credit import credit_late_rewards
from rllib_trpe.optim.exact import exact_on
from rllib_trpe.optim.flat import FlatParameters
from rllib_trpe.policies.network import PolicyNetwork
from rllib_trpe.policies.steps import Steps
from rllib_trpe.policies.view import View, observing
from rllib_trpe.sampling.episodes import Episodes

POLICY_ENTROPY = "policy_entropy"


class Experience(NamedTuple):
    """The part of a batch that one policy learns from."""

    episodes: Episodes
    agents: list[int]
    """The places in the batch of the agents that follow the policy."""
    acting: NDArray[np.bool_]
    """[agents, episodes, time]."""

    @property
    def rewards(self) -> NDArray[np.float64]:
        """[agents, episodes, time], each at the action that it is credited to."""
        return credit_late_rewards(self.episodes.rewards[self.agents], self.acting)

    def per_step(self, values: NDArray[Any]) -> NDArray[Any]:
        """From [agents, episodes, time, ...] to [steps, ...], without the padding."""
        return values.reshape(-1, *values.shape[3:]) if self.acting.all() else values[self.acting]

    def observations(self, view: View | None = None) -> NDArray[Any]:
        """[agents, episodes, time + 1, ...], as `view` shows them."""
        seen = self.episodes.observations
        if view is None:
            return np.array([seen[agent] for agent in self.agents])
        present = observing(self.episodes.acting)
        time = np.arange(present.shape[-1])
        return np.array([view(agent, seen, present, time) for agent in self.agents])

    def steps(self, network: PolicyNetwork) -> Steps:
        return Steps(
            network,
            self.per_step(self.observations(network.view)[:, :, :-1]),
            self.per_step(np.array([self.episodes.actions[agent] for agent in self.agents])),
            self.acting.sum(axis=-1).ravel() if network.memory else None,
        )


class BatchedLearner(TorchLearner):
    """Updates each policy on its own, from whole episodes."""

    figures: ClassVar[tuple[str, ...]]
    """What is reported of each policy."""

    @abstractmethod
    def update_policy(
        self, policy: str, config: BatchedConfig, steps: Steps, experience: Experience
    ) -> dict[str, float]:
        """One epoch's update of one policy. Returns the figures to report."""

    def update(
        self,
        *,
        training_data: TrainingData,
        timesteps: dict[str, int],
        agent_to_policy: dict[str, str],
        report: bool = True,
        **kwargs: Any,
    ) -> dict[str, Any] | None:
        """Learn from a batch of `Episodes`. If `report`, return the figures since the last one.

        Args:
            agent_to_policy: The mapping that the batch was sampled with.
        """
        episodes: Episodes = training_data.batch
        self.env_steps = timesteps[NUM_ENV_STEPS_SAMPLED_LIFETIME]
        for optimizer, schedule in self._optimizer_lr_schedules.items():
            self._set_optimizer_lr(optimizer, schedule.update(self.env_steps))

        agent_indices_by_policy: dict[str, list[int]] = {}
        for index, agent in enumerate(episodes.agents):
            agent_indices_by_policy.setdefault(agent_to_policy[agent], []).append(index)
        for policy, agents in agent_indices_by_policy.items():
            experience = Experience(episodes, agents, episodes.acting[agents])
            if not experience.acting.any():
                continue
            with exact_on(self.device):
                steps = experience.steps(self.module[policy].policy)
                figures = {POLICY_ENTROPY: steps.entropy_before}
                if self.should_module_be_updated(policy):
                    config = self.config.get_config_for_module(policy)
                    figures |= self.update_policy(policy, config, steps, experience)
            for name, value in figures.items():
                self.metrics.log_value((policy, name), value, reduce="mean")
        key = (ALL_MODULES, NUM_ENV_STEPS_TRAINED_LIFETIME)
        self.metrics.log_value(key, episodes.env_steps(), reduce="lifetime_sum")
        return self.metrics.reduce() if report else None

    def use_adam(
        self,
        policy: str,
        parameters: FlatParameters,
        lr: Any,
        momentum: float = 0.9,
        name: str = DEFAULT_OPTIMIZER,
    ) -> None:
        """Register the optimiser that `get_optimizer(policy, name)` returns."""
        vectors, betas = [parameters.vector], (momentum, 0.999)
        self.register_optimizer(
            module_id=policy,
            optimizer_name=name,
            optimizer=Adam(vectors, betas=betas, fused=True),
            params=vectors,
            lr_or_lr_schedule=lr,
        )

    # RLlib's states share memory with the optimisers, and would change as training goes on.
    def _get_optimizer_state(self) -> dict[str, Any]:
        return copy.deepcopy(super()._get_optimizer_state())

    def _set_optimizer_state(self, state: dict[str, Any]) -> None:
        # The config's settings win over the saved ones, which PBT may just have changed.
        settings = [(own, dict(own.param_groups[0])) for own in self._named_optimizers.values()]
        super()._set_optimizer_state(copy.deepcopy(state))
        for optimizer, group in settings:
            optimizer.param_groups[0].update(group)

    def compute_loss_for_module(self, **kwargs: Any) -> Any:
        raise NotImplementedError("The trust region needs more than a loss: see update_policy.")
