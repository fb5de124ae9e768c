"""The installed command, from start to end."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from PIL import Image

from tests.configs import same, saved_weights
from tests.support.processes import find_printed


def results(checkpoint):
    lines = Path(checkpoint).with_name("result.json").read_text().splitlines()
    return [json.loads(line) for line in lines]


def steps(count):
    return "--stop", json.dumps({"num_env_steps_sampled_lifetime": count})


def test_the_main_job_learns_and_the_command_that_it_suggests_works(rllib):
    run = rllib(
        "example",
        "run",
        "secret_room/trpe_mixture",
        "--seed",
        0,
        "--storage-path",
        "my runs",
        *steps(3e5),
    )
    assert (run.returncode, run.stderr) == (0, "")
    counted, progress = run.stdout.split("\n\n")[0].split("\n", 1)
    assert counted == "Counting components 0, 1 of the observation, value by value."
    line = r"secret_room_trpe_mixture +[\d,]+ steps +mixture [\d.]+ +joint [\d.]+ +disjoint .*"
    assert all(re.fullmatch(line, one) for one in progress.splitlines())

    (checkpoint,) = find_printed(run.stdout, "Checkpoint")
    first, *_, last = results(checkpoint)
    assert first["entropy"]["mixture"] < 3.6 < 4.1 < last["entropy"]["mixture"]
    assert last["num_env_steps_sampled_lifetime"] == 300_000
    pictures = [Image.open(file) for file in find_printed(run.stdout, "Heatmap")]
    assert [picture.format for picture in pictures] == ["PNG", "PNG"]

    (command,) = find_printed(run.stdout, "Next")
    tuning = rllib(*shlex.split(command)[1:], "--seed", 0, "--storage-path", "my runs")
    assert (tuning.returncode, tuning.stderr) == (0, "")
    scoring = rllib(*shlex.split(*find_printed(tuning.stdout, "Next"))[1:])
    assert float(re.search(r"return agent_0 +([\d,.]+)", scoring.stdout)[1].replace(",", "")) > 1000


def test_the_same_seed_gives_the_same_weights_under_any_hash_seed(tmp_path):
    script = (
        "import sys; from rllib_trpe import with_team_policies\n"
        "from tests.configs import ppo, trpe\n"
        "config = trpe(3, env_config={'starts': [(1, 1)] * 5})\n"
        "config.multi_agent(policies={f'agent_{index}' for index in range(5)})\n"
        "algo = config.build_algo(); algo.train(); algo.save_to_path(f'{sys.argv[1]}/trpe')\n"
        "config = ppo(env_config={'num_agents': 4, 'goal': (2, 2), 'horizon': 30})\n"
        "config.multi_agent(policy_mapping_fn=lambda agent, _: f'pair_{int(agent[-1]) % 2}')\n"
        "algo = with_team_policies(config).build_algo(); algo.train(); algo.train()\n"
        "algo.save_to_path(f'{sys.argv[1]}/ppo')\n"
    )
    for seed in "12":
        env = os.environ | {"PYTHONHASHSEED": seed}
        subprocess.run([sys.executable, "-c", script, tmp_path / seed], env=env, check=True)
    for name in "trpe", "ppo":
        assert same(saved_weights(tmp_path / "1" / name), saved_weights(tmp_path / "2" / name))


def test_a_failed_trial_exits_non_zero_with_its_cause(rllib, tmp_path):
    (tmp_path / "mine.py").write_text("from tests.games import Corridor as make")
    config = '{"horizon": 9, "env_config": {"fail_at": 3}}'
    run = rllib("train", "--algo", "TRPO", "--env", "mine:make", "--config", config, *steps(1))
    assert run.returncode == 1
    assert re.fullmatch(
        r"trial \w+ failed: step 3: .*the corridor caved in .*\(details in .*\)\n", run.stderr
    )


def test_more_runners_than_cpus_is_refused_rather_than_waited_for(rllib):
    run = rllib(
        "example",
        "run",
        "secret_room/trpe_joint",
        "-c",
        '{"num_env_runners": 2}',
        "--ray-num-cpus",
        2,
    )
    assert (run.returncode, run.stderr.count("\n")) == (2, 1)
    assert "needs 3 of the resource CPU, and Ray has 2" in run.stderr


def test_examples_can_be_listed_and_read(rllib):
    assert re.search(r"secret_room/trpe_joint +Pre-train", rllib("example", "list").stdout)
    assert "objective: joint" in rllib("example", "get", "secret_room/trpe_joint").stdout


def test_the_wheel_holds_one_package_and_runs_from_any_folder(tmp_path):
    source = Path(__file__).parents[1]
    copy = tmp_path / "source"
    shutil.copytree(source / "rllib_trpe", copy / "rllib_trpe")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(source / name, copy)
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
    ]
    subprocess.run([*pip, "--target", tmp_path / "site", copy], check=True, capture_output=True)
    shutil.rmtree(copy)
    assert {entry.name.partition("-")[0] for entry in (tmp_path / "site").iterdir()} == {
        "bin",
        "rllib_trpe",
    }

    path = os.pathsep.join([str(tmp_path / "site"), str(source / "tests/network_guard")])
    command = [
        tmp_path / "site/bin/rllib",
        "example",
        "run",
        "secret_room/trpe_disjoint",
        *steps(1),
    ]
    run = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
    )
    assert run.returncode == 0
    where = [sys.executable, "-c", "import rllib_trpe; print(rllib_trpe.__file__)"]
    assert subprocess.check_output(
        where, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, text=True
    ).startswith(str(tmp_path))
