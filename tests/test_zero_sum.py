import subprocess
import sys
from itertools import islice, product

import nashpy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pettingzoo.test import parallel_api_test, parallel_seed_test
from pytest import approx

from rllib_trpe import InputError, games
from rllib_trpe.envs import MarkovGameEnv, parallel_env
from rllib_trpe.games.littman import STATES

seeds = st.integers(0, 1000)


def small(seed=0, states=3):
    """A game, and a random pair of policies. The players have 2 and 3 actions."""
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet([0.5] * (states + 1), (states, 2, 3))[..., 1:] * 0.95
    start = rng.dirichlet([2] * states)
    game = games.MarkovGame(rng.normal(size=(states, 2, 3)), transitions, start)
    return game, rng.dirichlet([1] * 2, states), rng.dirichlet([1] * 3, states)


def deterministic(states, actions):
    return [np.eye(actions)[list(own)] for own in product(range(actions), repeat=states)]


def after(steps, iterates):
    return next(islice(iterates, steps - 1, None))


def test_value_and_visits_are_the_sums_over_time():
    game, x, y = small()
    chances, visits, value = game.start, 0, 0
    for _ in range(700):
        visits, value = (
            visits + chances,
            value + np.einsum("s,sa,sb,sab", chances, x, y, game.rewards),
        )
        chances = np.einsum("s,sa,sb,sabn", chances, x, y, game.transitions)
    assert game.value(x, y) == approx(value)
    assert game.visitation(x, y) == approx(visits / visits.sum())


def test_the_gradient_is_the_values_slope():
    (game, x, y), (_, other_x, other_y) = small(0), small(1)
    for_x, for_y = game.gradient(x, y)
    dx, dy = 1e-7 * (other_x - x), 1e-7 * (other_y - y)
    assert (for_x * dx).sum() == approx(game.value(x + dx, y) - game.value(x, y), rel=1e-4, abs=0)
    assert (for_y * dy).sum() == approx(game.value(x, y + dy) - game.value(x, y), rel=1e-4, abs=0)


@given(seeds)
def test_responses_and_exploitability_agree_with_trying_every_deterministic_policy(seed):
    game, x, y = small(seed)
    most = max(game.value(x, other) for other in deterministic(3, 3))
    least = min(game.value(other, y) for other in deterministic(3, 2))
    response, value = games.best_response(game, "max", x), games.solve(game).value
    assert (response.value, game.value(x, response.policy)) == approx((most, most))
    assert games.exploitability(game, "min", x) == approx(most - value)
    assert games.exploitability(game, "max", y) == approx(value - least)
    assert games.nash_gap(game, x, y) == approx(most - least)


