"""Reward-free pre-training for teams of agents, as an RLlib plugin."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rllib_trpe.algorithms.independent_pg import IndependentPG, IndependentPGConfig
    from rllib_trpe.algorithms.pretrained import with_pretrained
    from rllib_trpe.algorithms.registry import register
    from rllib_trpe.algorithms.stock import with_team_policies
    from rllib_trpe.algorithms.trpe import TRPE, TRPEConfig
    from rllib_trpe.algorithms.trpo import TRPO, TRPOConfig
    from rllib_trpe.cluster import start_ray
    from rllib_trpe.errors import InputError
    from rllib_trpe.policies.loading import load_policies
    from rllib_trpe.sampling.callback import EntropyObjectiveCallback

# Loaded on first use, so that the environments and `rllib --help` do not wait for Ray.
_HOMES = {
    "EntropyObjectiveCallback": "sampling.callback",
    "IndependentPG": "algorithms.independent_pg",
    "IndependentPGConfig": "algorithms.independent_pg",
    "InputError": "errors",
    "TRPE": "algorithms.trpe",
    "TRPEConfig": "algorithms.trpe",
    "TRPO": "algorithms.trpo",
    "TRPOConfig": "algorithms.trpo",
    "load_policies": "policies.loading",
    "register": "algorithms.registry",
    "start_ray": "cluster",
    "with_pretrained": "algorithms.pretrained",
    "with_team_policies": "algorithms.stock",
}
__all__ = [
    "TRPE",
    "TRPO",
    "EntropyObjectiveCallback",
    "IndependentPG",
    "IndependentPGConfig",
    "InputError",
    "TRPEConfig",
    "TRPOConfig",
    "load_policies",
    "register",
    "start_ray",
    "with_pretrained",
    "with_team_policies",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
