"""The policy network, in plain torch."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from rllib_trpe.errors import InputError
from rllib_trpe.policies.architecture import Architecture
from rllib_trpe.policies.distributions import Distribution, Gaussian, distribution_for
from rllib_trpe.policies.encoding import Encoder, ObservationTable
from rllib_trpe.policies.memory import Memory
from rllib_trpe.policies.space_json import space_to_json
from rllib_trpe.policies.view import View
from rllib_trpe.spaces import Layout

type Weights = Mapping[str, NDArray[Any]]

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"relu": torch.relu, "tanh": torch.tanh}
_LAST_LAYER_RANGE = 1e-3
# Its probability is exactly 0, and unlike −∞ it gives no NaN in an entropy or a KL.
MASKED_LOGIT = -1e4
# It is among the weights so that it goes wherever they do. Version 0.1.0's lack it.
_SCALES_WIDE_RANGES = "scales_wide_ranges"


class Perceptron(nn.Module):
    """Dense layers with Xavier weights, the last of which starts in ±`last_range`."""

    def __init__(
        self, inputs: int, outputs: int, architecture: Architecture, last_range: float
    ) -> None:
        super().__init__()
        sizes = [inputs, *architecture.fcnet_hiddens, outputs]
        layers = [nn.Linear(*shape) for shape in pairwise(sizes)]
        for layer in layers:
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
        nn.init.uniform_(layers[-1].weight, -last_range, last_range)
        self.layers = nn.ModuleList(layers)
        self._activation = _ACTIVATIONS[architecture.fcnet_activation]
        # Looking parameters up through their modules takes as long as layers this small do.
        self._tensors = [(layer.weight, layer.bias) for layer in layers]

    def forward(self, features: Tensor) -> Tensor:
        return self._through(self._tensors, functional.linear, features)

    def beside(self, *others: Perceptron) -> Callable[[Tensor], Tensor]:
        """This and `others` of its shape as they are now, on [perceptrons, rows, features]."""
        stacked = []
        for layers in zip(*(one._tensors for one in (self, *others)), strict=True):
            weights, biases = (torch.stack(own).detach() for own in zip(*layers, strict=True))
            stacked.append((weights.mT.contiguous(), biases[:, None]))
        return partial(self._through, stacked, lambda x, weight, bias: bias.baddbmm(x, weight))

    def _through(self, layers: Sequence[Any], linear: Callable[..., Tensor], x: Tensor) -> Tensor:
        for weight, bias in layers[:-1]:
            x = self._activation(linear(x, weight, bias))
        return linear(x, *layers[-1])


class PolicyNetwork(nn.Module):
    """From encoded observations to an action distribution. It starts close to uniform."""

    table_features: Tensor
    """Every observation of `table`, encoded."""

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        architecture: Architecture,
        view: View | None = None,
    ) -> None:
        super().__init__()
        self.observation_space, self.action_space = observation_space, action_space
        self.architecture, self.view = architecture, view
        self.distribution = distribution_for(action_space)
        self.layout = fitting_layout(view.space if view else observation_space, self.distribution)
        """Of the network's input: an observation, or what `view` makes of the team's."""
        self.encode = Encoder(self.layout, architecture.encoding)
        self.memory = None
        if architecture.recurrent:
            self.memory = Memory(self.encode.size, architecture.lstm_cell_size)
        self.table = ObservationTable.of(self.layout)
        every = self.encode(self.table.observations) if self.table else None
        self.register_buffer("table_features", every, persistent=False)
        # Comparing these is far quicker than comparing the spaces.
        self.spaces_key = repr([space_to_json(self.layout.space), space_to_json(action_space)])
        self.kind = f"{self.spaces_key} {architecture}"
        size, inputs = self.distribution.size, self.encode.size
        inputs += self.memory.size if self.memory else 0
        self.body = Perceptron(inputs, size, architecture, _LAST_LAYER_RANGE)
        self.log_std = None
        if isinstance(self.distribution, Gaussian):
            self.log_std = nn.Parameter(torch.full((size,), architecture.initial_log_std))
            if self.distribution.has_wide_ranges:
                self.register_buffer(_SCALES_WIDE_RANGES, torch.ones(()))

    def load_weights(self, weights: Weights) -> None:
        """Copy `weights` in, and act as the policy that they were taken from did."""
        distribution = self.distribution
        if not (isinstance(distribution, Gaussian) and distribution.has_wide_ranges):
            load_weights(self, weights)
            return
        weights = {_SCALES_WIDE_RANGES: np.zeros((), np.float32), **weights}
        load_weights(self, weights)
        distribution.set_wide_range_scaling(bool(weights[_SCALES_WIDE_RANGES]))

    def features(self, inputs: NDArray[Any]) -> Tensor:
        """`encode`, by a quicker way where there is one."""
        if self.table is None:
            return self.encode.forward(inputs)
        features = self.table_features
        return features.index_select(
            0, torch.as_tensor(self.table.rows(inputs), device=features.device)
        )

    def forward(self, features: Tensor) -> Tensor:
        """The distribution's parameters, one row per row of `features`, after any `memory`."""
        return self._parameters_of(self.body.forward(features), self.log_std, features)

    def beside(self, *others: PolicyNetwork) -> Callable[[Tensor], Tensor]:
        """`forward` of this and `others` of its `kind` at once, on equal parts of the rows."""
        if all(other is self for other in others):
            return self.forward
        count, bodies = len(others) + 1, self.body.beside(*(other.body for other in others))
        spreads = [one.log_std[None] for one in (self, *others) if one.log_std is not None]
        log_std = torch.stack(spreads).detach() if spreads else None

        def forward(features: Tensor) -> Tensor:
            features = features.view(count, -1, features.shape[-1])
            return self._parameters_of(bodies(features), log_std, features).flatten(0, 1)

        return forward

    def untrained(self, features: Tensor) -> Tensor:
        """The same for a policy that knows nothing but which actions are allowed."""
        zeros = features.new_zeros(len(features), self.distribution.size)
        log_std = None if self.log_std is None else zeros + self.architecture.initial_log_std
        return self._parameters_of(zeros, log_std, features)

    def _parameters_of(self, outputs: Tensor, log_std: Tensor | None, features: Tensor) -> Tensor:
        if log_std is not None:
            outputs = torch.cat([outputs, log_std.expand_as(outputs)], -1)
        elif self.layout.mask_size:
            outputs = outputs.masked_fill(
                features[..., -self.layout.mask_size :] == 0, MASKED_LOGIT
            )
        return self.distribution.parameters(outputs)


