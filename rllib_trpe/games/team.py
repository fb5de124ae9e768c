"""Finite-horizon team games in tables, and their exact infinite-trial objectives.

An agent's policy is a table [states, actions], or [horizon, states, actions] if it sees the time.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rllib_trpe.errors import InputError
from rllib_trpe.games.tables import distributions, numbers, refuse, require_shape
from rllib_trpe.objectives.entropy import SHANNON, Objective
from rllib_trpe.objectives.pools import Values
from rllib_trpe.objectives.utilities import Utility
from rllib_trpe.optim.simplex import project
from rllib_trpe.settings import Count, Positive, check

# The entropy's slope is infinite at a state that is never visited, so it is taken this near.
_RAREST = 1e-12


class TeamGame:
    """A Markov game with no rewards. An episode counts the states s_0 … s_{horizon − 1}.

    Args:
        transitions: [states, one axis of actions per agent, next states].
        start: [states].
        local_states: Each agent's own state in each state of the game, [states, agents].
    """

    def __init__(self, transitions: Any, start: Any, local_states: Any, horizon: int) -> None:
        own = numbers("local_states", local_states, ("state", "agent"))
        refuse(
            "local_states",
            (own < 0) | (own % 1 != 0),
            own,
            ("state", "agent"),
            "is {}, not an index",
        )
        self.local_states, (self.states, self.agents) = own.astype(np.int64), own.shape
        actions = [f"agent {agent}'s action" for agent in range(self.agents)]
        self.transitions = distributions(
            "transitions", transitions, ("state", *actions, "next state")
        )
        self.actions: tuple[int, ...] = self.transitions.shape[1:-1]
        self.start = distributions("start", start, ("state",))
        self.horizon: int = check("horizon", horizon, Count)
        shape = self.states, *self.actions, self.states
        require_shape("transitions", self.transitions, shape, "'local_states'")
        require_shape("start", self.start, (self.states,), "'local_states'")

    def uniform_policies(self) -> list[Values]:
        return [np.full((self.states, count), 1 / count) for count in self.actions]

    def over_time(self, policies: Sequence[Any]) -> list[Values]:
        """Each of `policies`, checked, as [horizon, states, actions]."""
        if len(policies) != self.agents:
            raise InputError(f"{len(policies)} policies were given for {self.agents} agents.")
        tables = []
        for agent, (policy, count) in enumerate(zip(policies, self.actions, strict=True)):
            name, shape = f"policies[{agent}]", (self.horizon, self.states, count)
            axes = ("time", "state", "action")[np.ndim(policy) != 3 :]
            table = distributions(name, policy, axes)
            require_shape(name, table, shape[-table.ndim :], "the game")
            tables.append(np.broadcast_to(table, shape))
        return tables

    def chain(self, policies: Sequence[Values], skipping: int | None = None) -> Values:
        """[horizon, states, next states] under `policies` from `over_time`.

        The actions of the agent `skipping` stay open, as an axis before the last.
        """
        time, state, following = range(self.agents, self.agents + 3)
        terms: list[Any] = [self.transitions, [state, *range(self.agents), following]]
        terms += [np.ones(self.horizon), [time]]
        for agent, policy in enumerate(policies):
            if agent != skipping:
                terms += [policy, [time, state, agent]]
        kept = [] if skipping is None else [skipping]
        return np.einsum(*terms, [time, state, *kept, following])

    def counted(self, objective: Objective) -> tuple[Values, NDArray[np.int64]]:
        """What a visit to each state counts for, [payees, states, kinds], and those kinds."""
        if check("objective", objective, Objective) == "joint":
            kinds, kind = np.unique(self.local_states, axis=0, return_inverse=True)
            return np.eye(len(kinds))[kind.ravel()][None], kinds
        kinds = np.unique(self.local_states)
        own = (self.local_states.T[..., None] == kinds).astype(float)
        return own if objective == "disjoint" else own.mean(axis=0)[None], kinds[:, None]


def occupancy(game: TeamGame, policies: Sequence[Any]) -> Values:
    """The chance of each state at each time, [horizon, states]. Its mean over time is d^π."""
    chances = [game.start]
    for step in game.chain(game.over_time(policies))[:-1]:
        chances.append(chances[-1] @ step)
    return np.array(chances)


def utilities(
    game: TeamGame, shares: Values, objective: Objective, utility: Utility, agent: int | None = None
) -> Values:
    """What each of `shares` [distributions, states] pays `agent`, or the agents on average."""
    counts_for, kinds = game.counted(objective)
    if agent is not None:
        counts_for = counts_for.take([agent], axis=0, mode="clip")
    paid = [[utility.value(d[d > 0], kinds[d > 0]) for d in own] for own in shares @ counts_for]
    return np.mean(paid, axis=0)


def infinite_trials(
    game: TeamGame,
    policies: Sequence[Any],
    objective: Objective = "mixture",
    utility: Utility = SHANNON,
    agent: int | None = None,
) -> float:
    """F(E[d]). The disjoint objective is that of `agent`, or else the mean over the agents."""
    shares = occupancy(game, policies).mean(axis=0, keepdims=True)
    return float(utilities(game, shares, objective, utility, agent)[0])


def infinite_trials_gradient(
    game: TeamGame,
    policies: Sequence[Any],
    objective: Objective = "mixture",
    utility: Utility = SHANNON,
) -> list[Values]:
    """Of what each agent is paid, in its own policy. Rows sum to 0, to stay on the simplex."""
    tables, chances = game.over_time(policies), occupancy(game, policies)
    chain, (counts_for, kinds), gradients = game.chain(tables), game.counted(objective), []
    for agent, policy in enumerate(policies):
        # It is the policy gradient for the reward ∂F/∂d(s).
        own = counts_for.take(agent, axis=0, mode="clip")
        shares = np.maximum(chances.mean(axis=0) @ own, _RAREST)
        rewards = own @ utility.gradient(shares, kinds) / game.horizon
        to_come = np.zeros_like(chances)
        for time in reversed(range(game.horizon - 1)):
            to_come[time] = rewards + chain[time + 1] @ to_come[time + 1]
        slopes = np.einsum("ts,tsan,tn->tsa", chances, game.chain(tables, agent), to_come)
        slopes -= slopes.mean(axis=-1, keepdims=True)
        gradients.append(slopes if np.ndim(policy) == 3 else slopes.sum(axis=0))
    return gradients


def gradient_ascent(
    game: TeamGame,
    policies: Sequence[Any],
    rate: float,
    objective: Objective = "mixture",
    utility: Utility = SHANNON,
) -> Iterator[list[Values]]:
    """The endless iterates of independent projected gradient ascent (the paper's Eq. 5)."""
    check("rate", rate, Positive)
    while True:
        gradients = infinite_trials_gradient(game, policies, objective, utility)
        policies = [project(own + rate * g) for own, g in zip(policies, gradients, strict=True)]
        yield policies
