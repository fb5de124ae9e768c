"""The best that one player can do against a fixed opponent."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rllib_trpe.games.markov import MarkovGame, Player
from rllib_trpe.objectives.pools import Values
from rllib_trpe.settings import check

# Gains below this share of the values are rounding, and following them could go round in circles.
ROUNDING = 1e-13


class Response(NamedTuple):
    value: float
    policy: Values


def best_response(game: MarkovGame, player: Player, opponent: Any) -> Response:
    """A deterministic policy for `player` that is best from every state against `opponent`."""
    other: Player = "min" if check("player", player, Player) == "max" else "max"
    values, actions = worst_case(game, other, game.policy(other, opponent))
    count = game.rewards.shape[1 if player == "min" else 2]
    return Response(float(game.start @ values), np.eye(count)[actions])


def worst_case(
    game: MarkovGame, player: Player, policy: Values
) -> tuple[Values, NDArray[np.int64]]:
    """The state values and actions of the best response to `policy`, [..., states]."""
    sign, (rewards, transitions) = 1 if player == "min" else -1, game.against(player, policy)
    values, actions = maximise(sign * rewards, transitions)
    return sign * values, actions


def maximise(rewards: Values, transitions: Values) -> tuple[Values, NDArray[np.int64]]:
    """Policy iteration on `rewards` [..., states, actions], with `transitions` that stop."""
    *leading, states, count = rewards.shape
    flat = transitions.reshape(*leading, states * count, states)
    firsts = count * np.arange(rewards.size // count).reshape(*leading, states)
    actions, reached = rewards.argmax(axis=-1), np.array(-np.inf)
    while True:
        rows = firsts + actions
        leaving = np.eye(states) - flat.reshape(-1, states)[rows]
        values = np.linalg.solve(leaving, rewards.take(rows)[..., None])
        worth = rewards + (flat @ values).reshape(rewards.shape)
        improves = worth.max(axis=-1) > worth.take(rows) + ROUNDING * np.abs(values).max(axis=-2)
        if not improves.any() or (values.sum(axis=-2) <= reached).all():
            return values[..., 0], actions
        actions = np.where(improves, worth.argmax(axis=-1), actions)
        reached = np.maximum(reached, values.sum(axis=-2))
