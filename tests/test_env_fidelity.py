"""An environment runs as its author wrote it: a plain loop over a fresh one gives the same."""

import numpy as np
import pytest
import supersuit
from pytest import approx
from ray import tune
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv, PettingZooEnv

from rllib_trpe import (
    EntropyObjectiveCallback,
    InputError,
    load_policies,
    with_pretrained,
    with_team_policies,
)
from rllib_trpe.envs import BatchOfOne, parallel_env
from rllib_trpe.objectives.credit import credit_late_rewards
from rllib_trpe.sampling.environments import make_batched
from tests.configs import ppo, trpe, trpo
from tests.support import env_idioms as idioms
from tests.support.env_idioms import SEED_INDEX, Line
from tests.test_trpe import after


def register(creator):
    tune.register_env("idiom", creator)
    return "idiom"


def assert_replay_matches(batch, create_env, get_seed=lambda first: int(first[SEED_INDEX])):
    """Replay each episode's actions in a plain loop, and compare everything that comes back."""
    for episode in range(len(batch)):
        env = create_env()
        observations, _ = env.reset(seed=get_seed(batch.observations[0][episode, 0]))
        terminations, truncations = {}, {}
        for time in range(batch.lengths[episode] + 1):
            for index, agent in enumerate(batch.agents):
                assert batch.observations[index][episode, time] == approx(observations[agent])
            if time == batch.lengths[episode]:
                break
            assert not any([*terminations.values(), *truncations.values()])
            actions = {a: batch.actions[i][episode, time] for i, a in enumerate(batch.agents)}
            observations, rewards, terminations, truncations, _ = env.step(actions)
            expected = [np.asarray(rewards[agent]).item() for agent in batch.agents]
            assert batch.rewards[:, episode, time].tolist() == expected
        assert batch.terminated[:, episode].tolist() == [terminations[a] for a in batch.agents]
        assert all(terminations[agent] or truncations[agent] for agent in batch.agents)


def return_one_instance():
    instance = Line()
    return lambda config: instance


def add_bonus():
    return idioms.BonusWrapper(Line())


IDIOMS = {
    # The creator, the env_config, a fresh environment, and how many instances run at once.
    "plain": (lambda config: Line(), {}, Line, 30),
    "one instance": (return_one_instance(), {}, Line, 1),
    "shared state": (lambda config: idioms.SharedStateLine(), {}, Line, 1),
    "global seed": (lambda config: idioms.GloballySeededLine(), {}, idioms.GloballySeededLine, 1),
    "exclusive": (lambda config: idioms.ExclusiveLine(), {}, Line, 1),
    "pop": (lambda config: Line(config.pop("length", 10)), {"length": 3}, lambda: Line(3), 30),
    "nested pop": (
        lambda config: Line(config["lengths"].pop()),
        {"lengths": [9, 3]},
        lambda: Line(3),
        30,
    ),
    "array reward": (lambda config: idioms.ArrayRewardLine(), {}, Line, 30),
    "wrapper": (lambda config: ParallelPettingZooEnv(Line()), {}, Line, 30),
    "wrapper subclass": (lambda config: add_bonus(), {}, add_bonus, 30),
    "gymnasium wrapper": (
        lambda config: idioms.GymnasiumBonusWrapper(ParallelPettingZooEnv(Line())),
        {},
        add_bonus,
        30,
    ),
}


@pytest.mark.parametrize(
    ("creator", "env_config", "create_env", "count"), IDIOMS.values(), ids=IDIOMS
)
def test_runner_matches_a_plain_loop(build, creator, env_config, create_env, count):
    algorithm = build(trpo(env=register(creator), env_config=env_config, episodes_per_epoch=30))
    (batch,) = algorithm.env_runner.sample()
    assert batch.agents == ["b", "a"]
    assert len(algorithm.env_runner.env.envs) == count
    assert batch.terminated.any() == (not env_config)
    assert_replay_matches(batch, create_env)


@pytest.mark.parametrize(
    ("env", "max_count", "expected"),
    [
        (idioms.GlobalNoiseLine, None, 8),
        (idioms.UnseededLine, None, 1),
        (idioms.UnseededLine, 4, 4),
        (idioms.SharedStateLine, 4, 1),
        (Line, 3, 3),
    ],
)
def test_instances_run_at_once_only_if_shown_or_declared_independent(env, max_count, expected):
    assert make_batched(env, {}, max_env_count=max_count).reserve_episodes(8) == expected


