import copy
import json

import numpy as np
import pytest
from pytest import approx
from ray.rllib.algorithms.algorithm import Algorithm

from rllib_trpe import IndependentPGConfig, InputError, games, load_policies, with_pretrained
from rllib_trpe.algorithms.independent_pg.learner import reinforce
from rllib_trpe.cli import main
from rllib_trpe.envs import MarkovGameEnv
from rllib_trpe.experiments.logs import read_results
from rllib_trpe.policies.direct import DirectPolicy
from rllib_trpe.sampling.rollout import roll_out
from tests.configs import same, trpo
from tests.test_zero_sum import small

GAME = small()[0]
LONG_GAME = games.ratio_game([[1]], [[1e-4]])


def independent(env="tests.test_independent_pg:GAME", **training):
    """One epoch per iteration."""
    config = IndependentPGConfig().environment(env).training(**training)
    return config.reporting(min_sample_timesteps_per_iteration=0).debugging(seed=0)


@pytest.mark.parametrize("credit", ["step", "episode"])
def test_reinforce_estimates_the_exact_gradient(credit):
    game, *policies = small()
    policies = [(own + 0.2) / (own + 0.2).sum(axis=1, keepdims=True) for own in policies]
    env = MarkovGameEnv(game)
    team = [DirectPolicy(env.observation_spaces[a], env.action_spaces[a]) for a in env.agents]
    for network, policy in zip(team, policies, strict=True):
        network.probabilities.numpy()[:] = policy
    batch = roll_out(env, team, np.random.default_rng(0), episodes=100_000, horizon=None)
    for player, (sign, exact) in enumerate(zip([-1, 1], game.gradient(*policies), strict=True)):
        own = batch.observations[player][:, :-1], batch.actions[player], batch.rewards[player]
        sampled = sign * reinforce(policies[player], *own, batch.acting[player], credit)
        assert np.diff(sampled) == approx(np.diff(exact), abs=0.05 * np.abs(np.diff(exact)).max())


@pytest.mark.parametrize("player", [0, 1])
def test_an_update_sees_nothing_of_the_opponent(build, player):
    plain, blinded = build(independent()), build(independent())
    (batch,) = plain.env_runner.sample()
    other, opponent = copy.deepcopy(batch), 1 - player
    other.actions[opponent][:] = 0
    other.observations[opponent][:] = 0
    other.rewards[opponent] = np.random.default_rng(0).normal(size=other.rewards[opponent].shape)
    table = blinded.get_module(batch.agents[opponent]).policy.probabilities
    table[:, 0], table[:, 1] = table[:, 0] + 0.2, table[:, 1] - 0.2
    blinded.env_runner.env.game = None
    before = plain.policies()
    for algorithm, own in (plain, batch), (blinded, other):
        algorithm.learner_group.update(
            batch=own,
            timesteps={"num_env_steps_sampled_lifetime": 0},
            agent_to_policy=algorithm.env_runner.policy_of,
        )
    assert same(plain.policies()[player], blinded.policies()[player])
    assert not same(plain.policies()[opponent], blinded.policies()[opponent])
    assert not same(plain.policies()[player], before[player])


def test_the_theorems_schedule_takes_the_published_step(build):
    batches = []
    config = independent("spiral_game", accuracy=0.1, credit="episode", episodes_per_epoch=1)
    algorithm = build(
        config.callbacks(on_sample_end=lambda *, samples, **_: batches.extend(samples))
    )
    algorithm.train()
    (batch,) = batches
    for player, (rate, epsilon) in enumerate([(0.1**10.5, 0.1), (0.1**6, 0.01)]):
        # From (1/2, 1/2), each action adds (1 − ε) / π to its score, and projecting halves that.
        lead = (
            (1 - 2 * batch.actions[player]).sum()
            * (1 - epsilon)
            / 0.5
            * batch.rewards[player].sum()
        )
        moved = algorithm.policies()[player][0, 0] - 0.5
        assert lead
        assert moved == approx((1 - epsilon) * rate * lead / 2, rel=1e-4, abs=0)


