"""Every setting is honored, or rejected by name."""

import os
import pickle
import random
import time

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.policy.policy import PolicySpec

from rllib_trpe import IndependentPGConfig, InputError, with_team_policies
from rllib_trpe.algorithms.resources import limit_to_resources
from rllib_trpe.algorithms.support import SUPPORTED, UNSUPPORTED
from tests.configs import ppo, same, trpe, trpo
from tests.support.env_idioms import Line
from tests.test_trpe import after

ATTRIBUTES = vars(AlgorithmConfig())


def test_every_rllib_attribute_is_in_exactly_one_group():
    assert ATTRIBUTES.keys() - SUPPORTED - UNSUPPORTED.keys() == set()
    assert (SUPPORTED | UNSUPPORTED.keys()) - ATTRIBUTES.keys() == set()
    assert SUPPORTED & UNSUPPORTED.keys() == set()


def test_every_unsupported_attribute_is_rejected_by_name():
    for name in UNSUPPORTED:
        config = trpo()
        setattr(config, name, "changed")
        with pytest.raises(
            InputError, match=f"TRPO does not use '{name.strip('_').removesuffix('_str')}'"
        ):
            config.completed()


def test_attribute_that_a_new_ray_adds_is_rejected_once_set(monkeypatch):
    initialize = AlgorithmConfig.__init__

    def add_attribute(self, *args, **kwargs):
        initialize(self, *args, **kwargs)
        self.new_option = 1

    monkeypatch.setattr(AlgorithmConfig, "__init__", add_attribute)
    config = trpe().completed()
    config.new_option = 2
    with pytest.raises(InputError, match="does not use 'new_option'"):
        config.completed()


def test_values_that_describe_the_sampler_are_accepted():
    config = trpe().env_runners(batch_mode="complete_episodes", rollout_fragment_length="auto")
    assert config.completed().batch_mode == "complete_episodes"


def make_independent_pg():
    config = IndependentPGConfig().environment("random_game").training(episodes_per_epoch=16)
    return config.reporting(min_sample_timesteps_per_iteration=0).debugging(seed=0)


PER_POLICY_VALUES = {
    "lr": 1e-4,
    "momentum": 0.1,
    "gamma": 0.5,
    "lambda_": 0.1,
    "credit": "episode",
    "max_kl": 1e-5,
    "inner_steps": 1,
    "max_backtracks": 0,
    "min_randomness": 1.0,
    "cg_iterations": 1,
    "cg_damping": 10.0,
    "critic_steps": 1,
    "normalise": False,
    "accuracy": 0.5,
}


@pytest.mark.parametrize(
    "make_config",
    [
        lambda: trpe(episodes_per_epoch=4, lr=0.02, inner_steps=12),
        lambda: trpe(episodes_per_epoch=4, lr=0.02, inner_steps=12, objective="coverage"),
        lambda: trpo(env_config={"goal": (2, 2)}, max_kl=1.0, cg_damping=1e-4),
        make_independent_pg,
    ],
    ids=["trpe", "coverage", "trpo", "independent_pg"],
)
def test_every_per_policy_setting_changes_that_policy(build, make_config):
    def train(overrides):
        algorithm = build(make_config().rl_module(algorithm_config_overrides_per_module=overrides))
        after(algorithm, 5)
        return algorithm.get_weights()

    baseline = train({})
    policy = next(iter(baseline))
    unchanged = [
        name
        for name in make_config().per_policy_settings
        if same(train({policy: {name: PER_POLICY_VALUES[name]}})[policy], baseline[policy])
    ]
    assert unchanged == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("objective", "joint"),
        ("utility", {"renyi": 2}),
        ("state_features", [0]),
        ("recurrent", True),
        ("horizon", 9),
        ("episodes_per_epoch", 4),
        ("model_config", {"fcnet_hiddens": [4]}),
    ],
)
def test_team_setting_is_rejected_for_one_policy(name, value):
    config = trpe().rl_module(algorithm_config_overrides_per_module={"agent_1": {name: value}})
    with pytest.raises(InputError, match=f"agent_1: '{name}' has no effect under algorithm_config"):
        config.completed()


def map_at_random(agent, episode, **kwargs):
    return random.choice(["main", "opponent"])


def map_rarely_at_random(agent, episode, rng=np.random.default_rng(0), **kwargs):  # noqa: B008
    return "opponent" if rng.random() < 0.02 else "main"


def map_by_episode(agent, episode, **kwargs):
    return "main" if episode is None or int(episode.id_, 16) % 2 else "opponent"


