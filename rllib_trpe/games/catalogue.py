"""Small games that come with the package."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from rllib_trpe.errors import InputError
from rllib_trpe.games.markov import MarkovGame
from rllib_trpe.games.ratio import ratio_game
from rllib_trpe.games.team import TeamGame
from rllib_trpe.settings import Count, Index, Number, Settings

_MOST_ENTRIES = 200_000_000


def mvi_game() -> MarkovGame:
    """A ratio game that lacks the MVI property. Both players' second action is the equilibrium."""
    return ratio_game([[-1, 0.1], [-0.1, 0]], [[0.3, 0.3], [1, 1]])


def spiral_game() -> MarkovGame:
    """A ratio game around whose mixed equilibrium extragradient circles for a long time."""
    return ratio_game([[-0.6, -0.3], [0.6, -0.3]], [[0.9, 0.5], [0.8, 0.4]])


def matching_pennies() -> MarkovGame:
    """One round. The max player wins 1 if the actions match, and else loses 1."""
    return ratio_game([[1, -1], [-1, 1]], np.ones((2, 2)))


class RandomGameOptions(Settings):
    states: Count = 10
    """How many states there are. An episode starts in any of them alike."""
    actions: Count = 3
    """Each player's."""
    stopping: Annotated[Number, Field(ge=1e-3, le=1)] = 0.1
    """The probability that the game stops after a step."""
    seed: Index = 0
    """The same seed gives the same game."""


def random_game(**options: Any) -> MarkovGame:
    """Rewards are uniform in [−1, 1], and each row of transitions is uniform on its simplex."""
    chosen = RandomGameOptions.parse(options)
    rng, shape = np.random.default_rng(chosen.seed), (chosen.states, chosen.actions, chosen.actions)
    if (entries := (chosen.states * chosen.actions) ** 2) > _MOST_ENTRIES:
        raise InputError(f"the game would have {entries:,} transitions, past {_MOST_ENTRIES:,}.")
    transitions = rng.dirichlet(np.ones(chosen.states), shape) * (1 - chosen.stopping)
    start = np.full(chosen.states, 1 / chosen.states)
    return MarkovGame(rng.uniform(-1, 1, shape), transitions, start)


def memory_game() -> TeamGame:
    """A team game in which only memory of the whole state finds the best single trial.

    Both agents start on cell 0. Chance takes the first to cell 1 or 2 and back. Then the second
    picks one of the two, and should take the other.
    """
    local_states = [(0, 0), (1, 0), (2, 0), (0, 0), (0, 1), (0, 2)]
    transitions = np.zeros((6, 2, 2, 6))
    transitions[0, :, :, 1:3] = 0.5
    transitions[1:, :, :, 3] = 1
    transitions[3] = np.eye(6)[[4, 5]]
    return TeamGame(transitions, np.eye(6)[0], local_states, horizon=4)
