"""Finding a user's code by its import path."""

import pkgutil
import sys
from pathlib import Path
from typing import Any

from rllib_trpe.errors import InputError, format_exception


def imported(path: str) -> Any:
    """The module or object at `package.module:name`, looked for in the current folder too."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return pkgutil.resolve_name(path)
    except Exception as error:  # Importing runs the user's code.
        raise InputError(f"cannot import {path!r}: {format_exception(error)}") from error


def get_import_path(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"
