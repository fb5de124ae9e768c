"""Both estimators against the exact gradient of a game small enough to enumerate."""

from itertools import combinations_with_replacement, product

import numpy as np
import pytest
import torch

from rllib_trpe.algorithms.learner import Experience
from rllib_trpe.algorithms.trpe.surrogates import episode_credit, step_credit
from rllib_trpe.objectives.entropy import entropy_gains
from rllib_trpe.optim.flat import FlatParameters
from rllib_trpe.policies.architecture import Architecture
from rllib_trpe.policies.network import PolicyNetwork
from rllib_trpe.sampling.episodes import Episodes
from tests.games import Ring
from tests.test_objectives import by_counting

TIME = 3


def networks():
    torch.manual_seed(0)
    env = Ring()
    spaces = env.observation_spaces["a"], env.action_spaces["a"]
    team = [PolicyNetwork(*spaces, Architecture(fcnet_hiddens=())).double() for _ in env.agents]
    for network in team:
        torch.nn.init.normal_(network.body.layers[0].weight)
    return team


def every_episode(ends):
    """Each sequence of joint actions, with those after an episode's end left as they come."""
    actions = np.array(list(product([0, 1], repeat=2 * TIME))).reshape(-1, 2, TIME).swapaxes(0, 1)
    env = Ring(ends)
    cells, lengths = [env.reset(actions.shape[1], None)], np.full(actions.shape[1], TIME)
    for time in range(TIME):
        step = env.step(actions[..., time])
        cells.append(step.observations)
        if ends:
            lengths[step.terminated] = np.minimum(lengths[step.terminated], time + 1)
    # If only the second agent leaves, the first goes on without it.
    stays = [[ends == "one leaves"], [False]]
    acting = np.arange(TIME) < np.where(stays, TIME, lengths)[..., None]
    return np.stack(cells, axis=-1), actions, acting


def probabilities(team, cells, actions):
    logs = [
        network(network.table_features)[own[:, :-1], taken].sum(-1)
        for network, own, taken in zip(team, cells, actions, strict=True)
    ]
    return sum(logs).exp()


def exact_gradient(team, flat, objective, agent, ends):
    cells, actions, acting = every_episode(ends)
    counted = np.where(acting, cells[..., :-1], -1)[[agent] if objective == "disjoint" else [0, 1]]
    values = [by_counting(objective, paths) for paths in counted.swapaxes(0, 1)]
    return flat.gradient(probabilities(team, cells, actions) @ torch.tensor(values))


def expected_estimate(team, flat, objective, agent, ends, surrogate):
    """The estimator's mean over every batch of two episodes."""
    cells, actions, acting = every_episode(ends)
    chance = probabilities(team, cells, actions).detach()
    total = 0
    for first, second in combinations_with_replacement(range(len(chance)), 2):
        pair = [first, second]
        batch = Episodes(
            Ring.agents,
            cells[:, pair],
            actions[:, pair],
            np.zeros((2, 2, TIME)),
            acting[:, pair],
            None,
        )
        # A third episode that ends at once makes the gains take the form for uneven lengths.
        third = np.broadcast_to(np.arange(TIME) < (1 if ends else TIME), (2, 1, TIME))
        present = np.concatenate([batch.acting, third], axis=1)
        batch.gains = entropy_gains(objective, cells[:, [*pair, 0], :-1, None], present)[:, :2]
        experience = Experience(batch, [agent], batch.acting[[agent]])
        steps = experience.steps(team[agent])
        estimate = surrogate(steps, experience).estimate(steps.log_ratios(steps.start))
        total += flat.gradient(estimate) * chance[first] * chance[second] * len({first, second})
    return total


@pytest.mark.parametrize(
    ("objective", "agent", "ends"),
    [
        ("mixture", 0, False),
        ("joint", 1, False),
        ("disjoint", 0, False),
        ("disjoint", 1, False),
        ("mixture", 1, True),
        ("mixture", 1, "one leaves"),
    ],
)
@pytest.mark.parametrize(
    ("surrogate", "factor"),
    [
        (lambda steps, experience: step_credit(steps, experience, gamma=1), 1),
        (episode_credit, (2 - 1) / 2),
    ],
    ids=["ours", "published"],
)
def test_the_expected_estimate_is_the_exact_gradient(objective, agent, ends, surrogate, factor):
    team = networks()
    flat = FlatParameters(team[agent])
    exact = exact_gradient(team, flat, objective, agent, ends)
    assert exact.abs().max() > 1e-3
    torch.testing.assert_close(
        expected_estimate(team, flat, objective, agent, ends, surrogate), factor * exact
    )
