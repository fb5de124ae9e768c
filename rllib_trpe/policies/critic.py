"""The value network."""

import torch
from torch import Tensor

from rllib_trpe.policies.architecture import Architecture
from rllib_trpe.policies.network import Perceptron


class Critic(Perceptron):
    """It starts at exactly zero, so it gives no advantage until a reward has been seen."""

    scale: Tensor
    """What one unit of the last layer's output is worth."""

    def __init__(self, inputs: int, architecture: Architecture) -> None:
        super().__init__(inputs, 1, architecture, last_range=0.0)
        self.register_buffer("scale", torch.ones(()))

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features).squeeze(-1) * self.scale

    @torch.no_grad()
    def rescale(self, scale: float) -> None:
        """Change the unit and keep the values, so that one learning rate suits any reward."""
        for parameter in self.layers[-1].parameters():
            parameter.mul_(self.scale / scale)
        self.scale.fill_(scale)
