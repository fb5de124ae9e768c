"""Searches as files write them: `{grid_search: [...]}`, `{loguniform: [low, high]}` and so on."""

import copy
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from ray import tune
from ray.tune.search.sample import Domain
from ray.tune.search.variant_generator import assign_value, generate_variants, parse_spec_vars

from rllib_trpe.errors import InputError
from rllib_trpe.experiments.files import SEARCHES
from rllib_trpe.settings import Number, Positive, check

type Point = dict[tuple[Any, ...], Any]
"""A value for each searched setting, by its path."""

_Whole = Annotated[int, Field(strict=True)]
# Tune's function of each name takes the listed arguments.
_RANGES: dict[str, Any] = {
    "uniform": tuple[Number, Number],
    "loguniform": tuple[Positive, Positive],
    "quniform": tuple[Number, Number, Positive],
    "randint": tuple[_Whole, _Whole],
    "lograndint": tuple[_Whole, _Whole],
}


def is_search(value: Any) -> bool:
    return isinstance(value, Mapping) and len(value) == 1 and next(iter(value)) in SEARCHES


def with_domains(value: Any) -> Any:
    """`value` with Tune's objects in place of the ranges written in it."""
    if isinstance(value, list):
        return [with_domains(item) for item in value]
    if type(value) is not dict:
        return value
    if not is_search(value):
        if "grid_search" in value:
            raise InputError(f"a grid_search stands alone in its mapping, unlike in {value}.")
        return {key: with_domains(item) for key, item in value.items()}
    ((form, arguments),) = value.items()
    if form in _RANGES:
        low, high, *step = check(form, arguments, _RANGES[form])
        if not low < high or (form == "lograndint" and low < 1):
            raise InputError(f"{form} needs a rising range, not {arguments}.")
        try:
            return getattr(tune, form)(low, high, *step)
        except ValueError:
            raise InputError(
                f"{form} cannot be {arguments}: its bounds must be multiples of its step."
            ) from None
    if not isinstance(arguments, list) or not arguments:
        raise InputError(f"a {form} needs a list of values.")
    return tune.choice(arguments) if form == "choice" else value


def ranges_in(space: dict[str, Any]) -> dict[tuple[Any, ...], Domain]:
    return dict(parse_spec_vars(space)[1])


def has_grid(space: dict[str, Any]) -> bool:
    return bool(parse_spec_vars(space)[2])


def points(space: dict[str, Any], samples: int, seed: int) -> Iterator[tuple[int, Point]]:
    """The whole grid `samples` times, with new draws from the ranges, and each point's round."""
    rng = np.random.default_rng(seed)
    for sample in range(samples):
        for point, _ in generate_variants(space, random_state=rng):
            yield sample, {path: _plain(value) for path, value in point.items()}


def at_point(space: dict[str, Any], point: Point) -> dict[str, Any]:
    settings = copy.deepcopy(space)
    for path, value in point.items():
        assign_value(settings, path, copy.deepcopy(value))
    return settings


def path_name(path: tuple[Any, ...]) -> str:
    return "/".join(map(str, path))


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value
