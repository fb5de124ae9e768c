"""Writes and deletions that a kill at any moment leaves either complete or without effect.

A local disk renames in one step. An object store cannot, so a directory that is being uploaded or
deleted there holds the file `INCOMPLETE`, and readers pass over it.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rllib_trpe.errors import wrap_write_errors
from rllib_trpe.storage.paths import RemotePath, StoragePath, list_directory

TEMPORARY_PREFIX = ".saving-"
INCOMPLETE = ".incomplete"


def write_atomically(file: StoragePath, text: str) -> None:
    """Replace the contents of `file` with `text`."""
    with wrap_write_errors(file):
        if isinstance(file, RemotePath):
            file.write_bytes(text.encode())  # An object appears when its upload is complete.
            return
        temporary_file = file.with_name(f"{TEMPORARY_PREFIX}{os.getpid()}-{file.name}")
        try:
            temporary_file.write_bytes(text.encode())
            temporary_file.replace(file)
        finally:
            temporary_file.unlink(missing_ok=True)


def require_writable(directory: StoragePath) -> None:
    """Create `directory` if necessary, and raise an `InputError` unless it takes a file."""
    with wrap_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        probe = directory / f"{TEMPORARY_PREFIX}{os.urandom(4).hex()}"
        try:
            probe.write_bytes(b"0")
        finally:
            probe.unlink(missing_ok=True)


@contextmanager
def create_staging_directory(destination: StoragePath) -> Iterator[Path]:
    """Yield a temporary local directory, from which `publish` moves entries into `destination`."""
    destination.mkdir(parents=True, exist_ok=True)
    parent = destination if isinstance(destination, Path) else None
    with tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=parent) as directory:
        yield Path(directory)


def publish(source: Path, destination: StoragePath) -> None:
    """Move a file or directory from a staging directory to `destination`, which does not exist."""
    if isinstance(destination, Path):
        source.rename(destination)
    elif source.is_file():
        copy_tree(source, destination)
    else:
        destination.mkdir(exist_ok=True)
        (destination / INCOMPLETE).write_bytes(b"")
        copy_tree(source, destination)
        (destination / INCOMPLETE).unlink()


def delete(path: StoragePath) -> None:
    """Delete a file, or a directory with its contents."""
    if not path.is_dir() or (isinstance(path, Path) and path.is_symlink()):
        path.unlink(missing_ok=True)
    elif isinstance(path, Path):
        # No directory is created for this, so that it also works on a full disk.
        shutil.rmtree(path.rename(path.with_name(f"{TEMPORARY_PREFIX}{os.urandom(4).hex()}")))
    else:
        (path / INCOMPLETE).write_bytes(b"")
        for entry in list(path.iterdir()):
            if entry.is_dir():
                path.filesystem.delete_dir(entry.path)
            elif entry.name != INCOMPLETE:
                entry.unlink()
        path.filesystem.delete_dir(path.path)


def is_complete(directory: StoragePath) -> bool:
    """Whether `directory` has contents, and no upload or deletion of it was cut short."""
    names = [entry.name for entry in list_directory(directory)]
    return bool(names) and INCOMPLETE not in names


def copy_tree(source: StoragePath, destination: StoragePath) -> None:
    """Copy a file, or a directory with its contents, between any two filesystems."""
    if not source.is_dir():
        destination.write_bytes(source.read_bytes())
        return
    destination.mkdir(exist_ok=True)
    for entry in source.iterdir():
        copy_tree(entry, destination / entry.name)


@contextmanager
def download(directory: StoragePath) -> Iterator[Path]:
    """Yield `directory` itself if it is local, and otherwise a temporary copy."""
    if isinstance(directory, Path):
        yield directory
        return
    with tempfile.TemporaryDirectory() as local_directory:
        copy_tree(directory, Path(local_directory))
        yield Path(local_directory)
