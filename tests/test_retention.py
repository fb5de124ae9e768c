"""Which checkpoints a run keeps."""

import json
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import pytest
from gymnasium.spaces import Discrete
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.tune import Checkpoint

from rllib_trpe import InputError, load_policies
from rllib_trpe.algorithms.validation import validate_checkpoint
from rllib_trpe.checkpoints.format import read_json
from rllib_trpe.experiments.files import parse_experiment
from rllib_trpe.experiments.history import TrialHistory
from rllib_trpe.experiments.retention import CheckpointRetention
from tests.configs import trpo
from tests.support.processes import find_printed

RETURNS = [1, 5, 9, 2, 3, 0, 4, 0, 0, 0]


class FakeTrial:
    is_saving = False

    def __init__(self, frequency):
        self.frequency = frequency

    def should_checkpoint(self):
        iteration = self.last_result["training_iteration"]
        return self.last_result["done"] or bool(self.frequency and iteration % self.frequency == 0)


def simulate_run(directory, results, **checkpoint_config):
    """Report `results` and save as Tune would. Returns the kept iterations, and the best."""
    experiment = parse_experiment({"run": "TRPO", "checkpoint_config": checkpoint_config}, {})
    trial = FakeTrial(checkpoint_config.get("checkpoint_frequency"))
    trials = SimpleNamespace(
        variants={trial: SimpleNamespace(config=trpo())},
        histories={trial: TrialHistory()},
        is_exploitable=lambda *args: False,
        get_directory=lambda trial: directory,
    )
    retention = CheckpointRetention(experiment, trials)
    for iteration, result in enumerate(results, 1):
        trial.last_result = result | {
            "training_iteration": iteration,
            "done": iteration == len(results),
        }
        retention.on_trial_result(0, [], trial, trial.last_result)
        if trial.last_result["should_checkpoint"] or trial.should_checkpoint():
            (path := directory / f"checkpoint_{iteration}").mkdir()
            retention.on_checkpoint(0, [], trial, Checkpoint.from_directory(path))
            retention.on_trial_save(0, [], trial)
    kept = sorted(int(path.name.rpartition("_")[2]) for path in directory.iterdir())
    return kept, retention.find_best(trial).result["training_iteration"]


def make_result(mean, is_periodic=False, **others):
    return {
        "env_runners": {"episode_return_mean": mean},
        "should_checkpoint": is_periodic,
        **others,
    }


@pytest.mark.parametrize(
    ("checkpoint_config", "kept", "best"),
    [
        ({}, [3, 8, 9, 10], 3),
        ({"checkpoint_frequency": 2}, [2, 4, 6, 8, 9, 10], 2),
        ({"num_to_keep": 1}, [10], 10),
        ({"num_to_keep": 2, "checkpoint_score_attribute": "episode_reward_mean"}, [2, 3, 10], 3),
        ({"num_to_keep": 1, "checkpoint_score_attribute": "min-episode_reward_mean"}, [10], 10),
    ],
)
def test_kept_checkpoints(tmp_path, checkpoint_config, kept, best):
    results = [make_result(mean, is_periodic=index >= 5) for index, mean in enumerate(RETURNS)]
    assert simulate_run(tmp_path, results, **checkpoint_config) == (kept, best)


def test_iteration_that_ends_in_a_collapse_is_not_the_best(tmp_path):
    results = [
        make_result(mean, last_epoch={"episode_return_mean": last, "episode_return_stderr": 10})
        for mean, last in [(1000, 3000), (1200, 1190), (2500, 0), (0, 0)]
    ]
    assert simulate_run(tmp_path, results) == ([1, 2, 4], 2)


class Bandit(gymnasium.Env):
    """Five steps, each with the action as its reward."""

    observation_space, action_space = Discrete(1), Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.step_count = 0
        return 0, {}

    def step(self, action):
        self.step_count += 1
        return 0, float(action), self.step_count == 5, False, {}


class CollapseAfterSecondEpoch(RLlibCallback):
    """The policy always takes action 1 in the first two epochs, and action 0 afterwards."""

    epoch_count = 0

    def on_algorithm_init(self, *, algorithm, **kwargs):
        self.force_action(algorithm.env_runner, 1)

    def on_sample_end(self, *, env_runner, **kwargs):
        self.epoch_count += 1
        if self.epoch_count == 2:
            self.force_action(env_runner, 0)

    def force_action(self, env_runner, action):
        *_, output_bias = env_runner.module["agent_0"].policy.parameters()
        output_bias.data[:] = 0
        output_bias.data[action] = 30


def test_policy_lost_within_an_iteration_is_saved_and_named(train):
    config = {"callbacks": f"{__name__}.CollapseAfterSecondEpoch", "max_kl": 1e-12, "seed": 0}
    config |= {"min_sample_timesteps_per_iteration": 160}  # Four epochs.
    flags = ["-c", json.dumps(config), "-s", "{training_iteration: 2}"]
    output = train("train", "--algo", "TRPO", "--env", f"{__name__}:Bandit", *flags)
    path, score = find_printed(output, "Best saved")[0].split(" ", 1)
    assert score == "(env_runners/episode_return_mean 5 at iteration 1)"
    (latest,) = find_printed(output, "Checkpoint")
    assert [
        load_policies(checkpoint).act({"agent_0": 0})["agent_0"]
        for checkpoint in (path, Path(path).parent, latest)
    ] == [1, 0, 0]
    assert not Path(latest, "before_collapse").exists()
    with pytest.raises(InputError, match=r"holds only policies.*--pretrained"):
        validate_checkpoint(path, "TRPO")


class ScriptedReturn(RLlibCallback):
    def on_train_result(self, *, result, **kwargs):
        result["env_runners"]["episode_return_mean"] = RETURNS[result["training_iteration"] - 1]
        result["last_epoch"]["episode_return_mean"] = 99
        result["should_checkpoint"] = True


def test_command_keeps_and_names_the_best_checkpoint(train):
    config = {"min_sample_timesteps_per_iteration": 0, "callbacks": f"{__name__}.ScriptedReturn"}
    flags = ["-c", json.dumps(config), "-s", "{training_iteration: 10}"]
    output = train("train", "--algo", "TRPO", "--env", "secret_room", *flags)
    (best,) = find_printed(output, "Best saved")
    path, score = best.split(" ", 1)
    assert score == "(env_runners/episode_return_mean 9 at iteration 3)"
    iterations = {
        file.parent: read_json(file)["training_iteration"]
        for file in Path.cwd().glob("runs/*/*/*/taken_at.json")
    }
    assert (iterations[Path(path)], sorted(iterations.values())) == (3, [3, 8, 9, 10])
