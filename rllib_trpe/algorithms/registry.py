"""Making our algorithms and environments known to Tune by name."""

from ray.tune import register_trainable

from rllib_trpe.algorithms.algorithm import BatchedAlgorithm
from rllib_trpe.algorithms.independent_pg import IndependentPG
from rllib_trpe.algorithms.trpe import TRPE
from rllib_trpe.algorithms.trpo import TRPO
from rllib_trpe.sampling.stock import register_built_ins

ALGORITHMS: dict[str, type[BatchedAlgorithm]] = {
    ours.name: ours for ours in (TRPE, TRPO, IndependentPG)
}


def register() -> None:
    """Register the algorithms and the built-in environments. This does not start Ray."""
    for name, algorithm in ALGORITHMS.items():
        register_trainable(name, algorithm)
    register_built_ins()