def build_uniform_policy(observation_space: Space[Any], action_space: Space[Any]) -> PolicyNetwork:
    """Build a policy that ignores all of its observation but the action mask."""
    with torch.random.fork_rng(devices=[]):
        linear = Architecture.parse({"fcnet_hiddens": ()})
        network = PolicyNetwork(observation_space, action_space, linear)
    for weights in network.body.parameters():
        nn.init.zeros_(weights)
    return network


def fitting_layout(observation_space: Space[Any], distribution: Distribution) -> Layout:
    """The layout of `observation_space`, if any action mask in it suits `distribution`."""
    layout = Layout(observation_space)
    if layout.mask_size and isinstance(distribution, Gaussian):
        raise InputError("an action mask needs discrete actions.")
    if layout.mask_size not in (0, distribution.size):
        raise InputError(
            f"the action mask has {layout.mask_size} entries for {distribution.size} actions."
        )
    return layout


def load_weights(network: nn.Module, weights: Weights) -> None:
    """Copy `weights` into `network`, all or none. RLlib would skip the ones that do not fit."""
    own = network.state_dict()
    for name in sorted(own.keys() | weights.keys()):
        expected = tuple(own[name].shape) if name in own else "absent"
        found = np.shape(weights[name]) if name in weights else "absent"
        if expected != found:
            raise InputError(f"{name} is {found} in the weights but {expected} in the network.")
        if not np.isfinite(weights[name]).all():
            raise InputError(f"{name} is not finite.")
    for name, tensor in own.items():
        tensor.copy_(torch.tensor(weights[name]))
