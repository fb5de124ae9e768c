"""Default settings on environments that others wrote, and what sampling adds to their cost."""

import numpy as np
from mpe2 import simple_spread_v4

from benchmarks.harness import (
    MAMUJOCO,
    conclude,
    fresh_episodes,
    header,
    pin_to_one_core,
    rates,
    row,
    spread,
    start,
    train_to,
)
from rllib_trpe import TRPEConfig
from rllib_trpe.experiments.scores import mean_with_interval

SEEDS, STEPS, SCORED_EPISODES = range(3), 20_000, 40
# The environment, its options, the state features, and the width of the cells that score it.
TASKS = {
    "mpe2 simple_spread": ("mpe2.simple_spread_v4", {}, [2, 3], 0.25),
    "mpe2 simple_tag": ("mpe2.simple_tag_v4", {}, [2, 3], 0.25),
    "mpe2 simple_push, continuous": (
        "mpe2.simple_push_v3",
        {"continuous_actions": True},
        [2, 3],
        0.25,
    ),
    "MaMuJoCo Reacher": (MAMUJOCO, {"scenario": "Reacher", "agent_conf": "2x1"}, [0, 1], 0.2),
    "MaMuJoCo Hopper": (MAMUJOCO, {"scenario": "Hopper", "agent_conf": "3x1"}, [0], 0.05),
    "PettingZoo knights_archers_zombies": (
        "pettingzoo.butterfly.knights_archers_zombies_v11",
        {"max_cycles": 50},
        [1, 2],
        0.05,
    ),
    "Gymnasium MountainCar": ("MountainCar-v0", {}, [0], 0.05),
}


def cells_visited(algorithm, features: list[int], width: float) -> list[np.ndarray]:
    """The cells of a fixed grid that the team visits in each of some fresh episodes."""
    episodes = fresh_episodes(algorithm, SCORED_EPISODES)
    places = np.array(
        [own.reshape(*own.shape[:2], -1)[:, :-1, features] for own in episodes.observations]
    )
    return [
        np.unique(np.floor(places[:, index][episodes.acting[:, index]] / width), axis=0)
        for index in range(len(episodes))
    ]


def cells_per_episode(*arguments) -> dict[str, float]:
    """It is not what was trained on, which is an entropy by nearest neighbours."""
    return mean_with_interval(np.array([len(cells) for cells in cells_visited(*arguments)]))


def bare_spread():
    """A function that plays an episode of simple_spread at random, and returns its steps."""
    env, rng = simple_spread_v4.parallel_env(), np.random.default_rng(0)

    def bare() -> int:
        env.reset()
        for actions in rng.integers(5, size=(25, 3)).tolist():
            env.step(dict(zip(env.agents, actions, strict=True)))
        return 25

    return bare


def sampling_share() -> float:
    """The runner's speed on simple_spread, entropies included, over that of stepping it bare."""
    config = TRPEConfig().environment("mpe2.simple_spread_v4").training(state_features=[2, 3])
    config.reporting(min_sample_timesteps_per_iteration=2000)
    # One each, or `train` would also report the steps that `sample` took.
    runner, algorithm = config.build_algo().env_runner, config.build_algo()
    speeds = rates(
        {
            "bare": bare_spread(),
            "sampling": lambda: runner.sample()[0].env_steps(),
            "training": algorithm,
        },
        rounds=31,  # Short turns, since the speeds are close.
        seconds=0.3,
    )
    header("simple_spread", "env steps per second", "share of bare")
    for name, value in speeds.items():
        row(name, f"{value:,.0f}", f"{value / speeds['bare']:.2f}")
    return speeds["sampling"] / speeds["bare"]


def main() -> None:
    start()
    pin_to_one_core()
    header("environment", "cells per episode, untrained", f"after {STEPS:,} steps", "clearly more")
    clear = 0
    for name, (env, options, features, width) in TASKS.items():
        before, after = [], []
        for seed in SEEDS:
            config = TRPEConfig().environment(env, env_config=options).debugging(seed=seed)
            algorithm = config.training(state_features=features).build_algo()
            before.append(cells_per_episode(algorithm, features, width))
            train_to(algorithm, STEPS)
            after.append(cells_per_episode(algorithm, features, width))
            algorithm.stop()
        # On every seed, the 95% intervals do not overlap.
        is_clear = all(new["low"] > old["high"] for old, new in zip(before, after, strict=True))
        clear += is_clear and not name.startswith("Gymnasium")
        means = ([one["mean"] for one in side] for side in (before, after))
        row(name, *(spread(side, ".1f") for side in means), "yes" if is_clear else "no")
    conclude(
        ("multi-agent environments clearly above untrained", clear, ">=", 5),
        ("sampling against bare stepping", sampling_share(), ">=", 0.8),
    )


if __name__ == "__main__":
    main()
