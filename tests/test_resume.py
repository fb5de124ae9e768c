"""Interrupted runs."""

import csv
import json
import os
import re
import shlex
import shutil
import signal
from pathlib import Path

from filelock import FileLock

from rllib_trpe.checkpoints.format import read_json
from rllib_trpe.experiments.logs import read_results
from tests.configs import same, saved_weights, trpe
from tests.conftest import ROOT
from tests.support.processes import find_printed, signal_process_tree, start_cli, wait_until

COMMAND = ["train", "--algo", "TRPE", "--env", "secret_room", "-n", "run"]
COMMAND += ["-c", "{min_sample_timesteps_per_iteration: 1000}"]


def stop(iterations):
    return "-s", f"{{training_iteration: {iterations}}}"


def test_after_a_kill_and_a_ctrl_c_it_ends_as_an_unbroken_run(train, build, tmp_path):
    command = [
        *COMMAND,
        *stop(150),
        "--checkpoint-freq",
        "7",
        "--keep-checkpoints-num",
        "1",
        "--storage-path",
        "runs",
    ]
    trial = tmp_path / "runs/run/TRPE_00000"

    with start_cli(*command):
        wait_until(lambda: len(read_results(trial)) >= 20)

    result_count = len(read_results(trial)) + 20
    with start_cli(*command, "--resume") as process:
        wait_until(lambda: len(read_results(trial)) >= result_count)
        os.killpg(process.pid, signal.SIGINT)  # As a terminal does.
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == 130
    resume = re.fullmatch(r"Interrupted.\nResume: +rllib (.*)\n", errors)[1]
    assert shlex.split(resume) == [*command, "--resume"]
    train(*shlex.split(resume))

    results = read_results(trial)
    unbroken = build(trpe(results[0]["config"]["seed"]))
    assert [result["entropy"] for result in results] == [
        unbroken.train()["entropy"] for _ in range(150)
    ]
    assert same(saved_weights(trial), unbroken.get_weights())
    assert len(list(trial.glob("checkpoint_*"))) == 1
    with (trial / "progress.csv").open() as file:
        assert [row["training_iteration"] for row in csv.DictReader(file)] == [
            str(n + 1) for n in range(150)
        ]


def test_a_second_run_a_restore_and_what_cannot_be_resumed(train):
    assert "No run of run to resume" in train(*COMMAND, *stop(2), "--resume")
    first = {file: file.read_bytes() for file in Path("runs/run").rglob("*") if file.is_file()}

    train(*COMMAND, *stop(3), "--restore", "runs/run")
    (restored,) = read_results(Path("runs/run_2/TRPE_00000"))
    assert (restored["training_iteration"], restored["num_env_steps_sampled_lifetime"]) == (3, 3000)
    assert {file: file.read_bytes() for file in first} == first

    said = train(*COMMAND, "--seed", 4, "--restore", "runs/run", "--resume", status=2)
    assert "its 'config/seed' is null, not 4" in said
    with FileLock("runs/run/.lock"):
        assert "still running in another process" in train(*COMMAND, "--resume", status=2)


def test_a_checkpoint_is_asked_for_every_half_minute(build, tmp_path):
    algorithm = build(trpe())
    assert not algorithm.train()["should_checkpoint"]
    algorithm._last_checkpoint -= 31
    assert algorithm.train()["should_checkpoint"]
    algorithm.save_to_path(tmp_path)
    assert not algorithm.train()["should_checkpoint"]


def list_checkpoints(trial):
    return [int(path.name.rpartition("_")[2]) for path in sorted(trial.glob("checkpoint_*"))]


