"""Spaces as plain data. RLlib's own format is read with a pickle loader, which can run code."""

from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from rllib_trpe.spaces import WithInfoMask

# A subclass stands before its base.
_FIELDS: dict[Any, tuple[str, ...]] = {
    Discrete: ("n", "start"),
    MultiDiscrete: ("nvec", "start"),
    MultiBinary: ("n",),
    Box: ("low", "high"),
    WithInfoMask: (),
    Dict: (),
    Tuple: (),
}


def space_to_json(space: Space[Any]) -> dict[str, Any]:
    """Two spaces give equal results exactly if a policy for one is a policy for the other."""
    kind = next(kind for kind in _FIELDS if isinstance(space, kind))
    data: dict[str, Any] = {"type": kind.__name__}
    if isinstance(space, Dict):
        return data | {"spaces": [[key, space_to_json(part)] for key, part in space.items()]}
    if isinstance(space, Tuple):
        return data | {"spaces": [space_to_json(part) for part in space]}
    fields = {name: np.asarray(getattr(space, name)).tolist() for name in _FIELDS[kind]}
    return data | {"dtype": str(space.dtype), **fields}


def space_from_json(data: dict[str, Any]) -> Space[Any]:
    """The inverse of `space_to_json`."""
    kind = {kind.__name__: kind for kind in _FIELDS}[data["type"]]
    if issubclass(kind, Dict):
        return kind([(key, space_from_json(part)) for key, part in data["spaces"]])
    if kind is Tuple:
        return Tuple(map(space_from_json, data["spaces"]))
    if kind is MultiBinary:
        return MultiBinary(data["n"])
    fields = {name: np.array(data[name], data["dtype"]) for name in _FIELDS[kind]}
    if kind is Discrete:
        fields = {name: value.item() for name, value in fields.items()}
    return kind(**fields, dtype=np.dtype(data["dtype"]).type)


def same_space(first: Space[Any], second: Space[Any]) -> bool:
    """Unlike `==`, this minds the order of a Dict's keys, which is the order of the inputs."""
    return first is second or space_to_json(first) == space_to_json(second)
