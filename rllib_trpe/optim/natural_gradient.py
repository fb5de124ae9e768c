"""TRPO's step: the natural gradient by conjugate gradient, then a line search."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from rllib_trpe.optim.flat import FlatParameters

type Product = Callable[[Tensor], Tensor]

_TOLERANCE = 1e-10
_SHRINK = 0.8
_NUDGE = 3e-3


class LineSearch(NamedTuple):
    """What `line_search` did. `accepted` is 1 or 0, so that its mean is a share."""

    accepted: int
    backtracks: int
    kl: float


def conjugate_gradient(product: Product, target: Tensor, iterations: int) -> Tensor:
    """Approximate the x with `product(x) = target`, as far as the curvature is positive."""
    solution, residual, direction = torch.zeros_like(target), target, target
    error = first_error = residual.dot(residual).item()
    for _ in range(iterations):
        if not error > _TOLERANCE * first_error:
            break
        image = product(direction)
        curvature = direction.dot(image).item()
        if not error * 1e-30 < curvature < math.inf:
            break
        solution = solution.add(direction, alpha=error / curvature)
        residual = residual.sub(image, alpha=error / curvature)
        error, last_error = residual.dot(residual).item(), error
        direction = residual + direction * (error / last_error)
    return solution


def natural_step(
    fisher: Product, gradient: Tensor, *, max_kl: float, iterations: int, damping: float
) -> Tensor:
    """The step along (F + damping)⁻¹ gradient whose KL is `max_kl` to second order.

    It is zero where there is no such step.
    """

    def damped(vector: Tensor) -> Tensor:
        return fisher(vector).add(vector, alpha=damping)

    # Only the direction matters, and at this scale nothing overflows.
    largest = gradient.abs().max().item()
    if not 0 < largest < math.inf:
        return torch.zeros_like(gradient)
    direction = conjugate_gradient(damped, gradient / largest, iterations)
    curvature = direction.dot(damped(direction)).item()
    if not 0 < curvature < math.inf:
        return torch.zeros_like(gradient)
    return direction * math.sqrt(2 * max_kl / curvature)


def fisher_product(
    parameters: FlatParameters, outputs: Tensor, information: Tensor, slope: Product
) -> Product:
    """v ↦ Jᵀ diag(information) J v, for the Jacobian J of `outputs` and their `slope` v ↦ J v.

    Unlike the Hessian of the KL, this needs no second derivatives of the network.
    """
    return lambda v: parameters.gradient(outputs, information * slope(v), retain_graph=True)


def exact_slope(parameters: FlatParameters, outputs: Tensor) -> Product:
    """Jᵀu is linear in u, so its own backward pass gives J v."""
    probe = torch.zeros_like(outputs, requires_grad=True)
    pulled_back = parameters.gradient(outputs, probe, create_graph=True)
    return lambda v: torch.autograd.grad(pulled_back, probe, v, retain_graph=True)[0]


def slope_by_differences(parameters: FlatParameters, outputs: Callable[[], Tensor]) -> Product:
    """For an LSTM, whose fused kernels have no backward pass of their backward pass."""
    weights, start = parameters.vector, parameters.vector.clone()

    @torch.no_grad()
    def slope(vector: Tensor) -> Tensor:
        size, ends = _NUDGE / (vector.norm().item() or 1.0), []
        for sign in 1, -1:
            torch.add(start, vector, alpha=sign * size, out=weights)
            ends.append(outputs())
        weights.copy_(start)
        return (ends[0] - ends[1]) / (2 * size)

    return slope


@torch.no_grad()
def line_search(
    weights: Tensor,
    step: Tensor,
    measure: Callable[[], tuple[float, float]],
    *,
    max_kl: float,
    max_backtracks: int,
) -> LineSearch:
    """Take the longest fraction of `step` that improves and stays in the region, or none.

    Args:
        measure: The improvement and the KL at the current `weights`.
    """
    if not step.any():
        return LineSearch(0, 0, 0.0)
    start = weights.clone()
    for backtracks in range(max_backtracks + 1):
        torch.add(start, step, alpha=_SHRINK**backtracks, out=weights)
        improvement, kl = measure()
        if 0 < improvement < math.inf and kl <= max_kl:
            return LineSearch(1, backtracks, kl)
    weights.copy_(start)
    return LineSearch(0, max_backtracks, 0.0)
