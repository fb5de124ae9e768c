"""The RLlib algorithms, and what they share."""

from rllib_trpe.algorithms.patches import install_patches

install_patches()
