"""What RLlib's users take for granted, on TRPE, TRPO and PPO with team policies."""

import sys
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.rl_module import RLModuleSpec

from rllib_trpe import InputError, load_policies, with_pretrained, with_team_policies
from rllib_trpe.policies.checkpoint import read_policies
from tests.configs import policy_weights, ppo, same, saved_weights, trpe, trpo
from tests.support.env_idioms import Line, Relay, StaggeredExit
from tests.test_trpe import after


def make_team_ppo(**settings):
    return with_team_policies(ppo(**settings))


each_algorithm = pytest.mark.parametrize("make_config", [trpe, trpo, make_team_ppo])


@each_algorithm
def test_episode_callbacks_see_each_step_and_its_infos(build, make_config):
    events, ended = {}, []

    class Tracker(RLlibCallback):
        def on_episode_created(self, *, episode, **kwargs):
            events[episode.id_] = ["created"]

        def on_episode_start(self, *, episode, **kwargs):
            events[episode.id_].append("start")
            episode.custom_data["times"] = []

        def on_episode_step(self, *, episode, env, env_index, **kwargs):
            time = env.envs[env_index].unwrapped.world["time"]
            assert (
                episode.get_infos(-1)["a"]["time"] == episode.get_observations(-1)["a"][1] == time
            )
            episode.custom_data["times"].append(time)

        def on_episode_end(self, *, episode, metrics_logger, **kwargs):
            assert events[episode.id_] == ["created", "start"]
            assert episode.custom_data["times"] == list(range(1, episode.env_t + 1))
            ended.append(episode)
            assert episode.get_infos(-1)["a"]["is_success"] == episode.is_terminated
            metrics_logger.log_value("success", float(episode.is_terminated), reduce="mean")

    result = build(make_config(env=Line, env_config={"length": 30}).callbacks(Tracker)).train()
    assert 0 < result["env_runners"]["success"] <= 1
    assert len(ended) == result["env_runners"]["num_episodes"]


def test_episode_callbacks_change_nothing_and_cost_nothing_when_absent(build, monkeypatch):
    returns = []
    watched = build(
        trpo(env=Relay).callbacks(
            on_episode_end=lambda *, episode, **_: returns.append(episode.get_return())
        )
    )
    result = after(watched, 3)
    assert np.mean(returns[-8:]) == result["env_runners"]["episode_return_mean"] > 0
    monkeypatch.delattr("rllib_trpe.sampling.runner.EpisodeCallbackObserver")
    plain = build(trpo(env=Relay))
    after(plain, 3)
    assert same(plain.get_weights(), watched.get_weights())


def test_episode_has_structured_observations_and_each_agents_own_end(build):
    episodes = []
    config = trpo(env=StaggeredExit)
    build(config.callbacks(on_episode_end=lambda *, episode, **_: episodes.append(episode))).train()
    early, late = (episodes[0].agent_episodes[agent] for agent in StaggeredExit.agents)
    assert [observation["time"] for observation in early.get_observations()] == [0, 1, 2]
    assert (len(early), len(late), early.is_terminated) == (2, 4, True)


def set_by_method(runner):
    for env in runner.env.unwrapped.envs:
        env.unwrapped.set_level(10)


def set_by_attribute(runner):
    for env in runner.env.envs:
        env.unwrapped.level = 10


@each_algorithm
@pytest.mark.parametrize(
    "set_level", [set_by_method, set_by_attribute, lambda runner: runner.env.call("set_level", 10)]
)
def test_curriculum_reaches_every_instance(build, make_config, set_level):
    def on_algorithm_init(*, algorithm, **kwargs):
        algorithm.env_runner_group.foreach_env_runner(set_level)

    config = make_config(env=Line, env_config={"length": 3}).callbacks(
        on_algorithm_init=on_algorithm_init
    )
    assert build(config).train()["env_runners"]["episode_return_min"] >= 2 * 3 * 10


def test_curriculum_rebuilds_the_env_as_in_rllibs_example(build):
    def shorten(runner):
        runner.config.environment(env_config={"length": 2})
        runner.make_env()

    algorithm = build(trpe(env=Line, state_features=[0]))
    algorithm.train()
    counting = algorithm.env_runner.meter.counting
    algorithm.env_runner_group.foreach_env_runner(shorten)
    assert algorithm.train()["env_runners"]["episode_len_mean"] == 2
    assert algorithm.env_runner.meter.counting == counting


@pytest.mark.parametrize("duration", [6, "auto"])
def test_evaluation_runs_in_parallel_and_leaves_training_alone(build, duration):
    config = trpe(env=Line, state_features=[0])
    plain = build(config)
    config.evaluation(
        evaluation_interval=1,
        evaluation_num_env_runners=1,
        evaluation_parallel_to_training=True,
        evaluation_duration=duration,
    )
    algorithm = build(config.reporting(min_time_s_per_iteration=0.5 if duration == "auto" else 0))
    algorithm.train()
    # With "auto", RLlib drops what outlasts the iteration, as it may on a busy machine.
    for _ in range(60):
        weights_before, result = algorithm.get_weights(), algorithm.train()
        evaluated = result["evaluation"]
        if duration != "auto" or evaluated.get("env_runners", {}).get("num_episodes"):
            break
    assert evaluated["env_runners"]["num_episodes"] >= 6
    assert np.isfinite(evaluated["entropy"]["mixture"])
    (weights,) = algorithm.eval_env_runner_group.foreach_env_runner(
        lambda runner: runner.module.get_state(), local_env_runner=False
    )
    assert same(weights, weights_before)
    after(plain, result["num_epochs_lifetime"])
    assert same(algorithm.get_weights(), plain.get_weights())


