"""The hard tasks: steps and seconds to 80% success, what each part is worth, and ten places."""

import argparse
import tempfile
import time

import numpy as np

from benchmarks.harness import (
    SEEDS,
    conclude,
    example,
    fresh_episodes,
    header,
    pin_to_one_core,
    row,
    start,
    train_to,
)
from rllib_trpe import TRPOConfig
from rllib_trpe.experiments.legacy import STEPS

TASKS = ("pass_room", "three_rooms", "push_box")
BUDGET, SECONDS, SOLVED, HORIZON = 200_000, 30, 0.8, 300
PRETRAINING, PRETRAINING_FOR_PLACES, PER_PLACE = 48_000, 3_000_000, 50_000
PUBLISHED = {"goal": "published"}
BASELINES = {
    "the bonus, with no pre-training": lambda task, seed: example(
        f"{task}/finetune", seed=seed, model_config={"encoding": "ordered"}
    ),
    "TRPO from scratch": lambda task, seed: (
        TRPOConfig().environment(task, env_config=PUBLISHED).debugging(seed=seed)
    ),
    "PPO from scratch": lambda task, seed: example(
        "secret_room/ppo_scratch",
        seed=seed,
        env=task,
        env_config=PUBLISHED,
        gamma=0.99,
        num_envs_per_env_runner=32,
        train_batch_size_per_learner=32 * HORIZON,
    ),
}


def until_solved(config, budget: int) -> tuple[float, float]:
    """Env steps and seconds of training until 80% of 200 fresh episodes succeed."""
    seconds, algorithm = -time.process_time(), config.build_algo()
    try:
        while (steps := int(algorithm.train()[STEPS])) <= budget:
            seconds += time.process_time()
            if fresh_episodes(algorithm, 200, seed=steps).rewards[0].sum() / 200 >= SOLVED:
                return steps, seconds
            seconds -= time.process_time()
        return np.inf, np.inf
    finally:
        algorithm.stop()


def pretrain(name: str, seed: int, steps: int, folder: str) -> tuple[int, float]:
    began, algorithm = time.process_time(), example(name, seed=seed).build_algo()
    steps = train_to(algorithm, steps)[STEPS]
    algorithm.save_to_path(folder)
    algorithm.stop()
    return steps, time.process_time() - began


def both_stages(task: str, seed: int) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        spent = pretrain(f"{task}/pretrain", seed, PRETRAINING, folder)
        tuning = example(f"{task}/finetune", folder, seed=seed)
        return np.add(spent, until_solved(tuning, BUDGET - spent[0]))


def listed(values, unit: float = 1000) -> str:
    return ", ".join(f"{value / unit:.0f}" if value < np.inf else "no" for value in values)


def solving() -> list[tuple]:
    header("task", "thousand env steps, by seed", "seconds")
    targets = []
    for task in TASKS:
        steps, seconds = np.transpose([both_stages(task, seed) for seed in SEEDS])
        row(task, listed(steps), listed(seconds, 1))
        targets.append((f"{task}: seeds solved in time", (seconds <= SECONDS).sum(), ">=", 4))
    return targets


def baselines() -> list[tuple]:
    header("thousand env steps, by seed", *TASKS)
    for name, make in BASELINES.items():
        runs = ([until_solved(make(task, seed), BUDGET)[0] for seed in SEEDS] for task in TASKS)
        row(name, *map(listed, runs))
    return []


def places() -> list[tuple]:
    """Of one checkpoint. No cell within 4.5 of a place lies before the door."""
    goals = np.random.default_rng(0).integers([20, 0], 30, (10, 2)).tolist()
    with tempfile.TemporaryDirectory() as folder:
        pretrain("pass_room/pretrain_for_many", 0, PRETRAINING_FOR_PLACES, folder)
        configs = (
            example("pass_room/finetune_to_a_place", folder, seed=0, env_config={"goal": goal})
            for goal in goals
        )
        steps = [until_solved(config, PER_PLACE)[0] for config in configs]
    header("place", *map(tuple, goals))
    row("thousand env steps", *(listed([one]) for one in steps))
    return [("places solved", np.isfinite(steps).sum(), ">=", 9)]


def main() -> None:
    parts = {part.__name__: part for part in (solving, baselines, places)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    chosen = parser.parse_args().parts
    start()
    pin_to_one_core()
    conclude(*(target for name in chosen for target in parts[name]()))


if __name__ == "__main__":
    main()
