"""Action distributions: NumPy to draw from them, torch to learn them.

The network's outputs follow RLlib's layout, so stock PPO reads them as the same distribution.
"""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from numpy.typing import NDArray
from torch import Tensor

from rllib_trpe.errors import InputError
from rllib_trpe.spaces import Layout

type Array = NDArray[Any]

_MOST_LOGITS = 65_536
_MAX_ACTION_BOUND = 1e18  # Larger ones, such as the largest float, only mean "no bound".


class Distribution(ABC):
    """A family of distributions over one action space. A member is a row of `parameters`."""

    size: int
    """How many numbers the network's last layer gives."""
    drawn_space: Space[Any]
    """What `draw` gives, and so what RLlib's algorithms choose from."""

    @cached_property
    def idle(self) -> Array:
        """Some drawn action, for where any will do."""
        return np.zeros(self.drawn_space.shape or (), int)

    @abstractmethod
    def parameters(self, outputs: Tensor) -> Tensor:
        """The network's outputs, in the form that the other methods take."""

    @abstractmethod
    def entropy(self, parameters: Tensor) -> Tensor:
        """Per row, in nats."""

    @abstractmethod
    def randomness(self, entropy: float, untrained_entropy: float) -> float:
        """How much of an untrained policy's randomness is left: 1 at first, 0 if deterministic."""

    @abstractmethod
    def kl(self, parameters: Tensor, other: Tensor) -> Tensor:
        """KL(parameters ‖ other) per row."""

    @abstractmethod
    def information(self, parameters: Tensor) -> Tensor:
        """The Fisher information of each parameter. In this form the matrix is diagonal."""

    @abstractmethod
    def choices(self, rows: Array, actions: Array) -> tuple[Array, Array]:
        """What `log_probabilities` needs to know of the steps, and each step's place in its result.

        Args:
            rows: Each step's row of the parameters, [steps].
            actions: [steps, ...].
        """

    @abstractmethod
    def log_probabilities(self, parameters: Tensor, choices: Tensor) -> Tensor:
        """Of each distinct pair of a row and an action, flat."""

    @abstractmethod
    def noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """The randomness that `draw` needs for `shape` actions."""

    @abstractmethod
    def sampling_form(self, parameters: Tensor) -> Array:
        """The parameters as `draw` takes them."""

    @abstractmethod
    def draw(self, form: Array, noise: Array) -> Array:
        """One action per row."""

    @abstractmethod
    def mode(self, parameters: Tensor) -> Array:
        """The likeliest action per row."""

    @abstractmethod
    def for_env(self, actions: Array) -> Array:
        """Drawn actions as the environment takes them. The leading axes stay."""


class Categorical(Distribution):
    """Parameters are log-probabilities."""

    def __init__(self, layout: Layout) -> None:
        self.sizes = (layout.high - layout.low + 1).astype(int).tolist()
        self.size, self._layout = sum(self.sizes), layout
        self.drawn_space = Discrete(self.size)
        self._start = layout.low.astype(int).reshape(layout.shape)
        self._is_as_drawn = not self._start.any() and layout.space.dtype == np.int64

    def parameters(self, outputs: Tensor) -> Tensor:
        return outputs.log_softmax(-1)

    def entropy(self, parameters: Tensor) -> Tensor:
        return -torch.linalg.vecdot(parameters.exp(), parameters)

    def randomness(self, entropy: float, untrained_entropy: float) -> float:
        return entropy / untrained_entropy if untrained_entropy > 0 else 1.0

    def kl(self, parameters: Tensor, other: Tensor) -> Tensor:
        return torch.linalg.vecdot(parameters.exp(), parameters - other)

    def information(self, parameters: Tensor) -> Tensor:
        return parameters.exp()

    def choices(self, rows: Array, actions: Array) -> tuple[Array, Array]:
        return np.empty(0), rows * self.size + actions

    def log_probabilities(self, parameters: Tensor, choices: Tensor) -> Tensor:
        return parameters.view(-1)

    def noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.random((*shape, 1))

    def sampling_form(self, parameters: Tensor) -> Array:
        cumulative = parameters.exp().numpy(force=True).cumsum(axis=-1, dtype=np.float64)
        return cumulative / cumulative[:, -1:]

    def draw(self, form: Array, noise: Array) -> Array:
        return (form > noise).argmax(axis=-1)

    def mode(self, parameters: Tensor) -> Array:
        return parameters.argmax(-1).numpy(force=True)

    def for_env(self, actions: Array) -> Array:
        if self._is_as_drawn:
            return actions
        return (actions + self._start).astype(self._layout.space.dtype)


