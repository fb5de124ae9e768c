"""The paper's bounds on how its objectives differ."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from rllib_trpe.games.team import TeamGame, infinite_trials
from rllib_trpe.objectives.entropy import Objective
from rllib_trpe.settings import Count, Positive, check


class EntropyBounds(NamedTuple):
    """The terms of Lemma 4.1 for n agents. Each is at most the next."""

    joint_over_n: float
    disjoint: float
    mixture: float
    largest_own_plus_ln_n: float
    joint_plus_ln_n: float


def entropy_bounds(game: TeamGame, policies: Sequence[Any]) -> EntropyBounds:
    joint, ln_n = infinite_trials(game, policies, "joint"), math.log(game.agents)
    own = [infinite_trials(game, policies, "disjoint", agent=i) for i in range(game.agents)]
    mixture = infinite_trials(game, policies, "mixture")
    return EntropyBounds(
        joint / game.agents, sum(own) / game.agents, mixture, max(own) + ln_n, joint + ln_n
    )


def trials_gap_bound(
    objective: Objective,
    *,
    lipschitz: float,
    horizon: int,
    local_states: int,
    agents: int,
    trials: int,
    delta: float,
) -> float:
    """Theorem 4.2: |ζ_K − ζ_∞| ≤ L T √(2 |S| ln(2T/δ) / samples), at confidence 1 − δ.

    The entropy has no Lipschitz constant L, as its slope is unbounded near 0. Even with L = 1 the
    bound is vacuous at the paper's sizes: over 1,000 nats on secret_room, where no gap reaches 5.
    """
    counts = {"horizon": horizon, "local_states": local_states, "agents": agents, "trials": trials}
    for name, count in counts.items():
        check(name, count, Count)
    check("lipschitz", lipschitz, Positive)
    check("delta", delta, Annotated[Positive, Field(le=1)])
    states = local_states ** (agents if check("objective", objective, Objective) == "joint" else 1)
    samples = trials * (agents if objective == "mixture" else 1)
    return lipschitz * horizon * math.sqrt(2 * states * math.log(2 * horizon / delta) / samples)
