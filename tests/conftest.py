import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

from tests.network_guard.sitecustomize import guard

ROOT = Path(__file__).parents[1]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Guard this process and all that it starts, and keep them out of the real home folder."""
    scratch = Path(tempfile.mkdtemp(prefix="rllib-trpe-tests-"))
    config.add_cleanup(lambda: shutil.rmtree(scratch, ignore_errors=True))
    (scratch / "refused").touch()
    os.environ["NETWORK_GUARD_LOGS"] = os.environ["HOME"] = str(scratch)
    os.environ["PYTHONPATH"] = os.pathsep.join([str(ROOT / "tests/network_guard"), str(ROOT)])
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"  # Ray's own start-up fails instead of running.
    # The audit hook cannot see pyarrow's native AWS client, which would ask a metadata address.
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    os.environ.pop("RAY_ADDRESS", None)
    os.environ["OMP_NUM_THREADS"] = "1"  # The tests already run side by side.
    sys.addaudithook(guard)


@pytest.fixture(autouse=True)
def no_contact():
    yield
    log = Path(os.environ["NETWORK_GUARD_LOGS"], "refused")
    refused = log.read_text()
    log.write_text("")
    assert refused == ""


@pytest.fixture(scope="session")
def ray_instance():
    import rllib_trpe
    from rllib_trpe.experiments.startup import disable_monitors

    with disable_monitors():
        rllib_trpe.start_ray(num_cpus=4)
    rllib_trpe.register()


@pytest.fixture
def one_by_one(ray_instance, monkeypatch):
    """Trials follow each other in one process. Each further one would take seconds to start."""
    from rllib_trpe.experiments.trials import Trials

    def trials(*arguments):
        made = Trials(*arguments)
        made.max_concurrent = 1
        return made

    monkeypatch.setattr("rllib_trpe.experiments.running.Trials", trials)


@pytest.fixture
def single_cpu(ray_instance):
    """Leaves Ray one free CPU, so that trials take turns in one process, also paused ones."""
    import ray

    group = ray.util.placement_group([{"CPU": 3}])
    assert group.wait(timeout_seconds=60)
    yield
    ray.util.remove_placement_group(group)


@pytest.fixture
def build(ray_instance):
    """Builds algorithms, and stops them after the test."""
    built = []

    def build(config):
        built.append(config.build_algo())
        return built[-1]

    yield build
    for algorithm in built:
        algorithm.stop()


@pytest.fixture(scope="session")
def pretrained(ray_instance, tmp_path_factory):
    """A checkpoint of the default recipe after 300k steps."""
    from rllib_trpe import TRPEConfig

    algorithm = TRPEConfig().environment("secret_room").debugging(seed=0).build_algo()
    while algorithm.train()["num_env_steps_sampled_lifetime"] < 300_000:
        pass
    path = algorithm.save_to_path(tmp_path_factory.mktemp("pretrained"))
    algorithm.stop()
    return Path(path)


@pytest.fixture
def checkpoint(pretrained, tmp_path):
    """A copy of `pretrained` that a test may damage."""
    return shutil.copytree(pretrained, tmp_path / "copy")


@pytest.fixture
def rllib(tmp_path):
    """Runs the installed command in an empty folder."""

    def rllib(*arguments, env=None):
        return subprocess.run(
            [Path(sys.executable).with_name("rllib"), *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
            timeout=240,
        )

    return rllib


@pytest.fixture
def train(ray_instance, tmp_path, monkeypatch, capsys):
    """Runs the command in this process, on the Ray that is running. Returns what it printed."""
    from rllib_trpe.cli import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rllib_trpe.experiments.startup.start_for_trials", lambda *_: None)

    def train(*arguments, status=0, storage_path="runs"):
        with mock.patch.dict(os.environ):
            actual_status = main([*map(str, arguments), "--storage-path", str(storage_path)])
        output = "".join(capsys.readouterr())
        assert actual_status == status, output
        return output

    return train
