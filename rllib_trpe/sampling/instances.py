"""The instances of a user's environment that one runner steps, one per running episode."""

import logging
from collections.abc import Callable
from typing import Any, NamedTuple

from pettingzoo import ParallelEnv

from rllib_trpe.errors import InputError, format_exception

DEFAULT_MAX_INSTANCES = 64

_logger = logging.getLogger("ray.rllib_trpe")


class EnvInstance(NamedTuple):
    user_env: Any
    """What the user's creator returned."""
    parallel_env: ParallelEnv
    """The same behind PettingZoo's parallel API, with any wrappers."""


class EnvInstances:
    """Creates instances on demand, and runs several only if they are shown to be independent.

    Args:
        create: Takes the instance's `vector_index`.
        max_count: The user's `num_envs_per_env_runner`.
    """

    def __init__(
        self, first: EnvInstance, create: Callable[[int], EnvInstance], max_count: int | None
    ) -> None:
        self.instances, self._create = [first], create
        self.max_count, self._is_count_explicit = (
            max_count or DEFAULT_MAX_INSTANCES,
            bool(max_count),
        )
        self.limit_notice: str | None = None
        """Why fewer episodes run at once than were asked for."""

    def reserve(
        self, count: int, are_isolated: Callable[[EnvInstance, EnvInstance], bool | None]
    ) -> int:
        """Create up to `count` instances, and return how many of them may run at once."""
        while (index := len(self.instances)) < min(count, self.max_count):
            try:
                instance = self._create(index)
            except InputError as error:
                self._limit(
                    index, f"creating another raised {format_exception(error.__cause__ or error)}"
                )
                break
            is_repeated = any(instance.user_env is other.user_env for other in self.instances)
            # One that is not used stays open too: closing it could close what it shares.
            self.instances += [] if is_repeated else [instance]
            if is_repeated:
                self._limit(index, "its creator returned the same object again")
            elif index == 1:
                self._require_isolation(are_isolated)
        return min(count, self.max_count)

    def close(self) -> None:
        for instance in self.instances:
            instance.parallel_env.close()

    def _require_isolation(
        self, are_isolated: Callable[[EnvInstance, EnvInstance], bool | None]
    ) -> None:
        try:
            verdict = are_isolated(*self.instances)
        except InputError as error:  # If this has another cause, training will report it.
            self._limit(1, f"two that were stepped in turn failed at {error}")
            return
        if verdict is False:
            self._limit(1, "stepping one changes another")
        elif verdict is None and not self._is_count_explicit:
            self._limit(
                1,
                "reset(seed=...) and the actions do not determine an episode, so instances cannot "
                "be shown to be independent. If they are, set 'num_envs_per_env_runner'",
            )

    def _limit(self, count: int, reason: str) -> None:
        self.max_count = count
        instances = "one instance" if count == 1 else f"{count} instances"
        self.limit_notice = (
            f"Each runner steps {instances} of the environment: {reason.rstrip('.')}."
        )
        _logger.info(self.limit_notice)
