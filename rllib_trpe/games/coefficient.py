"""The distribution mismatch coefficient, which the theorem's sample complexity grows with."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import dijkstra

from rllib_trpe.games.markov import MarkovGame, Player
from rllib_trpe.games.responses import maximise, worst_case
from rllib_trpe.objectives.pools import Values

_TIE = 1e-9


class Bounds(NamedTuple):
    lower: float
    upper: float


def mismatch(game: MarkovGame, x: Any, y: Any) -> float:
    """‖d / ρ‖∞ for one pair of policies, exactly. It is infinite if they go where none starts."""
    visitation, starts = game.visitation(x, y), game.start > 0
    if visitation[~starts].sum() > _TIE:
        return np.inf
    return float((visitation[starts] / game.start[starts]).max())


def mismatch_bounds(game: MarkovGame, probes: int = 16) -> Bounds:
    """Bounds on C_G, the worst `mismatch` of a policy with its most favourable best response.

    That maximum is not concave, so C_G is known exactly only where the bounds meet, as with one
    state. The lower bound is the worst of `probes` random policies of each player that have a
    single best response. The upper bound is the worst of all pairs, best responses or not.
    """
    rng, lower = np.random.default_rng(0), 1.0
    players: dict[Player, int] = {"min": 1, "max": 2}
    for player, axis in players.items():
        for policy in rng.dirichlet([0.3] * game.rewards.shape[axis], (probes, game.states)):
            values, actions = worst_case(game, player, policy)
            rewards, transitions = game.against(player, policy)
            loss = np.abs(rewards + transitions @ values - values[:, None])
            if ((loss <= _TIE * np.abs(rewards).max()).sum(axis=1) == 1).all():
                pair = policy, np.eye(rewards.shape[1])[actions]
                lower = max(lower, mismatch(game, *(pair if player == "min" else pair[::-1])))
    return Bounds(lower, max(lower, float(_worst_pair(game))))


def _worst_pair(game: MarkovGame) -> float:
    starts, moves = (
        np.flatnonzero(game.start),
        game.transitions.reshape(game.states, -1, game.states),
    )
    distances = dijkstra(moves.any(axis=1), indices=starts, min_only=True)
    if np.isfinite(distances).sum() > len(starts):
        return np.inf
    return max(
        _most_time_in(state, moves, game.start) / game.start[state] for state in starts.tolist()
    )


def _most_time_in(state: int, moves: Values, start: Values) -> float:
    """The largest share of the visits that both players together can give `state` (Dinkelbach)."""
    share, states = 0.0, np.arange(len(start))
    while True:
        rewards = np.repeat(((states == state) - share)[:, None], moves.shape[1], axis=1)
        chain = moves[states, maximise(rewards, moves)[1]]
        visits = np.linalg.solve(np.eye(len(start)) - chain.T, start)
        if (reached := float(visits[state] / visits.sum())) <= share + _TIE:
            return max(reached, share)
        share = reached
