"""Three tasks in which two agents find nothing unless they cooperate.

They are from Liu, Jain, Yeh and Schwing, *Cooperative Exploration for Multi-Agent Deep
Reinforcement Learning*.
"""

from abc import abstractmethod
from typing import Any, ClassVar, Literal

import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete
from numpy.typing import NDArray

from rllib_trpe.envs.batched import BatchedEnv, PerAgent, Step
from rllib_trpe.envs.drawing import draw_grid
from rllib_trpe.envs.grid import MOVES, Cells, Rooms, Switch, every_cell, near, two_rooms
from rllib_trpe.errors import InputError
from rllib_trpe.objectives.pools import Mask
from rllib_trpe.settings import Count, Index, NonNegative, Settings


class HardTaskOptions(Settings):
    horizon: Count = 300
    """Steps until an episode is truncated."""
    goal: tuple[Index, Index] | Literal["published"] | None = None
    """`published`, or a cell that both agents, or in `push_box` the box's centre, must reach.
    Success pays each agent 1 and ends the episode. Without a goal there is neither."""
    goal_radius: NonNegative | None = None
    """How near to that cell they must be. By default 4.5 in `pass_room`, and else 1.5."""


class HardTask(BatchedEnv):
    """Both agents observe the whole state, which starts with both their cells."""

    agents = ("agent_0", "agent_1")
    size: ClassVar[int]
    starts: ClassVar[Cells]
    radius: ClassVar[float] = 1.5

    def __init__(
        self, rest: list[int], free: Mask, published: Mask, options: dict[str, Any]
    ) -> None:
        """`rest` are the sizes of the other components. A goal needs a cell that is `free`."""
        self.options = task = HardTaskOptions.parse(options, "env_config")
        self.horizon = task.horizon
        self.state_features = {"agent_0": (0, 1), "agent_1": (2, 3)}
        self.observation_spaces = dict.fromkeys(self.agents, MultiDiscrete([self.size] * 4 + rest))
        self.action_spaces = dict.fromkeys(self.agents, Discrete(len(MOVES)))
        radius = self.radius if task.goal_radius is None else task.goal_radius
        self.goal = (
            published if task.goal == "published" else near(self.size, task.goal or (), radius)
        )
        if task.goal and not (self.goal & free).any():
            raise InputError(f"'goal' under env_config, {task.goal}, cannot be reached.")

    @abstractmethod
    def move(self, actions: PerAgent) -> None: ...

    @abstractmethod
    def has_succeeded(self) -> Mask: ...

    def step(self, actions: PerAgent) -> Step:
        self.move(actions)
        seen = np.array([self.state()] * 2)
        if not self.options.goal:
            return Step(seen, np.zeros(seen.shape[:2]))
        succeeded = self.has_succeeded()
        return Step(seen, np.array([succeeded] * 2, float), succeeded)


class _AmongRooms(HardTask):
    def __init__(self, rooms: Rooms, published: Mask, options: dict[str, Any]) -> None:
        super().__init__([2] * (rooms.observations.shape[1] - 2), ~rooms.walls, published, options)
        self._rooms, self._on_goal = rooms, rooms.by_row(self.goal)

    def reset(self, episodes: int, rng: np.random.Generator) -> PerAgent:
        self._rooms.place(self.starts, episodes)
        return np.array([self.state()] * 2)

    def move(self, actions: PerAgent) -> None:
        self._rooms.move(actions)

    def has_succeeded(self) -> Mask:
        return np.logical_and(*self._on_goal.take(self._rooms.rows))

    def state(self) -> Cells:
        first, second = self._rooms.seen()
        return np.concatenate([first[:, :2], second], axis=1)

    def render(self) -> NDArray[np.uint8]:
        return draw_grid(*self._rooms.picture(self.goal))


class PassRoom(_AmongRooms):
    """One agent holds the door for the other, who then holds it from the far side."""

    size, starts, radius = 30, np.array([(4, 4), (3, 3)]), 4.5

    def __init__(self, **options: Any) -> None:
        rooms = two_rooms(self.size, range(12, 19), near(self.size, [(3, 24), (24, 3)], 4.5))
        super().__init__(rooms, every_cell(self.size)[..., 0] >= 16, options)


class ThreeRooms(_AmongRooms):
    """A hall with a switch for all doors, and three rooms with a switch each for their own."""

    size, starts = 25, np.array([(3, 3), (2, 2)])

    def __init__(self, **options: Any) -> None:
        x, y = np.indices((self.size, self.size))
        walls = (x == 12) | ((x >= 12) & np.isin(y, [8, 16]))
        doors = [(x == 12) & (abs(y - middle) <= 1) for middle in (4, 12, 20)]
        opened = {(5, 20): [0, 1, 2], (20, 4): [0], (20, 12): [1], (20, 20): [2]}
        switches = [Switch(near(self.size, cell, 1.5), own) for cell, own in opened.items()]
        super().__init__(Rooms(walls, doors, switches), (x >= 14) & (y <= 9), options)


class PushBox(HardTask):
    """A 3×3 box that moves only when both agents push the same side.

    The state ends with its centre.
    """

    size, starts = 15, np.array([(11, 11), (9, 9)])

    def __init__(self, **options: Any) -> None:
        # How far each cell is from the middle. The box's centre gets to 6, at a border.
        ring = np.abs(every_cell(self.size) - 7).max(axis=-1)
        super().__init__([self.size] * 2, ring <= 6, ring == 6, options)

    def reset(self, episodes: int, rng: np.random.Generator) -> PerAgent:
        self._cells = self.starts[:, None].repeat(episodes, axis=1)
        self._box = np.full((episodes, 2), 7)
        return np.array([self.state()] * 2)

    def move(self, actions: PerAgent) -> None:
        moves = MOVES[np.asarray(actions)]
        targets = self._cells + moves
        is_blocked = self._in_box(targets)
        if (pushes := is_blocked[0] & is_blocked[1] & (actions[0] == actions[1])).any():
            self._box = (self._box + moves[0] * pushes[:, None]).clip(1, self.size - 2)
            is_blocked = self._in_box(targets)
        # A move changes one coordinate by one, so to clip it is to refuse it.
        targets = np.minimum(np.maximum(targets, 0), self.size - 1)
        self._cells = np.where(is_blocked[..., None], self._cells, targets)

    def has_succeeded(self) -> Mask:
        return self.goal[*self._box.T]

    def state(self) -> Cells:
        return np.concatenate([*self._cells, self._box], axis=1)

    def render(self) -> NDArray[np.uint8]:
        box = np.abs(every_cell(self.size) - self._box[0]).max(axis=-1) <= 1
        return draw_grid({"goal": self.goal, "door": box}, self._cells[:, 0])

    def _in_box(self, cells: Cells) -> Mask:
        is_near = np.abs(cells - self._box) <= 1
        return is_near[..., 0] & is_near[..., 1]
