"""From raw observations to what the network sees."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rllib_trpe.policies.architecture import Encoding
from rllib_trpe.spaces import Layout

_MOST_ONE_HOT_VALUES = 256
# Up to here, evaluating a network on every observation costs less than an episode of single steps.
_MOST_TABLE_ROWS = 4096


class Encoder(nn.Module):
    """One-hot for small discrete components, [−1, 1] for other bounded ones, asinh for the rest.

    An action mask stays as it is, and last.
    """

    like: Tensor
    """Empty. It follows the network to its device and precision."""

    def __init__(self, layout: Layout, encoding: Encoding) -> None:
        super().__init__()
        features: list[tuple[int, float, float, bool, bool]] = []
        for index, (low, high) in enumerate(zip(layout.low, layout.high, strict=True)):
            if encoding == "raw" or index >= layout.size - layout.mask_size:
                features.append((index, 0.0, 1.0, False, False))
            elif not layout.bounded[index] or low == high:
                features.append((index, 0.0, 1.0, False, True))
            else:
                if is_small := layout.discrete[index] and high - low < _MOST_ONE_HOT_VALUES:
                    features += [(index, v, 1.0, True, False) for v in np.arange(low, high + 1)]
                if encoding == "ordered" or not is_small:
                    features.append((index, (low + high) / 2, 2 / (high - low), False, False))

        self.size, self._components = len(features), layout.size
        source, centre, scale, is_indicator, is_unbounded = map(
            np.array, zip(*features, strict=True)
        )
        self._source, self._centre, self._scale = source, np.float32(centre), np.float32(scale)
        self._is_indicator = is_indicator if is_indicator.any() else None
        self._unbounded = np.flatnonzero(is_unbounded)
        self.register_buffer("like", torch.zeros(0), persistent=False)

    def forward(self, observations: Tensor | NDArray[Any]) -> Tensor:
        """[observations, ...] to [observations, size]. In NumPy, whose calls cost far less."""
        raw = observations.numpy(force=True) if isinstance(observations, Tensor) else observations
        raw = np.asarray(raw, np.float32).reshape(-1, self._components)
        features = raw.take(self._source, axis=1)
        features -= self._centre
        features *= self._scale
        if self._is_indicator is not None:
            features = np.where(self._is_indicator, features == 0, features)
        if len(self._unbounded):
            features[:, self._unbounded] = np.arcsinh(features[:, self._unbounded])
        return torch.from_numpy(features).to(self.like)


class ObservationTable:
    """Every observation of a small discrete space, numbered."""

    def __init__(self, low: NDArray[np.int64], sizes: list[int], shape: tuple[int, ...]) -> None:
        self._strides = np.array([math.prod(sizes[index + 1 :]) for index in range(len(sizes))])
        self.observations = np.arange(math.prod(sizes))[:, None] // self._strides % sizes + low
        self._first = int(low @ self._strides)
        self._axes = len(shape)

    @classmethod
    def of(cls, layout: Layout) -> ObservationTable | None:
        """The table of a space, or None if it has too many observations."""
        if not (layout.all_discrete and layout.bounded.all()):
            return None
        sizes = layout.high - layout.low + 1
        if np.log(sizes).sum() > math.log(_MOST_TABLE_ROWS + 0.5):
            return None
        return cls(layout.low.astype(np.int64), sizes.astype(int).tolist(), layout.shape)

    def rows(self, observations: NDArray[Any]) -> NDArray[np.int64]:
        """The number of each observation; the leading axes stay."""
        if self._axes != 1:
            leading = observations.shape[: observations.ndim - self._axes]
            observations = observations.reshape(*leading, -1)
        rows = observations @ self._strides
        return rows - self._first if self._first else rows
