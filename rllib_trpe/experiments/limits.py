"""The limits that an experiment is checked against before Ray and torch are imported."""

import math
import os
from collections.abc import Iterator, Mapping
from typing import Any

from rllib_trpe.errors import InputError
from rllib_trpe.experiments.files import Experiment
from rllib_trpe.policies.architecture import Architecture
from rllib_trpe.settings import check

MAX_TRIAL_COUNT = 10_000
_MIN_BYTES_PER_STEP = 200


def validate_limits(experiment: Experiment) -> None:
    """Reject a search, a network or a batch that is too large whatever the environment."""
    config = experiment.config
    trial_count = experiment.num_samples * _count_grid_points([config, experiment.env])
    if trial_count > MAX_TRIAL_COUNT:
        raise InputError(
            f"the search has {trial_count:,} trials. At most {MAX_TRIAL_COUNT:,} can be run."
        )
    for model_config in _list_options(config.get("model_config")):
        for name in "fcnet_hiddens", "lstm_cell_size":
            setting = model_config.get(name) if isinstance(model_config, Mapping) else None
            for value in filter(_is_numeric, _list_options(setting)):
                check(
                    name,
                    value,
                    Architecture.model_fields[name].rebuild_annotation(),
                    "model_config",
                )
    episode_count, horizon = (
        max((v for v in _list_options(config.get(name)) if isinstance(v, int | float)), default=1)
        for name in ("episodes_per_epoch", "horizon")
    )
    needed = episode_count * horizon * _MIN_BYTES_PER_STEP
    if needed > (total := os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")):
        raise InputError(
            f"with 'episodes_per_epoch' {episode_count:,} and a 'horizon' of {horizon:,} or more, "
            f"a batch needs over {needed / 1e9:,.1f} GB, and this machine has "
            f"{total / 1e9:,.1f} GB."
        )


def _count_grid_points(value: Any) -> int:
    if isinstance(value, Mapping):
        if isinstance(grid := value.get("grid_search"), list):
            return sum(map(_count_grid_points, grid))
        value = list(value.values())
    return math.prod(map(_count_grid_points, value)) if isinstance(value, list) else 1


def _list_options(value: Any) -> Iterator[Any]:
    """Yield `value`, or each value of a `grid_search` or a `choice` that stands in for it."""
    options = value.get("grid_search", value.get("choice")) if isinstance(value, Mapping) else None
    yield from options if isinstance(options, list) else [value]


def _is_numeric(value: Any) -> bool:
    return all(isinstance(item, int) for item in (value if isinstance(value, list) else [value]))
