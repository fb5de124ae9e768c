"""A policy that is a table of its own probabilities."""

from typing import Any

import torch
from gymnasium import Space
from torch import Tensor, nn

from rllib_trpe.policies.architecture import Architecture
from rllib_trpe.policies.network import MASKED_LOGIT, PolicyNetwork


class DirectPolicy(PolicyNetwork):
    """For Discrete observations and actions. It starts uniform."""

    def __init__(self, observation_space: Space[Any], action_space: Space[Any]) -> None:
        numbered = Architecture.parse({"fcnet_hiddens": (), "encoding": "raw"})
        super().__init__(observation_space, action_space, numbered)
        del self.body
        self.kind = str(id(self))  # Without a body, it cannot run beside another.
        self.double()  # The theorem's rates are too small to change a float32.
        shape = int(self.layout.high[0]) + 1, self.distribution.size
        self.probabilities = nn.Parameter(
            torch.full(shape, 1 / shape[1], dtype=torch.float64), False
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.probabilities[features[:, 0].long()].log().clamp(min=MASKED_LOGIT)
