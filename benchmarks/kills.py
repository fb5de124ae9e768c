"""Kill a run 20 times at random moments, resume it each time, and compare with an unbroken one."""

import json
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import torch

from benchmarks.command import RLLIB
from benchmarks.harness import conclude
from rllib_trpe.experiments.logs import read_results
from rllib_trpe.policies.checkpoint import read_policies

KILLS, ITERATIONS = 20, 300


def start(folder: str, name: str) -> psutil.Popen:
    command = [RLLIB, "example", "run", "secret_room/trpe_mixture", "--resume", "--seed", "0"]
    command += [
        "-n",
        name,
        "--storage-path",
        folder,
        "-s",
        json.dumps({"training_iteration": ITERATIONS}),
    ]
    command += ["--checkpoint-freq", "2", "--keep-checkpoints-num", "1"]
    return psutil.Popen(command, stdout=subprocess.PIPE, text=True)


def kill(process: psutil.Process, family: list[psutil.Process]) -> None:
    for one in [*reversed(family), process]:
        with suppress(psutil.NoSuchProcess):
            one.kill()
    process.wait()


def main() -> None:
    rng, clean, during_a_save = np.random.default_rng(0), 0, 0
    with tempfile.TemporaryDirectory() as folder:
        start(folder, "unbroken").communicate()
        run = Path(folder, "broken")
        for number in range(KILLS):
            process = start(folder, "broken")
            if number % 5 == 0:  # While it starts up.
                time.sleep(rng.uniform(0, 8))
            else:
                next(line for line in process.stdout if "steps" in line)
                time.sleep(rng.uniform(0, 1.5))
            family = process.children(recursive=True)
            while number % 5 > 2 and not list(run.glob("*/.saving-*/new")):
                time.sleep(0.001)
            clean += process.poll() is None
            kill(process, family)
            during_a_save += bool(list(run.glob("*/.saving-*/new")))
        last = start(folder, "broken")
        last.communicate()

        teams = [read_policies(Path(folder, name)).networks for name in ("unbroken", "broken")]
        weights = [
            torch.cat([p.ravel() for net in team.values() for p in net.parameters()])
            for team in teams
        ]
        curves = [
            [one["entropy"] for one in read_results(Path(folder, name, "TRPE_00000"))]
            for name in ("unbroken", "broken")
        ]
    conclude(
        (
            "resumes that ran until the next kill, or to the end",
            clean - 1 + (last.returncode == 0),
            ">=",
            KILLS,
        ),
        ("kills during a save", during_a_save, ">=", 3),
        (
            "weights that differ from the unbroken run's",
            int((weights[0] != weights[1]).sum()),
            "<=",
            0,
        ),
        (
            "logged iterations that differ",
            sum(a != b for a, b in zip(*curves, strict=True)),
            "<=",
            0,
        ),
    )


if __name__ == "__main__":
    main()
