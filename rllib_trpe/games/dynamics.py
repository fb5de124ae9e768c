"""Following exact gradients, with the min player descending and the max player ascending."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rllib_trpe.games.equilibrium import solve
from rllib_trpe.games.markov import MarkovGame
from rllib_trpe.games.ratio import RatioGames
from rllib_trpe.objectives.pools import Values
from rllib_trpe.optim.simplex import project
from rllib_trpe.settings import Count, Positive, check

type Pair = tuple[Values, Values]
Game = MarkovGame | RatioGames


def descent_ascent(
    game: Game, min_rate: float, max_rate: float, start: Pair | None = None
) -> Iterator[Pair]:
    """The endless iterates of simultaneous projected steps, from uniform policies by default."""
    rates = check("min_rate", min_rate, Positive), check("max_rate", max_rate, Positive)
    pair = start or game.uniform_policies()
    while True:
        yield (pair := _step(pair, game.gradient(*pair), *rates))


def extragradient(game: Game, rate: float, start: Pair | None = None) -> Iterator[Pair]:
    """The same, along the gradients found half a step ahead (Korpelevich)."""
    rate, pair = check("rate", rate, Positive), start or game.uniform_policies()
    while True:
        ahead = _step(pair, game.gradient(*pair), rate, rate)
        yield (pair := _step(pair, game.gradient(*ahead), rate, rate))


def _step(pair: Pair, gradient: Pair, min_rate: float, max_rate: float) -> Pair:
    return project(pair[0] - min_rate * gradient[0]), project(pair[1] + max_rate * gradient[1])


class Witness(NamedTuple):
    min_policy: Values
    max_policy: Values
    inner_product: float


def mvi_inner_product(game: MarkovGame, x: Values, y: Values) -> float:
    """⟨∇ₓV, x − x*⟩ − ⟨∇ᵧV, y − y*⟩, for the equilibrium that `solve` finds."""
    (for_x, for_y), best = game.gradient(x, y), solve(game)
    return float((for_x * (x - best.min_policy)).sum() - (for_y * (y - best.max_policy)).sum())


def mvi_witness(game: MarkovGame, tries: int = 400, seed: int = 0) -> Witness | None:
    """Policies with a negative `mvi_inner_product`, which prove that the MVI property fails.

    It is the worst of `tries` random pairs, half of them deterministic. None proves nothing.
    """
    rng, found = np.random.default_rng(seed), []
    for number in range(check("tries", tries, Count)):
        x, y = (rng.dirichlet(np.ones(n), game.states) for n in game.rewards.shape[1:])
        if number % 2:
            x, y = (np.eye(own.shape[1])[own.argmax(axis=1)] for own in (x, y))
        found.append(Witness(x, y, mvi_inner_product(game, x, y)))
    worst = min(found, key=lambda witness: witness.inner_product)
    rounding = 1e-9 * np.abs(game.rewards).max() / game.stopping.min() ** 2
    return worst if worst.inner_product < -rounding else None
