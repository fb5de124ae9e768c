"""What is counted as a state, and what is chosen by default."""

from math import log

import numpy as np
import pytest
from gymnasium.spaces import Box, MultiDiscrete
from pytest import approx
from ray.rllib.algorithms.algorithm import Algorithm

from rllib_trpe.errors import InputError
from rllib_trpe.sampling.environments import make_batched
from rllib_trpe.sampling.meter import Meter
from rllib_trpe.sampling.states import StateSettings
from tests.configs import trpe

WALK, MENAGERIE = "tests.games:Walk", "tests.games:Menagerie"


def counting(env=WALK, options=None, objective="mixture", **settings):
    env = make_batched(env, options or {})
    return Meter(env, StateSettings.parse(settings), 30, objective).counting


def column(observation):
    return observation[0] // 5


@pytest.mark.parametrize(
    ("options", "settings", "said"),
    [
        ({}, {}, "components 0, 1 of the observation, by the distance to the 4 nearest"),
        ({"stride": 1}, {}, "components 0, 1 of the observation, value by value"),
        ({}, {"bins": [3, 4]}, "in 3 × 4 bins"),
        (
            {},
            {"estimator": "plug_in", "state_features": [1]},
            "component 1 of the observation, in 10 bins",
        ),
        ({}, {"state_features": np.round}, "a function of the observation, value by value"),
        # Whole numbers that would all be new.
        ({"look": lambda x, y, time: np.round([1e4 * x, 1e4 * y])}, {}, "nearest neighbours"),
        (
            {"stride": 1, "look": lambda x, y, time: [x, time / 30, y]},
            {},
            "0, 2 of the observation, value by value. Left out",
        ),
    ],
)
def test_the_default_suits_the_states_and_is_said(options, settings, said):
    assert said in counting(WALK, options, **settings).description


def test_bins_divide_declared_bounds_and_go_on_where_there_are_none():
    bounded = counting(WALK, {"space": Box(-8, 8, (2,))}, bins=4)
    assert bounded.cells(np.array([[-8, -4.1], [0, 8], [-99, 99]])).tolist() == [
        [0, 0],
        [2, 3],
        [0, 3],
    ]
    unbounded = counting(bins=4)
    far = unbounded.cells(np.array([[100.0, 0], [200, 0]]))[:, 0]
    assert 4 < far[0] < far[1]
    grid = counting("secret_room", bins=2).cells(np.array([[4, 5], [0, 9]]))
    assert grid.tolist() == [[0, 1], [0, 1]]


@pytest.mark.parametrize(
    ("env", "options", "settings", "message"),
    [
        ("secret_room", {"num_agents": 12}, {"objective": "joint"}, "coarser 'bins'.*the mixture"),
        (WALK, {}, {"bins": 10**6}, "mixture entropy sits at its ceiling"),
        (WALK, {}, {"bins": [3]}, "'bins' has 1 entries for 2 components"),
        (WALK, {}, {"bins": 3, "estimator": "knn"}, "'bins' is for the plug_in"),
        (WALK, {}, {"state_features": [2]}, "index 2, but agent_0 observes 2"),
        (WALK, {}, {"state_features": {"agent_1": [0]}}, "unknown agent 'agent_1'"),
        (WALK, {}, {"state_features": "tests.games:nothing"}, "cannot import"),
        (WALK, {}, {"state_features": lambda seen: seen[7]}, "agent_0.*IndexError"),
        (WALK, {}, {"state_features": lambda seen: seen[seen > 0]}, "same count of numbers"),
        (
            WALK,
            {},
            {"state_features": lambda seen: np.nan},
            "step 0: .*agent_0's state is not finite",
        ),
        (WALK, {}, {"state_from": "state"}, r"state\(\) raised NotImplementedError"),
        (MENAGERIE, {}, {"state_from": "state", "state_features": [3]}, "the state has 3"),
    ],
)
def test_settings_that_cannot_work_are_refused(env, options, settings, message):
    with pytest.raises(InputError, match=message):
        counting(env, options, **settings)


def test_a_large_team_can_still_train_on_the_mixture(build):
    entropy = build(trpe(env_config={"num_agents": 12})).train()["entropy"]
    assert entropy["joint"] == approx(log(50), abs=1e-3)
    assert entropy["disjoint"] < entropy["mixture"]


def test_a_function_the_state_and_indices_can_say_the_same(build):
    functions = {
        7: lambda seen: seen["cell"],
        ("team", 1): lambda seen: seen[0],
        "a/b: c.": lambda seen: seen[0],
    }
    parts = {7: [0], ("team", 1): [1], "a/b: c.": [2]}
    ways = [
        {"state_features": [0]},
        {"state_features": functions},
        {"state_features": parts, "state_from": "state"},
    ]
    first, *others = (build(trpe(env=MENAGERIE, **way)).train()["entropy"] for way in ways)
    assert others == [approx(first)] * 2


def test_a_function_by_its_import_path(build):
    result = build(trpe(state_features="tests.test_counting:column")).train()
    assert 0 <= result["entropy"]["mixture"] < 0.1  # Untrained agents hardly ever pass x = 4.


def test_shorter_states_are_padded():
    spaces = {"stride": 1, "space": MultiDiscrete([61, 61], start=[-30, -30])}
    assert "padded" not in counting(WALK, spaces).description
    assert "Shorter states are padded with zeros" in counting(MENAGERIE).description


def test_learned_ranges_are_frozen_saved_and_shared(build, tmp_path):
    config = trpe(env=WALK, env_config={"seeded": False}, horizon=20, bins=5)
    algorithm = build(config.copy().env_runners(num_env_runners=1))
    axes = algorithm.env_runner.meter.counting.axes
    algorithm.train()
    path = algorithm.save_to_path(tmp_path)
    used = algorithm.env_runner_group.foreach_env_runner(lambda runner: runner.meter.counting.axes)
    assert used == [axes, axes]

    fresh = build(config)
    assert fresh.env_runner.meter.counting.axes != axes
    fresh.restore_from_path(path)
    assert fresh.env_runner.meter.counting.axes == axes
    rebuilt = Algorithm.from_checkpoint(fresh.save_to_path(tmp_path))
    assert rebuilt.env_runner.meter.counting.axes == axes

    other = build(config.copy().training(bins=3))
    other.restore_from_path(path)
    assert other.env_runner.meter.counting.axes[0].bins == 3
