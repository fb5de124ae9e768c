"""Policies with memory, and policies that see the whole state or the time."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete
from pytest import approx
from ray.rllib.algorithms.algorithm import Algorithm

from rllib_trpe import (
    EntropyObjectiveCallback,
    InputError,
    games,
    load_policies,
    with_pretrained,
    with_team_policies,
)
from rllib_trpe.algorithms.learner import Experience
from rllib_trpe.optim.flat import FlatParameters
from rllib_trpe.optim.natural_gradient import exact_slope, slope_by_differences
from rllib_trpe.policies.architecture import Architecture
from rllib_trpe.policies.network import PolicyNetwork
from rllib_trpe.policies.steps import Steps
from rllib_trpe.policies.view import View
from rllib_trpe.sampling.rollout import roll_out
from tests.configs import ppo, same, trpe, trpo
from tests.games import Menagerie

EVERYTHING = {"recurrent": True, "sees_state": True, "sees_time": True}
CLASSES = [{name: True} for name in EVERYTHING] + [EVERYTHING]
MENAGERIE = "tests.games:Menagerie"


def scrambled(algorithm):
    """Its networks, by agent, made to depend strongly on all their inputs."""
    torch.manual_seed(1)
    team = [
        algorithm.get_module(policy).policy for policy in algorithm.env_runner.policy_of.values()
    ]
    for weights in (weights for network in team for weights in network.parameters()):
        weights.data.normal_(std=0.25)
    return team


def log_probabilities(episodes, team, agent):
    """As the learner sees them, step by step."""
    steps = Experience(episodes, [agent], episodes.acting[[agent]]).steps(team[agent])
    return steps.before[steps.row_of_step]


def test_a_view_worked_by_hand():
    view = View(Discrete(9), [Discrete(9, start=1), Discrete(9, start=1)], horizon=5)
    team, present = np.array([[1, 2], [3, 4], [5, 6]]), np.array([[1, 0], [1, 1], [1, 1]], bool)
    # The next agent and its presence, the one after, the time, and the agent's own.
    assert view(1, team, present, np.array([2, 7])).tolist() == [
        [5, 1, 1, 1, 2, 3],
        [6, 1, 1, 0, 5, 4],
    ]


@pytest.mark.parametrize("settings", CLASSES, ids="+".join)
def test_the_runner_the_learner_and_load_policies_agree(build, tmp_path, settings):
    algorithm = build(trpe(env=MENAGERIE, state_features=[0], bins=9, **settings))
    team, runner = scrambled(algorithm), algorithm.env_runner
    episodes = roll_out(
        runner.env, team, np.random.default_rng(0), episodes=2, horizon=None, explore=False
    )
    for agent, network in enumerate(team):
        likeliest = network.distribution.mode(log_probabilities(episodes, team, agent))
        assert likeliest == approx(episodes.actions[agent][episodes.acting[agent]], abs=1e-5)

    policies, env = load_policies(algorithm.save_to_path(tmp_path)), Menagerie()
    for _ in range(2):
        seen, _ = env.reset()
        policies.reset()
        while env.agents:
            actions = policies.act(seen, explore=False)
            for agent in env.agents:
                index = env.possible_agents.index(agent)
                expected = team[index].distribution.for_env(episodes.actions[index][0])[env.time]
                assert actions[agent] == approx(expected, abs=1e-5)
            seen, *_ = env.step({agent: actions[agent] for agent in env.agents})


@pytest.mark.parametrize(
    ("env", "settings"),
    [*(("secret_room", one) for one in CLASSES), (MENAGERIE, EVERYTHING)],
    ids=str,
)
def test_ppo_starts_from_the_same_distributions_and_trpo_from_the_same_weights(
    build, tmp_path, env, settings
):
    source = build(trpe(env=env, state_features=[0], bins=9, **settings))
    team, checkpoint = scrambled(source), source.save_to_path(tmp_path / "source")

    tuned = build(with_pretrained(ppo(env=env), checkpoint))
    (episode,) = tuned.env_runner.sample(num_episodes=1)
    # The same actions again, through the batched environment.
    own = [episode.agent_episodes[agent] for agent in source.env_runner.env.agents]
    scripts = [iter(one.get_actions()) for one in own]

    def replay(observations, acting):
        drawn = [
            np.asarray(next(script) if acts else network.distribution.idle)[None]
            for script, acts, network in zip(scripts, acting[:, 0], team, strict=True)
        ]
        return drawn, [n.distribution.for_env(a) for n, a in zip(team, drawn, strict=True)]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rllib_trpe.sampling.rollout.team_actor", lambda *_: replay)
        (episodes,) = source.env_runner.sample(num_episodes=1)
    for agent, one in enumerate(own):
        sampled = np.array(one.get_extra_model_outputs("action_dist_inputs"))
        assert sampled == approx(log_probabilities(episodes, team, agent).numpy(), abs=1e-4)
    assert np.isfinite(
        tuned.train()["learners"][tuned.config.policy_mapping_fn(episodes.agents[0])]["total_loss"]
    )
    assert load_policies(tuned.save_to_path(tmp_path / "ppo")).agents == episodes.agents

    goal = {"goal": (2, 2)} if env == "secret_room" else {}
    tuned = build(with_pretrained(trpo(env=env, env_config=goal), checkpoint))
    policy = next(iter(tuned.config.policies))
    assert same(
        tuned.get_module(policy).policy.state_dict(), source.get_module(policy).policy.state_dict()
    )
    assert tuned.train()["learners"][policy]["accepted"] == 1


def test_a_resumed_run_goes_on_exactly(build, tmp_path):
    first = build(trpe(**EVERYTHING))
    first.train()
    second = Algorithm.from_checkpoint(first.save_to_path(tmp_path))
    assert second.train()["entropy"] == first.train()["entropy"]
    assert same(first.get_weights(), second.get_weights())
    second.stop()


def test_ppo_takes_the_classes_from_model_config_and_the_callback_sees_past_them(build):
    config = ppo().callbacks(EntropyObjectiveCallback).rl_module(model_config=EVERYTHING)
    algorithm = build(with_team_policies(config))
    assert algorithm.get_module("agent_0").is_stateful()
    assert algorithm.train()["entropy"]["mixture"] == approx(3.09, abs=0.4)  # A uniform team's.


def test_a_memoryless_checkpoint_cannot_start_a_recurrent_run(pretrained):
    with pytest.raises(InputError, match="recurrent is False in the checkpoint, but True"):
        with_pretrained(trpo(recurrent=True), pretrained)


def test_slopes_by_differences_are_the_exact_ones():
    torch.manual_seed(0)
    network = PolicyNetwork(Discrete(5), Discrete(3), Architecture(recurrent=True))
    torch.nn.init.normal_(network.body.layers[-1].weight, std=0.3)
    flat, rng = FlatParameters(network), np.random.default_rng(0)
    steps = Steps(network, rng.integers(5, size=40), rng.integers(3, size=40), np.array([25, 15]))
    before, direction = flat.vector.clone(), torch.randn(len(flat.vector))
    exact = exact_slope(flat, steps.start)(direction)
    assert (
        slope_by_differences(flat, steps.parameters)(direction) - exact
    ).norm() < 0.03 * exact.norm()
    assert torch.equal(flat.vector, before)


@pytest.mark.parametrize(
    "settings",
    [EVERYTHING, {"recurrent": True}, {"sees_state": True, "sees_time": True}],
    ids="+".join,
)
def test_only_memory_of_the_whole_state_solves_the_memory_game(build, settings):
    config = trpe(
        env="rllib_trpe.games:memory_game", min_randomness=None, episodes_per_epoch=64, **settings
    )
    algorithm, game = build(config), games.memory_game()
    for _ in range(120):
        algorithm.train()
    (episodes,) = algorithm.env_runner.sample(num_episodes=4000)
    value = algorithm.env_runner.meter.gains(episodes)["mixture"].sum() / 4000
    if settings is EVERYTHING:
        assert value > 0.98 * games.best_with_memory(game)
    else:
        assert value == approx(games.best_without_memory(game), abs=0.005)
