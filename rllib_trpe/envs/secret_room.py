"""Two rooms, and a door between them that is open only while an agent holds a switch."""

from typing import Annotated, Any

import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from rllib_trpe.envs.batched import BatchedEnv, PerAgent, Step
from rllib_trpe.envs.drawing import draw_grid
from rllib_trpe.envs.grid import MOVES, Metric, near, two_rooms
from rllib_trpe.errors import InputError
from rllib_trpe.settings import Count, Index, NonNegative, Settings

SIZE = 10
WALL_X = SIZE // 2
DOOR_YS = range(4, 7)
GOAL_REWARD = 100.0

Coordinate = Annotated[Index, Field(lt=SIZE)]
Cell = tuple[Coordinate, Coordinate]
Goal = Annotated[Cell | None, BeforeValidator(lambda goal: (8, 8) if goal == "published" else goal)]


class SecretRoomOptions(Settings):
    horizon: Count = 50
    """Steps until an episode is truncated."""
    num_agents: Annotated[Count, Field(le=10_000)] | None = None
    """By default, one per cell of `starts`."""
    starts: Annotated[tuple[Cell, ...], Field(min_length=1)] = ((2, 2), (1, 1))
    """Where the agents start. Further agents take the same cells again, in turn."""
    switches: tuple[Cell, ...] = ((1, 8), (8, 1))
    """Cells that open the door."""
    switch_radius: NonNegative = 1.5
    """How near to a switch an agent must be."""
    goal: Goal = None
    """A cell, or `published` for (8, 8). Without one there is no reward."""
    goal_radius: NonNegative = 1.5
    """Each step, every agent gets 100 for each agent this near to the goal."""
    metric: Metric = "euclidean"
    """How both radii are measured."""


class SecretRoom(BatchedEnv):
    """An agent observes (x, y, door open). Its actions are y − 1, y + 1, x − 1 and x + 1."""

    state_features = (0, 1)

    def __init__(self, **options: Any) -> None:
        self.options = room = SecretRoomOptions.parse(options, "env_config")
        self.horizon = room.horizon
        self.agents = [f"agent_{index}" for index in range(room.num_agents or len(room.starts))]
        self.observation_spaces = {agent: MultiDiscrete([SIZE, SIZE, 2]) for agent in self.agents}
        self.action_spaces = {agent: Discrete(len(MOVES)) for agent in self.agents}

        switches = near(SIZE, room.switches, room.switch_radius, room.metric)
        self._rooms = two_rooms(SIZE, DOOR_YS, switches)
        self._goal = near(SIZE, room.goal or (), room.goal_radius, room.metric)
        self._payment = GOAL_REWARD * self._rooms.by_row(self._goal)
        self._starts = np.resize(room.starts, (len(self.agents), 2))
        self._rooms.place(self._starts, 1)

        if self._rooms.walls[*self._starts.T].any():
            raise InputError(f"'starts' under env_config has a cell in the wall at x = {WALL_X}.")
        if room.goal and not (self._goal & ~self._rooms.walls).any():
            raise InputError(f"'goal' under env_config, {room.goal}, lies inside the wall.")

    def reset(self, episodes: int, rng: np.random.Generator) -> PerAgent:
        self._no_rewards = np.zeros((len(self.agents), episodes))
        self._rooms.place(self._starts, episodes)
        return self._rooms.seen()

    def step(self, actions: PerAgent) -> Step:
        rooms, rewards = self._rooms, self._no_rewards
        rooms.move(actions)
        if self.options.goal:
            rewards = rewards + self._payment.take(rooms.rows).sum(axis=0)
        return Step(rooms.seen(), rewards)

    def render(self) -> NDArray[np.uint8]:
        return draw_grid(*self._rooms.picture(self._goal))