@pytest.mark.parametrize("objective", ["mixture", "coverage"])
def test_on_algorithm_init_can_load_weights(build, tmp_path, objective):
    source = build(trpe(seed=1, objective=objective))
    source.train()
    checkpoint, weights = source.save_to_path(tmp_path), source.get_weights()
    for load in lambda a: a.set_weights(weights), lambda a: a.restore_from_path(checkpoint):
        config = trpe(seed=1, objective=objective)
        algorithm = build(
            config.callbacks(on_algorithm_init=lambda *, algorithm, f=load, **_: f(algorithm))
        )
        assert same(algorithm.get_weights(), weights)
    assert algorithm.train()["entropy"] == source.train()["entropy"]


@each_algorithm
def test_added_module_trains_and_is_saved_with_its_mapping(build, tmp_path, make_config):
    algorithm = build(make_config(env_config={"goal": (2, 2)}))
    algorithm.train()
    algorithm.add_module(
        "new",
        RLModuleSpec.from_module(algorithm.get_module("agent_1")),
        new_agent_to_module_mapping_fn=lambda agent, *_, **__: (
            "new" if agent == "agent_1" else agent
        ),
    )
    before = algorithm.get_weights()
    after(algorithm, 2)
    weights = algorithm.get_weights()
    assert not same(weights["new"], before["new"])
    checkpoint = algorithm.save_to_path(tmp_path / "added")
    assert read_policies(checkpoint).team.policy_of == {"agent_0": "agent_0", "agent_1": "new"}
    restored = Algorithm.from_checkpoint(checkpoint)
    assert same(restored.get_weights(), weights)
    restored.train()
    restored.stop()

    with pytest.raises(InputError, match="agent_1: unknown policy 'new'"):
        algorithm.remove_module("new")
    algorithm.remove_module("agent_1")
    algorithm.train()
    assert saved_weights(algorithm.save_to_path(tmp_path / "removed")).keys() == {"agent_0", "new"}


def test_ppo_checkpoint_names_the_task_whatever_was_set_later(build, tmp_path):
    config = make_team_ppo().callbacks(RLlibCallback).environment(env_config={"horizon": 9})
    assert read_policies(build(config).save_to_path(tmp_path)).team.env_config == {"horizon": 9}


@each_algorithm
@pytest.mark.parametrize("prefix", ["", "file://{}/", "memory://checkpoints{}/"])
def test_checkpoint_opens_from_relative_path_or_uri(
    build, tmp_path, monkeypatch, make_config, prefix
):
    monkeypatch.chdir(tmp_path)
    algorithm, location = build(make_config(seed=1)), f"{prefix.format(tmp_path)}saved"
    for _ in range(2):  # The second replaces the first.
        algorithm.train()
        algorithm.save_to_path(location)
    expected = algorithm.get_weights()
    assert Path("saved").exists() == ("memory" not in prefix)

    restored = Algorithm.from_checkpoint(location)
    assert same(restored.get_weights(), expected)
    restored.stop()
    other = build(make_config())
    other.restore(location)
    assert same(other.get_weights(), expected)
    tuned = build(with_pretrained(trpo(), location))
    assert same(policy_weights(tuned.get_weights()), policy_weights(expected))


def test_tune_checkpoint_is_accepted_everywhere(build, tmp_path):
    algorithm = build(trpe(seed=1))
    saved, expected = algorithm.save(tmp_path), algorithm.get_weights()
    assert isinstance(saved.checkpoint, tune.Checkpoint)
    for checkpoint in saved, saved.checkpoint:
        assert load_policies(checkpoint).agents == ["agent_0", "agent_1"]
        assert same(build(with_pretrained(trpe(), checkpoint)).get_weights(), expected)
        assert same(Algorithm.from_checkpoint(checkpoint).get_weights(), expected)
        (other := build(trpe())).restore_from_path(checkpoint)
        assert same(other.get_weights(), expected)


def test_ppo_checkpoint_opens_with_fewer_cpus(build, tmp_path, monkeypatch):
    algorithm = build(make_team_ppo())
    vars(algorithm.config)["num_env_runners"] = 64  # As if a larger machine had saved it.
    checkpoint = algorithm.save_to_path(tmp_path)
    monkeypatch.setattr("ray.available_resources", dict)
    restored = Algorithm.from_checkpoint(checkpoint)
    assert restored.train()["num_env_steps_sampled_lifetime"] == approx(200)
    with pytest.raises(InputError, match="needs 64 of the resource CPU"):
        build(make_team_ppo().env_runners(num_env_runners=64))


def get_position(observation):
    return observation[:2]


def test_renamed_function_is_named_by_from_checkpoint(build, tmp_path, monkeypatch):
    checkpoint = build(trpe(state_features=get_position)).save_to_path(tmp_path)
    monkeypatch.delattr(sys.modules[__name__], "get_position")
    with pytest.raises(InputError, match=r"cannot be imported .*get_position.*restore_from_path"):
        Algorithm.from_checkpoint(checkpoint)
