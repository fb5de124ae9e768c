"""Which checkpoint a path stands for."""

import json
import shutil

import pytest

from rllib_trpe import InputError
from rllib_trpe.checkpoints.discovery import find_checkpoint
from rllib_trpe.checkpoints.format import MODULES_DIRECTORY
from rllib_trpe.experiments.files import parse_experiment
from rllib_trpe.experiments.runs import Run


def create_checkpoint(path):
    (path / MODULES_DIRECTORY).mkdir(parents=True)
    return path


def create_run(directory, name, env="secret_room", has_checkpoint=True):
    directory.mkdir()
    manifest = {"experiment": {"run": "TRPE", "env": env}, **({"name": name} if name else {})}
    (directory / "run.json").write_text(json.dumps(manifest))
    return has_checkpoint and create_checkpoint(directory / "TRPE_00000/checkpoint_000000")


def test_latest_checkpoint_has_the_highest_number(tmp_path):
    for name in "8", "9", "10", "100", "900_backup", "101", "102":
        create_checkpoint(tmp_path / f"checkpoint_{name}")
    (tmp_path / "checkpoint_101/.incomplete").touch()
    shutil.rmtree(tmp_path / "checkpoint_102/learner_group")
    (tmp_path / "checkpoint_999").write_text("A file.")
    assert find_checkpoint(tmp_path) == tmp_path / "checkpoint_100"
    with pytest.raises(InputError, match="checkpoint_101: is incomplete"):
        find_checkpoint(tmp_path / "checkpoint_101")


@pytest.mark.parametrize("name", ["room", None], ids=["named", "released"])
def test_name_stands_for_its_latest_run_with_a_checkpoint(tmp_path, name):
    checkpoints = {s: create_run(tmp_path / f"room{s}", name) for s in ("", "_2", "_9", "_10")}
    create_run(tmp_path / "room_11", name, has_checkpoint=False)
    create_run(tmp_path / "room_50", name and "room_50", env="reacher")  # Another experiment.
    assert find_checkpoint(tmp_path / "room") == checkpoints["_10"]
    assert find_checkpoint(tmp_path / "room_2") == checkpoints["_2"]
    assert find_checkpoint(tmp_path / "room/TRPE_00000") == checkpoints[""]
    shutil.rmtree(tmp_path / "room")
    assert find_checkpoint(tmp_path / "room") == checkpoints["_10"]


def test_new_run_is_numbered_above_every_earlier_one(tmp_path):
    create_run(tmp_path / "room_3", "room")
    experiment = parse_experiment({"run": "TRPE", "storage_path": str(tmp_path)}, {})
    with Run("room", experiment, resume=False).open() as directory:
        assert directory == tmp_path / "room_4"
