"""The TRPE algorithm."""

import statistics
from pathlib import Path
from typing import Any

from rllib_trpe.algorithms.algorithm import BatchedAlgorithm
from rllib_trpe.algorithms.trpe.config import COVERAGE, TRPEConfig
from rllib_trpe.algorithms.trpe.coverage import Coverage
from rllib_trpe.algorithms.trpe.probe import fine_tuning_return
from rllib_trpe.algorithms.trpe.replay import Replay
from rllib_trpe.algorithms.trpe.utility import make_utility
from rllib_trpe.checkpoints.format import COVERAGE_FILE, wrap_read_errors
from rllib_trpe.objectives.entropy import episode_entropies
from rllib_trpe.policies.module import START
from rllib_trpe.sampling.episodes import Episodes

FINE_TUNING, UTILITY, CELLS = "fine_tuning_return", "utility", "cells_covered"
_REPLAY = "replay"


class TRPE(BatchedAlgorithm):
    """Maximises the entropy of the states that a team visits in one episode, with no reward.

    Each epoch, the runners sample whole episodes, `EntropyObjectiveCallback` scores them, and
    `TRPELearner` moves each policy within its own trust region.
    """

    name = "TRPE"

    @classmethod
    def get_default_config(cls) -> TRPEConfig:
        return TRPEConfig(cls)

    def initialize(self) -> None:
        super().initialize()
        self._values: list[float] = []
        config, env, meter = self.config, self.env_runner.env, self.env_runner.meter
        self._utility = make_utility(config.utility, config.objective, meter)
        self._coverage = Coverage(config, env, meter) if config.objective == COVERAGE else None
        start = next(iter(self.env_runner.module.values())).model_config.get(START)
        if self._coverage and start and start.coverage:
            with wrap_read_errors(Path(start.source, COVERAGE_FILE)):
                self._coverage.adopt(start.coverage)

    def prepare(self, episodes: Episodes) -> dict[str, Any]:
        if self._coverage:
            batch = self._coverage.scored(episodes)
            return {"batch": batch, "coverage_weight": self._coverage.replay.coverage_weight}
        if not (config := self.config).plain_objective:
            options = [config.objective], self._utility, config.pool_size
            episodes.gains = self.env_runner.meter.gains(episodes, *options)[config.objective]
            values = episode_entropies(config.objective, episodes.gains, episodes.acting)
            self._values.append(values.mean())
        return super().prepare(episodes)

    def description(self) -> str | None:
        return self._coverage.description() if self._coverage else super().description()

    def step(self) -> dict[str, Any]:
        self._values.clear()
        result = super().step()
        if self._values:
            result[UTILITY] = statistics.fmean(self._values)
        if self._coverage:
            result[CELLS] = len(self._coverage.cells.keys)
        if self.config.fine_tune_on:
            result[FINE_TUNING] = fine_tuning_return(self)
        return result

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        state = super().get_state(*args, **kwargs)
        if self._coverage:
            state |= {COVERAGE: self._coverage.saved(), _REPLAY: self._coverage.replay.get_state()}
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if self._coverage and COVERAGE in state:
            self._coverage.adopt(state[COVERAGE])
            self._coverage.replay = Replay.from_state(state[_REPLAY])

    def save_extras(self, checkpoint: Path) -> None:
        super().save_extras(checkpoint)
        if self._coverage:  # For `with_pretrained`, which opens no pickle.
            (checkpoint / COVERAGE_FILE).write_text(self._coverage.saved(), encoding="utf-8")
