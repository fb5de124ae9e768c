"""Fine-tuning to single-cell goals, from the checkpoints that `pretraining` leaves."""

import argparse

import numpy as np

from benchmarks.harness import SEEDS, conclude, example, fresh_episodes, header, row, start
from benchmarks.pretraining import CHECKPOINTS, MARKS
from rllib_trpe.experiments.legacy import STEPS

BUDGET = 100_000
SOLVED = 1000
CELLS = [(x, y) for x in range(10) for y in range(10) if x != 5 or 4 <= y <= 6]
STARTS = [*MARKS, "scratch"]


def steps_to_solve(method: str, source: str, seed: int, goal: tuple[int, int]) -> float:
    """The env steps of fine-tuning until 200 fresh episodes pay an agent 1,000 on average."""
    algorithm = example(
        f"secret_room/{method}_pretrained",
        pretrained=None if source == "scratch" else str(CHECKPOINTS / source / str(seed)),
        env_config={"goal": goal, "goal_radius": 0},
        seed=seed,
        min_sample_timesteps_per_iteration=800,
    ).build_algo()
    try:
        while (steps := int(algorithm.train()[STEPS])) <= BUDGET:
            if fresh_episodes(algorithm, 200, seed=steps).rewards[0].sum(axis=-1).mean() >= SOLVED:
                return steps
        return np.inf
    finally:
        algorithm.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=["trpo", "ppo"], default=["trpo", "ppo"])
    parser.add_argument("--starts", nargs="+", choices=STARTS, default=STARTS)
    parser.add_argument("--goals", type=int, default=20, help="per seed")
    arguments = parser.parse_args()
    start()

    tasks = [
        (seed, CELLS[cell])
        for seed in SEEDS
        for cell in np.random.default_rng(seed).permutation(len(CELLS))[: arguments.goals]
    ]
    is_behind = np.array([goal[0] > 5 for _, goal in tasks])
    header(
        "method", "start", "solved", "of those behind the door", "median steps", "90th percentile"
    )
    targets = []
    for method in arguments.methods:
        for source in arguments.starts:
            steps = np.array([steps_to_solve(method, source, *task) for task in tasks])
            solved = np.isfinite(steps)
            median, late = np.quantile(steps, [0.5, 0.9], method="higher")
            shares = [f"{part.sum()} of {len(part)}" for part in (solved, solved[is_behind])]
            row(
                method.upper(),
                source,
                *shares,
                *(f"{n:,.0f}" if n < np.inf else "unsolved" for n in (median, late)),
            )
            if source == "mixture":
                targets.append((f"{method.upper()}: share solved", solved.mean(), ">=", 0.95))
                if method == "trpo":
                    targets.append(("TRPO: median steps", median, "<=", 9_999))
    conclude(*targets)


if __name__ == "__main__":
    main()
