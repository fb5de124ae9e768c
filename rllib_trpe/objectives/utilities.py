"""Functions of the distribution of integer states, estimated by counting visits."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr, xlogy

from rllib_trpe.errors import InputError, wrap_user_errors
from rllib_trpe.objectives.counting import earlier_visits, label_tuples, visits_before
from rllib_trpe.objectives.pools import Estimate, Pools, Values

type States = NDArray[np.int64]

ABSENT = -(2**31)
"""Each component of an absent agent, in a joint state."""
UNWANTED = 1e-3
"""What a target's zero counts as, in units of its smallest positive entry."""


class Utility(ABC):
    """`shares` [states] are positive and sum to 1. `states` is [states, components]."""

    needs_states = False
    """Otherwise any labels that tell the states apart will do."""

    @abstractmethod
    def value(self, shares: Values, states: States) -> float: ...

    @abstractmethod
    def gradient(self, shares: Values, states: States) -> Values:
        """Of `value` in `shares`, up to a constant."""

    @abstractmethod
    def levels(self, pools: Pools, labels: NDArray[np.int64]) -> Values:
        """`Estimate.levels`. `labels` has the shape of `pools.counted`, and is 0 where that is."""

    def __call__(self, pools: Pools) -> Estimate:
        labels = label_tuples(np.moveaxis(pools.states, -1, 0))
        if not pools.is_full:
            labels = (labels + 1) * pools.counted
        if pools.weights is None:
            return Estimate(self.levels(pools, labels), None)
        values = np.zeros(len(labels))
        for pool, counted in enumerate(pools.counted):
            states, kinds = _distinct(pools.states[pool][counted], labels[pool][counted])
            if len(states):
                shares = np.bincount(kinds, pools.weights[pool][counted]).astype(float)
                values[pool] = self.value(shares, states)
        return Estimate(self.levels(pools, labels), values)


class Shannon(Utility):
    """−Σ d ln d, which for counts c of M visits is ln M − Σ c ln c / M."""

    def value(self, shares: Values, states: States) -> float:
        return float(entr(shares).sum())

    def gradient(self, shares: Values, states: States) -> Values:
        return -np.log(shares)

    def levels(self, pools: Pools, labels: NDArray[np.int64]) -> Values:
        sizes = pools.sizes()
        return np.log(sizes) - _running_sum(lambda c: xlogy(c, c), pools, labels) / sizes


class Renyi(Utility):
    """ln Σ d^α / (1 − α), for an `order` α other than 1."""

    def __init__(self, order: float) -> None:
        self.order = order

    def value(self, shares: Values, states: States) -> float:
        return math.log((shares**self.order).sum()) / (1 - self.order)

    def gradient(self, shares: Values, states: States) -> Values:
        powers = shares**self.order
        return self.order / (1 - self.order) * powers / shares / powers.sum()

    def levels(self, pools: Pools, labels: NDArray[np.int64]) -> Values:
        # As c^α − c, a visit that is yet to come counts as one to a new state.
        sizes, excess = pools.sizes(), _running_sum(lambda c: c**self.order - c, pools, labels)
        powers = np.maximum(excess + sizes, 1)
        return (np.log(powers) - self.order * np.log(sizes)) / (1 - self.order)


class Target(Shannon):
    """−KL(d ‖ target), which is the entropy plus Σ d ln target.

    Args:
        target: Probabilities, with one axis per component.
        first: The state that `target[0, 0, ...]` stands for.
    """

    needs_states = True

    def __init__(self, target: Any, first: Any = 0) -> None:
        with wrap_user_errors("the target must be a table of numbers, but reading it raised"):
            target = np.array(target, float, ndmin=1)
        if not (np.isfinite(target) & (target >= 0)).all():
            raise InputError("the target has an entry that is negative or not finite.")
        if not math.isclose(target.sum(), 1, abs_tol=1e-3):
            raise InputError(f"the target's entries sum to {target.sum():g}, not to 1.")
        # The KL would be infinite for a team that has to cross an unwanted state.
        floor = math.log(UNWANTED) + math.log(target[target > 0].min() / target.sum())
        self._logs = np.log(
            target / target.sum(), out=np.full(target.shape, floor), where=target > 0
        )
        self._floor, self._first, self.shape = floor, first, target.shape

    def value(self, shares: Values, states: States) -> float:
        return super().value(shares, states) + float(shares @ self._log_target(states))

    def gradient(self, shares: Values, states: States) -> Values:
        return super().gradient(shares, states) + self._log_target(states)

    def levels(self, pools: Pools, labels: NDArray[np.int64]) -> Values:
        logs = np.zeros(labels.shape)
        logs[pools.counted] = self._log_target(pools.states[pools.counted])
        paid = pools.running(logs, logs.sum(axis=(1, 2, 3)))
        return super().levels(pools, labels) + paid / pools.sizes()

    def _log_target(self, states: States) -> Values:
        is_whole = states.min(axis=-1) != ABSENT
        places = (states - self._first) * is_whole[:, None]
        if len(outside := np.argwhere((places < 0) | (places >= self.shape))):
            raise InputError(
                f"the team reached the state {states[outside[0, 0]].tolist()}, which a target of "
                f"shape {self.shape} does not cover."
            )
        return np.where(is_whole, self._logs[tuple(places.T)], self._floor)


