"""A batch's steps, arranged so that the network runs once per distinct observation."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rllib_trpe.objectives.counting import label_tuples
from rllib_trpe.policies.network import PolicyNetwork


class Steps:
    """The steps that one policy took, and that policy as it was then.

    A *row* is a distinct observation, or a step if the policy is recurrent.
    A *choice* is a row with an action.
    """

    def __init__(
        self,
        network: PolicyNetwork,
        observations: NDArray[Any],
        actions: NDArray[Any],
        lengths: NDArray[np.int64] | None = None,
    ) -> None:
        """Both arrays are [steps, ...]. A recurrent policy needs the `lengths` of its episodes."""
        self._network, self._family = network, network.distribution
        if network.memory:
            self.features, self.row_of_step = (
                network.features(observations),
                np.arange(len(actions)),
            )
            self._lengths = torch.as_tensor(lengths, device=self.features.device)
        else:
            self.features, self.row_of_step = encode_distinct(network, observations)
        self.share_of_row = self.tensor(np.bincount(self.row_of_step) / len(observations))

        choices, self.choice_of_step = self._family.choices(self.row_of_step, actions)
        self._choices = torch.as_tensor(choices, device=self.features.device)
        self.start = self.parameters()
        """The distribution for each row before any update, with its graph."""
        self.before = self.start.detach()
        self.entropy_before = self.mean_entropy(self.before).item()
        self._log_probabilities_before = self._family.log_probabilities(self.before, self._choices)

    def parameters(self) -> Tensor:
        """The policy's distribution for each row now."""
        memory = self._network.memory
        return self._network.forward(
            memory.replay(self.features, self._lengths) if memory else self.features
        )

    def log_ratios(self, parameters: Tensor) -> Tensor:
        """ln π(a | s) − ln π_before(a | s) for each choice."""
        now = self._family.log_probabilities(parameters, self._choices)
        return now - self._log_probabilities_before

    def sum_by_choice(self, values: NDArray[np.floating]) -> Tensor:
        """Add up one value per step into one per choice."""
        size = len(self._log_probabilities_before)
        return self.tensor(np.bincount(self.choice_of_step, values, minlength=size))

    def mean_kl(self, parameters: Tensor) -> Tensor:
        """KL(π ‖ π_before), averaged over the steps."""
        return self._family.kl(parameters, self.before).dot(self.share_of_row)

    def mean_entropy(self, parameters: Tensor) -> Tensor:
        """The entropy of π, averaged over the steps."""
        return self._family.entropy(parameters).dot(self.share_of_row)

    def randomness_before(self) -> float:
        """How much of an untrained policy's randomness π_before has at these steps."""
        untrained = self.mean_entropy(self._network.untrained(self.features)).item()
        return self._family.randomness(self.entropy_before, untrained)

    def information(self) -> Tensor:
        """The diagonal Hessian of `mean_kl` in the parameters, at π_before."""
        return self._family.information(self.before) * self.share_of_row[:, None]

    def tensor(self, values: NDArray[Any]) -> Tensor:
        """`values` with the network's precision and device."""
        return torch.as_tensor(values, dtype=self.features.dtype, device=self.features.device)


def encode_distinct(
    network: PolicyNetwork, observations: NDArray[Any]
) -> tuple[Tensor, NDArray[np.int64]]:
    """The features of the observations without repeats, and each observation's row in them."""
    if network.table is not None:
        rows, features = network.table.rows(observations), network.table_features
        occurs = np.bincount(rows) > 0
        kept = torch.as_tensor(occurs.nonzero()[0], device=features.device)
        return features.index_select(0, kept), (occurs.cumsum() - 1).take(rows)
    if network.layout.all_discrete:
        labels = label_tuples(observations.reshape(len(observations), -1).T)
        _, first, rows = np.unique(labels, return_index=True, return_inverse=True)
        return network.encode(observations[first]), rows
    return network.encode(observations), np.arange(len(observations))
