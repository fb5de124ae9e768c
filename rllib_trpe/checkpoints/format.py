"""The names of the files in a checkpoint and in a run's directory."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rllib_trpe.errors import InputError, format_exception, format_os_error, prefix_errors
from rllib_trpe.storage.paths import StoragePath

FORMAT_VERSION = 1
METADATA_KEY = "rllib_trpe"
"""In RLlib's metadata files: this package's entry."""

MODULES_DIRECTORY = Path("learner_group", "learner", "rl_module")
METADATA_FILE = "rllib_checkpoint.json"
CONSTRUCTOR_FILE = "class_and_ctor_args.pkl"
COVERAGE_FILE = "coverage.json"
VISITS_FILE = "visits.json"
"""The state visits of the latest iteration."""
TAKEN_AT_FILE = "taken_at.json"
"""Which of its trial's results a checkpoint belongs to."""
BEFORE_COLLAPSE = "before_collapse"
"""Inside a checkpoint of TRPO: the iteration's best policies, if later updates lost their return.
Also the key of that return in the iteration's result."""
INCOMING_PREFIX = ".incoming-"
"""Inside a checkpoint that is being overwritten: a complete copy of the new one."""

MANIFEST_FILE = "run.json"


@contextmanager
def wrap_read_errors[File: StoragePath](file: File) -> Iterator[File]:
    """Turn any failure inside into an `InputError` that names `file`."""
    with prefix_errors(file):
        try:
            yield file
        except InputError:
            raise
        except FileNotFoundError:
            raise InputError("is missing.") from None
        except OSError as error:
            raise InputError(f"cannot be read: {format_os_error(error)}.") from error
        except Exception as error:  # Corrupted data fails in too many ways to list.
            raise InputError(f"is corrupted ({format_exception(error)}).") from error


def read_json(file: StoragePath) -> Any:
    with wrap_read_errors(file):
        return json.loads(file.read_bytes())
