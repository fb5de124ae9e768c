"""From the setting `utility` to the function that it names."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from rllib_trpe.errors import InputError, make_unknown_name_error, prefix_errors
from rllib_trpe.imports import imported
from rllib_trpe.objectives.entropy import SHANNON, Objective
from rllib_trpe.objectives.utilities import Custom, Renyi, Target, Utility
from rllib_trpe.sampling.calibration import declared_bounds
from rllib_trpe.sampling.meter import Meter
from rllib_trpe.settings import Positive, check

# Above this, powers of counts lose the digits that tell one step from the next.
_Order = Annotated[Positive, Field(le=5)]
_FORMS = "shannon, {renyi: ORDER}, {target: TABLE}, a function or its import path"


def make_utility(setting: Any, objective: Objective, meter: Meter) -> Utility:
    with prefix_errors("'utility'"):
        if isinstance(setting, str) and ("." in setting or ":" in setting):
            setting = imported(setting)
        if callable(setting):
            return Custom(setting)
        if isinstance(setting, str) and setting == "shannon":
            return SHANNON
        if not isinstance(setting, Mapping) or len(setting) != 1:
            raise InputError(f"{setting!r} is none of {_FORMS}.")
        ((kind, value),) = setting.items()
        if kind == "renyi":
            return SHANNON if (order := check(kind, value, _Order)) == 1 else Renyi(order)
        if kind == "target":
            return _target(imported(value) if isinstance(value, str) else value, objective, meter)
        raise make_unknown_name_error("utility", kind, ["renyi", "target"])


def _target(table: Any, objective: Objective, meter: Meter) -> Target:
    counting = meter.counting
    components, copies = len(counting.varies[0]), len(counting.varies) ** (objective == "joint")
    if counting.axes is None:
        low, high = declared_bounds(meter.reader, components)
        first, sizes = np.nan_to_num(np.ceil(low)), np.floor(high) - np.ceil(low) + 1
    elif all(axis.bounded for axis in counting.axes):
        first, sizes = np.zeros(components), np.array([axis.bins for axis in counting.axes])
    else:
        raise InputError("a target needs states that are whole numbers, or have declared bounds.")

    target, sizes = Target(table, np.tile(first, copies).astype(int)), np.tile(sizes, copies)
    if len(target.shape) != len(sizes) or (np.abs(sizes - target.shape) > 0).any():
        wanted = ", ".join("any" if np.isnan(size) else f"{size:.0f}" for size in sizes)
        raise InputError(
            f"the target has the shape {target.shape}, but the counted states need ({wanted})."
        )
    return target
