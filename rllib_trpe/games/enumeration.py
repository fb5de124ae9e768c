"""Finite-trial objectives of tiny team games, by listing everything that can happen."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rllib_trpe.errors import InputError
from rllib_trpe.games.team import TeamGame, occupancy, utilities
from rllib_trpe.objectives.entropy import SHANNON, Objective
from rllib_trpe.objectives.pools import Values
from rllib_trpe.objectives.utilities import Utility
from rllib_trpe.settings import Count, check

MOST_CASES = 1_000_000
_COST_OF_A_POLICY = 100


def finite_trials(
    game: TeamGame,
    policies: Sequence[Any],
    objective: Objective = "mixture",
    trials: int = 1,
    utility: Utility = SHANNON,
    agent: int | None = None,
) -> float:
    """E[F(d_K)]. The disjoint objective is that of `agent`, or else the mean over the agents."""
    chain = game.chain(game.over_time(policies))
    visits, chances = _outcomes(game, chain, check("trials", trials, Count))
    return float(chances @ utilities(game, visits / visits[0].sum(), objective, utility, agent))


def best_with_memory(
    game: TeamGame, objective: Objective = "mixture", utility: Utility = SHANNON
) -> float:
    """The highest single-trial value of any team that remembers every state (Lemma B.1)."""
    options = [_distinct_moves(game, state) for state in range(game.states)]

    @cache
    def best(state: int, earlier: tuple[int, ...]) -> float:
        _require_few(best.cache_info().currsize * 10)
        path = tuple(sorted([*earlier, state]))  # Only the counts matter from here on.
        if len(path) == game.horizon:
            shares = np.bincount(path, minlength=game.states)[None] / game.horizon
            return float(utilities(game, shares, objective, utility)[0])
        return max(expected(move, path) for move in options[state])

    def expected(chances: Values, path: tuple[int, ...]) -> float:
        return sum(chances[state] * best(state, path) for state in np.flatnonzero(chances).tolist())

    return float(expected(game.start, ()))


def best_without_memory(
    game: TeamGame, objective: Objective = "mixture", utility: Utility = SHANNON
) -> float:
    """The highest single-trial value of any team that sees only the state and the time.

    The value is linear in the choice at each state and time, so a deterministic team attains it.
    """
    reachable = np.argwhere(occupancy(game, game.uniform_policies())[:-1] > 0)
    options = [_distinct_moves(game, state) for _, state in reachable.tolist()]
    _require_few(math.prod(map(len, options)) * _COST_OF_A_POLICY)
    chain, best = np.zeros((game.horizon, game.states, game.states)), -math.inf
    for moves in product(*options):
        chain[tuple(reachable.T)] = np.reshape(moves, (-1, game.states))
        visits, chances = _outcomes(game, chain, 1)
        best = max(
            best, float(chances @ utilities(game, visits / game.horizon, objective, utility))
        )
    return best


def _outcomes(game: TeamGame, chain: Values, trials: int) -> tuple[NDArray[np.int64], Values]:
    """Every way to have visited the states, [outcomes, states], and its chance."""
    visits, chances = np.zeros((1, game.states), np.int64), np.ones(1)
    latest = np.zeros(1, np.int64)
    for step in range(trials * game.horizon):
        time = step % game.horizon
        following = chain[time - 1][latest] if time else np.tile(game.start, (len(latest), 1))
        _require_few(int(np.count_nonzero(following)))
        before, latest = following.nonzero()
        chances, visits = chances[before] * following[before, latest], visits[before]
        visits[np.arange(len(visits)), latest] += 1
        latest *= time + 1 < game.horizon  # After an episode, where it ended no longer matters.
        cases, case = np.unique(np.column_stack([latest, visits]), axis=0, return_inverse=True)
        latest, visits = cases[:, 0], cases[:, 1:]
        chances = np.bincount(case.ravel(), chances).astype(float)
    return visits, chances


def _distinct_moves(game: TeamGame, state: int) -> Values:
    return np.unique(game.transitions[state].reshape(-1, game.states), axis=0)


def _require_few(cases: int) -> None:
    if cases > MOST_CASES:
        raise InputError("the game is too large to enumerate. Use fewer states, steps or trials.")
