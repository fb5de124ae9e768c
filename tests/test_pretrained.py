import math
import shutil

import pytest
import ray
import torch
from gymnasium.spaces import MultiDiscrete
from pytest import approx
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.env_to_module import FlattenObservations

from rllib_trpe import (
    EntropyObjectiveCallback,
    InputError,
    load_policies,
    with_pretrained,
    with_team_policies,
)
from rllib_trpe.envs import BatchOfOne, SecretRoom
from rllib_trpe.policies.checkpoint import read_policies
from tests.configs import policy_weights, ppo, same, saved_weights, trpe, trpo
from tests.test_trpe import after

MODULES = "learner_group/learner/rl_module"
FAR_GOAL = {"goal": (8, 8), "goal_radius": 0}
BOTH = pytest.mark.parametrize("make", [ppo, trpo])


def weights_on(group):
    return group.foreach_env_runner(lambda runner: policy_weights(runner.module.get_state()))


@BOTH
def test_every_runner_starts_with_the_pretrained_policies(build, checkpoint, make):
    task = make(env_config=FAR_GOAL).env_runners(num_env_runners=1)
    task.evaluation(evaluation_interval=1, evaluation_num_env_runners=1)
    task.fault_tolerance(delay_between_env_runner_restarts_s=0)
    config, expected = with_pretrained(task, checkpoint), saved_weights(checkpoint)
    shutil.rmtree(checkpoint)
    algorithm = build(config)

    (actor,) = algorithm.env_runner_group._worker_manager.actors().values()
    found = weights_on(algorithm.env_runner_group) + weights_on(algorithm.eval_env_runner_group)
    ray.kill(actor, no_restart=False)
    restarted = actor.get_state.options(max_task_retries=-1).remote(components="rl_module")
    found += [
        policy_weights(ray.get(restarted)["rl_module"]),
        policy_weights(algorithm.get_weights()),
    ]
    assert len(found) >= 5
    assert all(same(weights, expected) for weights in found)


def test_ppo_samples_from_exactly_the_pretrained_distribution(build, pretrained):
    (episode,) = build(with_pretrained(ppo(), pretrained)).env_runner.sample(num_episodes=1)
    for agent, own in episode.agent_episodes.items():
        network = read_policies(pretrained).network_of(agent)
        expected = network(network.encode(own.get_observations()[:-1])).detach()
        used = torch.tensor(own.get_extra_model_outputs("action_dist_inputs"))
        torch.testing.assert_close(used.softmax(-1), expected.exp())


@pytest.mark.parametrize(("name", "make"), [("PPO", ppo), ("TRPO", trpo)])
def test_the_first_sample_under_tune_is_pretrained(ray_instance, pretrained, tmp_path, name, make):
    config = with_pretrained(make().callbacks(EntropyObjectiveCallback), pretrained)
    run = tune.RunConfig(stop={"training_iteration": 1}, storage_path=str(tmp_path), verbose=0)
    (result,) = tune.Tuner(name, param_space=config, run_config=run).fit()
    assert result.metrics["entropy"]["mixture"] > 4  # Untrained, it is 3.1.
    assert (tmp_path / result.path / "result.json").stat().st_size < 50_000


@BOTH
def test_before_the_first_reward_the_policy_stays_put(build, pretrained, make):
    algorithm = build(with_pretrained(make(), pretrained))
    after(algorithm, 5)
    for agent, saved in read_policies(pretrained).networks.items():
        before, now = (
            net(net.table_features).exp() for net in (saved, algorithm.get_module(agent).policy)
        )
        assert (now - before).abs().max() < 0.02  # Adam makes small steps out of rounding errors.


@pytest.mark.parametrize(
    ("config", "iterations"),
    [
        (trpo(env_config=FAR_GOAL), 100),
        (
            ppo(
                env_config=FAR_GOAL,
                train_batch_size_per_learner=800,
                lr=1e-3,
                gamma=0.9,
                num_epochs=6,
            ),
            30,
        ),
    ],
    ids=["trpo", "ppo"],
)
def test_fine_tuning_solves_a_goal_behind_the_door(build, pretrained, config, iterations):
    algorithm = build(with_pretrained(config, pretrained))
    returns = (
        algorithm.train()["env_runners"]["agent_episode_returns_mean"] for _ in range(iterations)
    )
    assert any(by_agent["agent_0"] >= 1000 for by_agent in returns)


@BOTH
def test_a_resumed_run_keeps_its_own_weights_and_a_new_one_its_own_critic(
    build, pretrained, tmp_path, make
):
    task = make(env_config={"goal": (2, 3)})
    tuned = build(with_pretrained(task.copy().env_runners(num_env_runners=1), pretrained))
    after(tuned, 2)
    path, own = tuned.save_to_path(tmp_path / "tuned"), tuned.get_weights()
    assert not same(policy_weights(own), saved_weights(pretrained))
    assert same(saved_weights(path), policy_weights(own))

    resumed = Algorithm.from_checkpoint(path)
    assert same(resumed.get_weights(), own)
    assert all(
        same(weights, policy_weights(own)) for weights in weights_on(resumed.env_runner_group)
    )
    resumed.stop()

    fresh = build(with_pretrained(task, path))
    state = fresh.learner_group.get_state()["learner"]
    assert same(policy_weights(state["rl_module"]), policy_weights(own))
    assert not state["rl_module"]["agent_0"]["critic.layers.2.weight"].any()
    assert not any(optimizer["state"]["state"] for optimizer in state["optimizer"].values())
    assert fresh.train()["training_iteration"] == 1


