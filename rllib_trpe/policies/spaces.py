"""The names under which the pickles of format 1 refer to `rllib_trpe.spaces`."""

from rllib_trpe.spaces import Layout, WithInfoMask

__all__ = ["Layout", "WithInfoMask"]
