"""Two-player zero-sum Markov games that stop at random, and what a pair of policies does there.

The min player's policy `x` is [states, A], and the max player's `y` is [states, B].
"""

import os
from typing import Any, Literal

import numpy as np

from rllib_trpe.errors import InputError, prefix_errors, wrap_user_errors
from rllib_trpe.games.tables import chances, distributions, numbers, refuse, require_shape
from rllib_trpe.objectives.pools import Values

Player = Literal["min", "max"]

_AXES = ("state", "min action", "max action", "next state")
_TABLES = ("rewards", "transitions", "start")
# Rounding alone can take this much off a row that was meant to sum to 1.
_LEAST_STOPPING = 1e-6


class MarkovGame:
    """The min player pays each reward to the max player.

    Args:
        rewards: [states, A, B].
        transitions: [states, A, B, next states]. A row's sum is 1 less its stopping probability.
        start: [states].
    """

    def __init__(self, rewards: Any, transitions: Any, start: Any) -> None:
        self.rewards = numbers("rewards", rewards, _AXES[:3])
        self.transitions = chances("transitions", transitions, _AXES)
        self.start = distributions("start", start, _AXES[:1])
        self.states = len(self.rewards)
        require_shape(
            "transitions", self.transitions, (*self.rewards.shape, self.states), "'rewards'"
        )
        require_shape("start", self.start, (self.states,), "'rewards'")
        sums = self.transitions.sum(axis=-1)
        fault = "sums to {}, but must be below 1, by the probability of stopping"
        refuse("transitions", sums > 1 - _LEAST_STOPPING / 2, sums, _AXES, fault)
        self.stopping: Values = 1 - sums

    @classmethod
    def load(cls, file: str | os.PathLike[str]) -> MarkovGame:
        """From an .npz file with the arrays `rewards`, `transitions` and `start`."""
        with prefix_errors(file):
            with wrap_user_errors("cannot be read:"), np.load(file) as saved:
                if missing := [name for name in _TABLES if name not in saved]:
                    raise InputError(f"lacks the array {missing[0]!r}. It has {list(saved)}.")
                tables = [saved[name] for name in _TABLES]
            return cls(*tables)

    def uniform_policies(self) -> tuple[Values, Values]:
        x, y = (np.full((self.states, n), 1 / n) for n in self.rewards.shape[1:])
        return x, y

    def policy(self, player: Player, table: Any) -> Values:
        """`table`, checked. With one state, it may be a single row."""
        name, shape = f"{player}_policy", self.rewards.shape
        table = distributions(name, np.atleast_2d(table), ("state", "action"))
        require_shape(name, table, (self.states, shape[1 if player == "min" else 2]), "the game")
        return table

    def against(self, player: Player, policy: Values) -> tuple[Values, Values]:
        """The rewards and transitions that the opponent of `player` faces.

        They are [..., states, actions] and [..., states, actions, next states], for a `policy`
        that may have leading axes.
        """
        rows = policy[..., None, :]
        if player == "max":
            return (rows * self.rewards).sum(-1), (rows[..., None, :] @ self.transitions)[..., 0, :]
        flat = self.transitions.reshape(*self.rewards.shape[:2], -1)
        rewards = (rows @ self.rewards)[..., 0, :]
        return rewards, (rows @ flat).reshape(*rewards.shape, self.states)

    def stage_games(self, values: Values) -> Values:
        """Each pair of actions' worth if `values` [states] follow, [states, A, B]."""
        following = self.transitions.reshape(-1, self.states) @ values
        return self.rewards + following.reshape(self.rewards.shape)

    def state_values(self, x: Any, y: Any) -> Values:
        """The expected sum of the rewards from each state."""
        rewards, leaving = self._chain(x, y)
        return np.linalg.solve(leaving, rewards).astype(float)

    def value(self, x: Any, y: Any) -> float:
        return float(self.start @ self.state_values(x, y))

    def visits(self, x: Any, y: Any) -> Values:
        """How often an episode is expected to visit each state."""
        return np.linalg.solve(self._chain(x, y)[1].T, self.start).astype(float)

    def visitation(self, x: Any, y: Any) -> Values:
        """`visits` as a distribution."""
        return (visits := self.visits(x, y)) / visits.sum()

    def gradient(self, x: Any, y: Any) -> tuple[Values, Values]:
        """Of `value` in `x` and in `y`: a state's visits times each action's advantage."""
        x, y = self.policy("min", x), self.policy("max", y)
        values = self.state_values(x, y)
        advantages = self.stage_games(values) - values[:, None, None]
        advantages *= self.visits(x, y)[:, None, None]
        return np.einsum("sab,sb->sa", advantages, y), np.einsum("sab,sa->sb", advantages, x)

    def _chain(self, x: Any, y: Any) -> tuple[Values, Values]:
        """The expected reward in each state, and I − P."""
        rewards, transitions = self.against("min", self.policy("min", x))
        y = self.policy("max", y)
        return (y * rewards).sum(-1), np.eye(self.states) - (y[:, None] @ transitions)[:, 0]
