"""The conjecture that extragradient solves every ratio game, on 10,000 random ones."""

from itertools import islice

import numpy as np

from benchmarks.harness import header, row
from rllib_trpe import games

GAMES, ACTIONS, LEAST_STOPPING, SOLVED = 10_000, 3, 0.1, 1e-4
# Each round goes on with the games that are left: its rate, and its most steps.
ROUNDS = [(0.1, 4000), (0.03, 40_000), (0.01, 200_000), (0.3, 20_000), (0.1, 40_000)]
STEPS_PER_CHECK = 500


def run(batch: games.RatioGames, pair, rate: float, steps: int):
    """The games that are not solved after `steps`, and where each of them has got to."""
    for _ in range(steps // STEPS_PER_CHECK):
        pair = next(islice(games.extragradient(batch, rate, pair), STEPS_PER_CHECK - 1, None))
        if not (left := batch.nash_gap(*pair) >= SOLVED).any():
            return None, None
        batch, pair = batch[left], (pair[0][left], pair[1][left])
    return batch, pair


def main() -> None:
    rng, shape = np.random.default_rng(0), (GAMES, ACTIONS, ACTIONS)
    batch = games.RatioGames(rng.uniform(-1, 1, shape), rng.uniform(LEAST_STOPPING, 1, shape))
    pair = batch.uniform_policies()
    header("rate", "most steps", "solved so far", "Nash gaps of the rest: median", "largest")
    for rate, steps in ROUNDS:
        batch, pair = run(batch, pair, rate, steps)
        if batch is None:
            row(rate, f"{steps:,}", f"{GAMES:,}", "", "")
            return
        gaps = batch.nash_gap(*pair)
        row(
            rate,
            f"{steps:,}",
            f"{GAMES - len(gaps):,}",
            f"{np.median(gaps):.1e}",
            f"{gaps.max():.1e}",
        )


if __name__ == "__main__":
    main()
