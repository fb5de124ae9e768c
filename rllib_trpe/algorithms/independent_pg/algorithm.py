"""The IndependentPG algorithm."""

from typing import Any, get_args

import numpy as np

from rllib_trpe.algorithms.algorithm import BatchedAlgorithm
from rllib_trpe.algorithms.independent_pg.config import IndependentPGConfig
from rllib_trpe.games.equilibrium import exploitabilities
from rllib_trpe.games.markov import MarkovGame, Player
from rllib_trpe.objectives.pools import Values
from rllib_trpe.sampling.episodes import Episodes

LAST, AVERAGE, NASH_GAP = "exploitability", "average_exploitability", "nash_gap"
_JUDGED = "judged"
# Up to this many transitions, judging an iterate costs no more than learning does.
_ENTRIES_PER_EPOCH = 100_000


class IndependentPG(BatchedAlgorithm):
    """Two players learn at once, each from its own experience and at its own pace.

    The game's tables are used only to judge the policies, never to update them.
    """

    name = "IndependentPG"

    @classmethod
    def get_default_config(cls) -> IndependentPGConfig:
        return IndependentPGConfig(cls)

    @property
    def _game(self) -> MarkovGame:
        return self.env_runner.env.game

    def initialize(self) -> None:
        super().initialize()
        self._stride = -(-self._game.transitions.size // _ENTRIES_PER_EPOCH)
        self._iterates: list[list[Values]] = []
        self._judged, self._totals = 0, np.zeros(2)

    def policies(self) -> list[Values]:
        """What the min and the max player play now, each [states, actions]."""
        modules = [self.get_module(policy) for policy in self.env_runner.policy_of.values()]
        return [module.policy.probabilities.numpy(force=True).copy() for module in modules]

    def prepare(self, episodes: Episodes) -> dict[str, Any]:
        if self.epochs % self._stride == 0:
            self._iterates.append(self.policies())
        return super().prepare(episodes)

    def step(self) -> dict[str, Any]:
        result = super().step()
        iterates, self._iterates = [*self._iterates, self.policies()], []
        judged = np.array(
            [
                exploitabilities(self._game, player, np.array(own))
                for player, own in zip(get_args(Player), zip(*iterates, strict=True), strict=True)
            ]
        )
        self._judged += len(iterates) - 1
        self._totals = self._totals + judged[:, :-1].sum(axis=1)
        agents, last = self.env_runner.env.agents, judged[:, -1]
        return result | {
            LAST: dict(zip(agents, last.tolist(), strict=True)),
            AVERAGE: dict(zip(agents, (self._totals / self._judged).tolist(), strict=True)),
            NASH_GAP: float(last.sum()),
        }

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return {**super().get_state(*args, **kwargs), _JUDGED: (self._judged, self._totals)}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._judged, self._totals = state.get(_JUDGED, (self._judged, self._totals))
