import math

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from pytest import approx
from torch.distributions import Categorical, Independent, Normal, kl_divergence

from rllib_trpe.optim.flat import FlatParameters
from rllib_trpe.optim.natural_gradient import exact_slope, fisher_product, line_search, natural_step
from rllib_trpe.policies.architecture import Architecture
from rllib_trpe.policies.network import PolicyNetwork
from rllib_trpe.policies.steps import Steps


def in_torch(space, outputs):
    if isinstance(space, Discrete):
        return Categorical(logits=outputs)
    mean, log_std = outputs.chunk(2, -1)
    return Independent(Normal(mean, log_std.exp()), 1)


def random_policy(space):
    torch.manual_seed(0)
    space.seed(0)
    network = PolicyNetwork(
        Discrete(6), space, Architecture(fcnet_hiddens=(5,), fcnet_activation="tanh")
    ).double()
    flat = FlatParameters(network)
    flat.vector.normal_(std=0.5)
    observations = np.random.default_rng(0).integers(5, size=40)
    actions = np.array([space.sample() for _ in observations])
    return network, flat, observations, actions


SPACES = pytest.mark.parametrize("space", [Discrete(3), Box(-1, 1, (2,))], ids=str)


@SPACES
def test_ratios_entropy_and_kl_agree_with_torchs_distributions(space):
    network, flat, observations, actions = random_policy(space)
    steps = Steps(network, observations, actions)
    before = in_torch(space, network(network.encode(observations)).detach())
    flat.vector += 0.1 * torch.randn_like(flat.vector)
    after, taken = in_torch(space, network(network.encode(observations))), torch.tensor(actions)

    now = steps.parameters()
    torch.testing.assert_close(
        steps.log_ratios(now)[steps.choice_of_step], after.log_prob(taken) - before.log_prob(taken)
    )
    torch.testing.assert_close(steps.mean_entropy(now), after.entropy().mean())
    torch.testing.assert_close(steps.mean_kl(now), kl_divergence(after, before).mean())


@SPACES
def test_the_step_is_the_one_from_a_dense_fisher_solve(space):
    network, flat, observations, actions = random_policy(space)
    features = network.encode(observations)
    before = in_torch(space, network(features).detach())
    kl = kl_divergence(before, in_torch(space, network(features))).mean()
    slope = flat.gradient(kl, create_graph=True)
    dense = torch.stack([flat.gradient(entry, retain_graph=True) for entry in slope])
    damped = dense + 0.01 * torch.eye(len(dense), dtype=torch.float64)
    gradient = torch.randn_like(flat.vector)
    direction = torch.linalg.solve(damped, gradient)

    steps = Steps(network, observations, actions)
    fisher = fisher_product(flat, steps.start, steps.information(), exact_slope(flat, steps.start))
    step = natural_step(fisher, gradient, max_kl=0.03, iterations=200, damping=0.01)
    expected = direction * (2 * 0.03 / (direction @ damped @ direction)).sqrt()
    torch.testing.assert_close(step, expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("curvature", "gradient"),
    [(-1.0, 1.0), (0.0, 1.0), (math.nan, 1.0), (1.0, 0.0), (1.0, math.nan), (1.0, math.inf)],
)
def test_without_a_usable_gradient_and_curvature_there_is_no_step(curvature, gradient):
    step = natural_step(
        lambda v: curvature * v, torch.full((3,), gradient), max_kl=0.1, iterations=5, damping=0
    )
    assert step.tolist() == [0, 0, 0]


def test_curvature_that_turns_negative_midway_still_gives_an_ascent_step():
    gradient = torch.tensor([1.0, 0.1])
    step = natural_step(
        lambda v: torch.tensor([1.0, -1]) * v, gradient, max_kl=0.1, iterations=5, damping=0
    )
    assert (step / step[0]).tolist() == approx([1, 0.1])
    assert step[0] > 0


def test_the_line_search_takes_the_longest_step_that_fits():
    weights = torch.zeros(1)
    found = line_search(
        weights, torch.ones(1), lambda: (1.0, weights.item()), max_kl=0.7, max_backtracks=5
    )
    assert found == approx((1, 2, 0.64))
    assert weights.item() == approx(0.64)


@pytest.mark.parametrize(
    "outcome", [(-1.0, 0.0), (1.0, 9.0), (math.nan, 0.0), (1.0, math.nan), (math.inf, 0.0)]
)
def test_a_failed_line_search_leaves_the_weights_exactly_as_they_were(outcome):
    torch.manual_seed(0)
    weights = torch.randn(100)
    before = weights.clone()
    assert not line_search(
        weights, 1e4 * torch.randn(100), lambda: outcome, max_kl=1, max_backtracks=4
    ).accepted
    assert torch.equal(weights, before)
