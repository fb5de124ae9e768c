import numpy as np
import pytest
import torch
import tree
from pytest import approx

from rllib_trpe import load_policies
from tests.configs import policy_weights, same, trpo
from tests.test_trpe import after


def is_finite(algorithm):
    return all(np.isfinite(array).all() for array in tree.flatten(algorithm.get_weights()))


def values(algorithm, policy, observations):
    return algorithm.get_module(policy).compute_values({"obs": torch.tensor(observations)}).tolist()


def test_it_learns_a_near_goal_from_scratch(build):
    algorithm = build(trpo(env_config={"goal": (3, 4), "goal_radius": 0}))
    assert algorithm.train()["env_runners"]["episode_return_mean"] < 1500
    result = after(algorithm, 60)
    # An agent cannot stand still away from a wall, so both on it every other step pays 10,000.
    assert result["env_runners"]["episode_return_mean"] > 7000
    assert result["learners"]["agent_0"]["kl"] <= algorithm.config.max_kl


def test_it_learns_continuous_actions(build, tmp_path):
    algorithm = build(trpo(env="tests.games:Aim", episodes_per_epoch=200))
    assert after(algorithm, 60)["env_runners"]["episode_return_mean"] > -0.2
    policies = load_policies(algorithm.save_to_path(tmp_path))
    for target in (1.3, 2.7):
        assert policies.act({"archer": [target]}, explore=False)["archer"] == approx(
            [target], abs=0.15
        )


def test_it_learns_in_a_pettingzoo_environment_whose_episodes_end(build):
    algorithm = build(
        trpo(env="tests.games:Corridor", horizon=20, gamma=0.5, episodes_per_epoch=16)
    )
    assert algorithm.train()["env_runners"]["episode_len_mean"] > 8
    assert after(algorithm, 40)["env_runners"]["episode_len_mean"] < 4.5  # The shortest is 4.


def test_the_critic_counts_nothing_after_termination(build):
    algorithm = build(trpo(env="tests.games:Aim", gamma=0.9, max_kl=1e-9, episodes_per_epoch=500))
    after(algorithm, 60)
    # The untrained shot is N(2, 1.213²) clipped to [0, 4], which misses 2 by 0.917 on average.
    assert values(algorithm, "archer", [[2.0]]) == approx([-0.917], abs=0.1)


def test_the_critic_counts_on_after_truncation(build):
    everywhere = {"goal": (2, 2), "goal_radius": 20, "horizon": 2}
    algorithm = build(trpo(env_config=everywhere, gamma=0.8, episodes_per_epoch=64))
    after(algorithm, 200)
    # 200 a step for ever. Stopping at the horizon would make it 360.
    assert values(algorithm, "agent_0", [[2, 2, 0]]) == approx([200 / (1 - 0.8)], rel=0.15)


def test_without_any_reward_nothing_moves(build):
    algorithm = build(trpo())
    before = algorithm.get_weights()
    assert after(algorithm, 3)["learners"]["agent_0"]["accepted"] == 0
    assert same(algorithm.get_weights(), before)


@pytest.mark.parametrize("sharpness", [30, 1e4])
@pytest.mark.parametrize("damping", [0, 0.1])
def test_a_nearly_deterministic_policy_stays_finite(build, sharpness, damping):
    algorithm = build(trpo(env_config={"goal": (2, 1)}, cg_damping=damping))
    weights = algorithm.get_weights()
    for own in weights.values():
        own["policy.body.layers.2.bias"][0] = sharpness
    algorithm.set_weights(weights)
    result = after(algorithm, 5)
    assert result["policy_entropy"] < 1e-6 < result["env_runners"]["episode_return_mean"]
    assert is_finite(algorithm)


def test_a_failed_line_search_leaves_the_policy_exactly_as_it_was(build, monkeypatch):
    algorithm = build(trpo(env_config={"goal": (2, 1)}))
    algorithm.train()
    before = algorithm.get_weights()
    monkeypatch.setattr("rllib_trpe.policies.steps.Steps.mean_kl", lambda *_: torch.tensor(9.0))
    assert algorithm.train()["learners"]["agent_0"]["backtracks"] == 10
    assert same(policy_weights(algorithm.get_weights()), policy_weights(before))
    assert not same(algorithm.get_weights(), before)  # The critic still learns.
