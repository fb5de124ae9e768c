from collections import Counter
from math import log

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pytest import approx
from scipy import stats

from rllib_trpe.objectives.counting import earlier_visits, label_tuples
from rllib_trpe.objectives.credit import generalised_advantages, step_advantages
from rllib_trpe.objectives.entropy import OBJECTIVES, entropy_gains, episode_entropies

teams = arrays(
    np.int64, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.integers(0, 5)
)


def gains(objective, paths, length=None):
    """A state of −1 is an absent agent's."""
    states = np.array(paths)[:, None]
    present = (states >= 0) & (np.arange(states.shape[-1]) < (length or np.inf))
    return entropy_gains(objective, states.clip(0)[..., None], present)[:, 0]


def entropy(objective, paths, length=None):
    return gains(objective, paths, length).sum(axis=-1).mean()


def counted(visits):
    return stats.entropy(list(Counter(visits).values()))


def by_counting(objective, paths):
    paths = np.asarray(paths).tolist()
    taken = [own for path in paths if (own := [state for state in path if state != -1])]
    if objective == "joint":
        return counted(team for team in zip(*paths, strict=True) if set(team) != {-1})
    if objective == "mixture":
        states = set(np.ravel(paths))
        return stats.entropy([sum(own.count(s) / len(own) for own in taken) for s in states])
    return np.mean([counted(own) for own in taken])


@pytest.mark.parametrize(
    ("paths", "mixture", "joint", "disjoint"),
    [
        ([[0, 1], [2, 3]], log(4), log(2), log(2)),
        ([[0, 1], [1, 0]], log(2), log(2), log(2)),
        ([[7, 7, 7], [3, 3, 3]], log(2), 0, 0),
        ([[0, 0, 1, 1], [0, 1, 0, 1]], log(2), log(4), log(2)),
        # Pooled counts 3, 2, 1; pairs all different; own counts 2, 1 and 1, 1, 1.
        ([[0, 0, 1], [0, 1, 2]], log(2) / 2 + log(3) / 3 + log(6) / 6, log(3), log(3) - log(2) / 3),
    ],
)
def test_entropies_worked_by_hand(paths, mixture, joint, disjoint):
    assert entropy("mixture", paths) == approx(mixture)
    assert entropy("joint", paths) == approx(joint)
    assert entropy("disjoint", paths) == approx(disjoint)


def test_a_revisit_gains_less_by_the_increment_of_c_ln_c():
    expected = [log(4), 0, -2 * log(2) / 4, -(3 * log(3) - 2 * log(2)) / 4]
    assert gains("disjoint", [[5, 6, 5, 5]])[0, :4] == approx(expected)


@given(teams, st.sampled_from(OBJECTIVES), st.integers(1, 9))
def test_gains_sum_to_the_entropy_of_the_states_visited(paths, objective, length):
    length = min(length, paths.shape[1])
    assert entropy(objective, paths, length) == approx(by_counting(objective, paths[:, :length]))


@given(teams, st.sampled_from(OBJECTIVES), st.integers(0, 8))
def test_a_gain_does_not_depend_on_later_states(paths, objective, time):
    other = paths.copy()
    other[:, time:] = 0
    assert gains(objective, other)[:, :time] == approx(gains(objective, paths)[:, :time])


@given(teams)
def test_the_mixture_is_own_entropy_plus_diversity(paths):
    own = [np.bincount(path, minlength=6) / len(path) for path in paths]
    diversity = np.mean([stats.entropy(one, np.mean(own, axis=0)) for one in own])
    assert entropy("mixture", paths) == approx(entropy("disjoint", paths) + diversity)


@given(teams)
def test_the_bounds_of_lemma_4_1(paths):
    n, joint = len(paths), entropy("joint", paths)
    largest = gains("disjoint", paths).sum(axis=-1).max()
    chain = [joint / n, entropy("disjoint", paths), entropy("mixture", paths)]
    assert (np.diff([*chain, largest + log(n), joint + log(n)]) > -1e-12).all()


def test_an_agent_that_leaves_worked_by_hand():
    paths = [[0, 0, 1, 1], [0, 0, -1, -1]]
    # The agents' own distributions are (1/2, 1/2) and (1, 0). The pairs are (0, 0) and (1, absent).
    assert entropy("mixture", paths) == approx(log(4) - 3 / 4 * log(3))
    assert entropy("joint", paths) == approx(log(2))
    assert entropy("joint", [[0, 0], [0, -1]]) == approx(log(2))  # Absent is not the state 0.


@given(teams, st.sampled_from(OBJECTIVES))
def test_gains_sum_to_the_entropy_when_agents_come_and_go(paths, objective):
    paths = paths - 1
    paths[0] = paths[0].clip(0)
    present = paths[:, None] >= 0
    total = episode_entropies(objective, gains(objective, paths)[:, None], present)
    assert total == approx([by_counting(objective, paths)])


def test_episodes_of_a_batch_are_counted_apart():
    states = np.random.default_rng(0).integers(4, size=(3, 6, 8))
    lengths = np.array([8, 1, 5, 8, 2, 7])
    present = np.broadcast_to(np.arange(8) < lengths[:, None], states.shape)
    for objective in OBJECTIVES:
        expected = [by_counting(objective, states[:, e, :n]) for e, n in enumerate(lengths)]
        assert episode_entropies(
            objective, entropy_gains(objective, states[..., None], present), present
        ) == approx(expected)


def test_the_joint_states_of_a_large_team_do_not_overflow():
    paths = np.random.default_rng(0).integers(128, size=(64, 3)).repeat(2, axis=1)
    paths[:, 1] = paths[:, 0]
    paths[0, 1] ^= 1  # Apart in the first agent alone, whose digit an overflow would lose.
    assert entropy("joint", paths) == approx(by_counting("joint", paths))


@given(arrays(np.int64, (3, 8), elements=st.sampled_from([-(2**63), -1, 0, 2**40, 2**63 - 1])))
def test_labels_are_equal_exactly_where_the_tuples_are(components):
    labels, tuples = label_tuples(components), components.T
    assert np.array_equal(labels[:, None] == labels, (tuples[:, None] == tuples).all(axis=-1))


def test_earlier_visits():
    assert earlier_visits(np.array([[4, 2, 4, 4], [2, 2, 0, 2]])).tolist() == [
        [0, 0, 1, 2],
        [0, 1, 0, 2],
    ]


def test_an_action_is_credited_with_later_gains_less_the_other_episodes():
    gained = np.array([[9.0, 1, 2, 0], [9, 3, 0, 0], [9, 0, 4, 0]])
    # At γ = 1/2 the later gains are (2, 2, 0), (3, 0, 0) and (2, 4, 0).
    expected = [[2 - 2.5, 2 - 2, 0], [3 - 2, 0 - 3, 0], [2 - 2.5, 4 - 1, 0]]
    assert step_advantages(gained, np.ones((3, 3), bool), 0.5) == approx(np.array(expected))


def test_gae_bootstraps_after_truncation_but_not_after_termination():
    rewards, values = np.array([[1.0, 2, 0]] * 2), np.array([[4.0, 6, 8, 99]] * 2)
    advantages = generalised_advantages(
        rewards, values, np.array([[True, True, False]] * 2), np.array([False, True]), 0.5, 0.5
    )
    # The errors are 1 + 3 − 4 = 0, then 2 + 4 − 6 = 0 if truncated and 2 − 6 = −4 if not.
    assert advantages == approx(np.array([[0, 0, 0], [-1, -4, 0]]))
