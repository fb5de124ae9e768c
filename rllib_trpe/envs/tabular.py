"""Games from `rllib_trpe.games` as environments."""

import math

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from rllib_trpe.envs.batched import BatchedEnv, PerAgent, Step
from rllib_trpe.games import MarkovGame, TeamGame
from rllib_trpe.objectives.pools import Values


class _Dice:
    """Draws from many rows of probabilities at once, in one search through their non-zeros."""

    def __init__(self, table: Values) -> None:
        """What a row of `table` [..., outcomes] lacks of 1 is the chance of the outcome −1."""
        table = table.reshape(-1, table.shape[-1])
        rows, outcomes = table.nonzero()
        sums = np.append(0.0, table[rows, outcomes].cumsum())
        within = sums[1:] - sums[np.searchsorted(rows, rows)]
        # Row r has the interval from r to r + 1.
        ends = np.append(rows + within.clip(max=1), np.arange(len(table)) + 1.0)
        order = np.argsort(ends, kind="stable")
        self._ends, self._outcomes = ends[order], np.append(outcomes, [-1] * len(table))[order]

    def __call__(self, rows: NDArray[np.int64], rng: np.random.Generator) -> NDArray[np.int64]:
        return self._outcomes[self._ends.searchsorted(rows + rng.random(len(rows)), "right")]


class TeamGameEnv(BatchedEnv):
    """An agent observes its own state."""

    def __init__(self, game: TeamGame) -> None:
        self.game, self.horizon = game, game.horizon
        self.agents = [f"agent_{index}" for index in range(game.agents)]
        own: Discrete[np.int64] = Discrete(game.local_states.max() + 1)
        self.observation_spaces = dict.fromkeys(self.agents, own)
        self.action_spaces = dict(zip(self.agents, map(Discrete, game.actions), strict=True))
        self._start, self._moves = _Dice(game.start), _Dice(game.transitions)

    def reset(self, episodes: int, rng: np.random.Generator) -> PerAgent:
        self._rng, self._states = rng, self._start(np.zeros(episodes, int), rng)
        return self.game.local_states[self._states].T

    def step(self, actions: PerAgent) -> Step:
        rows = np.ravel_multi_index((self._states, *actions), self.game.transitions.shape[:-1])
        self._states = self._moves(rows, self._rng)
        observations = self.game.local_states[self._states].T
        return Step(observations, np.zeros(observations.shape))

    def state(self) -> NDArray[np.int64]:
        return self._states


class MarkovGameEnv(BatchedEnv):
    """Both players observe the state's number. Each is paid its own side of the reward."""

    agents = ("min_player", "max_player")

    def __init__(self, game: MarkovGame) -> None:
        self.game = game
        self.observation_spaces = dict.fromkeys(self.agents, Discrete(game.states))
        self.action_spaces = dict(
            zip(self.agents, map(Discrete, game.rewards.shape[1:]), strict=True)
        )
        self.longest = math.ceil(50 / game.stopping.min())  # Passed with a chance of e⁻⁵⁰.
        self._start, self._moves = _Dice(game.start), _Dice(game.transitions)
        self._rewards = np.array([-game.rewards.ravel(), game.rewards.ravel()])

    def reset(self, episodes: int, rng: np.random.Generator) -> PerAgent:
        self._rng, self._states = rng, self._start(np.zeros(episodes, int), rng)
        self._running = np.arange(episodes)
        return np.array([self._states] * 2)

    def step(self, actions: PerAgent) -> Step:
        _, first, second = self.game.rewards.shape
        rows = (self._states * first + actions[0]) * second + actions[1]
        following = self._moves(rows[self._running], self._rng)
        self._running = self._running[following >= 0]
        self._states[self._running] = following[following >= 0]
        terminated = np.ones(len(rows), bool)
        terminated[self._running] = False
        return Step(np.array([self._states] * 2), self._rewards.take(rows, axis=1), terminated)

    def state(self) -> NDArray[np.int64]:
        return self._states
