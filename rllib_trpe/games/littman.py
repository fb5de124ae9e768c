"""Grid soccer, from Littman's 1994 paper on Markov games."""

from functools import cache
from itertools import permutations, product

import numpy as np

from rllib_trpe.games.markov import MarkovGame

type Cell = tuple[int, int]
type State = tuple[Cell, Cell, int]
"""The min player's (x, y), the max player's, and which of them has the ball."""

WIDTH, HEIGHT, GOAL_YS = 5, 4, (1, 2)
MOVES = ((0, -1), (0, 1), (-1, 0), (1, 0), (0, 0))
STATES: list[State] = [
    (first, second, holder)
    for first, second in permutations(product(range(WIDTH), range(HEIGHT)), 2)
    for holder in (0, 1)
]
_KICK_OFF = ((1, 1), (3, 2))
_GOAL_XS, _GOAL_REWARDS = (WIDTH, -1), (-1, 1)
_STOPPING = 0.1  # Littman's discount of 0.9.


@cache
def soccer() -> MarkovGame:
    """The min player scores on the right and the max player on the left. Then play restarts."""
    index = {state: number for number, state in enumerate(STATES)}
    start = np.zeros(len(STATES))
    start[[index[*_KICK_OFF, holder] for holder in (0, 1)]] = 0.5
    rewards = np.zeros((len(STATES), len(MOVES), len(MOVES)))
    transitions = np.zeros((*rewards.shape, len(STATES)))
    chance = (1 - _STOPPING) / 2  # Of going on, after one of the two orders of moving.
    for row, order in product(np.ndindex(rewards.shape), [(0, 1), (1, 0)]):
        outcome = _played(STATES[row[0]], row[1:], order)
        if isinstance(outcome, int):
            rewards[row] += outcome / 2
            transitions[row] += chance * start
        else:
            transitions[*row, index[outcome]] += chance
    return MarkovGame(rewards, transitions, start)


def _played(state: State, actions: tuple[int, ...], order: tuple[int, int]) -> State | int:
    """The next state, or a goal's reward."""
    cells, holder = [state[0], state[1]], state[2]
    for player in order:
        (x, y), (right, down) = cells[player], MOVES[actions[player]]
        x, y = x + right, y + down
        if holder == player and x == _GOAL_XS[player] and y in GOAL_YS:
            return _GOAL_REWARDS[player]
        if (x, y) == cells[1 - player]:
            holder = 1 - player
        elif 0 <= x < WIDTH and 0 <= y < HEIGHT:
            cells[player] = x, y
    return cells[0], cells[1], holder
