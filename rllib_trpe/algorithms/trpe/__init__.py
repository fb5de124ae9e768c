"""Trust Region Pure Exploration (Zamboni, Mutti and Restelli)."""

from rllib_trpe.algorithms.trpe.algorithm import TRPE
from rllib_trpe.algorithms.trpe.config import TRPEConfig

__all__ = ["TRPE", "TRPEConfig"]
