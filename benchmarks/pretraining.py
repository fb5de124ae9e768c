"""How far each recipe gets on secret_room. Leaves the checkpoints that `transfer` starts from."""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.harness import (
    SEEDS,
    conclude,
    example,
    fresh_episodes,
    header,
    row,
    spread,
    start,
    train_to,
)
from rllib_trpe.experiments.scores import score
from rllib_trpe.policies.steps import Steps

CHECKPOINTS = Path("build/pretrained")
MARKS = {
    "mixture": (50_000, 100_000, 500_000, 2_000_000),
    "joint": (2_000_000,),
    "disjoint": (2_000_000,),
    "published": (500_000, 2_500_000, 5_000_000),
}
COLUMNS = ("mixture", "joint", "disjoint", "policy entropy", "cells in 5% of episodes")


def measure(algorithm) -> list[float]:
    """The figures of `COLUMNS`, on 2,000 fresh episodes."""
    episodes = fresh_episodes(algorithm, 2000)
    scores = score(episodes, algorithm.env_runner.meter)
    policy_entropies = [
        Steps(
            algorithm.get_module(agent).policy, seen[:, :-1].reshape(-1, 3), taken.ravel()
        ).entropy_before
        for agent, seen, taken in zip(
            episodes.agents, episodes.observations, episodes.actions, strict=True
        )
    ]
    entropies = [scores["entropy"][name]["mean"] for name in COLUMNS[:3]]
    return [
        *entropies,
        np.mean(policy_entropies),
        scores["coverage"]["states_in_5_percent_of_episodes"],
    ]


def run(recipe: str) -> dict[int, np.ndarray]:
    """At each mark, [columns, seeds]."""
    figures = {mark: [] for mark in MARKS[recipe]}
    for seed in SEEDS:
        algorithm = example(
            f"secret_room/trpe_{recipe}", seed=seed, min_sample_timesteps_per_iteration=10_000
        ).build_algo()
        for mark in figures:
            train_to(algorithm, mark)
            figures[mark].append(measure(algorithm))
        algorithm.save_to_path(CHECKPOINTS / recipe / str(seed))
        algorithm.stop()
    for mark, by_seed in figures.items():
        *entropies, cells = np.transpose(by_seed)
        row(recipe, f"{mark:,}", *map(spread, entropies), spread(cells, ".0f"))
    return {mark: np.transpose(by_seed) for mark, by_seed in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipes", nargs="+", choices=MARKS, default=list(MARKS))
    recipes = parser.parse_args().recipes
    start()
    header("recipe", "env steps", *COLUMNS)
    figures, targets = {recipe: run(recipe) for recipe in recipes}, []
    if ours := figures.get("mixture"):
        targets += [
            ("mixture at 50k steps, worst seed", ours[50_000][0].min(), ">=", 3.82),
            ("mixture at 100k steps, worst seed", ours[100_000][0].min(), ">=", 3.82),
            ("mixture at 2M steps, worst seed", ours[2_000_000][0].min(), ">=", 4.30),
            ("policy entropy at 2M steps, worst seed", ours[2_000_000][3].min(), ">=", 0.3),
            ("cells in 5% of episodes, worst seed", ours[2_000_000][4].min(), ">=", 93),
        ]
    if published := figures.get("published"):
        targets.append(
            (
                "published recipe's distance from 3.8",
                abs(published[5_000_000][0].mean() - 3.8),
                "<=",
                0.1,
            )
        )
    conclude(*targets)


if __name__ == "__main__":
    main()
