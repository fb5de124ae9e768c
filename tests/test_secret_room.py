import math
import subprocess
import sys
import warnings

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

from rllib_trpe.envs import SecretRoom, parallel_env
from rllib_trpe.errors import InputError

UP, DOWN, LEFT, RIGHT = range(4)


def reference_step(cells, door, actions, switches=((1, 8), (8, 1))):
    """The rules, one agent at a time."""
    moved = []
    for (x, y), action in zip(cells, actions, strict=True):
        to_x, to_y = x + (0, 0, -1, 1)[action], y + (-1, 1, 0, 0)[action]
        free = 0 <= to_x < 10 and 0 <= to_y < 10 and (to_x != 5 or (door and 4 <= to_y <= 6))
        moved.append((to_x, to_y) if free else (x, y))
    return moved, any(math.dist(cell, switch) <= 1.5 for cell in moved for switch in switches)


def test_it_passes_pettingzoos_own_tests_without_a_warning():
    with warnings.catch_warnings(action="error"):
        parallel_api_test(parallel_env("secret_room", goal=(2, 3)))
        parallel_seed_test(lambda: parallel_env("secret_room"))


def test_a_batch_follows_the_rules_step_for_step():
    starts = [(1, 6), (4, 5), (6, 2)]
    env, rng = SecretRoom(starts=starts, goal=(6, 5)), np.random.default_rng(0)
    env.reset(40, rng)
    states, seen = [(starts, False)] * 40, set()
    for _ in range(400):
        actions = rng.integers(4, size=(3, 40))
        step = env.step(actions)
        states = [reference_step(*state, own) for state, own in zip(states, actions.T, strict=True)]
        for episode, (cells, door) in enumerate(states):
            assert step.observations[:, episode].tolist() == [[*cell, door] for cell in cells]
            near = sum(math.dist(cell, (6, 5)) <= 1.5 for cell in cells)
            assert step.rewards[:, episode].tolist() == [100 * near] * 3
            seen |= set(cells)
    assert len(seen) == 93


def test_agents_move_against_the_door_as_it_stood_before_the_step():
    env = parallel_env("secret_room", starts=[(1, 6), (4, 5)])
    env.reset()
    seen = env.step({"agent_0": DOWN, "agent_1": RIGHT})[0]
    assert seen["agent_1"].tolist() == [4, 5, 1]
    seen = env.step({"agent_0": UP, "agent_1": RIGHT})[0]
    assert seen["agent_1"].tolist() == [5, 5, 0]


def test_by_default_it_pays_nothing_and_truncates_after_50_steps():
    env = parallel_env("secret_room")
    seen, _ = env.reset()
    assert {agent: own.tolist() for agent, own in seen.items()} == {
        "agent_0": [2, 2, 0],
        "agent_1": [1, 1, 0],
    }
    for time in range(1, 51):
        _, rewards, terminated, truncated, _ = env.step(dict.fromkeys(env.agents, RIGHT))
        assert (rewards["agent_0"], terminated["agent_0"], truncated["agent_0"]) == (
            0,
            False,
            time == 50,
        )
    assert env.agents == []


@pytest.mark.parametrize(("metric", "reward"), [("euclidean", 100), ("manhattan", 0)])
def test_the_metric_decides_whether_a_diagonal_neighbour_is_near(metric, reward):
    env = parallel_env("secret_room", starts=[(6, 7)], goal="published", metric=metric)
    env.reset()
    assert env.step({"agent_0": RIGHT})[1] == {"agent_0": reward}


def test_the_picture_shows_the_door_and_the_agents():
    env = parallel_env("secret_room", render_mode="rgb_array", starts=[(1, 6), (7, 2)])
    env.reset()

    def colour(x, y):
        return tuple(env.render()[32 * y + 16, 32 * x + 16])

    assert (env.render().shape, env.render().dtype) == ((320, 320, 3), np.uint8)
    env.step({"agent_0": UP, "agent_1": DOWN})
    floor, first = colour(3, 3), colour(1, 5)
    assert len({floor, first, colour(7, 3), colour(5, 0), colour(5, 5), colour(1, 8)}) == 6
    env.step({"agent_0": UP, "agent_1": UP})
    assert (colour(5, 5), colour(1, 5), colour(1, 4)) == (floor, floor, first)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gaol": (1, 1)}, "unknown setting 'gaol' under env_config. Did you mean 'goal'"),
        ({"goal": (10, 1)}, "'goal' under env_config cannot be .* less than 10"),
        ({"goal": (1,)}, "'goal' under env_config cannot be"),
        ({"goal": (5, 0), "goal_radius": 0}, "inside the wall"),
        ({"starts": [(5, 9)]}, "in the wall"),
        ({"horizon": 0}, "'horizon' under env_config cannot be 0"),
        ({"metric": "taxi"}, "Choose from euclidean, manhattan"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        SecretRoom(**options)


@pytest.mark.parametrize("action", [-1, 4, 0.5])
def test_an_action_outside_the_space_is_refused(action):
    env = parallel_env("secret_room")
    env.reset()
    with pytest.raises(InputError, match="agent_1 needs an action in Discrete"):
        env.step({"agent_0": 0, "agent_1": action})


def test_the_environments_and_the_help_load_neither_ray_nor_torch():
    code = "import sys, rllib_trpe.envs, rllib_trpe.cli; print({'ray', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
