import errno
import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from pytest import approx
from ray.rllib.algorithms.algorithm import Algorithm

from rllib_trpe import TRPE, InputError, load_policies, with_pretrained, with_team_policies
from rllib_trpe.algorithms.validation import validate_checkpoint
from rllib_trpe.envs import parallel_env
from tests.configs import ppo, same, saved_weights, trpe, trpo
from tests.test_objectives import by_counting
from tests.test_trpe import after

MODULES = "learner_group/learner/rl_module"
GOAL = {"goal": (3, 3)}


@pytest.mark.parametrize(
    "config",
    [
        trpe(min_randomness=0.99, lr=[[0, 3e-3], [20_000, 1e-4]]),
        trpe(seed=None),
        trpe().env_runners(num_env_runners=1),
        trpo(env_config=GOAL),
    ],
    ids=["trpe", "unseeded", "remote", "trpo"],
)
def test_a_restored_run_goes_on_exactly_as_the_unbroken_one(build, tmp_path, config):
    unbroken = build(config)
    after(unbroken, 5)
    restored = Algorithm.from_checkpoint(unbroken.save_to_path(tmp_path))
    expected, result = after(unbroken, 3), after(restored, 3)
    assert same(restored.get_weights(), unbroken.get_weights())
    restored.stop()
    for key in ("num_env_steps_sampled_lifetime", "training_iteration", "policy_entropy"):
        assert result[key] == expected[key]


def test_it_goes_on_the_same_with_fewer_cpus_than_made_it(build, tmp_path, monkeypatch):
    unbroken = build(trpe().env_runners(num_env_runners=2))
    unbroken.train()
    path = unbroken.save_to_path(tmp_path)
    monkeypatch.setattr("ray.available_resources", dict)
    restored = Algorithm.from_checkpoint(path)
    assert restored.config.num_env_runners == 0
    assert after(restored, 2)["entropy"] == approx(after(unbroken, 2)["entropy"])
    assert same(restored.get_weights(), unbroken.get_weights())


@pytest.mark.parametrize("is_new", [True, False])
def test_a_kill_between_any_two_renames_leaves_a_whole_checkpoint(
    build, tmp_path, monkeypatch, is_new
):
    algorithm, folder, found = build(trpe()), tmp_path / "saved", []
    old = algorithm.get_weights()
    if not is_new:
        algorithm.save_to_path(folder)
    algorithm.train()

    def watched(move):
        def call(*arguments):
            weights = saved_weights(validate_checkpoint(folder, "TRPE")) if folder.exists() else old
            found.append(
                "old" if same(weights, old) else same(weights, algorithm.get_weights()) and "new"
            )
            return move(*arguments)

        return call

    for name in "rename", "replace":
        monkeypatch.setattr(os, name, watched(getattr(os, name)))
    algorithm.save_to_path(folder)
    assert set(found) == ({"old"} if is_new else {"old", "new"})
    assert same(saved_weights(folder), algorithm.get_weights())
    assert not list(tmp_path.rglob(".*"))


@pytest.mark.parametrize(
    "make",
    [trpe, trpo, lambda **settings: with_team_policies(ppo(**settings))],
    ids=["trpe", "trpo", "ppo"],
)
def test_a_setting_changed_as_pbt_does_acts_in_the_very_next_update(build, tmp_path, make):
    earlier = build(make(env_config=GOAL, lr=1e-2))
    earlier.train()
    later = build(make(env_config=GOAL, lr=1e-30))
    later.restore(earlier.save(str(tmp_path)))
    later.train()
    before, now = (one.learner_group.get_weights()["agent_0"] for one in (earlier, later))
    name = "critic.layers.0.weight" if make is trpo else "policy.body.layers.0.weight"
    assert np.array_equal(before[name], now[name])


def test_a_changed_momentum_is_not_overridden_by_the_saved_optimiser(build, pretrained):
    algorithm = build(trpe(momentum=0.1))
    algorithm.restore_from_path(pretrained)
    optimizer = algorithm.learner_group._learner.get_optimizer("agent_0")
    assert optimizer.param_groups[0]["betas"][0] == 0.1
    assert next(iter(optimizer.state.values()))["step"] > 100


def test_an_earlier_state_can_be_put_back(build):
    algorithm = build(trpe())
    algorithm.train()
    state = algorithm.get_state()
    after(algorithm, 3)
    expected = algorithm.get_weights()
    for _ in range(2):
        algorithm.set_state(state)
        after(algorithm, 3)
        assert same(algorithm.get_weights(), expected)


