"""The expected team return of one epoch's policies, estimated from its batch."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from rllib_trpe.sampling.episodes import Episodes

LAST_EPOCH = "last_epoch"
_STANDARD_ERROR_COUNT = 3


class ReturnEstimate(NamedTuple):
    """The fields are named as they are in a result."""

    episode_return_mean: float
    episode_return_stderr: float

    @classmethod
    def from_batch(cls, episodes: Episodes) -> Self:
        returns = episodes.rewards.sum(axis=(0, 2))
        stderr = returns.std() / math.sqrt(max(len(returns) - 1, 1))
        return cls(float(returns.mean()), float(stderr))

    @classmethod
    def from_result(cls, flat_result: Mapping[str, Any], prefix: str) -> Self | None:
        """Return the estimate that `flat_result` holds under `prefix`, if it has one."""
        values = [flat_result.get(f"{prefix}/{name}") for name in cls._fields]
        return None if None in values else cls._make(values)

    @property
    def lower_bound(self) -> float:
        return self.episode_return_mean - _STANDARD_ERROR_COUNT * self.episode_return_stderr

    @property
    def upper_bound(self) -> float:
        return self.episode_return_mean + _STANDARD_ERROR_COUNT * self.episode_return_stderr
