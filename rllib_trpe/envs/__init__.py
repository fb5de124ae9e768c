"""The built-in environments, and the batched interface that they share with users' own."""

from collections.abc import Callable
from typing import Any

from rllib_trpe import games
from rllib_trpe.envs.batched import BatchedEnv, Step
from rllib_trpe.envs.hard_tasks import PassRoom, PushBox, ThreeRooms
from rllib_trpe.envs.parallel import BatchOfOne
from rllib_trpe.envs.reacher import Reacher
from rllib_trpe.envs.secret_room import SecretRoom
from rllib_trpe.envs.tabular import MarkovGameEnv, TeamGameEnv
from rllib_trpe.errors import make_unknown_name_error
from rllib_trpe.settings import Settings

__all__ = [
    "BUILT_IN",
    "BatchOfOne",
    "BatchedEnv",
    "MarkovGameEnv",
    "Reacher",
    "SecretRoom",
    "Step",
    "TeamGameEnv",
    "parallel_env",
]


def _fixed(game: Callable[[], games.MarkovGame]) -> Callable[..., BatchedEnv]:
    def make(**options: Any) -> BatchedEnv:
        Settings.parse(options, "env_config")  # There are none.
        return MarkovGameEnv(game())

    return make


BUILT_IN: dict[str, Callable[..., BatchedEnv]] = {
    "secret_room": SecretRoom,
    "reacher": Reacher,
    "pass_room": PassRoom,
    "three_rooms": ThreeRooms,
    "push_box": PushBox,
    "mvi_game": _fixed(games.mvi_game),
    "spiral_game": _fixed(games.spiral_game),
    "matching_pennies": _fixed(games.matching_pennies),
    "soccer": _fixed(games.soccer),
    "random_game": lambda **options: MarkovGameEnv(games.random_game(**options)),
}


def parallel_env(name: str, render_mode: str | None = None, **options: object) -> BatchOfOne:
    """A built-in environment as a PettingZoo `ParallelEnv`."""
    if name not in BUILT_IN:
        raise make_unknown_name_error("environment", name, BUILT_IN)
    return BatchOfOne(BUILT_IN[name](**options), render_mode)
