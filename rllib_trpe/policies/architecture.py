"""The settings that describe a policy network. Checking them needs no torch."""

from itertools import pairwise
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from rllib_trpe.settings import Count, Flag, Number, Settings

Encoding = Literal["auto", "ordered", "raw"]

MAX_HIDDEN_WEIGHTS = 10**9
MAX_LSTM_CELL_SIZE = 16_384


def count_weights(layer_sizes: tuple[int, ...]) -> int:
    """Return the number of weights and biases of dense layers between `layer_sizes`."""
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(layer_sizes))


def _limit_weight_count(hidden_sizes: tuple[int, ...]) -> tuple[int, ...]:
    if (weight_count := count_weights((0, *hidden_sizes))) > MAX_HIDDEN_WEIGHTS:
        raise ValueError(
            f"that is {weight_count:,} weights, and the limit is {MAX_HIDDEN_WEIGHTS:,}"
        )
    return hidden_sizes


HiddenSizes = Annotated[tuple[Count, ...], AfterValidator(_limit_weight_count)]


class PolicyClass(Settings):
    recurrent: Flag = False
    """Give each policy a memory of its episode."""
    sees_state: Flag = False
    """Show each policy every agent's observation."""
    sees_time: Flag = False
    """Show each policy the time step."""


class Architecture(PolicyClass):
    fcnet_hiddens: HiddenSizes = (64, 64)
    """The width of each hidden layer. Together they may have up to 10⁹ weights."""
    fcnet_activation: Literal["relu", "tanh"] = "relu"
    """`relu` or `tanh`."""
    encoding: Encoding = "auto"
    """`auto`: one-hot for discrete components of up to 256 values, [-1, 1] for other bounded
    ones, asinh for the rest. `ordered`: discrete components in both ways, so that what is learned
    carries over to nearby values. `raw`: the observation's numbers as they are."""
    lstm_cell_size: Annotated[Count, Field(le=MAX_LSTM_CELL_SIZE)] = 32
    """The size of a recurrent policy's memory."""
    initial_log_std: Number = -0.5
    """For continuous actions. It is learned, and does not depend on the observation."""
