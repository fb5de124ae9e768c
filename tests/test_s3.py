"""Runs and checkpoints on an S3-compatible server, which the tests start on loopback."""

import itertools
import re
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from moto.server import create_backend_app
from werkzeug.serving import make_server

from rllib_trpe import load_policies
from rllib_trpe.algorithms.validation import validate_checkpoint
from rllib_trpe.checkpoints.discovery import find_checkpoint, list_checkpoint_directories
from rllib_trpe.cli import main
from rllib_trpe.experiments.logs import read_results
from rllib_trpe.storage.atomic import is_complete
from rllib_trpe.storage.paths import RemotePath, resolve_path, walk_files
from tests.configs import same, saved_weights, trpe
from tests.support.processes import find_printed, start_cli
from tests.test_trpe import after

SECRET = "not-a-real-secret"


@pytest.fixture
def s3():
    """Yields the server's `get_uri`. Each upload first calls its `on_upload` with the key."""
    application = create_backend_app("s3")
    state = SimpleNamespace(on_upload=lambda key: None)

    def serve(environ, start_response):
        if environ["REQUEST_METHOD"] == "PUT":
            state.on_upload(environ["PATH_INFO"])
        return application(environ, start_response)

    server = make_server("127.0.0.1", 0, serve, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    # With the region and the credentials given, pyarrow asks nobody for them.
    query = f"region=us-east-1&scheme=http&endpoint_override=127.0.0.1:{server.port}"
    state.get_uri = lambda path: f"s3://key:{SECRET}@bucket{server.port}/{path}?{query}"
    resolve_path(f"{state.get_uri('')}&allow_bucket_creation=true").mkdir()
    yield state
    server.shutdown()


def test_run_killed_during_an_upload_resumes_as_the_uninterrupted_one(s3, train, build):
    command = ["train", "--algo", "TRPE", "--env", "secret_room", "-n", "run", "--seed", "0"]
    command += ["-c", "{min_sample_timesteps_per_iteration: 0}", "-s", "{training_iteration: 6}"]
    command += ["--checkpoint-freq", "2"]
    is_uploading, is_killed = threading.Event(), threading.Event()

    def stall_second_checkpoint(key):
        if "checkpoint_000001" in key and key.endswith("agent_1/module_state.pkl"):
            is_uploading.set()
            is_killed.wait(120)

    s3.on_upload = stall_second_checkpoint
    with start_cli(*command, "--storage-path", s3.get_uri("runs")):
        assert is_uploading.wait(120)
    is_killed.set()
    trial = resolve_path(s3.get_uri("runs/run/TRPE_00000"))
    assert [*map(is_complete, list_checkpoint_directories(trial).values())] == [True, False]
    assert find_checkpoint(s3.get_uri("runs/run")) == trial / "checkpoint_000000"

    output = train(*command, "--resume", storage_path=s3.get_uri("runs"))
    uninterrupted = build(trpe())
    assert [result["entropy"] for result in read_results(trial)] == [
        uninterrupted.train()["entropy"] for _ in range(6)
    ]
    assert same(saved_weights(s3.get_uri("runs/run")), uninterrupted.get_weights())
    assert re.match(
        r"s3://bucket\d+/runs/run/TRPE_00000/checkpoint_000003\?",
        *find_printed(output, "Checkpoint"),
    )
    assert SECRET not in output
    assert [
        file.name for file in walk_files(trial.parent) if SECRET.encode() in file.read_bytes()
    ] == []
    assert any(file.name.startswith("events.out") for file in trial.iterdir())

    assert main(["evaluate", s3.get_uri("runs/run"), "--episodes", "2"]) == 0
    assert main(["report", s3.get_uri("runs/run"), "--out", "report"]) == 0
    assert Path("report/heatmap_1.png").exists()


class Killed(BaseException):
    pass


def test_overwrite_that_stops_at_any_upload_leaves_a_whole_checkpoint(s3, build, monkeypatch):
    config = trpe(env_config={"num_agents": 1}).rl_module(model_config={"fcnet_hiddens": [2]})
    algorithm, uri = build(config), s3.get_uri("saved")
    assert algorithm.save_to_path(uri) == uri
    write_bytes, outcomes = RemotePath.write_bytes, []
    for upload_count in itertools.count(1, 9):
        old_weights = saved_weights(uri)
        after(algorithm, 1)
        remaining = itertools.count(upload_count, -1)

        def write_until_killed(path, data, remaining=remaining):
            if not next(remaining):
                raise Killed
            write_bytes(path, data)

        with monkeypatch.context() as patch:
            patch.setattr(RemotePath, "write_bytes", write_until_killed)
            try:
                algorithm.save_to_path(uri)
                break
            except Killed:
                weights = saved_weights(validate_checkpoint(uri, "TRPE"))
        is_new = same(weights, algorithm.get_weights())
        assert is_new or same(weights, old_weights)
        outcomes.append(is_new)
    assert set(outcomes) == {False, True}
    assert find_checkpoint(uri) == resolve_path(uri)
    assert load_policies(uri).agents == ["agent_0"]
