"""What is run for one task: pre-training on each objective, then fresh episodes and fine-tuning."""

import json
from pathlib import Path
from typing import Any

import ray
from ray.tune.utils import flatten_dict

from rllib_trpe.checkpoints.discovery import find_checkpoint
from rllib_trpe.envs.reacher import DIAGONAL
from rllib_trpe.errors import InputError
from rllib_trpe.experiments.examples import find_example
from rllib_trpe.experiments.files import parse_experiment, read_experiments
from rllib_trpe.experiments.legacy import STEPS
from rllib_trpe.experiments.plan import Plan
from rllib_trpe.experiments.reports.groups import grouped_by
from rllib_trpe.experiments.reports.trials import Trial, read_trials
from rllib_trpe.experiments.results import RETURN
from rllib_trpe.experiments.scores import score
from rllib_trpe.experiments.train import train
from rllib_trpe.objectives.entropy import OBJECTIVES
from rllib_trpe.sampling.meter import Meter
from rllib_trpe.sampling.states import StateSettings
from rllib_trpe.sampling.visits import count_visits
from rllib_trpe.storage.atomic import write_atomically

SEEDS = range(4)
UNTRAINED = "untrained"
STARTS = (*OBJECTIVES, UNTRAINED)

_FRESH_EPISODES, _POINTS_PER_CURVE = 500, 50
_DIAGONALS = [(x * DIAGONAL, y * DIAGONAL) for x in (1, -1) for y in (1, -1)]


class Study:
    """One environment at one horizon. Whatever `folder` already holds is not run again.

    Args:
        scale: The share of each budget to run.
    """

    def __init__(self, task: str, recipe: str, scale: float, folder: Path) -> None:
        self.name, self._recipe, self._scale, self._folder = task, recipe, scale, folder
        self.env, _, horizon = task.rpartition("_")
        self.horizon = int(horizon)
        self.title = f"{self.env}, T = {horizon}"
        self.pretraining: dict[str, list[Trial]] = {}
        """By objective, then seed. The next two are by start, then seed."""
        self.fresh: dict[str, list[dict[str, Any]]] = {}
        self.fine_tuning: dict[str, list[Trial]] = {}

    def run(self, fine_tune: bool) -> None:
        experiment = self._experiment("trpe_mixture", "trpe_published")
        grids = {"objective": OBJECTIVES, "seed": SEEDS}
        experiment["config"] |= {key: {"grid_search": [*own]} for key, own in grids.items()}
        flags = {"storage_path": str(self._folder)}
        if train(
            {self.name: experiment}, self.name, flags, resume=True, verbosity=0, summarise=False
        ):
            raise InputError(f"{self.name}: pre-training failed.")
        self.pretraining = grouped_by("objective", read_trials([str(self._folder / self.name)]))
        self.fresh = self._for_each_start(_fresh_episodes)
        if fine_tune:
            self.fine_tuning = {
                start: [Trial(self._folder, {}, results) for results in own]
                for start, own in self._for_each_start(_fine_tuned).items()
            }

    def _experiment(self, ours: str, published: str) -> dict[str, Any]:
        name = f"{self.env}/{ours}" if self._recipe == "ours" else f"secret_room/{published}"
        (example,) = read_experiments(find_example(name)).values()
        steps = example["stop"][STEPS] * self._scale
        if self._recipe == "published":  # It fixes the epochs, and the example's horizon is 50.
            steps *= self.horizon / 50
        # The paper's policies see nothing but their own observation.
        config = example["config"] | {"horizon": self.horizon, "sees_time": False}
        config["min_sample_timesteps_per_iteration"] = int(steps / _POINTS_PER_CURVE)
        return example | {"env": self.env, "stop": {STEPS: steps}, "config": config}

    def _for_each_start(self, job: Any) -> dict[str, list[Any]]:
        folder, pending = self._folder / self.name / job.__name__.strip("_"), {}
        folder.mkdir(exist_ok=True)
        for start, seed in ((start, seed) for start in STARTS for seed in SEEDS):
            task = self._experiment("trpo_pretrained", "trpo_published")
            task.pop("pretrained")
            goal = "published" if self.env == "secret_room" else _DIAGONALS[seed]
            task["config"] |= {"seed": seed, "env_config": {"goal": goal}}
            if start != UNTRAINED:
                task["pretrained"] = str(find_checkpoint(self.pretraining[start][seed].directory))
            pending[start, seed] = _kept.remote(job, task, folder / f"{start}_{seed}.json")
        print(f"{self.name}: {folder.name.replace('_', ' ')}", flush=True)
        return {start: ray.get([pending[start, seed] for seed in SEEDS]) for start in STARTS}


@ray.remote
def _kept(job: Any, task: dict[str, Any], file: Path) -> Any:
    """What `job` makes of TRPO on `task`, from `file` if an earlier call has left it there."""
    if file.is_file() and (saved := json.loads(file.read_bytes()))["task"] == json.dumps(task):
        return saved["result"]
    algorithm = Plan(parse_experiment(task, {})).variants[0].config.build_algo()
    result = job(algorithm, task["stop"][STEPS])
    algorithm.stop()
    write_atomically(file, json.dumps({"task": json.dumps(task), "result": result}))
    return result


def _fresh_episodes(algorithm: Any, steps: float) -> dict[str, Any]:
    runner = algorithm.env_runner
    (episodes,) = runner.sample(num_episodes=_FRESH_EPISODES)
    meter = Meter(runner.env, StateSettings.parse({}), runner.horizon)
    return score(episodes, meter) | {"visits": count_visits(episodes, meter).model_dump()}


def _fine_tuned(algorithm: Any, steps: float) -> list[dict[str, float]]:
    curve: list[dict[str, float]] = []
    while not curve or curve[-1][STEPS] < steps:
        result = algorithm.train()
        curve.append({STEPS: result[STEPS], RETURN: float(flatten_dict(result)[RETURN])})
    return curve
