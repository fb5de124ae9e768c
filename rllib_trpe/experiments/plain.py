"""Settings and results as JSON that is the same from one process to the next."""

import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from rllib_trpe.storage.paths import remove_credentials

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


def plain(value: Any) -> Any:
    """`value` as dictionaries, lists, text and numbers."""
    if isinstance(value, str):
        return remove_credentials(_ADDRESS.sub("", value))
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=str)
    if hasattr(value, "domain_str"):  # One of Tune's ranges.
        return f"{value.get_sampler()} {value.domain_str}"
    return plain(repr(value))


def shown(value: Any) -> str:
    """For a label."""
    if isinstance(value, float):
        return f"{value:.4g}"
    return value if isinstance(value, str) else json.dumps(plain(value), ensure_ascii=False)


def label(settings: Mapping[str, Any]) -> str:
    """What sets a trial, or a group of them, apart from the others."""
    return " ".join(f"{key.rpartition('/')[2]}={shown(value)}" for key, value in settings.items())
