"""Every algorithm, estimator and kind of environment, through each interface, at two sizes."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from ray import tune

from benchmarks.command import RLLIB
from benchmarks.harness import header, rates, row, start
from rllib_trpe import TRPEConfig, load_policies
from rllib_trpe.envs import parallel_env
from rllib_trpe.experiments.files import parse_experiment
from rllib_trpe.experiments.legacy import STEPS
from rllib_trpe.experiments.plan import Plan

SECONDS = 3
ROOM = {"env": "secret_room", "env_config": {"num_agents": 3, "horizon": 70, "goal": [3, 6]}}
ARM = {"env": "reacher", "env_config": {"horizon": 60, "goal": [0.2, 0]}}
ARM |= {"min_sample_timesteps_per_iteration": 4000}  # A speed needs two reports in `SECONDS`.
# The algorithm, its settings and the small batch. None of these was used in tuning.
CASES = {
    "TRPE, plug-in, secret_room": ("TRPE", ROOM, 12),
    "TRPE, plug-in, three_rooms": ("TRPE", {"env": "three_rooms", "horizon": 90}, 12),
    "TRPE, knn, reacher": ("TRPE", ARM | {"estimator": "knn"}, 12),
    "TRPE, coverage, push_box": ("TRPE", {"env": "push_box", "objective": "coverage"}, 6),
    "TRPE, knn, PettingZoo's simple_adversary": ("TRPE", {"env": "mpe2.simple_adversary_v3"}, 8),
    "TRPE, knn, Gymnasium's Pendulum": ("TRPE", {"env": "Pendulum-v1", "horizon": 60}, 8),
    "TRPO, secret_room": ("TRPO", ROOM, 12),
    "TRPO, reacher": ("TRPO", ARM, 12),
    "IndependentPG, random_game": (
        "IndependentPG",
        {"env": "random_game", "env_config": {"states": 30, "actions": 4}},
        200,
    ),
}


def experiment(run: str, settings: dict, episodes: int) -> dict:
    sizes = {"episodes_per_epoch": {"grid_search": [episodes, 10 * episodes]}}
    return {"run": run, "stop": {"time_total_s": SECONDS}, "config": settings | sizes}


def speed(reports: list[tuple[float, int]]) -> float:
    """From the first to the last of (moment, env steps)."""
    (began, before), (ended, after) = reports[0], reports[-1]
    return (after - before) / (ended - began)


def in_python(config) -> float:
    (algorithm := config.build_algo()).train()
    measured = rates({"": algorithm}, rounds=1)[""]
    algorithm.stop()
    return measured


def in_tune(config, folder: str) -> float:
    reports = []

    class Clock(tune.Callback):
        def on_trial_result(self, iteration, trials, trial, result, **info):
            reports.append((time.perf_counter(), result[STEPS]))

    stop = {"time_total_s": SECONDS}
    run = tune.RunConfig(stop=stop, storage_path=folder, callbacks=[Clock()], verbose=0)
    tune.Tuner(config.algo_class, param_space=config, run_config=run).fit()
    return speed(reports)


def in_the_command(folder: str) -> list[float]:
    file, trials = Path(folder, "survey.yaml"), []
    cases = {f"case_{n}": experiment(*case) for n, case in enumerate(CASES.values())}
    file.write_text(json.dumps(cases))
    command = [RLLIB, "train", "file", file, "--storage-path", folder, "--ray-num-cpus", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        label = None
        for line in process.stdout:
            if found := re.match(r"(episodes_per_epoch=\d+)  ([\d,]+) steps", line):
                if found[1] != label:
                    label, trials = found[1], [*trials, []]
                trials[-1].append((time.perf_counter(), int(found[2].replace(",", ""))))
    assert process.returncode == 0
    return list(map(speed, trials))


def seconds(function, *arguments, **options) -> float:
    began = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - began


def tools(folder: str, size: int) -> list[str]:
    def command(*words) -> str:
        took = seconds(subprocess.run, [RLLIB, *map(str, words)], check=True, capture_output=True)
        return f"{took:.1f} s"

    team = {"num_agents": 3 * size}
    algorithm = TRPEConfig().environment("secret_room", env_config=team).build_algo()
    checkpoint = algorithm.save_to_path(Path(folder, f"team_{size}"))
    algorithm.stop()
    policies, (seen, _) = load_policies(checkpoint), parallel_env("secret_room", **team).reset()
    runs = [shutil.copytree(f"{folder}/case_0", f"{folder}/{size}/{n}") for n in range(size)]
    return [
        command("evaluate", f"{folder}/team_1", "--episodes", 2000 * size),
        command("report", *runs, "--out", f"{folder}/report_{size}"),
        f"{1000 * seconds(load_policies, checkpoint):.0f} ms",
        f"{1000 * seconds(lambda: [policies.act(seen) for _ in range(1000)]):,.0f} µs",
    ]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = iter(in_the_command(folder))
        start()
        os.environ["RAY_AIR_NEW_OUTPUT"] = "0"  # It prints tables even when silent.
        header("thousand env steps per second", "episodes", "Python", "the command", "Tune")
        for name, case in CASES.items():
            for _, config in Plan(parse_experiment(experiment(*case), {})).variants:
                speeds = in_python(config), next(command), in_tune(config, folder)
                row(name, config.episodes_per_epoch, *(f"{one / 1000:.1f}" for one in speeds))
        names = "`evaluate`, 2,000 episodes", "`report`, 2 trials", "`load_policies`, 3 agents"
        header("size", *names, "their `act`")
        for size in 1, 10:
            row(f"× {size}", *tools(folder, size))


if __name__ == "__main__":
    main()
