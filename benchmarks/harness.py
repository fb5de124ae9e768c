"""What the benchmarks share: a quiet Ray, examples as configs, fresh episodes and targets."""

import logging
import operator
import os
import statistics
import sys
import time
import warnings
from typing import Any

import numpy as np
import torch

import rllib_trpe
from rllib_trpe.experiments.examples import find_example
from rllib_trpe.experiments.files import parse_experiment, read_experiments
from rllib_trpe.experiments.legacy import STEPS
from rllib_trpe.experiments.plan import Plan
from rllib_trpe.sampling.environments import make_batched
from rllib_trpe.sampling.episodes import Episodes
from rllib_trpe.sampling.rollout import roll_out

SEEDS = range(5)
MAMUJOCO = "gymnasium_robotics.envs.multiagent_mujoco.mamujoco_v1"


def start(**options: Any) -> None:
    """Start Ray, and keep this process to one thread."""
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    rllib_trpe.start_ray("local", log_to_driver=False, **options)
    rllib_trpe.register()
    torch.set_num_threads(1)


def pin_to_one_core() -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def example(name: str, pretrained: str | None = None, **settings: Any) -> Any:
    """The config of a tuned example, with `settings` laid over it."""
    (entries,) = read_experiments(find_example(name)).values()
    plan = Plan(parse_experiment(entries | {"pretrained": pretrained}, {"config": settings}))
    return plan.variants[0].config


def train_to(algorithm: Any, steps: float) -> dict[str, Any]:
    while (result := algorithm.train())[STEPS] < steps:
        pass
    return result


def fresh_episodes(algorithm: Any, episodes: int, seed: int = 0) -> Episodes:
    """Episodes that training never saw."""
    config = algorithm.config
    env = make_batched(config.env, config.env_config)
    networks = [
        algorithm.get_module(config.policy_mapping_fn(agent, None)).policy for agent in env.agents
    ]
    rng = np.random.default_rng([seed, config.seed])
    return roll_out(env, networks, rng, episodes=episodes, horizon=getattr(config, "horizon", None))


def rates(jobs: dict[str, Any], rounds: int = 5, seconds: float = 1.5) -> dict[str, float]:
    """The median steps per second of each job: an algorithm, or a function that returns its steps.

    They take turns, which spreads any drift of the machine over all of them.
    """

    def rate(job: Any) -> float:
        run = job if callable(job) else lambda: job.train()["env_runners"]["num_env_steps_sampled"]
        steps, began = 0, time.perf_counter()
        while (spent := time.perf_counter() - began) < seconds:
            steps += run()
        return steps / spent

    measured = [{name: rate(job) for name, job in jobs.items()} for _ in range(rounds)]
    return {name: statistics.median(one[name] for one in measured) for name in jobs}


def row(*cells: object) -> None:
    """One row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def spread(values: Any, form: str = ".2f") -> str:
    return f"{np.mean(values):{form}} ({np.min(values):{form}} to {np.max(values):{form}})"


def conclude(*targets: tuple[str, float, str, float]) -> None:
    """Print each (name, measured, ">=" or "<=", target), and exit non-zero if any is missed."""
    met = [
        {">=": operator.ge, "<=": operator.le}[sign](got, goal) for _, got, sign, goal in targets
    ]
    header("target", "measured", "needed", "")
    for (name, got, sign, goal), ok in zip(targets, met, strict=True):
        row(name, f"{got:,.5g}", f"{sign} {goal:,}", "met" if ok else "MISSED")
    sys.exit(not all(met))