def test_the_ratio_games_have_their_known_equilibria():
    first, second = games.solve(games.mvi_game()), games.solve(games.spiral_game())
    assert [first.value, *first.min_policy[0], *first.max_policy[0]] == approx(
        [0, 0, 1, 0, 1], abs=1e-6
    )
    found = second.value, second.min_policy[0, 0], second.max_policy[0, 0]
    assert found == approx((-0.605823, 0.951941, 0.050485), abs=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_matrix_games_agree_with_nashpy(seed):
    payoffs = np.random.default_rng(seed).normal(size=(4, 3))
    x, y = next(nashpy.Game(-payoffs).support_enumeration())
    found = games.solve(games.ratio_game(payoffs, np.ones((4, 3))))
    assert [found.value, *found.min_policy[0], *found.max_policy[0]] == approx(
        [x @ payoffs @ y, *x, *y]
    )


@given(
    arrays(
        float,
        array_shapes(min_dims=3, max_dims=3, max_side=4),
        elements=st.sampled_from([-1, 0, 1]),
    ),
    seeds,
    st.sampled_from([1e-6, 1, 1e6]),
)
def test_ties_dominated_actions_and_unreachable_states_at_any_scale(rewards, seed, scale):
    rng, states = np.random.default_rng(seed), len(rewards)
    transitions = np.eye(states)[rng.integers(states, size=rewards.shape)]
    transitions *= rng.choice([0, 0.5, 0.99], (*rewards.shape, 1))
    found = games.solve(games.MarkovGame(scale * rewards, transitions, np.eye(states)[0]))
    from_anywhere = games.MarkovGame(rewards, transitions, np.ones(states) / states)
    assert games.nash_gap(from_anywhere, found.min_policy, found.max_policy) < 1e-7


def test_a_game_with_two_states_worked_by_hand():
    rewards, transitions = np.zeros((2, 2, 2)), np.zeros((2, 2, 2, 2))
    rewards[0], transitions[1, ..., 1] = [[3, 2], [6, 1]], 0.75
    transitions[0, ..., 0] = [[0.75, 0.75], [0.25, 0.75]]
    transitions[0, 1, 0, 1] = 0.5
    game = games.MarkovGame(rewards, transitions, [1, 0])
    found = games.solve(game)
    # The min player's second row holds the value to max(6 / 0.75, 1 / 0.25).
    assert found.value == approx(8)


def test_a_large_game_is_solved_exactly():
    game = games.random_game(states=200, actions=5, stopping=0.05)
    assert games.nash_gap(game, *games.solve(game)[1:3]) < 1e-8


def test_the_mismatch_coefficient_lies_between_its_bounds():
    game, _, _ = small()
    pairs = product(deterministic(3, 2), deterministic(3, 3))
    worst = max((game.visitation(*pair) / game.start).max() for pair in pairs)
    lower, upper = games.mismatch_bounds(game)
    assert 1 < lower <= upper == approx(worst)
    assert games.mismatch_bounds(games.spiral_game()) == (1, 1)
    # Whatever is played, state 1 gets 3 of 4 visits and 1 of 2 starts.
    fixed = games.MarkovGame([[[1]], [[1]]], [[[[0, 0.5]]], [[[0, 0.5]]]], [0.5, 0.5])
    assert games.mismatch_bounds(fixed) == approx((1.5, 1.5))
    narrow = games.MarkovGame(game.rewards, game.transitions, [1, 0, 0])
    assert games.mismatch_bounds(narrow) == (np.inf, np.inf)


def test_mvi_fails_where_it_is_known_to_and_not_in_a_matrix_game():
    x, y, inner_product = games.mvi_witness(games.mvi_game())
    assert [*x[0], *y[0], inner_product] == approx([1, 0, 1, 0, -7.111], abs=1e-3)
    matrix = np.random.default_rng(0).normal(size=(3, 3))
    assert games.mvi_witness(games.ratio_game(matrix, np.ones((3, 3)))) is None


def test_extragradient_converges_where_descent_ascent_circles():
    game, start = games.matching_pennies(), (np.array([[0.8, 0.2]]), np.array([[0.4, 0.6]]))
    first = after(1, games.descent_ascent(game, 0.1, 0.2, start))
    # The gradients, less their means, are ∓0.2 and ±0.6.
    assert np.ravel(first) == approx([0.82, 0.18, 0.52, 0.48])
    assert games.nash_gap(game, *after(600, games.descent_ascent(game, 0.1, 0.1, start))) > 0.5
    assert games.nash_gap(game, *after(600, games.extragradient(game, 0.1, start))) < 1e-4


def test_a_batch_of_ratio_games_moves_as_each_does_alone():
    rng = np.random.default_rng(0)
    rewards, stopping = rng.uniform(-1, 1, (4, 2, 3)), rng.uniform(0.1, 1, (4, 2, 3))
    batch = games.RatioGames(rewards, stopping)
    x, y = after(20, games.extragradient(batch, 0.05))
    for index, game in enumerate(map(games.ratio_game, rewards, stopping, strict=True)):
        alone = after(20, games.extragradient(game, 0.05))
        assert np.hstack(alone)[0] == approx([*x[index], *y[index]])
        assert batch.nash_gap(x, y)[index] == approx(games.nash_gap(game, *alone))


def test_soccer_worked_by_hand():
    game, index = games.soccer(), STATES.index
    right, left, stand = 3, 2, 4
    assert game.rewards[index(((4, 1), (0, 0), 0)), right, stand] == -1
    assert game.rewards[index(((4, 0), (0, 0), 0)), right, stand] == 0  # Beside the goal.
    assert game.rewards[index(((4, 1), (0, 2), 1)), right, left] == 1  # Only the holder scores.
    tackle = game.transitions[index(((1, 1), (2, 1), 0)), right, stand]
    assert tackle[index(((1, 1), (2, 1), 1))] == approx(0.9)
    # Whoever moves first takes the cell between them, and gets the ball from the other's bump.
    race = game.transitions[index(((1, 1), (3, 1), 0)), right, left]
    assert race[[index(((2, 1), (3, 1), 0)), index(((1, 1), (2, 1), 1))]] == approx(0.45)
    assert game.value(*game.uniform_policies()) == approx(0, abs=1e-12)  # It is symmetric.


@pytest.mark.parametrize("name", ["mvi_game", "matching_pennies", "random_game", "soccer"])
def test_games_pass_pettingzoos_tests(name):
    parallel_api_test(parallel_env(name), num_cycles=100)
    parallel_seed_test(lambda: parallel_env(name))


def test_the_environment_samples_the_game():
    game, _, _ = small()
    env, rng = MarkovGameEnv(game), np.random.default_rng(0)
    states = env.reset(200_000, rng)[0]
    assert np.bincount(states) / len(states) == approx(game.start, abs=0.01)
    step = env.step(np.repeat([[1], [2]], len(states), axis=1))
    assert (step.rewards == np.outer([-1, 1], game.rewards[states, 1, 2])).all()
    following = np.where(step.terminated, 3, step.observations[1])[states == 1]
    expected = [*game.transitions[1, 1, 2], game.stopping[1, 1, 2]]
    assert np.bincount(following, minlength=4) / len(following) == approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("table", "value", "message"),
    [
        ("rewards", np.inf, "'rewards' at state 2, min action 1, max action 0 is inf"),
        (
            "transitions",
            -0.1,
            "state 2, min action 1, max action 0, next state 0 is -0.1, a negative",
        ),
        ("transitions", np.nan, "state 2, min action 1, max action 0, next state 0 is nan"),
        (
            "transitions",
            np.float32([0.7, 0.1, 0.2]),
            "state 2, min action 1, max action 0 sums to 1,",
        ),
    ],
)
def test_bad_entries_are_refused_with_their_state_and_actions(table, value, message):
    tables = {
        name: getattr(small()[0], name).copy() for name in ("rewards", "transitions", "start")
    }
    tables[table][2, 1, 0] = value
    with pytest.raises(InputError, match=message):
        games.MarkovGame(**tables)


def test_bad_shapes_and_files_are_refused(tmp_path):
    game, x, _ = small()
    with pytest.raises(
        InputError, match=r"shape \(3, 2, 2, 3\), but 'rewards' needs \(3, 2, 3, 3\)"
    ):
        games.MarkovGame(game.rewards, game.transitions[:, :, :2], game.start)
    with pytest.raises(InputError, match="'start' sums to 3, not to 1"):
        games.MarkovGame(game.rewards, game.transitions, [1, 1, 1])
    with pytest.raises(InputError, match="'max_policy' has the shape"):
        game.value(x, x)
    np.savez(tmp_path / "short.npz", rewards=game.rewards)
    with pytest.raises(InputError, match="lacks the array 'transitions'"):
        games.MarkovGame.load(tmp_path / "short.npz")
    np.savez(tmp_path / "pickled.npz", rewards=np.array([print]), transitions=1, start=1)
    with pytest.raises(InputError, match="cannot be read"):
        games.MarkovGame.load(tmp_path / "pickled.npz")


def test_the_games_load_neither_ray_nor_torch():
    code = "import sys, rllib_trpe.games; sys.exit(bool({'ray', 'torch'} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
