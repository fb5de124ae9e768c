"""Remote runners, on this machine and on a cluster of two nodes on loopback."""

import json
import os
import secrets
import subprocess
import sys
import time

import ray

from rllib_trpe.algorithms.resources import limit_to_resources
from rllib_trpe.experiments.logs import read_results
from tests.configs import same, saved_weights, trpe

CLUSTER = """
import sys
from ray.cluster_utils import Cluster
from rllib_trpe.cluster import private_start

with private_start():
    cluster = Cluster()
    for _ in range(2):
        cluster.add_node(num_cpus=1, include_dashboard=False)
print("address", cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""


def test_the_command_joins_a_cluster_whose_nodes_are_each_too_small(rllib, build, tmp_path):
    token = {"RAY_AUTH_TOKEN": secrets.token_hex(32), "RAY_AUTH_MODE": "token"}
    with subprocess.Popen(
        [sys.executable, "-c", CLUSTER],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | token,
    ) as cluster:
        address = next(line for line in cluster.stdout if line.startswith("address")).split()[1]
        config = json.dumps(
            {"num_env_runners": 1, "min_sample_timesteps_per_iteration": 3000, "seed": 0}
        )
        flags = [
            "-c",
            config,
            "-s",
            "{training_iteration: 1}",
            "--storage-path",
            "runs",
            "-n",
            "run",
        ]
        run = rllib(
            "example",
            "run",
            "secret_room/trpe_mixture",
            *flags,
            env=token | {"RAY_ADDRESS": address},  # As under `ray job submit`.
        )
        cluster.communicate(timeout=60)
    assert (run.returncode, run.stderr) == (0, "")
    (result,) = read_results(tmp_path / "runs/run/TRPE_00000")
    assert result["fault_tolerance"]["num_healthy_workers"] == 1

    here = build(limit_to_resources(trpe().env_runners(num_env_runners=1), {"CPU": 0}))
    for _ in range(3):
        here.train()
    assert same(saved_weights(tmp_path / "runs/run"), here.get_weights())


def test_a_runner_killed_mid_run_is_replaced_and_changes_nothing(build):
    config = (
        trpe().env_runners(num_env_runners=1).fault_tolerance(delay_between_env_runner_restarts_s=0)
    )
    algorithm, unbroken = build(config), build(limit_to_resources(config, {"CPU": 0}))

    def pids():
        return algorithm.env_runner_group.foreach_env_runner(
            lambda _: os.getpid(), local_env_runner=False
        )

    algorithm.train()
    before = pids()
    (actor,) = algorithm.env_runner_group._worker_manager.actors().values()
    ray.kill(actor, no_restart=False)
    deadline = time.monotonic() + 90
    while time.monotonic() < deadline and (algorithm.train() and pids() in ([], before)):
        time.sleep(0.2)
    assert algorithm.train()["fault_tolerance"]["num_healthy_workers"] == 1
    assert len(set(pids()) - set(before)) == 1
    for _ in range(algorithm.iteration):
        unbroken.train()
    assert same(algorithm.get_weights(), unbroken.get_weights())
