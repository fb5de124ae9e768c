"""The batched rules against the same rules written one episode at a time."""

import math
import warnings

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

from rllib_trpe.envs import parallel_env
from rllib_trpe.errors import InputError
from rllib_trpe.sampling.environments import make_batched

TASKS = ["pass_room", "three_rooms", "push_box"]
UP, DOWN, LEFT, RIGHT = range(4)
MOVES = [(0, -1), (0, 1), (-1, 0), (1, 0)]


def walk(state, actions, size, is_blocked):
    cells = []
    for (x, y), action in zip([state[:2], state[2:4]], actions, strict=True):
        to = x + MOVES[action][0], y + MOVES[action][1]
        cells.append(to if min(to) >= 0 and max(to) < size and not is_blocked(*to) else (x, y))
    return cells


def pass_room(state, actions):
    cells = walk(state, actions, 30, lambda x, y: x == 15 and not (state[4] and 12 <= y <= 18))
    door = any(math.dist(cell, at) <= 4.5 for cell in cells for at in [(3, 24), (24, 3)])
    return [*cells[0], *cells[1], door], all(x >= 16 for x, _ in cells)


def three_rooms(state, actions):
    def is_blocked(x, y):
        gaps = [middle for middle, is_open in zip([4, 12, 20], state[4:], strict=True) if is_open]
        return all(abs(y - middle) > 1 for middle in gaps) if x == 12 else x > 12 and y in (8, 16)

    cells = walk(state, actions, 25, is_blocked)
    switches = {(5, 20): [1, 1, 1], (20, 4): [1, 0, 0], (20, 12): [0, 1, 0], (20, 20): [0, 0, 1]}
    held = [own for at, own in switches.items() if any(math.dist(c, at) <= 1.5 for c in cells)]
    doors = [*held, [0, 0, 0]][0]
    return [*cells[0], *cells[1], *doors], all(x >= 14 and y <= 9 for x, y in cells)


def push_box(state, actions):
    def in_box(x, y):
        return abs(x - box[0]) <= 1 and abs(y - box[1]) <= 1

    box, (dx, dy) = state[4:], MOVES[actions[0]]
    pushing = [in_box(x + dx, y + dy) for x, y in [state[:2], state[2:4]]]
    if actions[0] == actions[1] and all(pushing) and 1 <= box[0] + dx <= 13 >= box[1] + dy >= 1:
        box = [box[0] + dx, box[1] + dy]
    cells = walk(state, actions, 15, in_box)
    return [*cells[0], *cells[1], *box], bool({1, 13} & set(box))


def together(*legs):
    """Legs of (agent_0's action, agent_1's, steps), as one pair of actions per step."""
    return [(first, second) for first, second, steps in legs for _ in range(steps)]


# Worked by hand. An agent waits by walking into a wall, or up and down.
START = {
    "pass_room": [4, 4, 3, 3, 0],
    "three_rooms": [3, 3, 2, 2, 0, 0, 0],
    "push_box": [11, 11, 9, 9, 7, 7],
}
SOLUTION = {
    "pass_room": together(
        (DOWN, DOWN, 12),  # (4, 16) and (3, 15)
        (DOWN, RIGHT, 8),  # (4, 24) opens the door
        *[(DOWN, RIGHT, 1), (UP, RIGHT, 1)] * 6,  # agent_1 is at (23, 15)
        (UP, UP, 11),  # (4, 13), and (23, 4) opens the door
        *[(RIGHT, UP, 1), (RIGHT, DOWN, 1)] * 6,
    ),
    "three_rooms": together(
        (RIGHT, DOWN, 2),  # (5, 3) and (2, 4)
        (DOWN, RIGHT, 17),  # (5, 20) has opened the doors a step ago: agent_1 is at (12, 4)
        (UP, RIGHT, 8),  # (5, 12), and (20, 4) opens its own room
        *[(UP, UP, 1), (UP, DOWN, 1)] * 4,
        *[(RIGHT, UP, 1), (RIGHT, DOWN, 1)] * 4,
        (RIGHT, UP, 1),
    ),
    "push_box": together(
        (UP, UP, 2),  # (11, 9) and (9, 7)
        (UP, LEFT, 2),  # (11, 7), and agent_1 pushes alone
        (LEFT, LEFT, 8),  # Two steps to the box, and six pushes
    ),
}


@pytest.mark.parametrize("task", TASKS)
def test_it_passes_pettingzoos_own_tests_without_a_warning(task):
    with warnings.catch_warnings(action="error"):
        parallel_api_test(parallel_env(task, goal="published"))
        parallel_seed_test(lambda: parallel_env(task))


@pytest.mark.parametrize("task", TASKS)
def test_a_solution_is_paid_once_and_ends_the_episode(task):
    env = parallel_env(task, goal="published", render_mode="rgb_array")
    assert env.reset()[0]["agent_1"].tolist() == START[task]
    first = env.render()
    paid = [env.step(dict(zip(env.agents, own, strict=True)))[1:3] for own in SOLUTION[task]]
    assert [rewards["agent_0"] for rewards, _ in paid] == [0] * (len(paid) - 1) + [1]
    assert paid[-1][1] == {"agent_0": True, "agent_1": True}
    assert (env.render() != first).any()


@pytest.mark.parametrize("task", TASKS)
def test_without_a_goal_it_pays_nothing_and_lasts_300_steps(task):
    env, steps = parallel_env(task), 0
    env.reset()
    while env.agents:
        actions = SOLUTION[task][min(steps, len(SOLUTION[task]) - 1)]
        _, rewards, terminations, *_ = env.step(dict(zip(env.agents, actions, strict=True)))
        assert not any([*rewards.values(), *terminations.values()])
        steps += 1
    assert steps == 300


@pytest.mark.parametrize("rules", [pass_room, three_rooms, push_box], ids=TASKS)
def test_a_batch_follows_the_rules_step_for_step(rules):
    task, rng, episodes = rules.__name__, np.random.default_rng(0), 60
    env, solution = make_batched(task, {"goal": "published"}), SOLUTION[task]
    env.reset(episodes, rng)
    states, rests, successes = [START[task]] * episodes, set(), 0
    # Each episode follows the solution for a while, and then walks in straight stretches.
    leaves = np.linspace(0, len(solution), episodes)
    for time in range(400):
        if time % 4 == 0:
            drawn = rng.integers(4, size=(2, episodes))
        actions = np.where(time < leaves, np.c_[[*solution[min(time, len(solution) - 1)]]], drawn)
        step = env.step(actions)
        states, solved = zip(*map(rules, states, actions.T, strict=True), strict=True)
        assert step.observations.tolist() == [list(states)] * 2
        assert step.rewards.tolist() == [list(solved)] * 2
        assert step.terminated.tolist() == list(solved)
        rests, successes = rests | {tuple(state[4:]) for state in states}, successes + sum(solved)
    assert successes > 0
    assert len(rests) >= {"pass_room": 2, "three_rooms": 3, "push_box": 7}[task]


def test_a_place_needs_both_agents_near_it():
    env = parallel_env("pass_room", goal=(4, 12))
    env.reset()
    paid = [env.step({"agent_0": DOWN, "agent_1": DOWN})[1]["agent_0"] for _ in range(5)]
    assert paid == [0, 0, 0, 0, 1]  # (4, 8) is near after four steps, and (3, 8) after five.


def test_a_goal_in_a_wall_is_refused():
    with pytest.raises(InputError, match="cannot be reached"):
        parallel_env("three_rooms", goal=(20, 8), goal_radius=0)
