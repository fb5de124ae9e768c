"""Independent policy gradient in zero-sum Markov games (Daskalakis, Foster and Golowich)."""

from rllib_trpe.algorithms.independent_pg.algorithm import IndependentPG
from rllib_trpe.algorithms.independent_pg.config import IndependentPGConfig

__all__ = ["IndependentPG", "IndependentPGConfig"]
