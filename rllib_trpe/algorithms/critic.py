"""Judging actions with a critic, and teaching the critic."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim import Optimizer

from rllib_trpe.objectives.pools import Values
from rllib_trpe.optim.flat import FlatParameters
from rllib_trpe.policies.critic import Critic

_SCALE_DECAY = 0.9


class CriticTrainer:
    """A critic's inputs are distinct rows of `features`, and `rows` says which one a step has."""

    def __init__(self, critic: Critic) -> None:
        self._critic, self.weights = critic, FlatParameters(critic)

    @torch.no_grad()
    def values(self, features: Tensor, rows: NDArray[np.int64]) -> Values:
        return self._critic.forward(features).numpy(force=True).astype(float)[rows]

    def fit(
        self,
        optimizer: Optimizer,
        features: Tensor,
        rows: NDArray[np.int64],
        targets: Values,
        steps: int,
    ) -> None:
        """Full-batch steps on the squared error, in units of the targets' size."""
        size = math.sqrt(np.square(targets).mean())
        if not 0 < size < math.inf:
            return
        scale = max(size, _SCALE_DECAY * self._critic.scale.item())
        self._critic.rescale(scale)

        # Fitting each row's mean target, weighted by its steps, has the same gradient.
        visits = np.bincount(rows)
        means = features.new_tensor(np.bincount(rows, targets) / visits)
        shares = features.new_tensor(visits / len(rows))
        for _ in range(steps):
            values = self._critic.forward(features)
            errors = (values.detach() - means) / scale
            self.weights.vector.grad = self.weights.gradient(values, errors * shares / scale)
            optimizer.step()


def standardised(advantages: Values) -> Values | None:
    """With mean 0 and spread 1. None if no action is better than another."""
    spread = advantages.std()
    return (advantages - advantages.mean()) / spread if 0 < spread < math.inf else None