@BOTH
def test_the_shape_and_the_mapping_come_along(build, tmp_path, make):
    shape = {"fcnet_hiddens": [7], "fcnet_activation": "relu", "encoding": "raw"}
    source = build(trpe().rl_module(model_config=shape).multi_agent(policies={"team"}))
    path = source.save_to_path(tmp_path)
    shared = build(with_pretrained(make(), path))
    assert same(policy_weights(shared.get_weights()), source.get_weights())
    assert (
        shared.get_module("team").policy.architecture
        == source.get_module("team").policy.architecture
    )

    apart = build(with_pretrained(make().multi_agent(policies={"agent_0", "agent_1"}), path))
    assert same(policy_weights(apart.get_weights())["agent_1"], source.get_weights()["team"])


def test_continuous_actions_transfer_into_ppo(build, tmp_path):
    source = build(trpo(env="tests.games:Aim", episodes_per_epoch=200))
    reached = after(source, 40)["env_runners"]["episode_return_mean"]
    target = build(
        with_pretrained(ppo(env="tests.games:Aim"), source.save_to_path(tmp_path / "trpo"))
    )
    assert target.train()["env_runners"]["episode_return_mean"] == approx(reached, abs=0.1)
    assert load_policies(target.save_to_path(tmp_path / "ppo")).agents == ["archer"]


@pytest.mark.parametrize("config", [lambda: with_team_policies(ppo()), trpo], ids=["ppo", "trpo"])
def test_rllibs_own_restore_of_the_module_component(build, checkpoint, config):
    algorithm = build(config())
    algorithm.restore_from_path(str(checkpoint / MODULES), component=MODULES)
    assert same(weights_on(algorithm.env_runner_group), [saved_weights(checkpoint)])
    shutil.rmtree(checkpoint / MODULES / "agent_1")
    with pytest.raises(InputError, match="the policy of agent_1 is missing"):
        algorithm.restore_from_path(str(checkpoint / MODULES), component=MODULES)


def test_the_value_clip_is_lifted_unless_the_user_set_it(pretrained):
    assert with_pretrained(ppo(), pretrained).vf_clip_param == math.inf
    assert with_pretrained(ppo(vf_clip_param=10.0), pretrained).vf_clip_param == 10
    assert with_pretrained(ppo(vf_clip_param=3), pretrained).vf_clip_param == 3


def test_the_users_config_and_callbacks_are_kept(pretrained):
    class Theirs(RLlibCallback):
        pass

    task = ppo().callbacks(Theirs)
    assert Theirs in with_pretrained(task, pretrained).callbacks_class
    assert (task.callbacks_class, task.vf_clip_param, task.is_multi_agent) == (Theirs, 10, False)


THREE = {"starts": [(1, 1)] * 3}


@BOTH
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda c: c.environment(env_config=THREE),
            "agents are agent_0, agent_1, but .* agent_0, agent_1, agent_2",
        ),
        (
            lambda c: c.environment("tests.test_pretrained:wider_room"),
            r"agent_1's observation space is MultiDiscrete\(\[10 10  2\]\) in the checkpoint",
        ),
        (
            lambda c: c.rl_module(model_config={"fcnet_hiddens": [8]}),
            r"agent_0's fcnet_hiddens is \(64, 64\) in the checkpoint, but \(8,\)",
        ),
        (lambda c: c.multi_agent(policies={"team"}), "agent_1 has a policy of its own"),
    ],
)
def test_a_task_that_does_not_fit_is_refused(pretrained, make, change, message):
    with pytest.raises(InputError, match=message):
        with_pretrained(change(make()), pretrained)


@BOTH
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c.environment(env_config=THREE), "agent_2 has no policy"),
        (lambda c: c.environment("wider_room"), "agent_1's spaces have changed"),
        (
            lambda c: c.rl_module(model_config={"fcnet_activation": "tanh"}),
            "relu in the checkpoint",
        ),
    ],
)
def test_a_change_after_the_call_is_refused_too(build, pretrained, make, change, message):
    tune.register_env("wider_room", lambda _: BatchOfOne(wider_room()))
    with pytest.raises(InputError, match=message):
        build(change(with_pretrained(make(), pretrained)))


def wider_room():
    room = SecretRoom()
    room.observation_spaces["agent_1"] = MultiDiscrete([11, 10, 2])
    return room


def test_other_algorithms_and_connectors_are_refused(pretrained):
    with pytest.raises(InputError, match="not DQNConfig"):
        with_pretrained(DQNConfig().environment("secret_room"), pretrained)
    flattened = ppo().env_runners(
        env_to_module_connector=lambda *_: FlattenObservations(multi_agent=True)
    )
    with pytest.raises(InputError, match="env_to_module_connector"):
        with_pretrained(flattened, pretrained)
