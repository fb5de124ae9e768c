"""IndependentPG with its defaults: convergence, the two timescales, and speed against stock PPO."""

import numpy as np

from benchmarks.harness import (
    SEEDS,
    conclude,
    example,
    header,
    pin_to_one_core,
    rates,
    row,
    spread,
    start,
    train_to,
)
from benchmarks.speed import ppo_with_rllibs_module
from rllib_trpe import IndependentPGConfig, games

BUDGETS = {"mvi_game": 1e6, "spiral_game": 1e6, "random_game": 30e6}


def averages(name: str, seed: int) -> list[float]:
    """Both players' averaged exploitability. On a random game, as shares of the first."""
    options = {"env_config": {"seed": seed}} if name == "random_game" else {}
    algorithm = example(f"{name}/independent_pg", seed=seed, **options).build_algo()
    game, firsts = algorithm.env_runner.env.game, [1, 1]
    if options:
        players = zip(["min", "max"], algorithm.policies(), strict=True)
        firsts = [games.exploitability(game, *player) for player in players]
    reached = train_to(algorithm, BUDGETS[name])["average_exploitability"]
    algorithm.stop()
    return np.divide([*reached.values()], firsts)


def speed_ratio() -> float:
    ours = IndependentPGConfig().environment("random_game")
    theirs = ppo_with_rllibs_module(["min_player", "max_player"], env="random_game")
    speeds = rates({"IndependentPG": ours.build_algo(), "PPO": theirs.build_algo()})
    header("random_game", "env steps per second")
    for name, value in speeds.items():
        row(name, f"{value:,.0f}")
    return speeds["IndependentPG"] / speeds["PPO"]


def main() -> None:
    start()
    pin_to_one_core()
    header("game", "env steps", "min player, slow", "max player, fast", "seeds where fast is worse")
    targets = []
    for name, steps in BUDGETS.items():
        slow, fast = np.transpose([averages(name, seed) for seed in SEEDS])
        row(name, f"{steps:,.0f}", spread(slow, ".4f"), spread(fast, ".4f"), (fast > slow).sum())
        targets.append(
            (f"{name}, worst seed", slow.max(), "<=", 0.05 if name == "random_game" else 0.02)
        )
    conclude(*targets, ("speed against PPO", speed_ratio(), ">=", 30))


if __name__ == "__main__":
    main()
