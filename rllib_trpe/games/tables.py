"""Checking the tables that define a game or a policy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rllib_trpe.errors import InputError, wrap_user_errors
from rllib_trpe.objectives.pools import Values

# Enough for tables typed with six digits or kept in float32.
_TOLERANCE = 1e-5


def numbers(name: str, given: Any, axes: Sequence[str]) -> Values:
    """A read-only copy of `given`, which needs `axes` and finite entries."""
    with wrap_user_errors(f"{name!r} must be a table of numbers, but reading it raised"):
        table = np.array(given, float, order="C")
    if table.ndim != len(axes) or not table.size:
        raise InputError(f"{name!r} has the shape {table.shape}, not [{', '.join(axes)}].")
    refuse(name, ~np.isfinite(table), table, axes, "is {}, which is not finite")
    table.flags.writeable = False
    return table


def chances(name: str, given: Any, axes: Sequence[str]) -> Values:
    """The same, with no negative entry."""
    table = numbers(name, given, axes)
    refuse(name, table < 0, table, axes, "is {}, a negative probability")
    return table


def distributions(name: str, given: Any, axes: Sequence[str]) -> Values:
    """The same, summing to 1 along the last axis."""
    table = chances(name, given, axes)
    sums = table.sum(axis=-1)
    refuse(name, np.abs(sums - 1) > _TOLERANCE, sums, axes, "sums to {}, not to 1")
    return table / sums[..., None]


def require_shape(name: str, table: Values, shape: tuple[int, ...], source: str) -> None:
    if table.shape != shape:
        raise InputError(f"{name!r} has the shape {table.shape}, but {source} needs {shape}.")


def refuse(
    name: str, is_bad: NDArray[np.bool_], table: Values, axes: Sequence[str], fault: str
) -> None:
    """Name the first place where `is_bad`, with its entry of `table` in `fault`."""
    if is_bad.any():
        first = np.unravel_index(is_bad.argmax(), is_bad.shape)
        place = ", ".join(f"{axis} {index}" for axis, index in zip(axes, first, strict=False))
        raise InputError(f"{name!r}{place and ' at '}{place} {fault.format(f'{table[first]:g}')}.")
