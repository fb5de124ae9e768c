"""A network's parameters as one vector, so that a step or an undo is one operation."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters


class FlatParameters:
    """From here on the network's parameters are views of `vector`, and change with it."""

    def __init__(self, network: nn.Module) -> None:
        self._parameters = list(network.parameters())
        self.vector = parameters_to_vector(self._parameters).detach()
        vector_to_parameters(self.vector, self._parameters)

    def gradient(self, outputs: Tensor, weights: Tensor | None = None, **options: Any) -> Tensor:
        """∂ (weights · outputs) / ∂ vector. `options` are those of `torch.autograd.grad`."""
        parts = torch.autograd.grad(outputs, self._parameters, weights, **options)
        return torch.cat([part.reshape(-1) for part in parts])