def test_sigterm_to_every_process_saves_rllibs_ppo_and_resumes(train, tmp_path):
    config = "{train_batch_size_per_learner: 100, minibatch_size: 100, num_envs_per_env_runner: 2}"
    command = ["example", "run", "secret_room/ppo_scratch", "-n", "run", "-c", config]
    trial = tmp_path / "runs/run/PPO_00000"
    with start_cli(*command, "--storage-path", "runs") as process:
        wait_until(lambda: len(read_results(trial)) >= 4)
        signal_process_tree(process, signal.SIGTERM)  # As Slurm does.
        output, errors = process.communicate(timeout=60)
    assert process.returncode == 130
    assert re.fullmatch(r"Interrupted.\nResume: +rllib .* --resume\n", errors)
    (checkpoint,), before = find_printed(output, "Checkpoint"), read_results(trial)
    assert read_json(Path(checkpoint, "taken_at.json"))["training_iteration"] == len(before)

    assert f"resumes from {checkpoint}" in train(*command, "--resume", *stop(len(before) + 1))
    *earlier, last = read_results(trial)
    assert earlier == before
    assert last["num_env_steps_sampled_lifetime"] == 100 * (len(before) + 1)


def test_resume_keeps_every_checkpoint_and_skips_a_truncated_one(train):
    trial = Path("runs/run/TRPE_00000")
    train(*COMMAND, *stop(8), "--checkpoint-freq", 1)
    first_results = read_results(trial)
    assert "resumes from" not in train(*COMMAND, *stop(8), "--resume")
    assert list_checkpoints(trial) == list(range(8))

    weights_file = (
        trial / "checkpoint_000007/learner_group/learner/rl_module/agent_0/module_state.pkl"
    )
    weights_file.write_bytes(weights_file.read_bytes()[:99])
    output = train(*COMMAND, *stop(20), "--resume")
    assert f"Skipping a checkpoint: {weights_file.absolute()}: is corrupted" in output
    assert f"resumes from {trial.absolute() / 'checkpoint_000006'}" in output
    assert list_checkpoints(trial)[:8] == list(range(8))
    assert len(list_checkpoints(trial)) <= 8 + 4  # The three latest new ones, and the best.
    results = read_results(trial)
    assert [result["training_iteration"] for result in results] == list(range(1, 21))
    assert results[7]["entropy"] == first_results[7]["entropy"]
    assert read_results(trial, "superseded_results.json") == first_results[7:]


def test_released_run_resumes_without_a_setting_that_is_now_rejected(train):
    directory = ROOT / "tests/data/runs/format_1"
    manifest_file = Path(shutil.copytree(directory / "interrupted", "runs/interrupted"), "run.json")
    manifest = read_json(manifest_file)
    manifest["experiment"]["config"]["rollout_fragment_length"] = 50
    manifest_file.write_text(json.dumps(manifest))
    command = [
        "train",
        "file",
        directory / "interrupted.yaml",
        "-c",
        "{rollout_fragment_length: 50}",
    ]
    assert "does not use 'rollout_fragment_length'" in train(*command, status=2)
    assert "Ignoring 'rollout_fragment_length'" in train(*command, "--resume", *stop(20))
    assert len(read_results(Path("runs/interrupted/TRPE_00000"))) == 23  # None is dropped.


def test_fine_tuning_names_the_latest_run_and_resumes_after_it_is_deleted(train, pretrained):
    for name in "first", "first_2":
        shutil.copytree(pretrained, f"runs/{name}/TRPE_00000/checkpoint_000000")
        Path(f"runs/{name}/run.json").write_text(json.dumps({"name": "first", "experiment": {}}))
    command = ["train", "--algo", "TRPO", "--env", "secret_room", "--pretrained", "runs/first"]
    command += ["-n", "run", "-c", "{min_sample_timesteps_per_iteration: 0}"]
    latest = Path("runs/first_2/TRPE_00000/checkpoint_000000").absolute()
    assert f"Starting from {latest}." in train(*command, *stop(1))
    for name in "first", "first_2":
        shutil.rmtree(f"runs/{name}")
    train(*command, *stop(2), "--resume")
    assert len(read_results(Path("runs/run/TRPO_00000"))) == 2
    assert same(saved_weights("runs/run"), saved_weights(pretrained))  # There is no reward.
