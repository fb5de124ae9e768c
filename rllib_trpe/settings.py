"""Declaring a setting once: its type, range, default and meaning, checked by pydantic."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from numbers import Real
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
)

from rllib_trpe.errors import InputError, make_unknown_name_error


def whole(value: Any) -> Any:
    """Turn a count written as `1e6` into an integer, and leave anything else as it is."""
    is_whole = isinstance(value, Real) and not isinstance(value, bool) and value % 1 == 0
    return int(value) if is_whole else value


def _in_order(pairs: tuple[tuple[int, float], ...]) -> tuple[tuple[int, float], ...]:
    steps = [step for step, _ in pairs]
    if len(steps) < 2 or steps[0] != 0 or steps != sorted(set(steps)):
        raise ValueError("a schedule needs two or more pairs, whose steps rise from 0")
    return pairs


Index = Annotated[int, Field(strict=True, ge=0), BeforeValidator(whole)]
Count = Annotated[int, Field(strict=True, ge=1), BeforeValidator(whole)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Fraction = Annotated[Number, Field(ge=0, le=1)]
Flag = Annotated[bool, Field(strict=True)]
Schedule = Annotated[tuple[tuple[Index, Number], ...], AfterValidator(_in_order)]
"""RLlib's form: pairs of an env step and a value, joined by straight lines."""
Rate = Positive | Annotated[tuple[tuple[Index, NonNegative], ...], AfterValidator(_in_order)]


def check(name: str, value: Any, kind: Any, where: str = "") -> Any:
    """`value` as the type `kind`, or an error about the setting `name` under the key `where`."""
    try:
        return _adapter(kind).validate_python(value)
    except ValidationError as failure:
        if isinstance(value, str) and value == "None":  # YAML reads Python's spelling as text.
            with suppress(ValidationError):
                return _adapter(kind).validate_python(None)
        # Where a setting has several forms, the one matched furthest says the most.
        error = max(failure.errors(), key=lambda e: (e["type"] == "value_error", len(e["loc"])))
    if get_origin(kind) is Literal:
        raise make_unknown_name_error(name, value, get_args(kind), where)
    reason = "An item is missing" if error["type"] == "missing" else error["msg"]
    reason = reason.removeprefix("Value error, ").removeprefix("Input ")
    place = f" under {where}" if where else ""
    raise InputError(f"{name!r}{place} cannot be {value!r}: {reason[0].lower()}{reason[1:]}.")


_adapter = cache(TypeAdapter)


class Settings(BaseModel):
    """A group of settings. Each field's docstring is its entry in the manual."""

    model_config = ConfigDict(frozen=True, defer_build=True, use_attribute_docstrings=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any], where: str = "") -> Self:
        """Check `values`, found under the key `where`, and fill in the defaults."""
        parsed = {}
        for name, value in values.items():
            if name not in cls.model_fields:
                raise make_unknown_name_error("setting", name, cls.model_fields, where)
            parsed[name] = check(name, value, cls.model_fields[name].rebuild_annotation(), where)
        for name, field in cls.model_fields.items():
            if field.is_required() and name not in parsed:
                raise InputError(f"{name!r} is missing{f' under {where}' if where else ''}.")
        return cls.model_construct(**parsed)
