"""`solve` against Shapley iteration with a linear program per state, and against nashpy."""

import time

import nashpy
import numpy as np
from scipy.optimize import linprog

from benchmarks.harness import SEEDS, conclude, header, pin_to_one_core, row
from rllib_trpe import games

SIZES = {"states": 200, "actions": 5, "stopping": 0.05}


def shapley_iteration(game: games.MarkovGame, until_settled: bool = False) -> int:
    """Sweep until the Nash gap is under 1e-8, and return the sweeps.

    That is long before the values settle to 1e-8, which is the textbook's rule for stopping.
    """
    values, (x, y), sweeps = np.zeros(game.states), game.uniform_policies(), 0
    _, rows, columns = game.rewards.shape
    program = {"b_ub": np.zeros(columns), "A_eq": [[1] * rows + [0]], "b_eq": 1}
    program |= {"c": [0] * rows + [1], "bounds": [(0, None)] * rows + [(None, None)]}
    before = values + np.inf
    while (abs(values - before).max() if until_settled else games.nash_gap(game, x, y)) >= 1e-8:
        before = values.copy()
        for state, payoffs in enumerate(game.stage_games(values)):
            found = linprog(A_ub=np.column_stack([payoffs.T, -np.ones(columns)]), **program)
            x[state], y[state] = found.x[:-1].clip(0), (-found.ineqlin.marginals).clip(0)
            values[state] = found.fun
        sweeps += 1
    return sweeps


def timed(function, *arguments):
    began = time.perf_counter()
    return function(*arguments), time.perf_counter() - began


def against_nashpy() -> float:
    """The largest difference in value over 100 random 5×5 matrix games."""
    errors = []
    for payoffs in np.random.default_rng(0).uniform(-1, 1, (100, 5, 5)):
        x, y = nashpy.Game(-payoffs).linear_program()
        value = games.solve(games.ratio_game(payoffs, np.ones((5, 5)))).value
        errors.append(abs(value - x @ payoffs @ y))
    return max(errors)


def main() -> None:
    pin_to_one_core()
    header("game", "`solve`, seconds", "its Nash gap", "Shapley iteration, seconds", "its sweeps")
    gaps, ratios = [], []
    for seed in SEEDS:
        game = games.random_game(seed=seed, **SIZES)
        (found, ours), (sweeps, theirs) = timed(games.solve, game), timed(shapley_iteration, game)
        gaps.append(games.nash_gap(game, found.min_policy, found.max_policy))
        ratios.append(theirs / ours)
        row(seed, f"{ours:.3f}", f"{gaps[-1]:.0e}", f"{theirs:.1f}", sweeps)
    sweeps, settled = timed(shapley_iteration, game, True)
    row(f"{seed}, until the values settle", "", "", f"{settled:.1f}", sweeps)
    conclude(
        ("speed against Shapley iteration until it settles", settled / ours, ">=", 100),
        ("Nash gap, worst game", max(gaps), "<=", 1e-8),
        ("the same until its Nash gap is small, worst game", min(ratios), ">=", 100),
        ("difference from nashpy", against_nashpy(), "<=", 1e-6),
    )


if __name__ == "__main__":
    main()