def test_it_reports_the_exploitability_of_the_last_iterate_and_of_all(build):
    stepwise = build(independent())
    iterates, steps = [stepwise.policies()], 0
    for _ in range(5):
        steps = stepwise.train()["num_env_steps_sampled_lifetime"]
        iterates.append(stepwise.policies())
    result = build(independent().reporting(min_sample_timesteps_per_iteration=steps)).train()
    for index, player in enumerate(["min", "max"]):
        figures = [games.exploitability(GAME, player, pair[index]) for pair in iterates]
        assert result["exploitability"][f"{player}_player"] == approx(figures[-1])
        assert result["average_exploitability"][f"{player}_player"] == approx(np.mean(figures[:-1]))
    assert result["nash_gap"] == approx(games.nash_gap(GAME, *iterates[-1]))


@pytest.mark.parametrize("env", ["mvi_game", "spiral_game"])
def test_the_defaults_converge(build, env):
    algorithm = build(independent(env).reporting(min_sample_timesteps_per_iteration=400_000))
    assert algorithm.train()["average_exploitability"]["min_player"] < 0.02


def test_episodes_run_uncut(build):
    result = build(independent("tests.test_independent_pg:LONG_GAME", episodes_per_epoch=6)).train()
    assert result["env_runners"]["episode_len_max"] > 10_000


def test_checkpoints_resume_exactly_and_load_without_ray(build, tmp_path):
    first = build(independent())
    for _ in range(3):
        first.train()
    checkpoint, table = first.save_to_path(tmp_path), first.policies()[1]
    second = Algorithm.from_checkpoint(checkpoint)
    assert second.train()["average_exploitability"] == first.train()["average_exploitability"]
    assert same(first.policies(), second.policies())
    second.stop()
    policies = load_policies(checkpoint, seed=0)
    actions = [policies.act({"max_player": 2})["max_player"] for _ in range(2000)]
    assert np.bincount(actions, minlength=3) / 2000 == approx(table[2], abs=0.04)
    with pytest.raises(InputError, match="holds IndependentPG's tables"):
        with_pretrained(trpo(env="tests.test_independent_pg:GAME"), checkpoint)


def test_the_command_searches_on_a_game_from_a_file(train, one_by_one, tmp_path, capsys):
    np.savez(
        tmp_path / "my game.npz",
        rewards=GAME.rewards,
        transitions=GAME.transitions,
        start=GAME.start,
    )
    file = str(tmp_path / "my game.npz")
    limits = json.dumps({"num_epochs_lifetime": 300})
    settings = json.dumps({"min_lr": {"grid_search": [1e-9, 0.4]}, "seed": 0})
    shown = train("train", "--algo", "IndependentPG", "--env", file, "-s", limits, "-c", settings)
    assert "exploitability: min" in shown
    figures = []
    for trial in sorted(tmp_path.glob("runs/default/IndependentPG_*")):
        assert main(["evaluate", str(trial), "--env", file, "--out", "scores.json"]) == 0
        figures.append(
            json.loads((tmp_path / "scores.json").read_text())["exploitability"]["min_player"]
        )
    assert figures[0] == approx(games.exploitability(GAME, "min", GAME.uniform_policies()[0]))
    last = read_results(trial)[-1]
    assert figures[1] == approx(last["exploitability"]["min_player"])
    assert last["average_exploitability"]["min_player"] < 0.75 * figures[0]
    assert main(["report", "runs/default"]) == 0
    assert (tmp_path / "report" / "average_min_exploitability.png").is_file()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (independent("secret_room"), "needs a MarkovGame"),
        (independent("missing.npz"), "missing.npz: cannot be read"),
        (independent(horizon=10), "'horizon' cannot be 10"),
        (independent(lr=0.1), "does not use 'lr'"),
        (independent(accuracy=0.1, max_lr=0.3), "'accuracy' sets 'max_lr'"),
        (independent("soccer").multi_agent(policies={"both"}), "cannot share a policy"),
    ],
)
def test_bad_settings_are_refused(build, config, message):
    with pytest.raises(InputError, match=message):
        build(config)
