"""Draws the pictures of docs/zero-sum.md."""

from itertools import islice
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.harness import start
from rllib_trpe import IndependentPGConfig, games

FOLDER = Path("docs/pictures")
GAMES = {"mvi_game": (games.mvi_game(), 0.97), "spiral_game": (games.spiral_game(), 0.5)}


def strategies(first):
    return np.column_stack([np.ravel(first), 1 - np.ravel(first)])


def paths() -> Figure:
    figure = Figure(figsize=(11, 7.4), layout="constrained")
    for row, (name, (game, first)) in zip(figure.subplots(2, 3), GAMES.items(), strict=True):
        alone = games.RatioGames(game.rewards, game.stopping)
        pair, best = (strategies(first), strategies(first)), games.solve(game)
        grid = np.linspace(0, 1, 41)
        products = [
            [games.mvi_inner_product(game, strategies(x), strategies(y)) for x in grid]
            for y in grid
        ]
        methods = {
            "descent-ascent, rates 0.05 and 0.05": games.descent_ascent(alone, 0.05, 0.05, pair),
            "descent-ascent, rates 0.001 and 0.05": games.descent_ascent(alone, 0.001, 0.05, pair),
            "extragradient, rate 0.05": games.extragradient(alone, 0.05, pair),
        }
        for axes, (title, iterates) in zip(row, methods.items(), strict=True):
            path = np.array([pair, *islice(iterates, 20_000)])[:, :, 0, 0]
            axes.contourf(grid, grid, products, [-np.inf, -1e-9], colors="#f6d5cf")
            axes.plot(*path.T, linewidth=0.7)
            axes.plot(*path[0], "o", color="tab:blue")
            axes.plot(best.min_policy[0, 0], best.max_policy[0, 0], "k*", markersize=11)
            axes.set(title=f"{name}\n{title}", xlabel="x₁", ylabel="y₁")
            axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    return figure


def timescales() -> Figure:
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    equal = {"min_lr": 0.05, "max_lr": 0.05, "min_decay": 0, "max_decay": 0, "max_epsilon": 0.01}
    runs = {"equal rates": equal, "the min player 100 times slower": equal | {"min_lr": 0.0005}}
    for axes, (title, settings) in zip(
        figure.subplots(1, 2, sharey=True), runs.items(), strict=True
    ):
        config = IndependentPGConfig().environment("spiral_game").training(**settings)
        algorithm = config.debugging(seed=0).build_algo()
        results = [algorithm.train() for _ in range(300)]
        steps = [result["num_env_steps_sampled_lifetime"] / 1e6 for result in results]
        for colour, player in zip(["tab:blue", "tab:orange"], ["min", "max"], strict=True):
            last, average = (
                [one[key][f"{player}_player"] for one in results]
                for key in ("exploitability", "average_exploitability")
            )
            axes.plot(steps, last, color=colour, alpha=0.3, linewidth=0.7)
            axes.plot(steps, average, color=colour, label=f"{player} player")
        axes.set(title=title, xlabel="env steps, millions", ylabel="exploitability")
        axes.set(yscale="log", ylim=(1e-4, 1))
    axes.legend(frameon=False)
    return figure


def main() -> None:
    start()
    FOLDER.mkdir(exist_ok=True)
    for draw in paths, timescales:
        draw().savefig(FOLDER / f"{draw.__name__}.png", dpi=90)


if __name__ == "__main__":
    main()
