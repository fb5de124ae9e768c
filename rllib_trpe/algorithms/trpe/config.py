"""TRPE's settings."""

from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field
from ray.rllib.utils import force_list

from rllib_trpe.algorithms.config import BatchedConfig, BatchedSettings, callback_class
from rllib_trpe.algorithms.support import is_same_value
from rllib_trpe.algorithms.trpe.coverage_learner import CoverageLearner
from rllib_trpe.algorithms.trpe.learner import TRPELearner
from rllib_trpe.errors import InputError, prefix_errors
from rllib_trpe.objectives.entropy import Objective
from rllib_trpe.policies.architecture import PolicyClass
from rllib_trpe.policies.module import CoverageModule, PolicyModule
from rllib_trpe.sampling.callback import EntropyObjectiveCallback
from rllib_trpe.sampling.env_spec import EnvSpec
from rllib_trpe.sampling.environments import make_batched
from rllib_trpe.sampling.states import StateReader, StateSettings
from rllib_trpe.settings import (
    Count,
    Flag,
    Fraction,
    Index,
    Positive,
    Rate,
    Schedule,
    Settings,
)

COVERAGE = "coverage"
_ENTROPY_ONLY = ("trials", "utility", "credit")


class CoverageSettings(Settings):
    lambda_: Fraction = 0.9
    """For `coverage`: GAE's weight on sampled pay against the critic. Also `lambda` in files."""
    half_life: Count | None = None
    """For `coverage`: the env steps after which a visit counts half. By default none is
    forgotten."""
    follow_rewards: Flag = False
    """For `coverage`: learn from the rewards too, with coverage as a bonus that fades."""
    fade: Fraction = 0.5
    """With `follow_rewards`: the share of the bonus that is left after each rewarded episode."""


class TRPESettings(CoverageSettings, PolicyClass, StateSettings, BatchedSettings):
    objective: Literal[Objective, "coverage"] = "mixture"
    """The entropy to maximise, `mixture`, `joint` or `disjoint`; or `coverage`, which seeks what
    all of training has seen least."""
    trials: Count | Literal["infinite"] = 1
    """How many episodes' states are pooled into one distribution. It must divide
    `episodes_per_epoch`. `infinite` pools the whole batch."""
    utility: Any = "shannon"
    """The function of that distribution to maximise: `shannon`, `{renyi: ORDER}`,
    `{target: TABLE}`, or a function or its import path."""
    episodes_per_epoch: Annotated[Count, Field(ge=2)] = 20
    """The batch. At least 2, since episodes are compared with each other."""
    credit: Literal["step", "episode"] = "step"
    """`step`: an action is credited with the entropy gained after it. `episode`: with its whole
    episode's, as published."""
    gamma: Fraction = 0.95
    """Discount on later gains, for `step` credit and `coverage`. At 1 the gradient is
    unbiased but noisier."""
    lr: Rate = 3e-3
    """Adam's learning rate, or an RLlib schedule of `[env step, rate]` pairs."""
    momentum: Annotated[Fraction, Field(lt=1)] = 0.5
    """Adam's first beta. Higher, it carries earlier batches' gradients into this one's steps."""
    max_kl: Positive = 0.02
    """The trust region: the most that a policy's mean KL from the sampling policy may reach."""
    inner_steps: Count = 3
    """The most gradient steps per epoch."""
    max_backtracks: Index = 2
    """How often a step that left the region is tried again at half the rate."""
    min_randomness: Fraction | Schedule | None = ((0, 0.54), (600_000, 0.36), (1_800_000, 0.27))
    """The share of its initial entropy that a policy keeps, or of its initial spread for
    continuous actions; or a schedule. Starting high keeps the team from settling on its first good
    route. `null` lets policies become deterministic, which fine-tunes worse."""
    fine_tune_on: tuple[dict[str, Any], ...] = ()
    """Tasks, each laid over `env_config`. After every iteration TRPO fine-tunes a copy of the team
    on each, and `fine_tuning_return` reports the mean return meanwhile. Training is unchanged."""
    fine_tune_steps: Count = 4000
    """Env steps for each of those tasks."""


class TRPEConfig(BatchedConfig):
    """Builds `TRPE`. `training` takes the settings of `TRPESettings`.

    Example:
        algo = TRPEConfig().environment("secret_room").training(objective="joint").build_algo()
    """

    settings_class = TRPESettings

    def __init__(self, algo_class: type | None = None) -> None:
        from rllib_trpe.algorithms.trpe.algorithm import TRPE  # It imports this module.

        super().__init__(algo_class or TRPE)

    def get_default_learner_class(self) -> type[TRPELearner]:
        return CoverageLearner if self.objective == COVERAGE else TRPELearner

    @property
    def module_class(self) -> type[PolicyModule]:  # type: ignore[override]
        return CoverageModule if self.objective == COVERAGE else PolicyModule

    @property
    def per_policy_settings(self) -> list[str]:  # type: ignore[override]
        advantage_setting = "lambda_" if self.objective == COVERAGE else "credit"
        trust_region = ["max_kl", "inner_steps", "max_backtracks"]
        return ["lr", "momentum", "gamma", advantage_setting, *trust_region, "min_randomness"]

    @property
    def pool_size(self) -> int:
        """`trials` as a number."""
        return self.episodes_per_epoch if self.trials == "infinite" else self.trials

    @property
    def plain_objective(self) -> Objective | None:
        """The objective, if it is one of the entropies that the runners compute anyway."""
        return self.objective if self.trials == 1 and not self._needs_counts() else None

    def state_settings(self) -> StateSettings:
        return StateSettings.parse(
            {name: getattr(self, name) for name in StateSettings.model_fields}
        )

    def fit_to(self, env: EnvSpec) -> EnvSpec:
        env = super().fit_to(env)
        if self.episodes_per_epoch % self.pool_size:
            raise InputError(
                f"'trials' is {self.trials}, which does not divide 'episodes_per_epoch', "
                f"{self.episodes_per_epoch}."
            )
        foreign = _ENTROPY_ONLY if self.objective == COVERAGE else CoverageSettings.model_fields
        for name in foreign:
            if not _is_default(name, getattr(self, name)):
                raise InputError(f"{name!r} has no meaning for the {self.objective} objective.")
        if self._needs_counts():
            if self.estimator == "knn":
                asker = COVERAGE if self.objective == COVERAGE else "'utility'"
                raise InputError(f"{asker} needs counts, but 'estimator' is knn. Use 'bins'.")
            self.estimator: str | None = "plug_in"
        StateReader(env, self.state_settings())

        for task in self.fine_tune_on:
            with prefix_errors("'fine_tune_on'"):
                make_batched(self.env, self.env_config | task).close()

        callbacks = force_list(self.callbacks_class)
        scorers = [
            make for make in callbacks if issubclass(callback_class(make), EntropyObjectiveCallback)
        ]
        if any(isinstance(make, partial) for make in scorers):
            raise InputError("TRPE has its own EntropyObjectiveCallback: set it in .training().")
        if not scorers:
            self.callbacks([EntropyObjectiveCallback, *callbacks])
        return env

    def _needs_counts(self) -> bool:
        return self.objective == COVERAGE or not _is_default("utility", self.utility)


def _is_default(name: str, value: Any) -> bool:
    return is_same_value(value, TRPESettings.model_fields[name].default)
