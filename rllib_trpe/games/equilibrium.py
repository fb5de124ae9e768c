"""Shapley's equilibrium, and how far policies are from it."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from rllib_trpe.games.markov import MarkovGame, Player
from rllib_trpe.games.responses import best_response, worst_case
from rllib_trpe.objectives.pools import Values
from rllib_trpe.settings import check

_PRECISION = 1e-11
# The tightest that HiGHS takes.
_HIGHS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


class Equilibrium(NamedTuple):
    value: float
    min_policy: Values
    max_policy: Values
    state_values: Values


_solved: WeakKeyDictionary[MarkovGame, Equilibrium] = WeakKeyDictionary()


def solve(game: MarkovGame) -> Equilibrium:
    """Policies that are in equilibrium from every state, unreachable ones included."""
    if game not in _solved:
        _solved[game] = _solve(game)
    value, *tables = _solved[game]
    return Equilibrium(value, *(table.copy() for table in tables))


def exploitability(game: MarkovGame, player: Player, policy: Any) -> float:
    """How much worse than the game's value `policy` does against its best response."""
    player = check("player", player, Player)
    return float(exploitabilities(game, player, game.policy(player, policy)))


def exploitabilities(game: MarkovGame, player: Player, policies: Values) -> Values:
    """The same for each of `policies` [..., states, actions], unchecked."""
    excess = worst_case(game, player, policies)[0] @ game.start - solve(game).value
    return np.maximum(excess if player == "min" else -excess, 0.0)


def nash_gap(game: MarkovGame, x: Any, y: Any) -> float:
    """The sum of both exploitabilities. It needs no equilibrium."""
    return max(best_response(game, "max", x).value - best_response(game, "min", y).value, 0.0)


def _solve(game: MarkovGame) -> Equilibrium:
    """Newton's method on Shapley's equation, which is fast but can cycle.

    Where a step fails to halve the gap, the next starts from the best upper bound so far. That is
    Hoffman and Karp's step, which always lowers the bound.
    """
    values, ceiling = np.zeros(game.states), np.full(game.states, np.inf)
    best_gap, is_safe_step = np.inf, False
    while True:
        x, y = _solve_matrix_games(game.stage_games(values))
        upper, lower = worst_case(game, "min", x)[0], worst_case(game, "max", y)[0]
        gap, reached = float((upper - lower).max()), game.state_values(x, y)
        if gap < best_gap:
            best = Equilibrium(float(game.start @ reached), x, y, reached)
        tolerance = _PRECISION * max(np.abs(upper).max(), np.abs(game.rewards).max())
        is_stuck = is_safe_step and (ceiling - upper).max() <= tolerance * game.stopping.min()
        if gap <= tolerance or is_stuck:
            return best
        ceiling, is_safe_step = np.minimum(ceiling, upper), gap > best_gap / 2
        values, best_gap = ceiling if is_safe_step else reached, min(gap, best_gap)


def _solve_matrix_games(payoffs: Values) -> tuple[Values, Values]:
    """Both players' strategies in each of `payoffs` [games, A, B], from one linear program.

    With payoffs scaled into [1, 2], x is proportional to the largest Σ u with u · payoffs ≤ 1,
    and y to that program's dual.
    """
    games, rows, columns = payoffs.shape
    spread = np.ptp(payoffs, axis=(1, 2), keepdims=True)
    scaled = 1 + (payoffs - payoffs.min(axis=(1, 2), keepdims=True)) / np.where(spread, spread, 1)
    blocks = sparse.bsr_array((scaled.swapaxes(1, 2), np.arange(games), np.arange(games + 1)))
    program = linprog(
        -np.ones(games * rows), blocks, np.ones(games * columns), method="highs-ds", options=_HIGHS
    )
    x, y = (u.reshape(games, -1).clip(0) for u in (program.x, -program.ineqlin.marginals))
    return x / x.sum(axis=1, keepdims=True), y / y.sum(axis=1, keepdims=True)
