"""Which settings a trial ran with, and which checkpoint it started from."""

import hashlib
import json
import re
from contextlib import suppress
from typing import Any

from ray.tune.result import EXPR_PARAM_FILE
from ray.tune.utils import flatten_dict

from rllib_trpe.checkpoints.format import MANIFEST_FILE, MODULES_DIRECTORY, TAKEN_AT_FILE, read_json
from rllib_trpe.errors import InputError
from rllib_trpe.experiments.plain import plain
from rllib_trpe.storage.paths import StoragePath, walk_files

START_PATTERN = re.compile(r"Start\('(.*?)'(?:, '(\w+)')?\)")
"""How pre-trained weights appear in a trial's settings: their source, and their digest."""
# These are the seed, or say nothing about what was learned.
_IGNORED = re.compile(r"seed$|log_level$|_(shares$|is_|per_module_overrides|config_version|_)")


def read_settings(trial_directory: StoragePath) -> dict[str, Any]:
    """Return a trial's settings, flattened."""
    return flatten_dict(plain(read_json(trial_directory / EXPR_PARAM_FILE)))


def remove_seed(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if not _IGNORED.match(key)}


def describe_start(checkpoint: StoragePath) -> str:
    """Return a digest that is equal for checkpoints that differ in nothing but the seed.

    Those are the ones that trials of one run took at the same iteration with the same settings.
    """
    trial_directory = checkpoint.parent
    with suppress(InputError):
        # A scheduler may have changed the settings, so each of its trials stands alone.
        if (
            read_json(trial_directory.parent / MANIFEST_FILE)["experiment"].get("scheduler")
            == "fifo"
        ):
            iteration = read_json(checkpoint / TAKEN_AT_FILE)["training_iteration"]
            identity = [
                str(trial_directory.parent),
                remove_seed(read_settings(trial_directory)),
                iteration,
            ]
            return _hash(json.dumps(identity, sort_keys=True).encode())
    files = walk_files(checkpoint / MODULES_DIRECTORY)
    return _hash(b"".join(file.read_bytes() for file in files if file.name == "module_state.pkl"))


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:8]