def test_each_instance_gets_its_vector_index(build):
    def create(config):
        env = Line()
        env.indices = config.worker_index, config.vector_index, config.num_workers
        return env

    expected = ((0, 0, 0), (0, 1, 0), (0, 2, 0))
    batched = build(trpo(env=register(create), episodes_per_epoch=3))
    assert batched.env_runner.env.get_attr("indices") == expected
    stock = build(with_team_policies(ppo(env="idiom").env_runners(num_envs_per_env_runner=3)))
    assert tuple(env.unwrapped.indices for env in stock.env_runner.env.envs) == expected


@pytest.mark.parametrize("make_config", [trpe, trpo, ppo])
def test_simulator_that_starts_once_per_process_trains(build, tmp_path, monkeypatch, make_config):
    checkpoint = build(trpo(env=Line)).save_to_path(tmp_path)
    monkeypatch.setattr(idioms.OncePerProcessLine, "open_count", 0)
    config = make_config(env=idioms.OncePerProcessLine, env_config={"length": 3})
    result = build(with_pretrained(config.callbacks(EntropyObjectiveCallback), checkpoint)).train()
    assert result["env_runners"]["episode_len_mean"] == 3
    assert np.isfinite(result["entropy"]["mixture"])


@pytest.mark.parametrize("make_config", [trpe, lambda **task: with_team_policies(ppo(**task))])
def test_simulator_that_starts_once_per_process_is_evaluated_remotely(
    build, monkeypatch, make_config
):
    monkeypatch.setattr(idioms.OncePerProcessLine, "open_count", 0)
    config = make_config(env=idioms.OncePerProcessLine, env_config={"length": 3})
    result = build(config.evaluation(evaluation_interval=1, evaluation_num_env_runners=1)).train()
    assert result["evaluation"]["env_runners"]["episode_len_mean"] == 3


def test_local_evaluation_of_such_a_simulator_names_the_alternative(build, monkeypatch):
    monkeypatch.setattr(idioms.OncePerProcessLine, "open_count", 0)
    with pytest.raises(InputError, match=r"evaluation: cannot make .*'evaluation_num_env_runners'"):
        build(trpe(env=idioms.OncePerProcessLine).evaluation(evaluation_interval=1))


def test_one_env_per_runner_constructs_exactly_one(build):
    class CountedLine(Line):
        count = 0

        def __init__(self):
            super().__init__()
            CountedLine.count += 1

    build(trpe(env=CountedLine).env_runners(num_envs_per_env_runner=1)).train()
    assert CountedLine.count == 1


def test_idle_instance_is_not_reused_after_the_name_is_registered_again(build):
    config = with_team_policies(ppo(env=register(lambda config: Line(3))))
    register(lambda config: Line(2))
    assert build(config).train()["env_runners"]["episode_len_mean"] == 2


def test_overridden_turn_based_wrapper_is_rejected():
    from mpe2 import simple_spread_v4

    class Shaped(PettingZooEnv):
        def step(self, action):
            return super().step(action)

    with pytest.raises(InputError, match=r"Shaped overrides the step\(\)"):
        make_batched(register(lambda config: Shaped(simple_spread_v4.env())), {})


def test_subclass_of_a_built_in_parallel_env_keeps_its_step(build):
    class Constant(BatchOfOne):
        def step(self, actions):
            observations, rewards, *others = super().step(actions)
            return observations, dict.fromkeys(rewards, 1.0), *others

    name = register(lambda config: Constant(parallel_env("secret_room").batched))
    assert build(trpo(env=name)).train()["env_runners"]["episode_return_mean"] == 100


def test_late_rewards_move_to_the_latest_action():
    active_mask = np.array([[[False, True, False, True, False, False]]])
    rewards = np.array([[[1.0, 2, 4, 8, 16, 32]]])
    assert credit_late_rewards(rewards, active_mask).tolist() == [[[0, 6, 0, 56, 0, 0]]]


def test_trpo_learns_from_a_reward_after_the_last_action(build):
    result = after(build(trpo(env=idioms.Relay, episodes_per_epoch=32)), 25)
    assert result["env_runners"]["agent_episode_returns_mean"]["first"] > 0.95