class Custom(Utility):
    """A user's function of `shares`, or of `shares` and `states`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        with wrap_user_errors("cannot read the utility's parameters:"):
            parameters = inspect.signature(function).parameters.values()
        required = [p for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
        self.needs_states = len(required) > 1

    def value(self, shares: Values, states: States) -> float:
        with wrap_user_errors("the utility raised"):
            return self._checked(shares, states)

    def gradient(self, shares: Values, states: States) -> Values:
        """By central differences."""
        nudges = np.diag(shares * 1e-5)
        rises = [self.value(shares + d, states) - self.value(shares - d, states) for d in nudges]
        return np.array(rises) / (2 * nudges.diagonal())

    def levels(self, pools: Pools, labels: NDArray[np.int64]) -> Values:
        levels = np.zeros(labels.shape[:3])
        for pool, counted in enumerate(pools.counted):
            kinds = np.full(counted.shape, -1)
            states, kinds[counted] = _distinct(pools.states[pool][counted], labels[pool][counted])
            totals = np.bincount(kinds[counted]).astype(float)
            with wrap_user_errors("the utility raised"):
                for trial, own in enumerate(kinds):
                    others = totals - np.bincount(own[own >= 0], minlength=len(totals))
                    levels[pool, trial] = self._along(own.tolist(), others, states)
        return levels

    def _along(self, steps: list[list[int]], counts: Values, states: States) -> list[float]:
        """The value after each step adds its visits to `counts`."""
        levels, size = [], counts.sum()
        for step in steps:
            for kind in step:
                if kind >= 0:
                    counts[kind] += 1
                    size += 1
            (seen,) = counts.nonzero()
            named = states[seen] if self.needs_states else states
            levels.append(self._checked(counts[seen] / size, named) if size else 0.0)
        return levels

    def _checked(self, shares: Values, states: States) -> float:
        value = self._function(shares, states) if self.needs_states else self._function(shares)
        if not isinstance(value, float | Real) and np.shape(value) != ():
            raise InputError(f"the utility must return one number, not {np.shape(value)} of them.")
        if value is None or not math.isfinite(value):
            shown = np.array2string(shares, precision=3, threshold=6, max_line_width=200)
            raise InputError(f"the utility returned {value}, not a finite number, for {shown}.")
        return float(value)


def _running_sum(
    term: Callable[[Values], Values], pools: Pools, labels: NDArray[np.int64]
) -> Values:
    """Σ over states of `term(count)`, as each episode goes on. `term(0)` is 0."""
    count, trials = labels.shape[:2]
    increments = np.diff(term(np.arange(labels[0].size + 1.0)))
    counted = pools.counted.reshape(count, -1)
    in_order = increments[earlier_visits(labels.reshape(count, -1))]
    if not pools.is_full:
        in_order *= counted
    on_top = in_order
    if trials > 1:
        before = visits_before(labels.reshape(count, trials, -1)).reshape(count, -1)
        on_top = increments[before] * counted
    return pools.running(on_top, in_order.sum(axis=1))


def _distinct(states: States, labels: NDArray[np.int64]) -> tuple[States, NDArray[np.int64]]:
    """The states without repeats, and each visit's row in them."""
    _, first, kinds = np.unique(labels, return_index=True, return_inverse=True)
    return states[first], kinds
