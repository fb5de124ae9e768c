"""A team of fixed policies choosing actions for a batch of episodes."""

from collections.abc import Callable, Sequence
from itertools import chain, count
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rllib_trpe.envs.batched import PerAgent
from rllib_trpe.objectives.pools import Mask
from rllib_trpe.policies.distributions import Array
from rllib_trpe.policies.network import PolicyNetwork
from rllib_trpe.policies.view import Viewer

# From the observations and who acts to the actions: as drawn, and as the environment takes them.
type Actor = Callable[[PerAgent, Mask], tuple[PerAgent, PerAgent]]

_NOISE_STEPS = 50


def team_actor(
    networks: Sequence[PolicyNetwork], rng: np.random.Generator, episodes: int, explore: bool = True
) -> Actor:
    """The actor for one batch, from its first step on, with one network per agent."""
    first = networks[0]
    alike = all(net.spaces_key == first.spaces_key and not net.memory for net in networks)
    if explore and alike and first.table is not None:
        act = _table_actor(networks, rng, episodes)
    else:
        act = _network_actor(networks, rng if explore else None, episodes)
    if not any(network.view for network in networks):
        return act
    viewer = Viewer([network.view for network in networks])
    return lambda observations, acting: act(viewer(observations, acting), acting)


class Chooser:
    """Agents whose networks are of one kind, acting in a batch of episodes that they remember."""

    def __init__(self, networks: Sequence[PolicyNetwork], episodes: int) -> None:
        self._first, self._forward = networks[0], networks[0].beside(*networks[1:])
        self._memories = [network.memory for network in networks if network.memory]
        self._states = [memory.blank(episodes) for memory in self._memories]

    @torch.inference_mode()
    def __call__(
        self, inputs: Array, rng: np.random.Generator | None, acting: Mask | None = None
    ) -> Array:
        """One action per input, agent after agent: drawn with `rng`, or the likeliest without.

        Args:
            acting: [agents, episodes], if some are absent.
        """
        family, features = self._first.distribution, self._first.features(inputs)
        if self._memories:
            features = torch.cat([self._recall(features, acting), features], -1)
        parameters = self._forward(features)
        if rng is None:
            return family.mode(parameters)
        return family.draw(family.sampling_form(parameters), family.noise(rng, (len(inputs),)))

    def _recall(self, features: Tensor, acting: Mask | None) -> Tensor:
        for agent, own in enumerate(features.chunk(len(self._memories))):
            rows = None if acting is None else acting[agent]
            self._states[agent] = self._memories[agent].step(own, self._states[agent], rows)
        return torch.cat([output for output, _ in self._states])


def _network_actor(
    networks: Sequence[PolicyNetwork], rng: np.random.Generator | None, episodes: int
) -> Actor:
    kinds: dict[str, list[int]] = {}
    for agent, network in enumerate(networks):
        kinds.setdefault(network.kind, []).append(agent)
    groups = [(Chooser([networks[a] for a in own], episodes), own) for own in kinds.values()]
    remembers = any(network.memory for network in networks)

    def act(observations: PerAgent, acting: Mask) -> tuple[PerAgent, PerAgent]:
        drawn: list[Any] = [None] * len(networks)
        for_env, some_absent = drawn.copy(), remembers and not acting.all()
        for choose, agents in groups:
            seen = np.concatenate([observations[agent] for agent in agents])
            chosen = choose(seen, rng, acting[agents] if some_absent else None)
            chosen = chosen.reshape(len(agents), episodes, *chosen.shape[1:])
            taken = networks[agents[0]].distribution.for_env(chosen)
            if len(groups) == 1:
                return chosen, taken
            for agent, *pair in zip(agents, chosen, taken, strict=True):
                drawn[agent], for_env[agent] = pair
        return drawn, for_env

    return act


@torch.no_grad()
def _table_actor(
    networks: Sequence[PolicyNetwork], rng: np.random.Generator, episodes: int
) -> Actor:
    """Runs each network once on all observations, so that a step is one look-up for the team."""
    table, family = networks[0].table, networks[0].distribution
    assert table is not None
    first_row = {net: i * len(table.observations) for i, net in enumerate(dict.fromkeys(networks))}
    forms = family.sampling_form(torch.cat([net.forward(net.table_features) for net in first_row]))
    first_rows = np.array([[first_row[network]] for network in networks])
    noise = chain.from_iterable(
        family.noise(rng, (_NOISE_STEPS, len(networks), episodes)) for _ in count()
    )

    def act(observations: PerAgent, acting: Mask) -> tuple[PerAgent, PerAgent]:
        rows = table.rows(np.asarray(observations)) + first_rows
        drawn = family.draw(forms.take(rows, axis=0), next(noise))
        return drawn, family.for_env(drawn)

    return act
