"""Environments as people write them, in every algorithm."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import MultiDiscrete
from mpe2 import simple_spread_v4
from pytest import approx
from ray import tune
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv, PettingZooEnv
from ray.rllib.examples.envs.classes.multi_agent import MultiAgentCartPole

from rllib_trpe import EntropyObjectiveCallback, load_policies, with_pretrained
from rllib_trpe.errors import InputError
from rllib_trpe.sampling.environments import make_batched
from tests.configs import policy_weights, ppo, same, trpe, trpo
from tests.games import Menagerie, Walk

MENAGERIE, WALK, SPREAD = "tests.games:Menagerie", "tests.games:Walk", "mpe2.simple_spread_v4"
MAMUJOCO = "gymnasium_robotics.envs.multiagent_mujoco.mamujoco_v1"


def registered(name, make):
    tune.register_env(name, make)
    return name


def play(policies, env):
    """The team's return in one episode, as a user would get it."""
    (observations, infos), total = env.reset(seed=0), 0
    while env.agents:
        actions = policies.act({agent: observations[agent] for agent in env.agents}, infos=infos)
        observations, rewards, _, _, infos = env.step(actions)
        total += sum(rewards.values())
    return total


@pytest.mark.parametrize("masks", ["observation", "info"])
def test_odd_spaces_ids_masks_and_agents_that_come_and_go(build, tmp_path, masks):
    task = {"env": MENAGERIE, "env_config": {"masks": masks}}
    algorithm = build(trpe(**task, state_features=[0]))
    results = [algorithm.train() for _ in range(20)]
    assert results[-1]["entropy"]["mixture"] > results[0]["entropy"]["mixture"] + 0.2
    # The agents act for 12, 4 and 6 steps.
    steps = {"7": 12, "('team', 1)": 4, "a/b: c.": 6}
    assert results[0]["env_runners"]["num_agent_steps_sampled"] == {
        a: 20 * n for a, n in steps.items()
    }
    path = algorithm.save_to_path(tmp_path / "trpe")

    for make in trpo, ppo:
        tuned = build(with_pretrained(make(**task).callbacks(EntropyObjectiveCallback), path))
        assert same(policy_weights(tuned.get_weights()), algorithm.get_weights())
        for _ in range(2):
            result = tuned.train()
            assert result["env_runners"]["agent_episode_returns_mean"] == approx(steps)
            assert result["entropy"]["('team', 1)"] <= np.log(4)
        assert (
            play(load_policies(tuned.save_to_path(tmp_path / make.__name__)), Menagerie(masks))
            == 22
        )


def test_a_mask_in_info_cannot_be_forgotten(build, tmp_path):
    path = build(trpe(env=MENAGERIE, env_config={"masks": "info"})).save_to_path(tmp_path)
    with pytest.raises(InputError, match="7: its action mask comes in `info`"):
        load_policies(path).act({7: {"cell": 0}})


def test_ppo_reads_every_kind_of_action_as_the_same_distribution(build, tmp_path):
    algorithm = build(trpe(env=MENAGERIE))
    for _ in range(5):
        algorithm.train()
    tuned = build(with_pretrained(ppo(env=MENAGERIE), algorithm.save_to_path(tmp_path)))
    for module in tuned.env_runner.module.values():
        network = module.policy
        seen = torch.ones(1, network.layout.size)
        inputs = module.forward_exploration({"obs": seen})["action_dist_inputs"]
        theirs = module.get_exploration_action_dist_cls().from_logits(inputs)
        ours = network.distribution.entropy(network(network.encode(seen)))
        assert theirs.entropy().item() == approx(ours.item())


def test_the_users_mapping_and_callbacks_get_what_they_expect(build):
    returns = []

    class Watch(RLlibCallback):
        def on_episode_end(self, *, episode, **kwargs):
            returns.append((episode.get_return(), len(episode.agent_episodes["a/b: c."])))

    names = {7: "first", ("team", 1): "second", "a/b: c.": "third"}
    config = trpe(env=MENAGERIE).multi_agent(policy_mapping_fn=lambda agent, _: names[agent])
    assert build(config.callbacks(Watch)).train()["learners"].keys() >= set(names.values())
    assert returns == [(22, 6)] * 20


