"""The learner on a GPU, against the same learner on the CPU. Skipped where there is no GPU."""

import json

import numpy as np
import pytest
import torch
import tree
from pytest import approx

from rllib_trpe import TRPE, IndependentPGConfig, with_pretrained
from tests.configs import policy_weights, ppo, same, saved_weights, trpe, trpo

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

NEAR = {"goal": (3, 3)}
CASES = {
    "plain": lambda: trpe(),
    "episode credit": lambda: trpe(credit="episode"),
    "recurrent": lambda: trpe(recurrent=True, sees_state=True),
    "coverage": lambda: trpe(env_config=NEAR, objective="coverage", follow_rewards=True),
    "continuous": lambda: trpe(env="reacher"),
    "remote runners": lambda: trpe().env_runners(num_env_runners=2),
    "TRPO": lambda: trpo(env_config=NEAR),
    "TRPO, recurrent": lambda: trpo(env_config=NEAR, recurrent=True),
    "TRPO, continuous": lambda: trpo(env="reacher", env_config={"goal": (0.2, 0)}),
    "IndependentPG": lambda: (
        IndependentPGConfig()
        .environment("random_game")
        .reporting(min_sample_timesteps_per_iteration=0)
        .debugging(seed=0)
    ),
}
cases = pytest.mark.parametrize("make", CASES.values(), ids=CASES)


def on_gpu(config):
    return config.learners(num_gpus_per_learner=1)


def devices(algorithm):
    modules = algorithm.learner_group._learner.module.values()
    return {weight.device.type for module in modules for weight in module.parameters()}


def vector(algorithm):
    return np.concatenate([*map(np.ravel, tree.flatten(policy_weights(algorithm.get_weights())))])


def update(algorithm):
    before = vector(algorithm)
    algorithm.train()
    return vector(algorithm) - before


@cases
def test_an_update_is_the_one_that_the_cpu_makes(build, make):
    cpu, gpu = build(make()), build(on_gpu(make()))
    assert devices(gpu) == {"cuda"}
    expected, found = update(cpu), update(gpu)
    assert np.linalg.norm(found - expected) < 0.1 * np.linalg.norm(expected)
    assert same(gpu.env_runner.module.get_state(), gpu.get_weights())


@cases
def test_a_run_goes_on_from_its_checkpoint_as_if_unbroken(build, make, tmp_path):
    whole, resumed = build(on_gpu(make())), build(on_gpu(make()))
    whole.train()
    resumed.restore_from_path(whole.save_to_path(tmp_path))
    for _ in range(2):
        whole.train(), resumed.train()
    assert same(resumed.get_weights(), whole.get_weights())


def test_a_checkpoint_goes_on_where_there_is_no_gpu(build, tmp_path, monkeypatch):
    gpu = build(on_gpu(trpe()))
    gpu.train()
    checkpoint = gpu.save_to_path(tmp_path)
    monkeypatch.setattr("ray.available_resources", lambda: {"CPU": 1})
    cpu = TRPE.from_checkpoint(checkpoint)
    assert devices(cpu) == {"cpu"}
    assert update(cpu) == approx(update(gpu), abs=1e-3)


@pytest.mark.parametrize("make", [ppo, trpo])
def test_fine_tuning_starts_from_the_pretrained_weights(build, pretrained, make):
    algorithm = build(with_pretrained(on_gpu(make(env_config=NEAR)), pretrained))
    assert same(policy_weights(algorithm.get_weights()), saved_weights(pretrained))
    assert 0 < np.linalg.norm(update(algorithm)) < np.inf


def test_the_command_learns_on_a_gpu_and_resumes_without_one(rllib, tmp_path):
    def run(steps, **env):
        stop = json.dumps({"num_env_steps_sampled_lifetime": steps})
        flags = ["--config", "{num_gpus_per_learner: 1, seed: 0}", "--stop", stop, "--resume"]
        example = ["example", "run", "secret_room/trpe_mixture", "--storage-path", tmp_path]
        done = rllib(*example, *flags, env=env)
        assert done.returncode == 0, done.stderr
        (log,) = tmp_path.glob("*/TRPE*/result.json")
        return json.loads(log.read_text().splitlines()[-1])

    assert run(100_000)["entropy"]["mixture"] > 3.82
    assert run(140_000, CUDA_VISIBLE_DEVICES="")["training_iteration"] == 7
