"""An `env_config` as JSON, with the types that JSON lacks, so that it is read back unchanged."""

from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np

_TYPE = "__type__"
_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}


def encode_env_config(env_config: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Return the entries that are data, and the keys of the others, such as functions."""
    encoded, unsaved_keys = {}, []
    for key, value in env_config.items():
        try:
            if not isinstance(key, str):
                raise TypeError(key)
            encoded[key] = _encode(value)
        except TypeError:
            unsaved_keys.append(str(key))
    return encoded, unsaved_keys


def decode_env_config(value: Any) -> Any:
    """Invert `encode_env_config`. This builds nothing but containers, paths and arrays."""
    if isinstance(value, list):
        return [decode_env_config(item) for item in value]
    if not isinstance(value, dict):
        return value
    match value:
        case {"__type__": "dict", "items": items}:
            return dict(decode_env_config(items))
        case {"__type__": "ndarray", "items": items, "dtype": dtype}:
            return np.array(items, dtype)
        case {"__type__": "path", "text": text}:
            return Path(text)
        case {"__type__": name, "items": items} if name in _COLLECTIONS:
            return _COLLECTIONS[name](decode_env_config(items))
    return {key: decode_env_config(item) for key, item in value.items()}


def _encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    value_type = type(value)  # Exactly: an enum or a named tuple would lose its class.
    if value is None or value_type in (bool, int, float, str):
        return value
    if value_type is list:
        return [_encode(item) for item in value]
    if value_type in _COLLECTIONS.values():
        return {_TYPE: value_type.__name__, "items": _encode(list(value))}
    if isinstance(value, dict):
        if all(type(key) is str and key != _TYPE for key in value):
            return {key: _encode(item) for key, item in value.items()}
        return {_TYPE: "dict", "items": [_encode(list(pair)) for pair in value.items()]}
    if value_type is np.ndarray and value.dtype.kind in "biufU":
        return {_TYPE: "ndarray", "items": value.tolist(), "dtype": value.dtype.str}
    if isinstance(value, PurePath):
        return {_TYPE: "path", "text": str(value)}
    raise TypeError(value)