@pytest.mark.parametrize("make_config", [trpo, lambda **task: with_team_policies(ppo(**task))])
def test_wide_action_ranges_are_scaled(build, make_config):
    wide = build(make_config(env=idioms.ActionEcho)).train()["env_runners"]
    assert 2e5 < wide["episode_return_mean"] < 8e5
    bounds = {"low": 5.0, "high": np.inf}
    one_sided = build(make_config(env=idioms.ActionEcho, env_config=bounds)).train()["env_runners"]
    assert 5 < one_sided["episode_return_min"] < one_sided["episode_return_max"] - 0.1


@pytest.mark.parametrize("make_config", [trpo, ppo])
def test_released_weights_keep_their_unscaled_actions(build, tmp_path, make_config):
    algorithm = build(trpo(env=idioms.ActionEcho))
    weights = algorithm.get_weights()
    del weights["agent_0"]["policy.scales_wide_ranges"]  # As version 0.1.0 saved them.
    algorithm.set_weights(weights)
    checkpoint = algorithm.save_to_path(tmp_path)
    assert load_policies(checkpoint).act({"agent_0": 0}, explore=False)["agent_0"] < 1
    tuned = build(with_pretrained(make_config(env=idioms.ActionEcho), checkpoint))
    assert tuned.train()["env_runners"]["episode_return_max"] < 5


@pytest.mark.parametrize(("horizon", "inner_horizon", "length"), [(80, 160, 80), (None, 50, 25)])
def test_frame_skip_on_a_built_in_matches_supersuit(build, horizon, inner_horizon, length):
    env_config = {"goal": (3, 3), "supersuit": [{"frame_skip_v0": {"num_frames": 2}}]}
    algorithm = build(trpe(env_config=env_config, horizon=horizon, episodes_per_epoch=3))
    (batch,) = algorithm.env_runner.sample()
    assert batch.lengths.tolist() == [length] * 3
    assert algorithm.env_runner.meter.counting.features == {"agent_0": [0, 1], "agent_1": [0, 1]}

    def create_env():
        return supersuit.frame_skip_v0(
            parallel_env("secret_room", goal=(3, 3), horizon=inner_horizon), 2
        )

    assert_replay_matches(batch, create_env, get_seed=lambda first: 0)


def test_frame_stack_on_a_built_in_counts_the_latest_frame(build):
    wrappers = [{"frame_stack_v1": {"stack_size": 3}}, "agent_indicator_v0"]
    config = trpe(
        env="reacher", env_config={"supersuit": wrappers}, horizon=20, episodes_per_epoch=2
    )
    runner = build(config).env_runner
    states = runner.meter.reader.read(runner.sample()[0])
    assert np.linalg.norm(states, axis=-1) == approx(1)  # A cosine and a sine, from the first step.
    assert [axis.bins for axis in runner.meter.counting.axes] == [10, 10]


def test_batch_of_one_lets_each_agent_leave_when_it_does():
    env = BatchOfOne(idioms.StaggeredExit())
    assert env.reset()[0]["late"] == {"time": 0, "zero": 0}
    terminations = []
    while env.agents:
        terminations.append(env.step(dict.fromkeys(env.agents, 0))[2])
    assert terminations == [
        {"early": False, "late": False},
        {"early": True, "late": False},
        {"late": False},
        {"late": True},
    ]


def test_parallel_env_has_the_state_of_the_built_in():
    env = parallel_env("reacher")
    observations, _ = env.reset(seed=0)
    assert np.cos(env.state()[:2]) == approx([observations[agent][0] for agent in env.agents])
    with pytest.raises(NotImplementedError):
        parallel_env("secret_room").state()


class VectorRewardLine(Line):
    def get_reward(self, action):
        return [1.0, 2.0]


class UnlistedAgents(idioms.Relay):
    @property
    def possible_agents(self):
        raise AttributeError


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (VectorRewardLine, r"step 1: b got the reward \[1.0, 2.0\], not one number"),
        (UnlistedAgents, "UnlistedAgents has no 'possible_agents'"),
        ("pettingzoo.sisl.pursuit_v4", r"pursuit_v4 is now deprecated, use pursuit_v\d"),
        ("math:pi", "'env' is 'math:pi', a float"),
    ],
)
def test_invalid_env_is_reported_with_its_cause(build, env, message):
    with pytest.raises(InputError, match=message):
        build(trpo(env=env)).train()
