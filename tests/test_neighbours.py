from math import e, log, pi

import numpy as np
import pytest
from pytest import approx
from scipy.special import digamma

from rllib_trpe.objectives.entropy import OBJECTIVES, knn_gains
from rllib_trpe.objectives.neighbours import RESOLUTION


def gains(objective, states, present=None, ranges=1.0, k=3):
    present = np.ones(states.shape[:3], bool) if present is None else present
    ranges = np.broadcast_to(ranges, (len(states), states.shape[-1]))
    return knn_gains(objective, states, present, ranges, k)


def by_brute_force(points, k=3):
    """Kozachenko and Leonenko's formula, in two or four dimensions."""
    count, dimensions = points.shape
    radii = np.sort(np.linalg.norm(points[:, None] - points, axis=-1))[:, k] + RESOLUTION
    ball = {2: pi, 4: pi**2 / 2}[dimensions]
    return log(count) - digamma(k) + np.log(ball * radii**dimensions).mean()


def test_gains_sum_to_the_estimate_for_each_objective_and_episode():
    states, lengths = (
        np.random.default_rng(0).normal(size=(2, 3, 30, 2)).cumsum(axis=2),
        [30, 9, 17],
    )
    present = np.broadcast_to(np.arange(30) < np.array(lengths)[:, None], (2, 3, 30))
    totals = {name: gains(name, states, present).sum(axis=-1) for name in OBJECTIVES}
    for episode, length in enumerate(lengths):
        first, second = states[:, episode, :length]
        assert totals["mixture"][0, episode] == approx(by_brute_force(np.vstack([first, second])))
        assert totals["joint"][0, episode] == approx(by_brute_force(np.hstack([first, second])))
        assert totals["disjoint"][1, episode] == approx(by_brute_force(second))


def test_a_gain_comes_from_the_kth_nearest_earlier_visit():
    # Slowing down, so that the nearest visits are later ones and the search has to widen.
    points = (0.9 ** np.arange(60))[None, :, None] * [0.6, 0.8]
    costs = -60 * gains("mixture", points[None], k=2)[0]
    radii = 0.9 ** np.arange(58) - 0.9 ** np.arange(2, 60) + RESOLUTION
    assert costs[0, 2:60] == approx(1 + digamma(2) - np.log(pi * radii**2))


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_a_gain_does_not_depend_on_later_states(objective):
    states = np.random.default_rng(0).normal(size=(3, 2, 20, 2))
    other = states.copy()
    other[:, :, 11:] = 0
    assert gains(objective, other)[..., :11] == approx(gains(objective, states)[..., :11])


def test_it_finds_a_gaussians_entropy_in_the_states_own_units():
    states = np.random.default_rng(0).normal(size=(1, 1, 4000, 2))
    assert gains("mixture", states, ranges=[2, 5]).sum() == approx(log(2 * pi * e * 10), abs=0.05)


def test_each_agent_weighs_the_same_in_the_mixture_however_long_it_stays():
    states = (
        np.random.default_rng(0).uniform(size=(2, 1, 2000, 1))
        + np.array([0, 5])[:, None, None, None]
    )
    present = np.arange(2000) < np.array([2000, 300])[:, None, None]
    # Two separate unit intervals with half the mass each.
    assert gains("mixture", 10 * states, present, ranges=0.1).sum() == approx(log(2), abs=0.15)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("time", [1, 2, 40])
def test_duplicates_and_constant_components_give_finite_values(objective, time):
    states = np.zeros((2, 2, time, 3))
    states[0, 1, :, 0] = np.arange(time)
    gained = gains(objective, states, ranges=[1, 0, 0])
    assert np.isfinite(gained).all()
    assert gained == approx(gains(objective, states[..., :1]))


def test_with_two_trials_a_visit_is_measured_against_the_other_episode_and_its_own_past():
    states = np.random.default_rng(0).normal(size=(1, 4, 12, 2))
    gained = knn_gains("mixture", states, np.ones((1, 4, 12), bool), np.ones((1, 2)), 3, trials=2)[
        0
    ]
    for episode, own in enumerate(states[0]):
        other = states[0, episode ^ 1]
        assert gained[episode].sum() == approx(by_brute_force(np.vstack([own, other])))
        for time in range(1, 12):
            radius = np.sort(np.linalg.norm([*other, *own[:time]] - own[time], axis=1))[2]
            cost = 1 + digamma(3) - log(pi * (radius + RESOLUTION) ** 2)
            assert gained[episode, time] == approx(-cost / 24)
