"""Refusing a batch before it can exhaust the machine's memory."""

from collections import Counter
from collections.abc import Sequence

from ray._common.utils import get_system_memory

from rllib_trpe.errors import InputError
from rllib_trpe.policies.network import PolicyNetwork

# Measured as the growth of resident memory with the batch, and rounded up.
_BYTES_PER_AGENT_STEP = 200
_BYTES_PER_COMPONENT = 40
_BYTES_PER_ACTIVATION = 16
# In float32: the weight, its gradient, Adam's two moments, and a copy of those to undo a step.
_BYTES_PER_WEIGHT = 28
_USABLE_SHARE = 0.8


def require_memory(networks: Sequence[PolicyNetwork], episodes: int, steps: int) -> None:
    """Refuse `episodes` of `steps` each that this machine could not sample and learn from.

    Args:
        networks: One per agent.
    """
    per_step = sum(_BYTES_PER_AGENT_STEP + _BYTES_PER_COMPONENT * n.layout.size for n in networks)
    # Policies learn one at a time, on their distinct observations.
    learning = max(
        min(
            episodes * steps * agents,
            len(network.table.observations) if network.table and not network.memory else 2**99,
        )
        * (
            network.encode.size
            + sum(network.architecture.fcnet_hiddens)
            + network.distribution.size
            + (4 * network.memory.size if network.memory else 0)
        )
        for network, agents in Counter(networks).items()
    )
    needed, total = (
        episodes * steps * per_step + _BYTES_PER_ACTIVATION * learning,
        get_system_memory(),
    )
    if needed > _USABLE_SHARE * total:
        raise InputError(
            f"a batch of {episodes:,} episodes of {steps:,} steps for {len(networks):,} agents "
            f"needs about {needed / 1e9:,.1f} GB, and this machine has {total / 1e9:,.1f} GB. "
            "Use fewer or shorter episodes."
        )


def require_weight_memory(weight_count: int, hidden_sizes: Sequence[int]) -> None:
    """Reject networks with `weight_count` weights in all before they are allocated."""
    needed, total = weight_count * _BYTES_PER_WEIGHT, get_system_memory()
    if needed > _USABLE_SHARE * total:
        raise InputError(
            f"'fcnet_hiddens' is {list(hidden_sizes)}, which gives the team {weight_count:,} "
            f"weights. Training them needs about {needed / 1e9:,.1f} GB, and this machine has "
            f"{total / 1e9:,.1f} GB."
        )
