"""A Gymnasium space as a flat list of numbers, which is how policies and entropies see it."""

import math
from collections.abc import Iterator, Mapping
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from numpy.typing import NDArray

from rllib_trpe.errors import InputError, format_exception

MASK = "action_mask"

# Wider bounds, such as the largest float, only mean "no bound".
_WIDEST_RANGE = 1e6
_LARGEST = float(np.finfo(np.float32).max)


class WithInfoMask(Dict):
    """The space of an agent whose action mask arrives in `info`, beside its observation."""

    @classmethod
    def of(cls, space: Space[Any], mask: Any) -> WithInfoMask:
        return cls({"observation": space, MASK: MultiBinary(np.hstack(mask).size)})


class Layout:
    """The components of a space in Gymnasium's order, except that an action mask comes last.

    In arrays, a value of a plain space keeps its shape, and one of a Dict or a Tuple is flat.
    """

    def __init__(self, space: Space[Any]) -> None:
        self.space = space
        self._leaves = sorted(_leaves(space), key=lambda leaf: leaf[0][:1] == (MASK,))
        bounds = [_bounds(leaf) for _, leaf in self._leaves]
        if not sum(len(low) for low, _ in bounds):
            raise InputError(f"the space {space} is empty.")
        self.low, self.high = np.concatenate(bounds, axis=1)
        """Inclusive."""
        self.size = len(self.low)
        self._sizes = sizes = [len(low) for low, _ in bounds]
        dtypes = [np.dtype(leaf.dtype) for _, leaf in self._leaves]
        self.discrete = np.repeat([dtype.kind != "f" for dtype in dtypes], sizes)
        self.bounded = self.high / 2 - self.low / 2 < _WIDEST_RANGE / 2
        self.plain = [leaf for path, leaf in self._leaves if path[:1] != (MASK,)]
        self.masks = [leaf for _, leaf in self._leaves[len(self.plain) :]]
        """With `plain` before them, the spaces inside that hold no others."""
        self.mask_size = sum(sizes[len(self.plain) :])
        self.shape: tuple[int, ...] = (self.size,) if space.shape is None else space.shape
        self.all_discrete = bool(self.discrete.all())
        self.dtype = np.dtype(int) if self.all_discrete else np.result_type(np.float32, *dtypes)
        self._allowed = np.where(self.discrete, [self.low, self.high], [[-_LARGEST], [_LARGEST]])

    def flatten(self, value: Any, info: Mapping[str, Any] | None = None) -> NDArray[np.float64]:
        """One value of the space, as [size]."""
        try:
            if isinstance(self.space, WithInfoMask):
                mask = (info or {}).get(MASK)
                mask = np.ones(self.mask_size) if mask is None else np.hstack(mask)
                value = {"observation": value, MASK: mask}
            parts = []
            for path, leaf in self._leaves:
                part = np.array(reduce(getitem, path, value), float)
                if part.shape != leaf.shape and _long(part.shape) != _long(leaf.shape or ()):
                    raise InputError(f"observed the shape {part.shape}, not {leaf}.")
                parts.append(part.ravel())
        except InputError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"observed something that is not in {self.space} ({format_exception(error)})."
            ) from None
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def unflatten(self, flat: NDArray[Any]) -> Any:
        """One observation as the environment gave it."""
        if self.space.shape is not None:
            return flat.reshape(self.shape).astype(self.space.dtype)[()]
        parts = np.split(flat.ravel(), np.cumsum(self._sizes[:-1], dtype=int))
        values = {
            path: part.reshape(leaf.shape or ()).astype(leaf.dtype)[()]
            for (path, leaf), part in zip(self._leaves, parts, strict=True)
        }

        def build(space: Space[Any], path: tuple[Any, ...]) -> Any:
            if isinstance(space, Dict):
                return {key: build(part, (*path, key)) for key, part in space.items()}
            if isinstance(space, Tuple):
                return tuple(build(part, (*path, index)) for index, part in enumerate(space))
            return values[path]

        whole = build(self.space, ())
        return whole["observation"] if isinstance(self.space, WithInfoMask) else whole

    def checked(self, observations: Any) -> NDArray[Any]:
        """A copy, [count, *shape], unless a network would turn them into nonsense without a word.

        A real number may pass its bounds, as it does in many environments.
        """
        flat = np.reshape(observations, (len(observations), -1))
        if flat.shape[1] != self.size:
            raise InputError(f"observed the shape {np.shape(observations)[1:]}, not {self.space}.")
        valid = (self._allowed[0] <= flat) & (flat <= self._allowed[1])
        if self.discrete.any():
            valid &= ~self.discrete | (np.floor(flat) == flat)
        if not valid.all():
            row, index = np.argwhere(~valid)[0]
            value, low, high = flat[row, index], self.low[index], self.high[index]
            fault = f"one of {low:g} to {high:g}" if self.discrete[index] else "finite"
            raise InputError(f"observed {value:g} as component {index}, which is not {fault}.")
        return flat.astype(self.dtype).reshape(len(flat), *self.shape)


def _leaves(
    space: Space[Any], path: tuple[Any, ...] = ()
) -> Iterator[tuple[tuple[Any, ...], Space[Any]]]:
    """The plain spaces inside `space`, each with the keys that lead to it."""
    if isinstance(space, Dict | Tuple):
        for key, part in space.items() if isinstance(space, Dict) else enumerate(space):
            yield from _leaves(part, (*path, key))
    else:
        yield path, space


def _bounds(space: Space[Any]) -> NDArray[np.float64]:
    """[2, components]."""
    bounds: Any
    if isinstance(space, Discrete):
        bounds = int(space.start), int(space.start) + int(space.n) - 1
    elif isinstance(space, MultiDiscrete):
        bounds = space.start, space.start.astype(float) + space.nvec - 1
    elif isinstance(space, MultiBinary):
        bounds = np.zeros(space.shape), np.ones(space.shape)
    elif isinstance(space, Box) and _is_image(space):
        raise InputError(f"{space} is an image, and images are not supported.")
    elif isinstance(space, Box):
        bounds = space.low, space.high
    else:
        raise InputError(
            f"the space {space} is not supported. Use Discrete, MultiDiscrete, MultiBinary, Box, "
            "Dict or Tuple."
        )
    return np.array(bounds, float).reshape(2, -1)


def _is_image(space: Box) -> bool:
    axes, size = len(_long(space.shape)), math.prod(space.shape)
    has_pixels = space.dtype == np.uint8 and (space.high == 255).all() and len(space.shape) > 2
    return axes > 1 and size >= (48 if has_pixels else 3072)


def _long(shape: tuple[int, ...]) -> list[int]:
    return [length for length in shape if length != 1]