@pytest.mark.parametrize(
    ("env", "options", "agents", "length"),
    [
        (lambda: SPREAD, {"N": 2, "max_cycles": 5}, 2, 5),
        (lambda: f"{SPREAD}:env", {"max_cycles": 5, "continuous_actions": True}, 3, 5),
        (
            lambda: "mpe2.simple_speaker_listener_v4",
            {
                "max_cycles": 5,
                "supersuit": ["pad_observations_v0", {"frame_stack_v2": {"stack_size": 2}}],
            },
            2,
            5,
        ),
        (
            lambda: registered("aec", lambda c: PettingZooEnv(simple_spread_v4.env(**c))),
            {"max_cycles": 5},
            3,
            5,
        ),
        (
            lambda: registered(
                "wrapped", lambda c: ParallelPettingZooEnv(simple_spread_v4.parallel_env(**c))
            ),
            {"max_cycles": 5},
            3,
            5,
        ),
        (lambda: MAMUJOCO, {"scenario": "Reacher", "agent_conf": "2x1"}, 2, 50),
        (lambda: "Pendulum-v1", {"max_episode_steps": 20}, 1, 20),
        (lambda: registered("gym", lambda c: gymnasium.make("FrozenLake-v1")), {}, 1, None),
        (lambda: MultiAgentCartPole, {"num_agents": 2}, 2, None),
    ],
    ids=[
        "module",
        "aec",
        "supersuit",
        "rllib-aec",
        "rllib-parallel",
        "mamujoco",
        "gym-id",
        "gym",
        "rllib",
    ],
)
def test_every_form_of_env_pretrains_and_transfers(build, tmp_path, env, options, agents, length):
    task = {"env": env(), "env_config": options}
    algorithm = build(trpe(**task, episodes_per_epoch=4))
    before, result = algorithm.get_weights(), algorithm.train()
    assert len(result["entropy"]) == 3 + agents
    assert np.isfinite(list(result["entropy"].values())).all()
    assert not same(before, algorithm.get_weights())
    path = algorithm.save_to_path(tmp_path)
    for make in trpo, ppo:
        tuned = build(with_pretrained(make(**task), path))
        assert same(policy_weights(tuned.get_weights()), algorithm.get_weights())
        mean = tuned.train()["env_runners"]["episode_len_mean"]
        assert mean == length if length else mean > 2


def test_supersuits_wrappers_take_effect():
    env = make_batched(SPREAD, {"supersuit": [{"frame_stack_v2": {"stack_size": 3}}]})
    assert env.observation_spaces["agent_0"].shape == (3 * 18,)


def test_agents_spread_out_in_mpe2_with_nothing_but_state_features(build, tmp_path):
    def spread(policies):
        env, places = simple_spread_v4.parallel_env(N=2), []
        for seed in range(10):
            observations, path = env.reset(seed=seed)[0], []
            while env.agents:
                path += [seen[2:4] for seen in observations.values()]
                observations = env.step(policies.act(observations))[0]
            places.append(len(np.unique(np.floor(np.array(path) * 4), axis=0)))
        return np.mean(places)

    algorithm = build(trpe(env=SPREAD, env_config={"N": 2}, state_features=[2, 3]))
    before = spread(load_policies(algorithm.save_to_path(tmp_path), seed=0))
    for _ in range(15):
        algorithm.train()
    assert spread(load_policies(algorithm.save_to_path(tmp_path), seed=0)) > 1.5 * before


def test_an_endless_environment_is_cut_at_the_horizon_and_needs_one(build, tmp_path):
    path = build(trpe(env=WALK, horizon=15)).save_to_path(tmp_path)
    for make in trpo, ppo:
        tuned = build(with_pretrained(make(env=WALK), path, horizon=25))
        assert tuned.train()["env_runners"]["episode_len_mean"] == 25
    with pytest.raises(InputError, match=r"has not ended after 10,000 steps. Set 'horizon'"):
        build(trpe(env=WALK)).train()


def at_step_3(value):
    return lambda x, y, time: value if time == 3 else [0, 0]


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (WALK, {"look": at_step_3([0, np.nan])}, "step 3: agent_0 observed nan as component 1"),
        (WALK, {"look": at_step_3([0, 0, 0])}, r"step 3: agent_0 observed the shape \(3,\)"),
        (
            WALK,
            {"look": at_step_3([2, 0]), "space": MultiDiscrete([2, 2])},
            "step 3: agent_0 observed 2 as component 0, which is not one of 0 to 1",
        ),
        (WALK, {"look": at_step_3([0.5, 0]), "space": MultiDiscrete([2, 2])}, "observed 0.5"),
        (
            WALK,
            {"look": lambda x, y, time: [1 / (3 - time)]},
            "step 3: the environment raised ZeroDivisionError.*agent_0",
        ),
        ("pettingzoo.classic.tictactoe_v3", {}, "turn-based"),
        ("pettingzoo.butterfly.cooperative_pong_v6", {}, "paddle_0: .* is an image"),
        (SPREAD, {"supersuit": ["pad_observations"]}, "Did you mean 'pad_observations_v0'"),
        (SPREAD, {"n": 3}, "cannot make .*unexpected keyword argument 'n'"),
        ("mpe2.simple_sprad_v4", {}, "simple_sprad_v4"),
        ("numpy", {}, r"has no parallel_env\(\)"),
        ("CartPole-v7", {}, "Did you mean 'CartPole-v1'"),
    ],
)
@pytest.mark.parametrize("make", [trpe, trpo])
def test_a_fault_stops_the_run_with_its_place_and_cause(build, make, env, options, message):
    with pytest.raises(InputError, match=message):
        build(make(env=env, env_config=options, horizon=9)).train()


@pytest.mark.parametrize("horizon", [25, None])
def test_a_batch_too_large_for_memory_is_refused_with_its_size(build, horizon):
    with pytest.raises(
        InputError, match=r"5,000,000 episodes of \d+ steps .* needs about [\d,.]+ GB"
    ):
        build(trpo(env=SPREAD, episodes_per_epoch=5e6, horizon=horizon)).train()


def test_a_batch_larger_than_the_copies_runs_in_waves(build):
    algorithm = build(trpo(env=Walk, episodes_per_epoch=150, horizon=3))
    assert algorithm.train()["num_env_steps_sampled_lifetime"] == 450
    assert len(algorithm.env_runner.env.envs) == 64
