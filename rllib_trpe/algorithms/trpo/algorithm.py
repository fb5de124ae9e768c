"""The TRPO algorithm."""

from pathlib import Path
from typing import Any, NamedTuple

from rllib_trpe.algorithms.algorithm import BatchedAlgorithm
from rllib_trpe.algorithms.return_estimate import ReturnEstimate
from rllib_trpe.algorithms.trpo.config import TRPOConfig
from rllib_trpe.checkpoints.format import BEFORE_COLLAPSE, MODULES_DIRECTORY
from rllib_trpe.sampling.episodes import Episodes

_MIN_EPISODES_FOR_STDERR = 4


class _Snapshot(NamedTuple):
    weights: dict[str, Any]
    estimate: ReturnEstimate


class TRPO(BatchedAlgorithm):
    """Maximises each agent's return, with a policy, a critic and a trust region of its own.

    Every update goes to the edge of the trust region, so a policy can be found and lost between two
    reports. A checkpoint then also holds that policy.
    """

    name = "TRPO"
    _snapshot: _Snapshot | None = None
    """The best epoch of this iteration. After the iteration, only if the last one was worse."""

    @classmethod
    def get_default_config(cls) -> TRPOConfig:
        return TRPOConfig(cls)

    def prepare(self, episodes: Episodes) -> dict[str, Any]:
        estimate = ReturnEstimate.from_batch(episodes)
        if self.config.episodes_per_epoch >= _MIN_EPISODES_FOR_STDERR and (
            not self._snapshot or estimate.lower_bound > self._snapshot.estimate.lower_bound
        ):
            self._snapshot = _Snapshot(self.env_runner.module.get_state(), estimate)
        return super().prepare(episodes)

    def step(self) -> dict[str, Any]:
        self._snapshot = None
        result = super().step()
        if self._snapshot and self._snapshot.estimate.lower_bound > self.last_return.upper_bound:
            return result | {BEFORE_COLLAPSE: self._snapshot.estimate._asdict()}
        self._snapshot = None
        return result

    def set_state(self, state: dict[str, Any]) -> None:
        self._snapshot = None
        super().set_state(state)

    def save_extras(self, checkpoint: Path) -> None:
        super().save_extras(checkpoint)
        module = self.learner_group._learner.module
        weights = module.get_state() if self._snapshot else {}
        # add_module or remove_module may have been called since.
        if self._snapshot and self._snapshot.weights.keys() == weights.keys():
            module.set_state(self._snapshot.weights)
            try:
                module.save_to_path(checkpoint / BEFORE_COLLAPSE / MODULES_DIRECTORY)
            finally:
                module.set_state(weights)
