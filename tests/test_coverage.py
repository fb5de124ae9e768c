import json
from collections import Counter
from itertools import combinations_with_replacement
from operator import itemgetter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pytest import approx

from rllib_trpe import TRPE, load_policies, with_pretrained
from rllib_trpe.algorithms.trpe.replay import Replay
from rllib_trpe.errors import InputError
from rllib_trpe.objectives.coverage import MOST_PROJECTIONS, CellCounts, pairs_of, project
from tests.configs import policy_weights, ppo, same, saved_weights, trpe, trpo


def coverage(env="push_box", **settings):
    return trpe(env=env, **{"objective": "coverage", "episodes_per_epoch": 4} | settings)


def counts(algorithm):
    saved = json.loads(algorithm.get_state()["coverage"])
    return dict(zip(saved["keys"], saved["counts"], strict=True))


def add(cells, states, present, *options):
    states = np.array(states)
    return cells.add(*project(states, np.full(len(states), 8)), present, *options)


def test_batches_worked_by_hand():
    cells, present = CellCounts(), np.ones((2, 3), bool)
    # Both episodes visit 0, and one each 1 and 2: three cells, with counts 2, 1 and 1.
    pay = add(cells, [[[0, 1, 0], [0, 0, 2]]], present)
    assert pay * 3 == approx(np.array([[1 / 2, 1, 0], [1 / 2, 0, 1]]))
    # The counts are halved to 1, 0.5 and 0.5, and rise to 2, 1.5 and 0.5. The cell −7 is new.
    pay = add(cells, [[[1, 1, 1], [0, -7, 0]]], present, 0.5)
    assert pay * 4 == approx(np.array([[1 / 1.5, 0, 0], [1 / 2, 1, 0]]))
    # The second episode is a replay, which is paid but not counted.
    pay = add(cells, [[[0, 0, 0], [0, 1, 1]]], present, 1, 1)
    assert pay * 4 == approx(np.array([[1 / 3, 0, 0], [1 / 3, 1 / 1.5, 0]]))


