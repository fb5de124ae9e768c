"""The limits on a YAML file, checked on the parser's events before any value is built."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import yaml
from ruamel.yaml import YAML

from rllib_trpe.errors import InputError

MAX_FILE_BYTES = 1_000_000
MAX_DEPTH = 50
MAX_VALUE_COUNT = 200_000
"""With every alias expanded."""


@dataclass(slots=True)
class _Size:
    """Of a sequence or a mapping, with its aliases expanded."""

    value_count: int = 1
    height: int = 1
    is_open: bool = False


_SCALAR_SIZE = _Size()


def validate_yaml_size(text: str | bytes) -> None:
    """Raise an `InputError` if `text` is past a limit, or ruamel's error if it is not YAML."""
    if len(text) > MAX_FILE_BYTES:
        raise InputError(f"has more than {MAX_FILE_BYTES:,} bytes.")
    # libyaml is far faster than ruamel, but rejects some of YAML 1.2, such as the anchor &a.b.
    try:
        _validate_events(yaml.parse(text, yaml.CSafeLoader))
    except yaml.YAMLError:
        _validate_events(YAML(typ="safe", pure=True).parse(text))


def _validate_events(events: Iterable[Any]) -> None:
    """The events of both parsers have the same class names and attributes."""
    open_sizes, sizes_by_anchor = [_Size(value_count=0)], {}
    for event in events:
        match type(event).__name__:
            case "ScalarEvent":
                size = sizes_by_anchor[event.anchor] = _SCALAR_SIZE
            case "AliasEvent":
                if (size := sizes_by_anchor.get(event.anchor, _SCALAR_SIZE)).is_open:
                    raise _make_error(
                        event, f"the anchor &{event.anchor} contains an alias of itself."
                    )
            case "SequenceStartEvent" | "MappingStartEvent":
                open_sizes.append(_Size(is_open=True))
                sizes_by_anchor[event.anchor] = open_sizes[-1]
                size = _Size(value_count=0, height=0)
            case "SequenceEndEvent" | "MappingEndEvent":
                size = open_sizes.pop()
                size.is_open = False
            case _:
                continue
        parent = open_sizes[-1]
        parent.value_count += size.value_count
        if size.height >= parent.height:
            parent.height = size.height + 1
        if len(open_sizes) + size.height - 1 > MAX_DEPTH:
            raise _make_error(event, f"is nested more than {MAX_DEPTH} levels deep.")
        if parent.value_count > MAX_VALUE_COUNT:
            raise _make_error(
                event, f"has more than {MAX_VALUE_COUNT:,} values, counting its aliases'."
            )


def _make_error(event: Any, problem: str) -> InputError:
    return InputError(f"line {event.start_mark.line + 1}: {problem}")
