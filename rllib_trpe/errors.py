"""The error that bad input raises, and the wording of a misspelt name."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

_MAX_LISTED_CHOICES = 12


class InputError(ValueError):
    """A setting, file or environment that cannot be used. The message is one line."""


class UnsupportedSettingError(InputError):
    """A setting that would have no effect.

    Args:
        key_path: The keys that lead to the setting, from the top of the config.
    """

    def __init__(self, message: str, *key_path: str) -> None:
        super().__init__(message)
        self.key_path = key_path


def make_unknown_name_error(
    kind: str, name: object, valid_names: Iterable[object], section: str = ""
) -> InputError:
    """Return the error for a `name` that is not in `valid_names`, with the closest match."""
    choices = sorted(map(str, valid_names))
    message = f"unknown {kind} {name!r}" + (f" under {section}." if section else ".")
    by_lowercase = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(str(name).lower(), by_lowercase, n=1, cutoff=0.7):
        message += f" Did you mean {by_lowercase[close[0]]!r}?"
    elif 0 < len(choices) <= _MAX_LISTED_CHOICES:
        message += f" Choose from {', '.join(choices)}."
    return InputError(message)


@contextmanager
def prefix_errors(prefix: object) -> Iterator[None]:
    """Start the message of any `InputError` raised inside with `prefix`."""
    try:
        yield
    except InputError as error:
        error.args = (f"{prefix}: {error}",)
        raise


def format_exception(error: BaseException) -> str:
    """Return the type of `error` and the first line of its message."""
    return f"{type(error).__name__}: {error}".partition("\n")[0]


@contextmanager
def wrap_user_errors(failure: str) -> Iterator[None]:
    """Report an exception of the user's code as an `InputError` that starts with `failure`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{failure} {format_exception(error)}") from error


def format_os_error(error: OSError) -> str:
    """The operating system's or the object store's reason, without notes or the error number."""
    return os.strerror(error.errno) if error.errno else str(error).partition("\n")[0].rstrip(".")


@contextmanager
def wrap_write_errors(path: object) -> Iterator[None]:
    """Report an `OSError`, such as a full disk, as an `InputError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {format_os_error(error)}.") from error
