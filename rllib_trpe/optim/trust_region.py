"""Gradient steps that never leave a trust region."""

import math
from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor
from torch.optim import Optimizer

from rllib_trpe.optim.flat import FlatParameters

# Measures the current parameters: a loss with its graph, and the KL from the region's centre.
type Measure = Callable[[], tuple[Tensor, float]]


class Descent(NamedTuple):
    """What one call of `descend` did."""

    steps: int
    undone_steps: int
    kl: float


def descend(
    parameters: FlatParameters,
    optimizer: Optimizer,
    loss: Tensor,
    measure: Measure,
    *,
    max_kl: float,
    max_steps: int,
    max_backtracks: int,
) -> Descent:
    """From the region's centre, where the loss is `loss`, step until `max_steps` or the edge.

    A step that leaves the region or is not finite is undone exactly, optimiser state included,
    and tried again at half the rate, up to `max_backtracks` times. It is then the last step.
    """
    (group,) = optimizer.param_groups
    rate, vector = group["lr"], parameters.vector
    steps, undone, kept_kl = 0, 0, 0.0
    while steps < max_steps and not undone:
        vector.grad = gradient = parameters.gradient(loss)
        # Squared, as Adam keeps it: an overflow there would silently freeze the weights.
        if not math.isfinite(gradient.dot(gradient).item()):
            break
        undo = _snapshot(vector, optimizer)
        while undone <= max_backtracks:
            group["lr"] = rate / 2**undone
            optimizer.step()
            loss, kl = measure()
            if kl <= max_kl and math.isfinite(loss.item()):
                steps, kept_kl = steps + 1, kl
                break
            undo()
            undone += 1
    group["lr"] = rate
    return Descent(steps, undone, kept_kl)


def _snapshot(vector: Tensor, optimizer: Optimizer) -> Callable[[], None]:
    """A function that puts the weights and the optimiser's state back as they are now."""
    state = optimizer.state.get(vector, {})
    saved = [(tensor, tensor.clone()) for tensor in (vector, *state.values())]
    never_stepped = not state

    def undo() -> None:
        for tensor, value in saved:
            tensor.copy_(value)
        if never_stepped:
            optimizer.state.clear()

    return undo
