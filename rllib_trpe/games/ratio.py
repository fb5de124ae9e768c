"""Von Neumann's ratio games, V(x, y) = ⟨x, R y⟩ / ⟨x, S y⟩: Markov games with one state."""

from typing import Any

import numpy as np

from rllib_trpe.games.markov import MarkovGame
from rllib_trpe.games.tables import numbers, refuse, require_shape
from rllib_trpe.objectives.pools import Values

_AXES = ("game", "min action", "max action")


def ratio_game(rewards: Any, stopping: Any) -> MarkovGame:
    """Both are [A, B]."""
    rewards, stopping = _checked(rewards, stopping, _AXES[1:])
    return MarkovGame([rewards], 1 - stopping[None, ..., None], [1])


class RatioGames:
    """Many ratio games at once, in closed form. `x` is [games, A] and `y` is [games, B]."""

    def __init__(self, rewards: Any, stopping: Any) -> None:
        """Both are [games, A, B]."""
        self.rewards, self.stopping = _checked(rewards, stopping, _AXES)
        # With the games last, each operation runs along all of them at once.
        self._both = np.moveaxis(np.array([self.rewards, self.stopping]), 1, -1).copy()

    def __getitem__(self, games: Any) -> RatioGames:
        return RatioGames(self.rewards[games], self.stopping[games])

    def uniform_policies(self) -> tuple[Values, Values]:
        x, y = (np.full((len(self.rewards), n), 1 / n) for n in self.rewards.shape[1:])
        return x, y

    def gradient(self, x: Values, y: Values) -> tuple[Values, Values]:
        by_row, by_column = self._faced(x, y)
        reward, stopping = (by_row * x.T).sum(axis=1)
        first, second = ((r - reward / stopping * s) / stopping for r, s in (by_row, by_column))
        return first.T, second.T

    def nash_gap(self, x: Values, y: Values) -> Values:
        by_row, by_column = self._faced(x, y)
        return np.divide(*by_column).max(axis=0) - np.divide(*by_row).min(axis=0)

    def _faced(self, x: Values, y: Values) -> tuple[Values, Values]:
        """(R y, S y) and (x R, x S), each [2, actions, games]."""
        x, y = np.ascontiguousarray(x.T), np.ascontiguousarray(y.T)
        return np.einsum("kabg,bg->kag", self._both, y), np.einsum("kabg,ag->kbg", self._both, x)


def _checked(rewards: Any, stopping: Any, axes: tuple[str, ...]) -> tuple[Values, Values]:
    rewards, stopping = numbers("rewards", rewards, axes), numbers("stopping", stopping, axes)
    require_shape("stopping", stopping, rewards.shape, "'rewards'")
    refuse("stopping", (stopping <= 0) | (stopping > 1), stopping, axes, "is {}, not in (0, 1]")
    return rewards, stopping
