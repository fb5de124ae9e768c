import copy
import math

import pytest
import torch
from pytest import approx

from rllib_trpe.optim.flat import FlatParameters
from rllib_trpe.optim.floor import Floor
from rllib_trpe.optim.trust_region import descend
from tests.configs import same


class Slope:
    """One weight on a constant slope, where each Adam step moves it by the learning rate, 1."""

    def __init__(self):
        self.layer = torch.nn.Linear(1, 1, bias=False)
        torch.nn.init.zeros_(self.layer.weight)
        self.flat = FlatParameters(self.layer)
        self.optimizer = torch.optim.Adam([self.flat.vector], lr=1.0, fused=True)

    def descend(
        self, max_kl, max_backtracks=0, max_steps=10, spoil=lambda loss, kl: (loss, kl), slope=1.0
    ):
        start = self.layer.weight.item()

        def measure():
            return spoil(-self.layer.weight.sum(), self.layer.weight.item() - start)

        limits = {"max_kl": max_kl, "max_steps": max_steps, "max_backtracks": max_backtracks}
        return descend(
            self.flat, self.optimizer, -slope * self.layer.weight.sum(), measure, **limits
        )

    def state(self):
        return copy.deepcopy([self.layer.state_dict(), self.optimizer.state_dict()])


def test_it_stops_at_the_last_step_inside_the_region():
    slope, twin = Slope(), Slope()
    assert slope.descend(max_kl=2.5) == approx((2, 1, 2.0))
    assert twin.descend(max_kl=math.inf, max_steps=2) == approx((2, 0, 2.0))
    assert same(slope.state(), twin.state())


def test_a_step_that_leaves_is_retried_at_half_the_rate_and_is_the_last():
    slope = Slope()
    assert slope.descend(max_kl=2.4, max_backtracks=5) == approx((3, 2, 2.25))
    assert slope.optimizer.param_groups[0]["lr"] == 1
    assert slope.optimizer.state[slope.flat.vector]["step"] == 3


@pytest.mark.parametrize("earlier_steps", [0, 3])
@pytest.mark.parametrize(
    "trouble",
    [
        {"spoil": lambda loss, kl: (loss, 1e9)},
        {"spoil": lambda loss, kl: (loss, math.nan)},
        {"spoil": lambda loss, kl: (loss * math.nan, kl)},
        {"spoil": lambda loss, kl: (loss * math.inf, kl)},
        {"slope": math.nan},
        {"slope": 1e30},
    ],
)
def test_a_failed_step_leaves_no_trace(earlier_steps, trouble):
    slope = Slope()
    slope.descend(max_kl=100, max_steps=earlier_steps)
    before = slope.state()
    assert slope.descend(max_kl=100, max_backtracks=3, **trouble).steps == 0
    assert same(slope.state(), before)


def test_the_floor_pushes_only_while_there_is_a_shortfall():
    floor = Floor()
    assert [floor.multiplier(-0.5) for _ in range(100)] == [0] * 100
    assert 0 < floor.multiplier(0.1) < floor.multiplier(0.1)
    assert [floor.multiplier(-0.5) for _ in range(3)][-1] == 0