@pytest.mark.parametrize("mapping", [map_at_random, map_rarely_at_random, map_by_episode])
def test_mapping_that_varies_is_rejected(mapping):
    message = "'policy_mapping_fn' is random or depends on the episode"
    with pytest.raises(InputError, match=message):
        trpe().multi_agent(policy_mapping_fn=mapping).completed()
    with pytest.raises(InputError, match=message):
        with_team_policies(ppo().multi_agent(policy_mapping_fn=mapping))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c.environment(action_mask_key="legal"), "does not use 'action_mask_key'"),
        (
            lambda c: c.environment(observation_space=Discrete(3)),
            "does not use 'observation_space'",
        ),
        (lambda c: c.multi_agent(policies_to_train=["agent0"]), "Did you mean 'agent_0'"),
        (
            lambda c: c.multi_agent(policies={"team": PolicySpec(config={"gamma": 0.5})}),
            "the config of 'team' under 'policies'",
        ),
        (
            lambda c: c.rl_module(algorithm_config_overrides_per_module={"agent_0": {"seed": 7}}),
            "'seed' has no effect",
        ),
        (
            lambda c: c.rl_module(model_config={"fcnet_hiddens": [100_000, 100_000]}),
            "'fcnet_hiddens' under model_config cannot be .* the limit is 1,000,000,000",
        ),
        (
            lambda c: c.rl_module(model_config={"fcnet_hiddens": [30_000, 30_000]}).environment(
                env_config={"num_agents": 100}
            ),
            r"'fcnet_hiddens' is \[30000, 30000\], .* needs about 2,5\d\d.\d GB",
        ),
    ],
)
@pytest.mark.parametrize(
    "complete", [lambda c: c(trpo()).completed(), lambda c: with_team_policies(c(ppo()))]
)
def test_team_policies_reject_the_same_under_every_algorithm(complete, change, message):
    with pytest.raises(InputError, match=message):
        complete(change)


def test_evaluation_config_takes_the_task_and_rejects_training_settings(build):
    overrides = {"env_config": {"goal": (2, 2)}, "horizon": 7}
    result = build(trpe().evaluation(evaluation_interval=1, evaluation_config=overrides)).train()
    evaluated = result["evaluation"]["env_runners"]
    assert (evaluated["episode_len_mean"], evaluated["episode_return_mean"] > 0) == (7, True)
    with pytest.raises(InputError, match="'objective' has no effect under evaluation_config"):
        trpe().evaluation(evaluation_config={"objective": "joint"}).completed()
    with pytest.raises(InputError, match="agent_0 now has the space Box"):
        build(trpe().evaluation(evaluation_interval=1, evaluation_config={"env": "reacher"}))


def test_released_checkpoint_with_ignored_settings_resumes_unchanged(build, tmp_path):
    algorithm = build(trpe(env=Line, state_features=[0]))
    algorithm.train()
    file = tmp_path / "class_and_ctor_args.pkl"
    algorithm.save_to_path(tmp_path)
    saved = pickle.loads(file.read_bytes())
    (state,), _ = saved["ctor_args_and_kwargs"]
    del state["_config_version"], state["_has_added_modules"]
    state |= {
        "num_envs_per_env_runner": 1,
        "rollout_fragment_length": 50,
        "algorithm_config_overrides_per_module": {"a": {"objective": "joint"}},
        "policy_mapping_fn": map_at_random,
    }
    file.write_bytes(pickle.dumps(saved))
    restored = Algorithm.from_checkpoint(str(tmp_path))
    assert restored.train()["entropy"] == algorithm.train()["entropy"]
    assert same(restored.get_weights(), algorithm.get_weights())


class RemotelyHangingLine(Line):
    def __init__(self, main_process_id):
        super().__init__()
        self.is_remote = os.getpid() != main_process_id

    def get_reward(self, action):
        if self.is_remote and self.level:
            time.sleep(1000)
        return float(action)


def test_hung_runner_times_out_and_its_episodes_are_sampled_locally(build):
    config = trpo(env=RemotelyHangingLine, env_config={"main_process_id": os.getpid()})
    config.env_runners(num_env_runners=1, sample_timeout_s=2)
    config.fault_tolerance(restart_failed_env_runners=False, ignore_env_runner_failures=True)
    algorithm, expected = build(config), build(limit_to_resources(config, {"CPU": 0}))
    algorithm.env_runner_group.foreach_env_runner(lambda runner: runner.env.call("set_level", 1))
    assert after(algorithm, 2)["fault_tolerance"]["num_healthy_workers"] == 0
    after(expected, 2)
    assert same(algorithm.get_weights(), expected.get_weights())
