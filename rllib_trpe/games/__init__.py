"""Exact tools for games small enough to write as tables. They need neither Ray nor torch."""

from rllib_trpe.games.bounds import entropy_bounds, trials_gap_bound
from rllib_trpe.games.catalogue import (
    matching_pennies,
    memory_game,
    mvi_game,
    random_game,
    spiral_game,
)
from rllib_trpe.games.coefficient import mismatch, mismatch_bounds
from rllib_trpe.games.dynamics import descent_ascent, extragradient, mvi_inner_product, mvi_witness
from rllib_trpe.games.enumeration import best_with_memory, best_without_memory, finite_trials
from rllib_trpe.games.equilibrium import exploitability, nash_gap, solve
from rllib_trpe.games.littman import soccer
from rllib_trpe.games.markov import MarkovGame
from rllib_trpe.games.ratio import RatioGames, ratio_game
from rllib_trpe.games.responses import best_response
from rllib_trpe.games.team import (
    TeamGame,
    gradient_ascent,
    infinite_trials,
    infinite_trials_gradient,
    occupancy,
)

__all__ = [
    "MarkovGame",
    "RatioGames",
    "TeamGame",
    "best_response",
    "best_with_memory",
    "best_without_memory",
    "descent_ascent",
    "entropy_bounds",
    "exploitability",
    "extragradient",
    "finite_trials",
    "gradient_ascent",
    "infinite_trials",
    "infinite_trials_gradient",
    "matching_pennies",
    "memory_game",
    "mismatch",
    "mismatch_bounds",
    "mvi_game",
    "mvi_inner_product",
    "mvi_witness",
    "nash_gap",
    "occupancy",
    "random_game",
    "ratio_game",
    "soccer",
    "solve",
    "spiral_game",
    "trials_gap_bound",
]
