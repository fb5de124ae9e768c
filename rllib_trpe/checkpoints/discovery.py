"""Which run and which checkpoint a path stands for."""

import re
from typing import Any

from rllib_trpe.checkpoints.format import (
    INCOMING_PREFIX,
    MANIFEST_FILE,
    METADATA_FILE,
    MODULES_DIRECTORY,
    read_json,
)
from rllib_trpe.errors import InputError, format_os_error
from rllib_trpe.storage.atomic import INCOMPLETE, is_complete
from rllib_trpe.storage.paths import StoragePath, list_directory, resolve_path


def find_checkpoint(location: Any) -> StoragePath:
    """Return the checkpoint at `location`, or the latest one of the trial or run there.

    `NAME` stands for the latest of the runs `NAME`, `NAME_2`, ... that has a checkpoint.

    Args:
        location: Whatever `resolve_path` takes.
    """
    directory = resolve_path(location)
    try:
        if checkpoint := _find_own_checkpoint(directory):
            return checkpoint
        for candidate in [*reversed(_list_later_runs(directory)), directory]:
            if checkpoint := _find_latest_checkpoint(candidate):
                return checkpoint
    except OSError as error:
        raise InputError(f"{directory}: cannot be read: {format_os_error(error)}.") from error
    if not directory.is_dir():
        raise InputError(f"{directory}: no such directory.")
    raise InputError(
        f"{directory}: not a checkpoint or a run with one: it lacks {MODULES_DIRECTORY}."
    )


def list_numbered_directories(parent: StoragePath, pattern: str) -> dict[int, StoragePath]:
    """Return the entries that match `pattern`, in the order of the number that its group matches.

    A name without a number counts as 1.
    """
    matches = ((re.fullmatch(pattern, entry.name), entry) for entry in list_directory(parent))
    numbered = {int(match[1] or 1): entry for match, entry in matches if match}
    return {number: numbered[number] for number in sorted(numbered)}


def list_checkpoint_directories(trial_directory: StoragePath) -> dict[int, StoragePath]:
    """Return a trial's checkpoints by index, incomplete ones included."""
    return list_numbered_directories(trial_directory, r"checkpoint_([0-9]+)")


def list_run_directories(first_run: StoragePath) -> dict[int, StoragePath]:
    """Return whatever has the name of `first_run`, NAME, or NAME_2 and so on, by number."""
    pattern = rf"{re.escape(first_run.name)}(?:_([2-9]|[1-9][0-9]+))?"
    return list_numbered_directories(first_run.parent, pattern)


def list_runs(first_run: StoragePath) -> list[tuple[StoragePath, dict[str, Any]]]:
    """Return the runs of the experiment that `first_run` is named after, with their manifests.

    The latest is last. An experiment that is itself named NAME_2 is left out.
    """
    runs = []
    for number, directory in list_run_directories(first_run).items():
        if (directory / MANIFEST_FILE).is_file():
            manifest = read_json(directory / MANIFEST_FILE)
            if number == 1 or manifest.get("name") in (None, first_run.name):
                runs.append((directory, manifest))
    return runs


def _list_later_runs(directory: StoragePath) -> list[StoragePath]:
    if directory.exists() and not (directory / MANIFEST_FILE).is_file():
        return []
    runs = list_runs(directory)

    def get_task(manifest: dict[str, Any]) -> tuple[Any, Any]:
        return manifest["experiment"].get("run"), manifest["experiment"].get("env")

    # Version 0.1.0 recorded no name, so there the task has to tell experiments apart.
    return [
        run
        for run, manifest in runs
        if run != directory and (manifest.get("name") or get_task(manifest) == get_task(runs[0][1]))
    ]


def _find_own_checkpoint(directory: StoragePath) -> StoragePath | None:
    entries = {entry.name: entry for entry in list_directory(directory)}
    for name in reversed(entries):
        if name.startswith(INCOMING_PREFIX) and is_complete(entries[name]):
            return entries[name]
    if INCOMPLETE in entries:
        raise InputError(f"{directory}: is incomplete, because saving it was interrupted.")
    # RLlib's old API stack keeps its weights under `policies`.
    is_old_stack = METADATA_FILE in entries and "policies" in entries
    return directory if is_old_stack or (directory / MODULES_DIRECTORY).is_dir() else None


def _find_latest_checkpoint(directory: StoragePath) -> StoragePath | None:
    def find_in_trial(trial_directory: StoragePath) -> StoragePath | None:
        checkpoints = reversed(list_checkpoint_directories(trial_directory).values())
        latest = next(filter(is_complete, checkpoints), None)
        return latest and (_find_own_checkpoint(latest) or latest)

    if checkpoint := find_in_trial(directory):
        return checkpoint
    by_trial = {
        trial: found for trial in list_directory(directory) if (found := find_in_trial(trial))
    }
    if len(by_trial) > 1:
        raise InputError(
            f"{directory} holds {len(by_trial)} trials. Name one, such as {[*by_trial][-1]}."
        )
    return next(iter(by_trial.values()), None)
