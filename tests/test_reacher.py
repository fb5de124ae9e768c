import gymnasium
import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test
from pytest import approx

from rllib_trpe.envs import Reacher, parallel_env
from rllib_trpe.errors import InputError
from rllib_trpe.sampling.meter import Meter
from rllib_trpe.sampling.states import StateSettings
from tests.configs import trpe


def test_it_passes_pettingzoos_own_tests():
    parallel_api_test(parallel_env("reacher"))
    parallel_seed_test(lambda: parallel_env("reacher"))


def test_a_batch_follows_gymnasiums_reacher_step_for_step():
    goal, rng = (0.1, 0.05), np.random.default_rng(0)
    ours = Reacher(goal=goal, goal_radius=0.1)
    ours.reset(4, rng)
    theirs = [gymnasium.make("Reacher-v5").unwrapped for _ in range(4)]
    for env, state in zip(theirs, ours.state(), strict=True):
        env.reset(seed=0)
        env.set_state(np.array([*state[:2], *goal]), np.array([*state[2:], 0, 0]))
    bias, paid, widest = rng.uniform(-0.7, 0.7, (2, 4, 1)), 0, 0
    for _ in range(100):
        actions = (bias + rng.uniform(-0.3, 0.3, bias.shape)).astype(np.float32)
        step = ours.step(actions)
        for index, env in enumerate(theirs):
            seen = env.step(actions[:, index, 0])[0]
            assert step.observations[:, index].T.ravel() == approx(seen[:4], abs=1e-5)
            if abs((distance := np.hypot(*seen[8:])) - 0.1) > 0.005:
                assert step.rewards[:, index].tolist() == [distance < 0.1] * 2
        paid, widest = paid + step.rewards.sum(), max(widest, np.abs(ours.state()[:, 1]).max())
    assert paid > 0
    assert widest > 3, "the elbow never met its limit"


def test_a_joint_has_28_cells():
    angles = np.linspace(0.001, 2 * np.pi, 1000, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    assert len(np.unique(Meter(Reacher(), StateSettings()).counting.labels(circle))) == 28


def test_the_untrained_arm_has_the_known_entropies(build):
    entropy = build(trpe(env="reacher", episodes_per_epoch=200)).train()["entropy"]
    assert (entropy["mixture"], entropy["joint"]) == approx((3.06, 4.07), abs=0.05)


def test_the_papers_goal_is_out_of_reach():
    with pytest.raises(InputError, match="beyond the arm's reach"):
        Reacher(goal=(0.21, 0.21))


def test_the_picture_shows_the_goal_and_follows_the_arm():
    env = parallel_env("reacher", "rgb_array", goal="published")
    env.reset(seed=0)
    before = env.render()
    assert before[75, 245].tolist() == [165, 220, 170]
    for _ in range(5):
        env.step(dict.fromkeys(env.agents, np.ones(1, np.float32)))
    assert (env.render() != before).any()
