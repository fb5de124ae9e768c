"""Several trials, and utilities other than the entropy."""

from collections import Counter
from math import log

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pytest import approx
from scipy import stats

from rllib_trpe import InputError, games
from rllib_trpe.algorithms.learner import Experience
from rllib_trpe.algorithms.trpe.surrogates import episode_credit, step_credit
from rllib_trpe.envs.tabular import TeamGameEnv
from rllib_trpe.objectives.entropy import OBJECTIVES, SHANNON, entropy_gains
from rllib_trpe.objectives.utilities import Custom, Renyi, Target
from rllib_trpe.optim.flat import FlatParameters
from rllib_trpe.policies.architecture import Architecture
from rllib_trpe.policies.network import PolicyNetwork
from rllib_trpe.sampling.rollout import roll_out
from tests.configs import same, trpe
from tests.test_team_games import random_team, slopes

WANTED = np.array([0.4, 0.3, 0.2, 0.1])
# Each with its definition on a dense distribution.
UTILITIES = {
    "shannon": (SHANNON, stats.entropy),
    "renyi 2": (Renyi(2), lambda d: -log(d @ d)),
    "renyi 1/2": (Renyi(0.5), lambda d: 2 * log(np.sqrt(d).sum())),
    "target": (Target(WANTED), lambda d: -stats.entropy(d, WANTED)),
    "shares": (Custom(lambda shares: -max(shares)), lambda d: -d.max()),
    "states": (Custom(lambda shares, states: shares @ states[:, 0]), lambda d: d @ range(4)),
}
# [agents, episodes, time]. −1 is an absent agent's state.
batches = st.sampled_from([0, -1]).flatmap(
    lambda lowest: arrays(np.int64, (2, 4, 5), elements=st.integers(lowest, 3))
)


def gini(shares):
    return 1 - shares @ shares


def gains(objective, states, utility, trials):
    return entropy_gains(objective, states.clip(0)[..., None], states >= 0, utility, trials)


@given(batches, st.sampled_from(sorted(UTILITIES)), st.sampled_from([1, 2, 4]))
def test_an_episodes_gains_sum_to_the_utility_of_its_pool(states, name, trials):
    states[0, :, 0] = 0
    utility, definition = UTILITIES[name]
    totals = {o: gains(o, states, utility, trials).sum(axis=-1) for o in ("mixture", "disjoint")}
    for episode in range(4):
        first = episode - episode % trials
        pooled = [own[own >= 0] for own in states[:, first : first + trials]]
        own = [np.bincount(seen, minlength=4) / len(seen) for seen in pooled if len(seen)]
        assert totals["mixture"][0, episode] == approx(definition(np.mean(own, axis=0)), abs=1e-9)
        assert totals["disjoint"][0, episode] == approx(definition(own[0]), abs=1e-9)


@given(batches, st.sampled_from([1, 2, 4]))
def test_the_joint_objective_pools_tuples(states, trials):
    states[0] = states[0].clip(0)
    counts = np.array([*Counter(map(tuple, states[:, :trials].reshape(2, -1).T)).values()])
    total = gains("joint", states, Renyi(2), trials)[0, 0].sum()
    assert total == approx(-log(counts @ counts / counts.sum() ** 2), abs=1e-9)


@given(batches, st.sampled_from(sorted(UTILITIES)), st.sampled_from([1, 2, 4]))
def test_a_gain_does_not_depend_on_its_episodes_later_states(states, name, trials):
    states[0] = states[0].clip(0)
    other = states.copy()
    other[:, 1, 3:] = np.where(other[:, 1, 3:] < 0, -1, 2)
    first, second = (gains("mixture", one, UTILITIES[name][0], trials) for one in (states, other))
    assert first[0, 1, :3] == approx(second[0, 1, :3], abs=1e-9)