@given(
    arrays(int, (3, 3, 2, 6), elements=st.integers(-1, 2), fill=st.nothing()),
    arrays(int, (3, 2), elements=st.integers(1, 6)),
)
def test_the_pay_is_that_of_plain_counting(batches, lengths):
    # Each projection's weight, and its cell of a state. A quarter of 8 values is 2.
    views = [(1, itemgetter(*pair)) for pair in combinations_with_replacement(range(3), 2)]
    views.append((5, lambda state: tuple(state // 2)))
    cells, seen = CellCounts(), [Counter() for _ in views]
    for states, own in zip(batches, lengths, strict=True):
        expected = np.zeros((2, 6))
        for (weight, view), counter in zip(views, seen, strict=True):
            paths = [[*map(view, states[:, episode, :n].T)] for episode, n in enumerate(own)]
            for path in paths:
                counter.update(set(path))
            for episode, path in enumerate(paths):
                for cell in set(path):
                    expected[episode, path.index(cell)] += weight / counter[cell] / len(counter)
        assert add(cells, states, np.arange(6) < own[:, None]) == approx(expected)
    assert len(cells.keys) == sum(map(len, seen))


@pytest.mark.parametrize("components", [1, 2, 7, 15, 16, 64, 65, 255, 256, 5000])
def test_projections_are_bounded_and_reach_every_component_that_they_can(components):
    pairs = pairs_of(components)
    assert len({*map(tuple, pairs)}) == len(pairs) <= MOST_PROJECTIONS
    assert len(np.unique(pairs)) == min(components, 2 * MOST_PROJECTIONS)
    if components <= 15:
        assert len(pairs) == components * (components + 1) / 2


@pytest.mark.parametrize(
    ("env", "settings", "components"),
    [
        ("three_rooms", {}, 7),
        ("secret_room", {}, 6),
        ("secret_room", {"state_features": [0]}, 2),
        ("reacher", {}, 4),
        ("reacher", {"state_from": "state"}, 4),
        ("mpe2.simple_spread_v4", {"state_features": [2, 3]}, 6),
    ],
)
def test_it_counts_the_whole_state_once(build, env, settings, components):
    algorithm = build(coverage(env, **settings))
    assert f"the team's {components} components" in algorithm.description()
    first, second = (algorithm.train()["cells_covered"] for _ in range(2))
    assert second > first > components


def test_pre_training_sees_no_reward(build):
    plain = build(coverage("secret_room"))
    paid = build(coverage("secret_room", env_config={"goal": (2, 2)}))
    assert paid.train()["env_runners"]["episode_return_mean"] > 0
    plain.train()
    assert same(plain.get_weights(), paid.get_weights())


def test_the_bonus_fades_with_successes_which_are_replayed(build):
    (episodes,), replay = build(coverage()).env_runner.sample(), Replay()
    episodes.rewards[:, :3, 5] = 1
    assert [len(replay.joined_to(episodes, fade=0.5)) for _ in range(3)] == [4, 4 + 3, 4 + 5]
    assert replay.coverage_weight == approx((0.5**3 * 1.03) ** 3)
    episodes.rewards[:] = 0
    assert (replay.joined_to(episodes, fade=0.5).rewards[0].sum(axis=1) > 0).sum() == 8
    assert replay.coverage_weight == approx(0.5**9 * 1.03**7)


def test_a_find_is_replayed_until_it_no_longer_stands_out(build):
    (episodes,), replay = build(coverage()).env_runner.sample(), Replay()
    replay.keep_finds(episodes, np.array([1, 4, 1, 1]), 4)
    for still_kept in True, True, False:  # 4 × 0.9³ is less than three times the median.
        batch = replay.joined_to(episodes, fade=None)
        assert same(batch.actions[0][4:], episodes.actions[0][[1]])
        replay.keep_finds(batch, np.array([1, 1, 1, 1, 4]), 4)
        assert bool(replay.finds) == still_kept


def test_several_runners_count_every_episode_once(build):
    algorithm = build(coverage(episodes_per_epoch=5).env_runners(num_env_runners=2))
    for _ in range(3):
        algorithm.train()
    assert max(counts(algorithm).values()) == 15  # The start, which every episode visits.


def test_a_restored_run_goes_on_exactly(build, tmp_path):
    task = {"env": "secret_room", "env_config": {"goal": (4, 4)}, "follow_rewards": True}
    algorithm = build(coverage(**task, half_life=5000))
    assert algorithm.train()["env_runners"]["episode_return_max"] > 0
    restored = TRPE.from_checkpoint(algorithm.save_to_path(tmp_path))
    algorithm.train(), restored.train()
    assert counts(restored) == counts(algorithm)
    assert same(restored.get_weights(), algorithm.get_weights())
    restored.stop()


def test_fine_tuning_starts_from_the_policies_and_the_counts(build, tmp_path):
    algorithm = build(coverage())
    algorithm.train()
    path, task = algorithm.save_to_path(tmp_path), {"env_config": {"goal": "published"}}
    assert counts(build(with_pretrained(coverage(**task, follow_rewards=True), path))) == counts(
        algorithm
    )
    assert counts(build(with_pretrained(coverage(state_features=[4, 5]), path))) == {}
    for config in trpo(env="push_box", **task), ppo(env="push_box", **task):
        tuned = build(with_pretrained(config, path))
        assert same(policy_weights(tuned.get_weights()), saved_weights(path))
    assert load_policies(path).act({"agent_0": [11, 11, 9, 9, 7, 7]})["agent_0"] in range(4)

    (tmp_path / "coverage.json").write_text("{")
    with pytest.raises(InputError, match=r"coverage\.json: is corrupted"):
        build(with_pretrained(coverage(), path))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"trials": 2}, "'trials' has no meaning for the coverage"),
        ({"estimator": "knn"}, "coverage needs counts"),
        (
            {"objective": "joint", "follow_rewards": True},
            "'follow_rewards' has no meaning for the joint",
        ),
    ],
)
def test_settings_that_do_not_apply_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        coverage(**settings).completed()


def test_the_examples_solve_push_box(train, tmp_path):
    assert "22 projections" in train("example", "run", "push_box/pretrain", "--seed", 0)
    stop = "{timesteps_total: 150000, env_runners/agent_episode_returns_mean/agent_0: 0.8}"
    flags = "--seed", 0, "--pretrained", "runs/push_box_pretrain", "--stop", stop
    train("example", "run", "push_box/finetune", *flags)
    (results,) = tmp_path.glob("runs/push_box_finetune/*/result.json")
    last = json.loads(results.read_text().splitlines()[-1])
    assert last["env_runners"]["agent_episode_returns_mean"]["agent_0"] >= 0.8
