"""Trust Region Policy Optimization (Schulman et al.), with each agent learning on its own."""

from rllib_trpe.algorithms.trpo.algorithm import TRPO
from rllib_trpe.algorithms.trpo.config import TRPOConfig

__all__ = ["TRPO", "TRPOConfig"]
