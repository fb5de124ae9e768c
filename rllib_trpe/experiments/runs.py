"""A run's directory: a new one for each run, or the one to resume."""

import hashlib
import json
import secrets
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel
from ray.tune.utils import flatten_dict

from rllib_trpe.checkpoints.discovery import find_checkpoint, list_run_directories, list_runs
from rllib_trpe.checkpoints.format import MANIFEST_FILE, wrap_read_errors
from rllib_trpe.checkpoints.writing import replace_checkpoint
from rllib_trpe.errors import InputError, prefix_errors, wrap_write_errors
from rllib_trpe.experiments.files import Experiment
from rllib_trpe.experiments.plain import plain, shown
from rllib_trpe.experiments.provenance import describe_start
from rllib_trpe.storage.atomic import copy_tree, is_complete, require_writable, write_atomically
from rllib_trpe.storage.paths import StoragePath, resolve_path

_START_COPY = ".start"
"""In a run: a copy of the checkpoint that it started from, which may be gone before a resume."""
_MAY_CHANGE = {"stop", "storage_path", "checkpoint_config", "resources_per_trial"}
# A Python file's experiment holds every attribute, and these have changed since version 0.1.0.
_CHANGED_ATTRIBUTES = {
    "num_envs_per_env_runner",
    "sample_timeout_s",
    "callbacks",
    "policy_mapping_fn",
    "_rl_module_spec",
    "_config_version",
    "_has_added_modules",
}


class Manifest(BaseModel):
    """Enough to make the same trials again. Version 0.1.0 wrote only the first two."""

    experiment: dict[str, Any]
    seed: int
    name: str | None = None
    stop: dict[str, float] | None = None
    """The limits that it was last run with."""
    start: str | None = None
    """The checkpoint that `pretrained` or `restore` stood for."""
    start_identity: str | None = None
    """Equal for starting checkpoints that differ in nothing but the seed of their training."""


class Run:
    """Nothing is written until `open`.

    Attributes:
        resumed: The directory of the earlier run, if `resume` found one.
        start: The checkpoint to read for `pretrained` or `restore`.
    """

    def __init__(self, name: str, experiment: Experiment, resume: bool) -> None:
        if Path(name).name != name or name in ("", ".."):
            raise InputError(f"the experiment's name {name!r} cannot be a directory's name.")
        self.name, self._storage = name, resolve_path(experiment.storage_path)
        self.manifest = Manifest(
            experiment=plain({key: value for key, value in experiment if key not in _MAY_CHANGE}),
            seed=_derive_seed(experiment.config.get("seed")),
            name=name,
        )
        self.resumed = self._find_earlier_run() if resume else None
        self.manifest.stop = experiment.limits()
        self.start = self._find_start(experiment)

    def check_writable(self) -> None:
        require_writable(self._storage)

    @contextmanager
    def open(self) -> Iterator[StoragePath]:
        """Yield the directory, which no other process may run in meanwhile."""
        with wrap_write_errors(self._storage):
            directory = self.resumed or self._create_directory()
            try:
                lock = FileLock(_get_lock_file(directory), timeout=0).acquire()
            except Timeout:
                raise InputError(f"{directory} is still running in another process.") from None
        with lock:
            write_atomically(
                directory / MANIFEST_FILE, json.dumps(self.manifest.model_dump(), indent=2)
            )
            if self.start and not is_complete(directory / _START_COPY):
                with replace_checkpoint(directory / _START_COPY) as copy:
                    copy_tree(self.start, copy)
            if self.start:
                self.start = directory / _START_COPY
            yield directory

    def _create_directory(self) -> StoragePath:
        """Number it above every earlier run, so that the highest number is the latest."""
        while True:
            number = max(list_run_directories(self._storage / self.name), default=0) + 1
            directory = self._storage / (f"{self.name}_{number}" if number > 1 else self.name)
            with suppress(FileExistsError):  # Another process took the name meanwhile.
                directory.mkdir()
                return directory

    def _find_start(self, experiment: Experiment) -> StoragePath | None:
        if experiment.pretrained and experiment.restore:
            raise InputError("give either 'restore' or 'pretrained', not both.")
        if not (location := experiment.pretrained or experiment.restore):
            return None
        if self.resumed and is_complete(self.resumed / _START_COPY):
            return self.resumed / _START_COPY
        with prefix_errors(
            "restore" if experiment.restore else "pretrained (the flag is --pretrained)"
        ):
            start = find_checkpoint(location)
        if not self.resumed or self.manifest.name:  # Which one version 0.1.0 took is not known.
            self.manifest.start, self.manifest.start_identity = str(start), describe_start(start)
        return start

    def _find_earlier_run(self) -> StoragePath | None:
        """Return the latest run under this name with these settings. None if there is no run."""
        error = None
        for directory, saved in reversed(list_runs(self._storage / self.name)):
            with wrap_read_errors(directory / MANIFEST_FILE):
                manifest = Manifest(**saved)
            if not (difference := _find_difference(manifest, self.manifest)):
                self.manifest = manifest
                return directory
            error = error or InputError(
                f"cannot resume {directory}: {difference}. To go on with other settings, use "
                "--restore."
            )
        if error:
            raise error
        return None


def _find_difference(saved_manifest: Manifest, manifest: Manifest) -> str | None:
    saved, current = flatten_dict(saved_manifest.experiment), flatten_dict(manifest.experiment)
    ignored = set()
    if saved_manifest.name is None:
        ignored = {"mode"} if current.get("mode") is None else set()  # Its default was max.
        if "config/_rl_module_spec" in saved:
            ignored |= {f"config/{name}" for name in _CHANGED_ATTRIBUTES}
    for key in {**saved, **current}:
        if key not in ignored and saved.get(key) != current.get(key):
            return f"its {key!r} is {shown(saved.get(key))}, not {shown(current.get(key))}"
    return None


def _derive_seed(config_seed: Any) -> int:
    """Return the seed of the search's own draws. It is random only if the config has no seed."""
    if config_seed is None:
        return secrets.randbits(31)
    return (
        abs(config_seed)
        if isinstance(config_seed, int)
        else zlib.crc32(shown(config_seed).encode())
    )


def _get_lock_file(directory: StoragePath) -> Path:
    if isinstance(directory, Path):
        return directory / ".lock"
    # An object store has no locks, so this keeps out only the processes of this machine.
    digest = hashlib.sha256(str(directory).encode()).hexdigest()[:16]
    return Path(tempfile.gettempdir(), f"rllib-trpe-{digest}.lock")
