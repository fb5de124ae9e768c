"""Estimating the entropy of real states from the distances between visits."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.special import digamma, gammaln, xlogy

from rllib_trpe.objectives.pools import Estimate, Pools, Values

RESOLUTION = 1e-3
"""Added to distances, as a share of each component's range, so that duplicates stay finite."""


def nearest_neighbours(pools: Pools, *, neighbours: int, ranges: Values) -> Estimate:
    """Kozachenko and Leonenko's differential entropy, ln M − ψ(k) + mean ln V.

    V is the volume of the ball that reaches a visit's k-th nearest neighbour. A level leaves out
    the episode's later visits, since an action must not be credited with what came before it.

    Args:
        pools: With states in units of `ranges`.
        ranges: [pools, components]. Zero for a component that is constant, and so no dimension.
    """
    counted, costs = pools.counted, np.zeros(pools.counted.shape)
    group, trial, *_ = counted.nonzero()
    if not len(group):
        return Estimate(costs[..., 0], None)
    sizes = counted.sum(axis=(1, 2, 3))
    # A visit may look at the rows of its pool before its own, and after its episode's last.
    ends = counted.sum(axis=(2, 3)).cumsum().reshape(counted.shape[:2])[group, trial]
    dimensions = (ranges > 0).sum(axis=1)[group]
    log_unit = np.log(np.where(ranges > 0, ranges, 1.0)).sum(axis=1)[group]
    log_unit += dimensions / 2 * np.log(np.pi) - gammaln(dimensions / 2 + 1)

    def log_volume_per_visit(radii: Values, inside: NDArray[np.int64]) -> Values:
        return dimensions * np.log(radii + RESOLUTION) + log_unit - digamma(np.maximum(inside, 1))

    search = _Search(pools.states[counted], group, int(sizes.max()))
    distances, found = search.nearest(np.arange(len(group)), 3 * neighbours)
    wanted = np.minimum(sizes[group] - ends + np.arange(len(group)), neighbours)
    # The sum of ln(position) falls short of M ln M by about 1 per visit.
    radii = search.earlier(wanted, ends, distances, found)
    costs[counted] = 1 - log_volume_per_visit(radii, wanted)

    inside = np.minimum(sizes[group] - 1, neighbours)  # The nearest of all is the visit itself.
    terms = log_volume_per_visit(distances[np.arange(len(group)), inside], inside)
    shares = 1 / sizes[group] if pools.weights is None else pools.weights[counted]
    # Each of a ball's visits stands for the mean weight of those inside it.
    near = np.append(shares, 0.0)[found[:, : neighbours + 1]].sum(axis=1) / (inside + 1)
    entropies = np.bincount(group, shares * (terms - np.log(near)), len(counted)).astype(float)
    spent, divisor = pools.running(costs, xlogy(sizes, sizes) - sizes * entropies), pools.sizes()
    return Estimate(np.log(divisor) - spent / divisor, entropies)


class _Search:
    """One tree for all groups, which an extra coordinate keeps out of each other's reach."""

    def __init__(self, points: NDArray[np.number], group: NDArray[np.int64], most: int) -> None:
        self._reach, self._most = float(np.linalg.norm(np.ptp(points, axis=0))) + 1, most
        self._tree = KDTree(np.column_stack([2 * self._reach * group, points]))

    def nearest(self, rows: NDArray[np.int64], count: int) -> tuple[Values, NDArray[np.int64]]:
        """Distances and rows, [rows, count]. A missing neighbour has a row past the last."""
        return self._tree.query(self._tree.data[rows], count, distance_upper_bound=self._reach)

    def earlier(
        self,
        wanted: NDArray[np.int64],
        ends: NDArray[np.int64],
        distances: Values,
        found: NDArray[np.int64],
    ) -> Values:
        """Each point's distance to its `wanted`-th nearest earlier one, from a first `nearest`."""
        radii, rows = np.zeros(len(wanted)), np.arange(len(wanted))
        while True:
            is_later = (found >= rows[:, None]) & (found < ends[rows, None])
            enough = (~is_later & (found < len(wanted))).cumsum(axis=1) >= wanted[rows, None]
            done = enough[:, -1]
            radii[rows[done]] = distances[done, enough[done].argmax(axis=1)]
            if not len(rows := rows[~done]):
                return radii
            distances, found = self.nearest(rows, min(4 * found.shape[1], self._most))
