"""What each option of the objective and the policy costs per step, and what it adds."""

import numpy as np

from benchmarks.harness import (
    SEEDS,
    conclude,
    example,
    fresh_episodes,
    header,
    pin_to_one_core,
    rates,
    row,
    spread,
    start,
    train_to,
)
from benchmarks.speed import TASK
from rllib_trpe import TRPEConfig, TRPOConfig, games
from rllib_trpe.experiments.scores import score


def gini(shares):
    return 1 - shares @ shares


OPTIONS = {
    "plain": {},
    "trials: 2": {"trials": 2},
    "trials: infinite": {"trials": "infinite"},
    "Rényi": {"utility": {"renyi": 2}},
    "a target": {"utility": {"target": np.full((10, 10), 0.01)}},
    "a function": {"utility": gini},
    "coverage": {"objective": "coverage"},
    "sees_time": {"sees_time": True},
    "sees_state": {"sees_state": True},
    "recurrent": {"recurrent": True},
}
CLASSES = ("plain", "sees_time", "sees_state", "recurrent")


def costs(config, names) -> float:
    """Prints each option's cost, and returns the highest."""
    built = {n: config.copy().training(**OPTIONS[n]).debugging(seed=0).build_algo() for n in names}
    speeds = rates(built, rounds=3, seconds=0.7)
    header(config.algo_class.name, "env steps per second", "time per step against plain")
    for name, value in speeds.items():
        row(name, f"{value:,.0f}", f"{speeds['plain'] / value:.1f}")
    return speeds["plain"] / min(speeds.values())


def mixture(config, steps: float, episodes: int) -> float:
    train_to(algorithm := config.build_algo(), steps)
    scores = score(fresh_episodes(algorithm, episodes), algorithm.env_runner.meter)
    algorithm.stop()
    return scores["entropy"]["mixture"]["mean"]


def memory_game() -> float:
    """The worst seed's share of the optimum."""
    game, config = games.memory_game(), TRPEConfig().environment("rllib_trpe.games:memory_game")
    config.training(recurrent=True, sees_state=True, min_randomness=None, episodes_per_epoch=64)
    values = [mixture(config.debugging(seed=seed), 40_000, 10_000) for seed in SEEDS]
    header("memory game: recurrent", "best with memory", "best without")
    row(
        spread(values, ".4f"),
        f"{games.best_with_memory(game):.4f}",
        f"{games.best_without_memory(game):.4f}",
    )
    return min(values) / games.best_with_memory(game)


def main() -> None:
    start()
    pin_to_one_core()
    targets = [
        ("TRPE's dearest option", costs(TRPEConfig().environment("secret_room"), OPTIONS), "<=", 5),
        ("TRPO's dearest option", costs(TRPOConfig().environment(**TASK), CLASSES), "<=", 5),
        ("share of the memory game's optimum, worst seed", memory_game(), ">=", 0.98),
    ]
    header("secret_room", "mixture entropy after 2M steps")
    for name in "plain", "recurrent":
        configs = (example("secret_room/trpe_mixture", seed=s, **OPTIONS[name]) for s in SEEDS)
        row(name, spread([mixture(config, 2e6, 2000) for config in configs]))
    conclude(*targets)


if __name__ == "__main__":
    main()
