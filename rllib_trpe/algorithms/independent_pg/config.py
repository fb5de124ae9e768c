"""IndependentPG's settings."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from rllib_trpe.algorithms.config import BatchedConfig, BatchedSettings
from rllib_trpe.algorithms.independent_pg.learner import IndependentPGLearner, Pace
from rllib_trpe.algorithms.team import requested_architecture
from rllib_trpe.errors import InputError
from rllib_trpe.policies.module import DirectModule
from rllib_trpe.sampling.env_spec import EnvSpec
from rllib_trpe.settings import Count, Flag, Fraction, Positive

_Share = Annotated[Positive, Field(lt=1)]
_SET_BY_ACCURACY = [
    f"{side}_{name}" for side in ("min", "max") for name in ("lr", "decay", "epsilon")
]


class IndependentPGSettings(BatchedSettings):
    horizon: None = None
    """Episodes run until the game stops."""
    episodes_per_epoch: Count = 512
    """The batch."""
    credit: Literal["step", "episode"] = "step"
    """`step`: an action is credited with the rewards from then on, less their mean from the same
    state in the other episodes. `episode`: with all its episode's rewards, as published."""
    min_lr: Positive = 0.4
    """The min player's first rate."""
    max_lr: Positive = 0.6
    """The max player's."""
    min_decay: Fraction = 0.8
    """In its n-th epoch, the min player's rate is divided by n to this power."""
    max_decay: Fraction = 0.2
    """The same for the max player."""
    min_epsilon: _Share = 0.01
    """The share of the min player's actions that are drawn uniformly."""
    max_epsilon: _Share = 0.08
    """The same for the max player."""
    normalise: Flag = True
    """Divide each state's gradient by its root mean square so far, so that the same rates suit any
    size of reward."""
    accuracy: _Share | None = None
    """The theorem's ε. It stands in for the seven settings above: constant rates of ε^10.5 and ε^6,
    and uniform shares of ε and ε²."""


class IndependentPGConfig(BatchedConfig):
    """Builds `IndependentPG`. `training` takes the settings of `IndependentPGSettings`.

    Example:
        algo = IndependentPGConfig().environment("matching_pennies").build_algo()
    """

    settings_class = IndependentPGSettings
    module_class = DirectModule
    per_policy_settings: ClassVar[list[str]] = ["credit", "normalise", "accuracy"]

    def __init__(self, algo_class: type | None = None) -> None:
        from rllib_trpe.algorithms.independent_pg.algorithm import IndependentPG  # It imports this.

        super().__init__(algo_class or IndependentPG)

    def get_default_learner_class(self) -> type[IndependentPGLearner]:
        return IndependentPGLearner

    def pace(self, is_min: bool) -> Pace:
        if self.accuracy:
            rate, share = (10.5, 1) if is_min else (6, 2)
            return Pace(self.accuracy**rate, 0.0, self.accuracy**share, normalise=False)
        if is_min:
            return Pace(self.min_lr, self.min_decay, self.min_epsilon, self.normalise)
        return Pace(self.max_lr, self.max_decay, self.max_epsilon, self.normalise)

    def fit_to(self, env: EnvSpec) -> EnvSpec:
        if not env.is_markov_game:
            raise InputError(f"IndependentPG needs a MarkovGame, which {self.env!r} is not.")
        if requested_architecture(self):
            raise InputError("IndependentPG's policies are tables, and take no 'model_config'.")
        if self.lr != AlgorithmConfig().lr:
            raise InputError("IndependentPG does not use 'lr'. Set 'min_lr' and 'max_lr'.")
        if self.gamma != AlgorithmConfig().gamma:
            raise InputError("IndependentPG does not use 'gamma': the game stops by itself.")
        for name in _SET_BY_ACCURACY if self.accuracy else []:
            if getattr(self, name) != IndependentPGSettings.model_fields[name].default:
                raise InputError(f"'accuracy' sets {name!r}. Give one of the two.")
        env = super().fit_to(env)
        if len(set(env.agent_to_policy.values())) < 2:
            raise InputError("the two players cannot share a policy.")
        return env
