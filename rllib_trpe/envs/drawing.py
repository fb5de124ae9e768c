"""Pictures of the built-in environments."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

_CELL_PIXELS = 32
_ARM_PIXELS, _ARM_METRES = 320, 0.56
_FLOOR = (246, 244, 238)
_GRID_LINE = (222, 220, 214)
_TERRAIN = {
    "switch": (250, 224, 150),
    "goal": (165, 220, 170),
    "door": (176, 120, 72),
    "wall": (60, 62, 70),
}
_AGENTS = ((0, 114, 178), (213, 94, 0), (0, 158, 115), (204, 121, 167), (86, 180, 233))


def draw_grid(
    terrain: dict[str, NDArray[np.bool_]], agents: NDArray[np.int64]
) -> NDArray[np.uint8]:
    """An RGB image with (0, 0) at the top left.

    Args:
        terrain: Masks [x, y] by kind. Later ones are drawn over earlier ones.
        agents: Their cells, [agents, 2]. Each is a smaller disc than the one before, so that
            agents on one cell all show.
    """
    width, height = next(iter(terrain.values())).shape
    cells = np.full((height, width, 3), _FLOOR, np.uint8)
    for kind, mask in terrain.items():
        cells[mask.T] = _TERRAIN[kind]
    image = cells.repeat(_CELL_PIXELS, axis=0).repeat(_CELL_PIXELS, axis=1)
    image[::_CELL_PIXELS] = image[:, ::_CELL_PIXELS] = _GRID_LINE

    y, x = (np.indices(image.shape[:2]) + 0.5) / _CELL_PIXELS - 0.5
    radii = np.linspace(0.42, 0.26, len(agents))
    for index, (agent_x, agent_y) in enumerate(agents):
        image[np.hypot(x - agent_x, y - agent_y) <= radii[index]] = _AGENTS[index % len(_AGENTS)]
    return image


def draw_arm(
    joints: NDArray[np.float64], goal: tuple[float, float] | None, goal_radius: float
) -> NDArray[np.uint8]:
    """An RGB image from above, with each link in its agent's colour.

    Args:
        joints: From the base to the fingertip, in metres, [links + 1, 2].
    """
    image = Image.new("RGB", (_ARM_PIXELS, _ARM_PIXELS), _FLOOR)
    draw, scale = ImageDraw.Draw(image), _ARM_PIXELS / _ARM_METRES
    *points, target = (
        np.vstack([joints, goal or (0, 0)]) * (scale, -scale) + _ARM_PIXELS / 2
    ).tolist()
    if goal:
        draw.circle(target, goal_radius * scale, _TERRAIN["goal"])
    for link, colour in zip(pairwise(points), _AGENTS, strict=False):
        draw.line([*link[0], *link[1]], colour, width=10)
    for point in points:
        draw.circle(point, 7, _TERRAIN["wall"])
    return np.array(image)