def test_relative_and_moved_paths_work(build, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = build(trpe(0)), build(trpe(1))
    assert first.save_to_path("here") == str(tmp_path / "here")
    Path("here").rename("there [1]")
    second.restore_from_path("there [1]")
    assert same(second.get_weights(), first.get_weights())
    assert same(TRPE.from_checkpoint("there [1]").get_weights(), first.get_weights())
    assert load_policies("there [1]").agents == ["agent_0", "agent_1"]


def test_loaded_policies_explore_as_the_algorithm_did(pretrained):
    policies, env, entropies = load_policies(pretrained, seed=0), parallel_env("secret_room"), []
    for _ in range(30):
        (observations, _), path = env.reset(), []
        policies.reset()
        while env.agents:
            path.append([10 * x + y for x, y, _ in observations.values()])
            observations = env.step(policies.act(observations))[0]
        entropies.append(by_counting("mixture", np.transpose(path)))
    assert np.mean(entropies) > 4.05


def test_loaded_policies_have_the_modules_distribution(build, tmp_path):
    algorithm = build(trpe())
    after(algorithm, 25)
    outputs = algorithm.get_module("agent_1").forward_inference({"obs": torch.tensor([[1, 1, 0]])})
    chances = outputs["action_dist_inputs"].softmax(-1)[0].numpy()
    policies, seen = load_policies(algorithm.save_to_path(tmp_path), seed=0), {"agent_1": [1, 1, 0]}
    drawn = [policies.act(seen)["agent_1"] for _ in range(4000)]
    assert np.bincount(drawn, minlength=4) / 4000 == approx(chances, abs=0.03)
    assert policies.act(seen, explore=False) == {"agent_1": chances.argmax()}


@pytest.mark.parametrize(
    ("observations", "message"),
    [
        ({"agent_7": [0, 0, 0]}, "unknown agent"),
        ({"agent_0": [0, 10, 0]}, "not one of 0 to 9"),
        ({"agent_0": [0, 0]}, "shape"),
    ],
)
def test_loaded_policies_refuse_what_they_cannot_have_seen(pretrained, observations, message):
    with pytest.raises(InputError, match=message):
        load_policies(pretrained).act(observations)


def test_loading_policies_does_not_even_import_ray(pretrained):
    code = (
        "import sys, rllib_trpe; rllib_trpe.load_policies(sys.argv[1]); print('ray' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, pretrained], text=True) == "False\n"


class Payload:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (self.folder,)


def test_no_code_from_a_checkpoint_is_run(checkpoint, tmp_path):
    payload = pickle.dumps(Payload(str(tmp_path / "ran")))
    weights = set(checkpoint.glob(f"{MODULES}/*/module_state.pkl"))
    for file in set(checkpoint.rglob("*.pkl")) - weights:
        file.write_bytes(payload)
    load_policies(checkpoint)
    with_pretrained(ppo(), checkpoint)

    min(weights).write_bytes(payload)
    for load in (load_policies, lambda path: with_pretrained(trpo(), path)):
        with pytest.raises(InputError, match=r"agent_0/module_state\.pkl: holds \w+\.mkdir"):
            load(checkpoint)
    assert not (tmp_path / "ran").exists()


def truncate(file):
    file.write_bytes(file.read_bytes()[:200])


def edit_metadata(folder, **changes):
    data = json.loads((folder / "metadata.json").read_text())
    data["rllib_trpe"] |= changes
    (folder / "metadata.json").write_text(json.dumps(data))


def spoil_weights(folder):
    state = pickle.loads((folder / "module_state.pkl").read_bytes())
    state["policy.body.layers.0.bias"][0] = np.nan
    (folder / "module_state.pkl").write_bytes(pickle.dumps(state))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "agent_1: the policy of agent_1 is missing"),
        (lambda folder: shutil.rmtree(folder.parent), "not a checkpoint"),
        (
            lambda folder: (folder / "module_state.pkl").unlink(),
            "agent_1/module_state.pkl: is missing",
        ),
        (
            lambda folder: truncate(folder / "module_state.pkl"),
            "agent_1/module_state.pkl: is corrupted",
        ),
        (lambda folder: truncate(folder / "metadata.json"), "agent_1/metadata.json: is corrupted"),
        (spoil_weights, "agent_1/module_state.pkl: body.layers.0.bias is not finite"),
        (lambda folder: edit_metadata(folder, format_version=99), "needs a newer rllib-trpe"),
        (
            lambda folder: edit_metadata(folder, architecture={"fcnet_hiddens": [64]}),
            r"layers.1.bias is \(64,\) in the weights but \(4,\)",
        ),
    ],
)
def test_a_damaged_checkpoint_is_refused_on_every_route(ray_instance, checkpoint, damage, message):
    damage(checkpoint / MODULES / "agent_1")
    for load in (
        load_policies,
        Algorithm.from_checkpoint,
        lambda path: with_pretrained(ppo(), path),
    ):
        with pytest.raises(InputError, match=message):
            load(str(checkpoint))


