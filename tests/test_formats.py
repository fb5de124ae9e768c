"""Checkpoints of every released format, as `rllib train` wrote them, still open whole.

Each directory under data/ holds the checkpoints, and in expected.json what the run went on to do.
"""

import json
import pickle
import shutil
from pathlib import Path

import pytest
from pytest import approx
from ray.rllib.algorithms.algorithm import Algorithm

from rllib_trpe import load_policies, with_pretrained
from rllib_trpe.checkpoints.format import FORMAT_VERSION, MODULES_DIRECTORY
from rllib_trpe.experiments.logs import read_results
from tests.configs import policy_weights, same, saved_weights, trpo
from tests.conftest import ROOT

DATA = ROOT / "tests" / "data"
CHECKPOINTS = sorted(DATA.glob("format_*/*/"))


def parametrize_checkpoints(checkpoints):
    return pytest.mark.parametrize(
        "directory", checkpoints, ids=lambda path: f"{path.parent.name}-{path.name}"
    )


def read_expected(directory):
    return json.loads((directory.parent / "expected.json").read_text())[directory.name]


def test_every_format_has_checkpoints():
    assert {path.parent.name for path in CHECKPOINTS} == {
        f"format_{n + 1}" for n in range(FORMAT_VERSION)
    }


@parametrize_checkpoints([path for path in CHECKPOINTS if "action" in read_expected(path)])
def test_policies_load_and_transfer(build, directory):
    expected, policies = read_expected(directory), load_policies(directory)
    agent = policies.agents[0]
    actions = policies.act(
        {agent: expected["observation"]}, explore=False, infos={agent: expected.get("info")}
    )
    assert actions[agent].tolist() == approx(expected["action"], abs=1e-6)
    if directory.name != "independent_pg":  # No network can start from its tables.
        tuned = build(with_pretrained(trpo(env=expected["env"]), directory))
        assert same(policy_weights(tuned.get_weights()), saved_weights(directory))


@parametrize_checkpoints(CHECKPOINTS)
def test_training_resumes_with_the_saved_weights_and_counters(ray_instance, directory):
    algorithm, expected = Algorithm.from_checkpoint(str(directory)), read_expected(directory)
    for policy, weights in algorithm.get_weights().items():
        saved = directory / MODULES_DIRECTORY / policy / "module_state.pkl"
        assert same(weights, pickle.loads(saved.read_bytes()))
    result = algorithm.train()
    algorithm.stop()
    assert result["training_iteration"] == expected["training_iteration"]
    assert result["num_env_steps_sampled_lifetime"] == expected["steps"]
    # These depend on the weights, the optimizer's state and the random stream together.
    # RLlib's own algorithms save no random state, so they have none.
    if metrics := expected.get("learned"):
        policy = expected.get("policy") or load_policies(directory).agents[0]
        actual = {name: result["learners"][policy][name] for name in metrics}
        assert actual == approx(metrics, rel=0.02, abs=5e-7)  # The resolution of a float32 KL.


@pytest.mark.parametrize("directory", sorted(DATA.glob("runs/format_*/")), ids=lambda p: p.name)
def test_killed_run_resumes_as_the_uninterrupted_one(train, directory):
    shutil.copytree(directory / "interrupted", "runs/interrupted")
    file = directory / "interrupted.yaml"
    train("train", "file", file, "--resume", "--stop", "{training_iteration: 30}")
    results = read_results(Path("runs/interrupted/TRPE_00000"))
    expected = json.loads((directory / "expected.json").read_text())["policy_entropy"]
    assert [result["policy_entropy"] for result in results] == approx(expected, rel=1e-4)
