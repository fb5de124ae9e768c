"""Saving a checkpoint atomically, and without touching files that are not a checkpoint's."""

import json
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rllib_trpe.checkpoints.format import (
    BEFORE_COLLAPSE,
    CONSTRUCTOR_FILE,
    COVERAGE_FILE,
    INCOMING_PREFIX,
    METADATA_FILE,
    TAKEN_AT_FILE,
    VISITS_FILE,
)
from rllib_trpe.errors import InputError, wrap_write_errors
from rllib_trpe.storage.atomic import (
    INCOMPLETE,
    create_staging_directory,
    delete,
    publish,
    write_atomically,
)
from rllib_trpe.storage.paths import StoragePath, list_directory, walk_files

_COMPONENTS = (
    "learner_group",
    "env_runner",
    "eval_env_runner",
    "env_to_module_connector",
    "module_to_env_connector",
    BEFORE_COLLAPSE,
)
_COMPONENT_FILES = {"metadata.json", CONSTRUCTOR_FILE, INCOMPLETE, ".DS_Store"} | {
    f"{stem}.{suffix}"
    for stem in ("state", "module_state", "algorithm_state")
    for suffix in ("pkl", "msgpack")
}
# Other programs use these names too, so a file is recognized by its keys.
_JSON_KEYS = {
    METADATA_FILE: {"checkpoint_version"},
    TAKEN_AT_FILE: {"training_iteration", "time_total_s"},
    COVERAGE_FILE: {"counting", "components", "keys", "counts"},
    VISITS_FILE: {"episodes", "is_grid", "edges", "counts"},
}


@contextmanager
def replace_checkpoint(directory: StoragePath) -> Iterator[Path]:
    """Yield a local path to write a checkpoint to, which then becomes the one in `directory`.

    RLlib writes in place, so an interrupted save would load with some agents new and others old.

    Raises:
        InputError: The checkpoint would replace a file that is no part of an earlier one.
    """
    with wrap_write_errors(directory):
        is_new = not directory.exists()
        with create_staging_directory(directory.parent if is_new else directory) as staging:
            yield (checkpoint := staging / "new")
            if is_new:
                publish(checkpoint, directory)
            else:
                _overwrite(directory, checkpoint, staging)


def write_taken_at(checkpoint: StoragePath, result: Mapping[str, Any], **extra: Any) -> None:
    """Record that `checkpoint` holds the state after the iteration that reported `result`."""
    taken_at = {key: result.get(key, 0) for key in ("training_iteration", "time_total_s")}
    write_atomically(checkpoint / TAKEN_AT_FILE, json.dumps(taken_at | extra))


def is_checkpoint_json(file: StoragePath) -> bool:
    """Whether `file` is one of a checkpoint's JSON files, and not another of the same name."""
    with suppress(OSError, ValueError, AttributeError):
        return _JSON_KEYS[file.name] <= json.loads(file.read_bytes()).keys()
    return False


def _overwrite(directory: StoragePath, checkpoint: Path, staging: Path) -> None:
    new_names = {entry.name for entry in checkpoint.iterdir()}
    old_entries = _list_replaced_entries(directory, new_names)
    # `directory` may hold other things, so it cannot be swapped. While its entries are,
    # `find_checkpoint` reads a complete copy instead.
    copy = shutil.copytree(checkpoint, staging / "copy")
    publish(copy, directory / f"{INCOMING_PREFIX}{time.time_ns()}")
    for entry in old_entries:
        delete(entry)
    for name in new_names:
        publish(checkpoint / name, directory / name)
    (directory / INCOMPLETE).unlink(missing_ok=True)
    for entry in list_directory(directory):
        if entry.name.startswith(INCOMING_PREFIX):
            delete(entry)


def _list_replaced_entries(directory: StoragePath, new_names: set[str]) -> list[StoragePath]:
    """Return the entries of the earlier checkpoint, also those that the new one does not have."""
    entries = list_directory(directory)
    has_checkpoint = any(
        entry.name in (METADATA_FILE, CONSTRUCTOR_FILE, INCOMPLETE)
        or entry.name.startswith(INCOMING_PREFIX)
        for entry in entries
    )
    replaced = []
    for entry in entries:
        if entry.name in _JSON_KEYS:
            is_owned = entry.name == METADATA_FILE or is_checkpoint_json(entry)
            foreign_file = None if is_owned else entry
        elif entry.name in new_names or entry.name in _COMPONENTS:
            files = walk_files(entry)
            foreign_file = next((f for f in files if f.name not in _COMPONENT_FILES), None)
        else:
            continue
        if has_checkpoint and foreign_file is None:
            replaced.append(entry)
        elif entry.name in new_names:
            raise InputError(
                f"cannot save a checkpoint to {directory}: that would replace "
                f"{foreign_file or entry}, which is no part of a checkpoint. Move it, or save to "
                "another directory."
            )
    return replaced
