"""Whether training can resume from a checkpoint. RLlib skips whatever one lacks."""

import pickletools
from collections import deque
from pathlib import Path
from typing import Any

from ray.rllib.core import COMPONENT_LEARNER_GROUP

from rllib_trpe.checkpoints.discovery import find_checkpoint
from rllib_trpe.checkpoints.format import (
    BEFORE_COLLAPSE,
    METADATA_FILE,
    METADATA_KEY,
    MODULES_DIRECTORY,
    read_json,
    wrap_read_errors,
)
from rllib_trpe.errors import InputError
from rllib_trpe.policies.checkpoint import has_team_policies, read_policies
from rllib_trpe.storage.paths import StoragePath, list_directory


def validate_checkpoint(location: Any, algorithm_name: str | None = None) -> StoragePath:
    """Return the checkpoint that `location` names, if none of its state is missing or truncated.

    No code from it is run.

    Args:
        algorithm_name: The one of this package's algorithms that must have saved it.
    """
    checkpoint = find_checkpoint(location)
    if algorithm_name or has_team_policies(checkpoint):
        read_policies(checkpoint)
    if checkpoint.name == BEFORE_COLLAPSE and not (checkpoint / METADATA_FILE).exists():
        raise InputError(
            f"{checkpoint} holds only policies, so training cannot resume from it. To start from "
            "them, use with_pretrained or --pretrained."
        )
    metadata = read_json(checkpoint / METADATA_FILE)
    saved_by = metadata.get(METADATA_KEY, {}).get("algorithm")
    if algorithm_name and saved_by != algorithm_name:
        raise InputError(
            f"{checkpoint} was saved by {saved_by or 'another algorithm'}, so {algorithm_name} "
            "cannot resume from it. To start from its policies, use with_pretrained."
        )
    if (checkpoint / "algorithm_state.msgpack").is_file():
        return checkpoint
    state_files = [Path("algorithm_state.pkl")]
    if (modules := checkpoint / MODULES_DIRECTORY).is_dir():
        policies = [entry.name for entry in list_directory(modules) if entry.is_dir()]
        state_files += [
            Path(COMPONENT_LEARNER_GROUP, "state.pkl"),
            MODULES_DIRECTORY.with_name("state.pkl"),
            *(MODULES_DIRECTORY / name / "module_state.pkl" for name in ["", *policies]),
        ]
    for name in state_files:
        with wrap_read_errors(checkpoint / name) as file:
            deque(pickletools.genops(file.read_bytes()), maxlen=0)  # Parses, and runs nothing.
    return checkpoint