@pytest.mark.parametrize("file", ["learner_group/learner/state.pkl", "algorithm_state.pkl"])
def test_a_truncated_training_state_is_named_and_nothing_is_half_restored(build, checkpoint, file):
    truncate(checkpoint / file)
    algorithm = build(trpe())
    before = algorithm.get_weights()
    with pytest.raises(InputError, match=f"{file}: is corrupted"):
        algorithm.restore_from_path(checkpoint)
    assert same(algorithm.get_weights(), before)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (
            trpe().rl_module(model_config={"fcnet_hiddens": [64]}),
            r"agent_0's fcnet_hiddens is \(64, 64\) in the checkpoint",
        ),
        (
            trpe().rl_module(model_config={"encoding": "raw"}),
            "agent_0's encoding is auto in the checkpoint, but raw",
        ),
        (
            trpe().multi_agent(policies={"team"}),
            "policies are agent_0, agent_1, but the algorithm's are team",
        ),
        (trpo(), "was saved by TRPE.*with_pretrained"),
    ],
)
def test_restoring_into_another_network_is_refused(build, pretrained, config, message):
    with pytest.raises(InputError, match=message):
        build(config).restore_from_path(pretrained)


def test_a_misspelt_component_is_refused(build, pretrained):
    with pytest.raises(InputError, match=f"Did you mean '{MODULES}'"):
        build(trpe()).restore_from_path(pretrained / MODULES, component=f"{MODULES}s")


def test_a_save_that_fails_midway_leaves_the_earlier_checkpoint_whole(
    build, checkpoint, monkeypatch
):
    (checkpoint / "notes.txt").write_text("mine")
    before = read_tree(checkpoint)
    algorithm = build(trpe().multi_agent(policies={"team"}))
    with monkeypatch.context() as patch:
        patch.setattr(algorithm.get_module("team"), "get_ctor_args_and_kwargs", lambda: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            algorithm.save_to_path(checkpoint)
    assert read_tree(checkpoint) == before

    algorithm.save_to_path(checkpoint)
    assert [folder.name for folder in (checkpoint / MODULES).glob("*/")] == ["team"]
    assert (checkpoint / "notes.txt").read_text() == "mine"


def read_tree(directory):
    return {file: file.read_bytes() for file in directory.rglob("*") if file.is_file()}


@pytest.mark.parametrize("is_over_a_checkpoint", [False, True])
@pytest.mark.parametrize("name", ["coverage.json", "visits.json", "learner_group/policy.onnx"])
def test_save_refuses_to_replace_a_users_file(build, tmp_path, name, is_over_a_checkpoint):
    algorithm = build(trpe(objective="coverage"))
    algorithm.train()
    if is_over_a_checkpoint:
        algorithm.save_to_path(tmp_path)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"files": {}}')
    before = read_tree(tmp_path)
    with pytest.raises(InputError, match=f"would replace {tmp_path / name}, which is no part"):
        algorithm.save_to_path(tmp_path)
    assert read_tree(tmp_path) == before


def test_checkpoint_saved_over_another_keeps_nothing_of_it(build, tmp_path):
    coverage = build(trpe(objective="coverage"))
    coverage.train()
    coverage.save_to_path(tmp_path)
    counts = (tmp_path / "coverage.json").read_bytes()
    build(trpe()).save_to_path(tmp_path)
    assert {"coverage.json", "visits.json"}.isdisjoint(path.name for path in tmp_path.iterdir())

    (tmp_path / "coverage.json").write_bytes(counts)  # As version 0.1.0 left it.
    continued = build(with_pretrained(trpe(objective="coverage"), tmp_path))
    assert len(continued._coverage.cells.keys) == 0


def test_full_disk_is_reported_with_the_path(build, tmp_path, monkeypatch):
    def fail(*args, **kwargs):
        raise OSError(errno.ENOSPC, "Error writing bytes to file")

    algorithm = build(trpe())
    monkeypatch.setattr("ray.cloudpickle.dump", fail)
    with pytest.raises(InputError, match=f"^cannot write {tmp_path}: No space left on device.$"):
        algorithm.save_to_path(tmp_path)
    assert list(tmp_path.iterdir()) == []
