from itertools import islice, pairwise, product
from math import log, sqrt

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pytest import approx
from scipy import stats
from scipy.optimize import minimize

from rllib_trpe import InputError, games
from rllib_trpe.objectives.entropy import OBJECTIVES, SHANNON
from rllib_trpe.objectives.utilities import Custom, Renyi, Target
from rllib_trpe.optim.simplex import project
from tests.test_objectives import by_counting

seeds = st.integers(0, 1000)


def random_team(seed, horizon=3):
    """Two agents with two cells each, and stationary policies."""
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet([0.3] * 4, (4, 2, 2))
    game = games.TeamGame(transitions, rng.dirichlet([1] * 4), list(np.ndindex(2, 2)), horizon)
    return game, list(rng.dirichlet([3, 3], (2, 4)))


def every_path(game, policies):
    for path in product(range(game.states), repeat=game.horizon):
        chance = game.start[path[0]]
        for state, following in pairwise(path):
            chance *= (
                policies[0][state] @ game.transitions[state, ..., following] @ policies[1][state]
            )
        yield list(path), chance


def slopes(function, policies, agent):
    """By central differences, towards the first of two actions in each state."""

    def nudged(state, size):
        moved = [policy.copy() for policy in policies]
        moved[agent][state] += [size, -size]
        return function(moved)

    rows = np.ndindex(policies[agent].shape[:-1])
    return np.array([nudged(row, 1e-6) - nudged(row, -1e-6) for row in rows]) / 2e-6


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_the_objectives_agree_with_a_list_of_every_path(objective):
    game, policies = random_team(0)
    paths = list(every_path(game, policies))
    shares = sum(chance * np.bincount(path, minlength=4) / 3 for path, chance in paths)
    assert games.occupancy(game, policies).mean(axis=0) == approx(shares)
    own = shares.reshape(2, 2).sum(axis=1), shares.reshape(2, 2).sum(axis=0)
    expected = {
        "joint": stats.entropy(shares),
        "mixture": stats.entropy(sum(own)),
        "disjoint": np.mean([stats.entropy(one) for one in own]),
    }
    assert games.infinite_trials(game, policies, objective) == approx(expected[objective])

    def entropy(path):
        return by_counting(objective, game.local_states[path].T)

    once = sum(chance * entropy(path) for path, chance in paths)
    assert games.finite_trials(game, policies, objective) == approx(once)
    game, policies = random_team(0, horizon=2)
    pairs = product(every_path(game, policies), repeat=2)
    twice = sum(p * q * entropy(first + second) for (first, p), (second, q) in pairs)
    assert games.finite_trials(game, policies, objective, trials=2) == approx(twice)


@pytest.mark.parametrize("sees_time", [False, True])
@pytest.mark.parametrize(
    ("objective", "utility"),
    [
        *((objective, SHANNON) for objective in OBJECTIVES),
        ("mixture", Renyi(0.5)),
        ("joint", Target([[0.1, 0.2], [0.3, 0.4]])),
        ("disjoint", Custom(lambda shares: -shares @ shares)),
    ],
)
def test_the_gradient_is_the_objectives_slope(objective, utility, sees_time):
    game, policies = random_team(1)
    policies = [np.tile(own, (3, 1, 1)) for own in policies] if sees_time else policies
    for agent, own in enumerate(games.infinite_trials_gradient(game, policies, objective, utility)):
        expected = slopes(
            lambda moved, i=agent: games.infinite_trials(game, moved, objective, utility, i),
            policies,
            agent,
        )
        assert (own @ [1, -1]).ravel() == approx(expected, abs=1e-7)
        assert np.abs(expected).max() > 1e-4


@given(seeds, st.sampled_from(OBJECTIVES))
def test_the_gap_to_infinite_trials_is_positive_and_shrinks(seed, objective):
    game, policies = random_team(seed, horizon=2)
    values = [games.finite_trials(game, policies, objective, trials) for trials in (1, 2, 3)]
    assert (np.diff([*values, games.infinite_trials(game, policies, objective)]) > 0).all()


@pytest.mark.parametrize("objective", ["joint", "mixture"])
@pytest.mark.parametrize("seed", range(5))
def test_small_steps_of_gradient_ascent_always_improve(seed, objective):
    game, policies = random_team(seed, horizon=5)
    iterates = [policies, *islice(games.gradient_ascent(game, policies, 0.2, objective), 60)]
    assert (np.diff([games.infinite_trials(game, one, objective) for one in iterates]) > 0).all()


@given(seeds)
def test_the_terms_of_lemma_4_1_are_in_order(seed):
    assert (np.diff(games.entropy_bounds(*random_team(seed))) >= 0).all()


def test_theorem_4_2_worked_by_hand_and_vacuous_on_secret_room():
    sizes = {"lipschitz": 1, "horizon": 50, "local_states": 93, "agents": 2, "trials": 1}
    bounds = {o: games.trials_gap_bound(o, delta=0.05, **sizes) for o in OBJECTIVES}
    unit = 50 * sqrt(2 * log(2000))
    expected = {"joint": 93 * unit, "disjoint": sqrt(93) * unit, "mixture": sqrt(46.5) * unit}
    assert bounds == approx(expected)
    assert min(bounds.values()) > 1000


def test_the_best_teams_of_the_memory_game_worked_by_hand():
    apart, together = stats.entropy([6, 1, 1]), stats.entropy([6, 2])
    assert games.best_with_memory(games.memory_game()) == approx(apart)
    assert games.best_without_memory(games.memory_game()) == approx((apart + together) / 2)


def test_bad_games_are_refused_with_the_place():
    game, policies = random_team(0)
    leaky = game.transitions.copy()
    leaky[2, 0, 1] /= 2
    with pytest.raises(
        InputError, match="state 2, agent 0's action 0, agent 1's action 1 sums to 0"
    ):
        games.TeamGame(leaky, game.start, game.local_states, 3)
    with pytest.raises(InputError, match=r"'policies\[1\]' has the shape \(3, 2\)"):
        games.occupancy(game, [policies[0], policies[1][:3]])
    with pytest.raises(InputError, match="too large to enumerate"):
        games.best_without_memory(random_team(0, horizon=9)[0])


@given(arrays(float, 4, elements=st.floats(-3, 3)))
def test_the_projection_is_the_nearest_probability_vector(point):
    nearest = minimize(
        lambda x: ((x - point) ** 2).sum(),
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda x: x.sum() - 1},
        tol=1e-12,
    )
    assert project(point) == approx(nearest.x, abs=1e-5)
