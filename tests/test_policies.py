import json

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from gymnasium.utils.env_checker import data_equivalence
from pytest import approx
from ray.rllib.utils.spaces.space_utils import unsquash_action

from rllib_trpe.errors import InputError
from rllib_trpe.policies.acting import Chooser, team_actor
from rllib_trpe.policies.architecture import Architecture
from rllib_trpe.policies.critic import Critic
from rllib_trpe.policies.distributions import distribution_for
from rllib_trpe.policies.encoding import Encoder
from rllib_trpe.policies.network import PolicyNetwork
from rllib_trpe.policies.space_json import same_space, space_from_json, space_to_json
from rllib_trpe.policies.steps import encode_distinct
from rllib_trpe.spaces import Layout

SPACES = [
    Discrete(3, start=-1),
    MultiDiscrete([2, 3], start=[5, 0]),
    MultiDiscrete([[2, 3], [2, 2]]),
    MultiDiscrete([300, 300]),
    MultiBinary(3),
    Box(0, 3, (2,), np.uint8),
    Box(np.float32([-np.inf, 0]), np.float32([np.inf, 0.1])),
    Box(0, 1, (2, 2, 2), bool),
    Box(-np.inf, np.inf, (), np.int64),
    Dict([("z", Tuple([Discrete(2), Box(0, 1, (2,))])), ("action_mask", MultiBinary(2))]),
]


@pytest.mark.parametrize(
    ("space", "encoding", "observation", "features"),
    [
        (MultiDiscrete([3, 2], start=[1, 0]), "auto", [3, 0], [0, 0, 1, 1, 0]),
        (MultiDiscrete([3, 2]), "raw", [2, 1], [2, 1]),
        (Discrete(1001), "auto", 750, [0.5]),
        (
            Box(np.float32([0, -np.inf]), np.float32([4, np.inf])),
            "auto",
            [1, 70],
            [-0.5, np.arcsinh(70)],
        ),
    ],
)
def test_encoding(space, encoding, observation, features):
    assert Encoder(Layout(space), encoding)(np.array([observation]))[0].tolist() == approx(features)


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_a_space_survives_json(space):
    assert space_from_json(json.loads(json.dumps(space_to_json(space)))) == space


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_dropping_repeats_keeps_every_observations_features(space):
    space.seed(0)
    layout = Layout(space)
    observations = layout.checked([layout.flatten(space.sample()) for _ in range(20)] * 2)
    network = PolicyNetwork(space, Discrete(2), Architecture())
    features, rows = encode_distinct(network, observations)
    assert torch.equal(features[rows], network.encode(observations))


@pytest.mark.parametrize("observations", [Discrete(2), Discrete(5000)], ids=["table", "network"])
def test_each_agents_actions_are_drawn_with_its_own_probabilities(observations):
    chances = [[0.1, 0.0, 0.9], [0.5, 0.3, 0.2]]
    team = [PolicyNetwork(observations, Discrete(3), Architecture()) for _ in chances]
    for network, own in zip(team, chances, strict=True):
        network.body.layers[-1].weight.data.zero_()
        network.body.layers[-1].bias.data = torch.tensor(own).log()
    act = team_actor([*team, team[0]], np.random.default_rng(0), 40_000)
    drawn, _ = act(np.ones((3, 40_000), int), np.ones((3, 40_000), bool))
    for actions, own in zip(drawn, [*chances, chances[0]], strict=True):
        assert np.bincount(actions) / len(actions) == approx(own, abs=0.01)
    assert Chooser([team[1]], 1)(np.zeros(1, int), rng=None).tolist() == [0]


def test_gaussian_actions_have_the_initial_spread_and_reach_the_env_as_in_rllib():
    space = Box(np.float32([0, -3]), np.float32([4, -1]))
    network = PolicyNetwork(Discrete(2), space, Architecture())
    drawn = Chooser([network], 20_000)(np.zeros(20_000, int), np.random.default_rng(0))
    assert drawn.std(axis=0) == approx(np.exp(-0.5), abs=0.01)
    assert network.distribution.for_env(drawn) == approx(unsquash_action(drawn, space), abs=1e-6)


def test_rescaling_the_critic_keeps_its_values():
    critic, features = Critic(3, Architecture()), torch.eye(3)
    assert critic(features).tolist() == [0, 0, 0]
    for parameter in critic.layers[-1].parameters():
        torch.nn.init.normal_(parameter)
    before = critic(features)
    critic.rescale(500.0)
    torch.testing.assert_close(critic(features), before)


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_unflatten_gives_the_observation_back(space):
    space.seed(0)
    layout, observation = Layout(space), space.sample()
    assert data_equivalence(
        layout.unflatten(layout.flatten(observation)),
        observation[()] if space.shape == () else observation,
    )


def test_the_mask_comes_last_and_the_rest_in_gymnasiums_order():
    layout = Layout(Dict(action_mask=MultiBinary(2), b=Discrete(9), c=Box(0, 9, (2,))))
    assert layout.flatten({"c": [4, 5], "action_mask": [1, 0], "b": 3}).tolist() == [3, 4, 5, 1, 0]


def test_the_order_of_a_dicts_keys_matters():
    parts = [("a", Discrete(2)), ("b", Discrete(3))]
    assert not same_space(Dict(parts), Dict(parts[::-1]))


@pytest.mark.parametrize(
    ("space", "drawn", "for_env"),
    [
        (Discrete(3, start=-1), 0, -1),
        (MultiDiscrete([[2, 3]], start=[[5, 0]]), [1, 2], [[6, 2]]),
        (MultiBinary(2), [1, 0], [1, 0]),
        (Box(-2, 2, (1,), np.int8), [3], [1]),
        (Box(np.float32([0, 0]), np.float32([np.inf, 4])), [0, 0.5], [np.float32(np.log(2)), 3]),
        (Box(-np.inf, 5, (1,), np.float64), [0], [5 - np.log(2)]),
        (Box(0, 1e6, (3,)), [-1, 0, 1], [0, 5e5, 1e6]),
        (Box(-3e38, 3e38, (1,)), [0.5], [0.5]),
        (Box(0, 2, (2, 1), np.float64), [-1, 9], [[0], [2]]),
    ],
    ids=str,
)
def test_actions_reach_the_env_inside_its_space(space, drawn, for_env):
    (action,) = distribution_for(space).for_env(np.array([drawn]))
    assert action.tolist() == for_env
    assert space.contains(action)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (Dict(a=Text(2)), "not supported"),
        (Box(0, 255, (8, 8, 3), np.uint8), "is an image"),
        (Box(0, 1, (84, 84)), "is an image"),
        (Dict(), "is empty"),
    ],
)
def test_an_unsupported_observation_space_is_refused(space, message):
    with pytest.raises(InputError, match=message):
        Layout(space)


@pytest.mark.parametrize("space", [Dict(a=Discrete(2)), Box(0, np.inf, (1,), int)], ids=str)
def test_an_unsupported_action_space_is_refused(space):
    with pytest.raises(InputError, match=r"the action space"):
        distribution_for(space)