@pytest.mark.parametrize("credit", ["step", "episode"])
@pytest.mark.parametrize("trials", [1, 2, "infinite"])
@pytest.mark.parametrize(
    ("objective", "utility"),
    [*((o, SHANNON) for o in OBJECTIVES), ("joint", Renyi(2)), ("mixture", Target([0.2, 0.8]))],
)
def test_sampled_gradients_agree_with_the_exact_ones(objective, utility, trials, credit):
    game, episodes = random_team(3)[0], 100_000
    env = TeamGameEnv(game)
    env.side_by_side = episodes
    torch.manual_seed(0)
    spaces = env.observation_spaces["agent_0"], env.action_spaces["agent_0"]
    team = [PolicyNetwork(*spaces, Architecture(fcnet_hiddens=())).double() for _ in env.agents]
    for network in team:
        torch.nn.init.normal_(network.body.layers[0].weight, std=0.5)
    flat = FlatParameters(team[0])
    tables = [net(net.table_features).exp()[game.local_states[:, i]] for i, net in enumerate(team)]

    def exact(policies):
        if trials == "infinite":
            return games.infinite_trials(game, policies, objective, utility, agent=0)
        return games.finite_trials(game, policies, objective, trials, utility, agent=0)

    rises = slopes(exact, [table.detach().numpy() for table in tables], agent=0)
    expected = flat.gradient(tables[0][:, 0], torch.tensor(rises))

    batch = roll_out(env, team, np.random.default_rng(0), episodes=episodes, horizon=None)
    states, pool = np.array(batch.observations)[..., :-1, None], 1 if trials == 1 else 2
    pool = episodes if trials == "infinite" else pool
    batch.gains = entropy_gains(objective, states, batch.acting, utility, pool)
    experience = Experience(batch, [0], batch.acting[:1])
    steps = experience.steps(team[0])
    if credit == "step":
        surrogate = step_credit(steps, experience, 1.0, pool)
    else:
        surrogate = episode_credit(steps, experience, pool)
    sampled = flat.gradient(surrogate.estimate(steps.log_ratios(steps.start)))
    assert (sampled - expected).norm() < 0.15 * expected.norm()


def test_a_target_makes_the_team_spread_as_prescribed(build):
    target = np.zeros((10, 10))
    target[:5, 7:] = 1 / 15
    algorithm = build(trpe(utility={"target": target}, trials=4))
    values = [algorithm.train()["utility"] for _ in range(60)]
    cells = np.array(algorithm.env_runner.sample(num_episodes=200)[0].observations)[:, :, 10:]
    assert (target[cells[..., 0], cells[..., 1]] > 0).mean() > 0.85  # Untrained: 0.14.
    assert values[0] < values[-1] < 0


def test_a_function_and_its_import_path_give_the_same_run(build):
    runs = [build(trpe(utility=one)) for one in (gini, "tests.test_utilities:gini")]
    first, second = ([run.train()["utility"] for _ in range(12)] for run in runs)
    assert first == second
    assert first[0] + 0.01 < first[-1] < 1


def test_trials_are_pooled_across_runners(build):
    config = trpe(trials="infinite", episodes_per_epoch=6)
    seen = []

    def keep(*, samples, **kwargs):
        seen.extend(samples)

    remote = build(config.copy().env_runners(num_env_runners=2))
    config._shares = 2  # The same two shares, sampled here.
    local = build(config.callbacks(on_sample_end=keep))
    results = remote.train(), local.train()
    cells = np.concatenate([np.array(one.observations)[:, :, :-1, :2] for one in seen], axis=1)
    pooled = stats.entropy(np.unique(cells.reshape(-1, 2), axis=0, return_counts=True)[1])
    assert [result["utility"] for result in results] == approx([pooled] * 2)
    assert same(remote.get_weights(), local.get_weights())
    entropy, split = results[0]["entropy"], results[0]["mixture_split"]
    assert (split["own"], sum(split.values())) == approx((entropy["disjoint"], entropy["mixture"]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"trials": 3}, "'trials' is 3, which does not divide 'episodes_per_epoch', 20"),
        ({"trials": "many"}, "'trials' cannot be 'many'"),
        ({"utility": "shanon"}, "'shanon' is none of shannon"),
        ({"utility": {"reny": 2}}, "Did you mean 'renyi'"),
        ({"utility": {"renyi": -1}}, "'renyi' cannot be -1"),
        ({"utility": {"renyi": 2}, "estimator": "knn"}, "needs counts"),
        ({"utility": {"target": np.ones((10, 10))}}, "sum to 100, not to 1"),
        ({"utility": {"target": [1.5, -0.5]}}, "negative"),
        ({"utility": {"target": np.ones(100) / 100}}, r"shape \(100,\).* need \(10, 10\)"),
        ({"utility": {"target": np.eye(10) / 10}, "objective": "joint"}, "10, 10, 10, 10"),
        ({"utility": lambda shares: float("nan")}, "returned nan, not a finite number"),
        ({"utility": lambda shares: shares}, "must return one number"),
        ({"utility": lambda shares: shares[99]}, "the utility raised IndexError"),
    ],
)
def test_bad_settings_are_refused(build, settings, message):
    with pytest.raises(InputError, match=message):
        build(trpe(**settings)).train()
