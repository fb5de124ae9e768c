"""What the environments on a square grid share. Cells are (x, y), and masks are [x, y]."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rllib_trpe.objectives.pools import Mask

type Cells = NDArray[np.int64]
Metric = Literal["euclidean", "manhattan"]

MOVES = np.array([(0, -1), (0, 1), (-1, 0), (1, 0)])


def every_cell(size: int) -> Cells:
    """[x, y, 2]."""
    return np.moveaxis(np.indices((size, size)), 0, -1)


def near(size: int, places: Any, radius: float, metric: Metric = "euclidean") -> Mask:
    """The cells within `radius` of any of `places`."""
    offsets = every_cell(size)[:, :, None] - np.reshape(places, (-1, 2))
    distances = np.linalg.norm(offsets, ord=2 if metric == "euclidean" else 1, axis=-1)
    return np.any(distances <= radius, axis=-1)


class Switch(NamedTuple):
    area: Mask
    opens: Sequence[int]
    """Numbers of doors."""


class Rooms:
    """Agents among walls, and doors that are open only while an agent holds their switch.

    Only the first occupied switch acts. The rules are tabulated once, over *rows*: an agent's cell
    together with the switch that acts. So a step is a few look-ups.

    Args:
        walls: Doors included.
    """

    def __init__(self, walls: Mask, doors: Sequence[Mask], switches: Sequence[Switch]) -> None:
        size, self._switches = len(walls), switches
        self.walls, self._doors = walls & ~np.any(doors, axis=0), np.array(doors)
        ranked = [Switch(np.ones_like(walls), ()), *reversed(switches)]  # Higher ranks win.
        self._ranks = ranks = len(ranked)
        is_open = np.array([np.isin(range(len(doors)), switch.opens) for switch in ranked])
        self._rank = self.by_row(np.max([r * s.area for r, s in enumerate(ranked)], axis=0))

        x, y, rank = np.indices((size, size, ranks)).reshape(3, -1)
        self.observations = np.column_stack([x, y, is_open[rank]])
        """For each row: x, y, and whether each door is open."""
        shut = [self.walls | self._doors[~own].any(axis=0) for own in is_open]
        blocked = np.pad(shut, [(0, 0), (1, 1), (1, 1)], constant_values=True)
        cells = self.observations[:, None, :2]
        stays = blocked[rank[:, None], *np.moveaxis(cells + MOVES + 1, -1, 0)]
        self._moved = self._rows_of(np.where(stays[..., None], cells, cells + MOVES))

    def by_row(self, table: NDArray[Any]) -> NDArray[Any]:
        """From [x, y] to [rows]."""
        return table.repeat(self._ranks)

    def place(self, cells: Cells, episodes: int) -> None:
        """Put one agent on each of `cells`."""
        self._arrive(self._rows_of(cells)[:, None].repeat(episodes, axis=1))

    def move(self, actions: Any) -> None:
        """Against the doors as they stood. Then the doors follow."""
        self._arrive(self._moved[self.rows, actions])

    def seen(self) -> Cells:
        """[agents, episodes, 2 + doors]."""
        return self.observations.take(self.rows, axis=0)

    def picture(self, goal: Mask) -> tuple[dict[str, Mask], Cells]:
        """The first episode, as `draw_grid` takes it."""
        seen = self.seen()[:, 0]
        terrain = {
            "switch": np.any([switch.area for switch in self._switches], axis=0),
            "goal": goal,
            "door": self._doors[seen[0, 2:] == 0].any(axis=0),
            "wall": self.walls,
        }
        return terrain, seen[:, :2]

    def _arrive(self, rows: Cells) -> None:
        self.rows = rows + np.maximum.reduce(self._rank.take(rows))
        """[agents, episodes]."""

    def _rows_of(self, cells: Cells) -> Cells:
        """While no switch acts."""
        return self._ranks * (len(self.walls) * cells[..., 0] + cells[..., 1])


def two_rooms(size: int, door: range, switches: Mask) -> Rooms:
    """A wall down the middle, with one door at the y of `door`."""
    x, y = np.indices((size, size))
    return Rooms(x == size // 2, [(x == size // 2) & np.isin(y, door)], [Switch(switches, [0])])
