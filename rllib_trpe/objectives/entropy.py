"""The objectives of a team, each split into what every time step adds to it.

The functions here take
    states: [agents, episodes, time, components].
    present: Whether each of those states was really visited, [agents, episodes, time].
A *payee* is an agent for the disjoint objective, and the whole team for the others.
"""

from functools import partial
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from rllib_trpe.objectives.counting import earlier_visits, label_tuples
from rllib_trpe.objectives.neighbours import nearest_neighbours
from rllib_trpe.objectives.pools import Estimator, Mask, Pools, Values
from rllib_trpe.objectives.utilities import ABSENT, Shannon

Objective = Literal["mixture", "joint", "disjoint"]
OBJECTIVES: tuple[Objective, ...] = get_args(Objective)
type States = NDArray[np.number]

SHANNON = Shannon()
_ABSENT_REAL = -1.0  # A whole range away from the others.


def visits(objective: Objective, states: States, present: Mask) -> tuple[States, Mask]:
    """What is counted, [payees, episodes, time, visits per step, components], and its mask."""
    if objective == "disjoint":
        return states[:, :, :, None], present[..., None]
    if objective == "joint" and not present.all():
        states = np.where(
            present[..., None], states, ABSENT if states.dtype.kind == "i" else _ABSENT_REAL
        )
    together, counted = np.moveaxis(states, 0, 2)[None], np.moveaxis(present, 0, 2)[None]
    if objective == "mixture":
        return together, counted
    return together.reshape(*together.shape[:3], 1, -1), np.any(counted, axis=-1, keepdims=True)


def entropy_gains(
    objective: Objective,
    states: States,
    present: Mask,
    estimator: Estimator = SHANNON,
    trials: int = 1,
) -> Values:
    """What reaching each time adds to the objective, [payees, episodes, time + 1].

    Neighbouring episodes are pooled, `trials` at a time. An episode's gains sum to its pool's
    value, and none depends on what happened later in it. The first holds the other trials' part.
    """
    states, counted = visits(objective, states, present)
    payees, episodes, time, width = counted.shape
    counted, is_full = counted.reshape(-1, trials, time, width), bool(present.all())
    weights = None if is_full else _weights(counted)
    levels, values = estimator(Pools(states.reshape(*counted.shape, -1), counted, weights, is_full))

    gains = np.zeros((payees * episodes, time + 1))
    gains[:, :-1] = levels = levels.reshape(-1, time)
    gains[:, 1:-1] -= levels[:, :-1]
    if values is not None:
        # What the levels leave out is known only once the episode is over.
        ends = np.tile(time - present[..., ::-1].any(axis=0).argmax(axis=-1), payees)
        gains[np.arange(len(gains)), ends] += values.repeat(trials) - levels[:, -1]
    return gains.reshape(payees, episodes, time + 1)


def knn_gains(
    objective: Objective,
    states: States,
    present: Mask,
    ranges: Values,
    neighbours: int,
    trials: int = 1,
) -> Values:
    """The same for real states, given in units of `ranges` [agents, components]."""
    arranged, _ = visits(objective, ranges[:, None, None], np.ones((len(ranges), 1, 1), bool))
    by_pool = arranged.max(axis=(1, 2, 3)).repeat(states.shape[1] // trials, axis=0)
    estimator = partial(nearest_neighbours, neighbours=neighbours, ranges=by_pool.astype(float))
    return entropy_gains(objective, states, present, estimator, trials)


def episode_entropies(objective: Objective, gains: Values, present: Mask) -> Values:
    """[episodes]. The disjoint entropy is the mean over the agents that took part."""
    if objective != "disjoint":
        return gains[0].sum(axis=-1)
    took_part = present.any(axis=-1)
    return (gains.sum(axis=-1) * took_part).sum(axis=0) / took_part.sum(axis=0)


def repeat_share(objective: Objective, states: States, present: Mask) -> float:
    """The share of visits to a state that the episode has seen before. At 0, entropy is ln M."""
    states, counted = visits(objective, states, present)
    labels = (label_tuples(np.moveaxis(states, -1, 0)) + 1) * counted
    repeats = earlier_visits(labels.reshape(-1, labels[0, 0].size)).reshape(labels.shape)
    return np.count_nonzero(repeats[counted]) / np.count_nonzero(counted)


def _weights(counted: Mask) -> Values | None:
    """Weights under which each agent that took part counts alike, unless equal ones do that."""
    own = counted.sum(axis=(1, 2), keepdims=True)
    if ((own == 0) | (own == own.max(axis=-1, keepdims=True))).all():
        return None
    return counted / np.maximum(own * (own > 0).sum(axis=-1, keepdims=True), 1)
