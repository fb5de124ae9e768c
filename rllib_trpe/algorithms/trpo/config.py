"""TRPO's settings."""

from typing import ClassVar

from rllib_trpe.algorithms.config import BatchedConfig, BatchedSettings
from rllib_trpe.algorithms.trpo.learner import TRPOLearner
from rllib_trpe.policies.architecture import PolicyClass
from rllib_trpe.policies.module import ActorCriticModule
from rllib_trpe.settings import Count, Fraction, Index, NonNegative, Positive, Rate


class TRPOSettings(PolicyClass, BatchedSettings):
    episodes_per_epoch: Count = 8
    """The batch."""
    gamma: Fraction = 0.99
    """Discount on later rewards."""
    lambda_: Fraction = 0.9
    """GAE's weight on sampled rewards against the critic. Also `lambda` in files."""
    max_kl: Positive = 0.05
    """The trust region: the most that a policy's mean KL from the sampling policy may reach."""
    cg_iterations: Count = 10
    """The most conjugate-gradient iterations."""
    cg_damping: NonNegative = 0.1
    """Added to the Fisher matrix's diagonal."""
    max_backtracks: Index = 10
    """How often the line search shortens a step, by 0.8, before it gives the step up."""
    lr: Rate = 3e-3
    """The critic's learning rate, or an RLlib schedule of `[env step, rate]` pairs."""
    critic_steps: Count = 25
    """The critic's full-batch Adam steps per epoch. Fewer are quicker, and often enough for sparse
    rewards. With dense ones, a critic that lags keeps the policy from settling."""


class TRPOConfig(BatchedConfig):
    """Builds `TRPO`. `training` takes the settings of `TRPOSettings`.

    Example:
        task = TRPOConfig().environment("secret_room", env_config={"goal": (8, 8)})
        algo = with_pretrained(task, checkpoint).build_algo()
    """

    settings_class = TRPOSettings
    module_class = ActorCriticModule
    per_policy_settings: ClassVar[list[str]] = [
        "gamma",
        "lambda_",
        "max_kl",
        "cg_iterations",
        "cg_damping",
        "max_backtracks",
        "lr",
        "critic_steps",
    ]

    def __init__(self, algo_class: type | None = None) -> None:
        from rllib_trpe.algorithms.trpo.algorithm import TRPO  # It imports this module.

        super().__init__(algo_class or TRPO)

    def get_default_learner_class(self) -> type[TRPOLearner]:
        return TRPOLearner