class MultiCategorical(Categorical):
    """Independent choices. Parameters are their log-probabilities, one choice after another."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.drawn_space = MultiDiscrete(self.sizes)
        self._firsts = np.cumsum([0, *self.sizes[:-1]])

    def parameters(self, outputs: Tensor) -> Tensor:
        return torch.cat([part.log_softmax(-1) for part in outputs.split(self.sizes, -1)], -1)

    def choices(self, rows: Array, actions: Array) -> tuple[Array, Array]:
        return rows[:, None] * self.size + self._firsts + actions, np.arange(len(rows))

    def log_probabilities(self, parameters: Tensor, choices: Tensor) -> Tensor:
        # Not `take`, whose gradient a GPU cannot add up in a fixed order.
        return parameters.view(-1).index_select(0, choices.ravel()).view_as(choices).sum(-1)

    def noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return super().noise(rng, (*shape, len(self.sizes)))

    def sampling_form(self, parameters: Tensor) -> Array:
        form = np.ones((len(parameters), len(self.sizes), max(self.sizes)))
        for index, part in enumerate(parameters.split(self.sizes, -1)):
            form[:, index, : part.shape[1]] = super().sampling_form(part)
        return form

    def mode(self, parameters: Tensor) -> Array:
        parts = parameters.split(self.sizes, -1)
        return torch.stack([part.argmax(-1) for part in parts], -1).numpy(force=True)

    def for_env(self, actions: Array) -> Array:
        return super().for_env(actions.reshape(*actions.shape[:-1], *self._layout.shape))


class Gaussian(Distribution):
    """Parameters are the means, then the log standard deviations.

    As in RLlib, [−1, 1] stands for the whole of a bounded range. What passes a bound is clipped.
    With one bound, an action a becomes low + softplus(a), or high − softplus(−a).
    """

    def __init__(self, layout: Layout) -> None:
        self.size, self._layout = layout.size, layout
        reach = 1.0 if layout.bounded.all() else np.inf
        self.drawn_space = Box(-reach, reach, (self.size,))
        self._has_bounds = np.abs([layout.low, layout.high]) < _MAX_ACTION_BOUND
        self.has_wide_ranges = bool((self._has_bounds.any(axis=0) & ~layout.bounded).any())
        """Whether a component has one bound, or two that lie 10⁶ or more apart."""
        self.set_wide_range_scaling(True)

    def set_wide_range_scaling(self, is_enabled: bool) -> None:
        """Policies that version 0.1.0 trained need it off: it only clipped to wide ranges."""
        layout = self._layout
        has_low, has_high = self._has_bounds if is_enabled else (layout.bounded, layout.bounded)
        low, high = np.where(has_low & has_high, [layout.low, layout.high], [[-1], [1]])
        self._centre, self._radius = (low + high) / 2, (high - low) / 2
        self._one_sided = np.flatnonzero(has_low != has_high)
        self._inward_sign = np.where(has_low, 1.0, -1.0)[self._one_sided]
        self._single_bound = np.where(has_low, layout.low, layout.high)[self._one_sided]

    def parameters(self, outputs: Tensor) -> Tensor:
        return outputs

    def entropy(self, parameters: Tensor) -> Tensor:
        return (parameters[:, self.size :] + math.log(2 * math.pi * math.e) / 2).sum(-1)

    def randomness(self, entropy: float, untrained_entropy: float) -> float:
        return math.exp((entropy - untrained_entropy) / self.size)  # The ratio of the spreads.

    def kl(self, parameters: Tensor, other: Tensor) -> Tensor:
        shift, log_ratio = (parameters - other).chunk(2, -1)
        spread = (2 * log_ratio).exp() + (shift / other[:, self.size :].exp()).square()
        return ((spread - 1) / 2 - log_ratio).sum(-1)

    def information(self, parameters: Tensor) -> Tensor:
        log_std = parameters[:, self.size :]
        return torch.cat([(-2 * log_std).exp(), torch.full_like(log_std, 2)], -1)

    def choices(self, rows: Array, actions: Array) -> tuple[Array, Array]:
        return np.column_stack([rows, actions]), np.arange(len(rows))

    def log_probabilities(self, parameters: Tensor, choices: Tensor) -> Tensor:
        mean, log_std = parameters.index_select(0, choices[:, 0].long()).chunk(2, -1)
        standard = (choices[:, 1:].to(mean.dtype) - mean) / log_std.exp()
        return -(standard.square() / 2 + log_std + math.log(2 * math.pi) / 2).sum(-1)

    def noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.standard_normal((*shape, self.size), np.float32)

    def sampling_form(self, parameters: Tensor) -> Array:
        mean, log_std = parameters.chunk(2, -1)
        return torch.cat([mean, log_std.exp()], -1).numpy(force=True)

    def draw(self, form: Array, noise: Array) -> Array:
        return form[..., : self.size] + form[..., self.size :] * noise

    def mode(self, parameters: Tensor) -> Array:
        return parameters[:, : self.size].numpy(force=True)

    def for_env(self, actions: Array) -> Array:
        layout = self._layout
        scaled = self._centre + self._radius * actions
        if len(self._one_sided):
            distances = np.logaddexp(0, self._inward_sign * scaled[..., self._one_sided])
            scaled[..., self._one_sided] = self._single_bound + self._inward_sign * distances
        scaled = np.minimum(np.maximum(scaled, layout.low), layout.high)
        return scaled.astype(layout.space.dtype).reshape(*actions.shape[:-1], *layout.shape)


def distribution_for(space: Space[Any]) -> Distribution:
    """The family that a policy over `space` draws from."""
    if not isinstance(space, Discrete | MultiDiscrete | MultiBinary | Box):
        raise InputError(
            f"the action space {space} is not supported. Use Discrete, MultiDiscrete, MultiBinary "
            "or Box."
        )
    layout = Layout(space)
    if not layout.all_discrete:
        return Gaussian(layout)
    if (layout.high - layout.low + 1).sum() > _MOST_LOGITS:
        raise InputError(f"the action space {space} has more than {_MOST_LOGITS:,} values.")
    return MultiCategorical(layout) if layout.shape else Categorical(layout)
