"""The coverage objective against the mixture, both with default settings, on other environments."""

import numpy as np

from benchmarks.harness import header, row, spread, start, train_to
from benchmarks.other_environments import SCORED_EPISODES, SEEDS, STEPS, TASKS, cells_visited
from rllib_trpe import TRPEConfig

# As `TASKS`, and the env steps.
CASES = {
    "secret_room": ("secret_room", {}, [0, 1], 1, 200_000),
    "reacher": ("reacher", {}, [0, 1], 0.2, 100_000),
    **{name: (*TASKS[name], STEPS) for name in ["mpe2 simple_spread", "Gymnasium MountainCar"]},
}


def main() -> None:
    start()
    header(
        "environment",
        "env steps",
        "objective",
        "cells per episode",
        f"in {SCORED_EPISODES} episodes",
    )
    for name, (env, options, features, width, steps) in CASES.items():
        for objective in "mixture", "coverage":
            figures = []
            for seed in SEEDS:
                config = TRPEConfig().environment(env, env_config=options).debugging(seed=seed)
                algorithm = config.training(
                    objective=objective, state_features=features
                ).build_algo()
                train_to(algorithm, steps)
                cells = cells_visited(algorithm, features, width)
                everywhere = np.unique(np.concatenate(cells), axis=0)
                figures.append([np.mean([*map(len, cells)]), len(everywhere)])
                algorithm.stop()
            row(
                name,
                f"{steps:,}",
                objective,
                *(spread(own, ".0f") for own in np.transpose(figures)),
            )


if __name__ == "__main__":
    main()
