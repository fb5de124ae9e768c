"""Which keys a result has. Tune would wait for ever on a `stop` key that never appears."""

from collections.abc import Mapping
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.utils import force_list

from rllib_trpe.algorithms.config import BatchedConfig, callback_class
from rllib_trpe.algorithms.independent_pg import IndependentPGConfig
from rllib_trpe.algorithms.independent_pg.algorithm import AVERAGE, LAST, NASH_GAP
from rllib_trpe.algorithms.return_estimate import LAST_EPOCH, ReturnEstimate
from rllib_trpe.algorithms.stock import FreshRates
from rllib_trpe.algorithms.trpe.algorithm import CELLS, FINE_TUNING, UTILITY
from rllib_trpe.algorithms.trpe.config import COVERAGE, TRPEConfig
from rllib_trpe.errors import make_unknown_name_error
from rllib_trpe.experiments.legacy import STEPS
from rllib_trpe.objectives.entropy import OBJECTIVES
from rllib_trpe.sampling.callback import SPLIT, EntropyObjectiveCallback
from rllib_trpe.sampling.env_spec import read_env_spec
from rllib_trpe.sampling.stock import TeamEnvRunner

RETURN = "env_runners/episode_return_mean"


def unverified_keys(keys: Mapping[str, str], config: AlgorithmConfig) -> set[str]:
    """Refuse the keys that `config` is sure not to report, and return those that it might.

    `keys` says where in the experiment each stands.
    What a user's callbacks or RLlib's learners log cannot be known before the first result.
    """
    callbacks = set(map(callback_class, force_list(config.callbacks_class)))
    known = known_keys(config, scored=EntropyObjectiveCallback in callbacks)
    is_custom = callbacks - {
        RLlibCallback,
        EntropyObjectiveCallback,
        FreshRates,
    } or any(value for name, value in vars(config).items() if name.startswith("callbacks_on_"))
    is_stock = not isinstance(config, BatchedConfig)
    for key, where in keys.items():
        if key not in known and not is_custom and not (is_stock and key.startswith("learners/")):
            raise make_unknown_name_error("result", key, known, where)
    return set(keys) - known


def known_keys(config: AlgorithmConfig, scored: bool) -> set[str]:
    """The results that make sense as limits, spelled as Tune flattens them."""
    agents = agents_of(config)
    sampled = {
        f"episode_{what}_{how}" for what in ("len", "return") for how in ("mean", "min", "max")
    }
    sampled |= {STEPS, "num_episodes_lifetime"}
    sampled |= {f"agent_episode_returns_mean/{agent}" for agent in agents}
    sampled |= {f"num_agent_steps_sampled_lifetime/{agent}" for agent in agents}
    sampled |= {f"module_episode_returns_mean/{policy}" for policy in config.policies}
    keys = {f"env_runners/{key}" for key in sampled}
    if scored:
        keys |= {f"entropy/{name}" for name in [*OBJECTIVES, *agents]}
        keys |= {f"{SPLIT}/own", f"{SPLIT}/diversity"}
    if config.evaluation_interval:
        keys |= {f"evaluation/{key}" for key in keys}
    if isinstance(config, BatchedConfig):
        figures = config.learner_class.figures
        keys |= {f"learners/{policy}/{name}" for policy in config.policies for name in figures}
        keys |= {"policy_entropy", "num_epochs_lifetime"}
        keys |= {f"{LAST_EPOCH}/{name}" for name in ReturnEstimate._fields}
    if isinstance(config, IndependentPGConfig):
        keys |= {NASH_GAP, *(f"{name}/{agent}" for name in (LAST, AVERAGE) for agent in agents)}
    if not getattr(config, "plain_objective", True):
        keys.add(CELLS if config.objective == COVERAGE else UTILITY)
    if getattr(config, "fine_tune_on", None):
        keys.add(FINE_TUNING)
    return keys | {STEPS, "training_iteration", "time_total_s", "time_since_restore"}


def agents_of(config: AlgorithmConfig) -> list[str]:
    if not isinstance(config, BatchedConfig) and config.env_runner_cls is not TeamEnvRunner:
        return list(config.policies)
    return list(read_env_spec(config).agents)


def get_default_score_key(config: AlgorithmConfig) -> str | None:
    """Return the result that `config` optimizes. Coverage alone has none: its count only grows."""
    if isinstance(config, IndependentPGConfig):
        return NASH_GAP
    if not isinstance(config, TRPEConfig) or config.follow_rewards:
        return RETURN
    if config.fine_tune_on:
        return FINE_TUNING
    if config.objective == COVERAGE:
        return None
    return f"entropy/{config.objective}" if config.plain_objective else UTILITY


def headline(result: Mapping[str, Any]) -> str:
    """The few figures of a flattened result that a person watches."""
    names = {f"entropy/{name}": name for name in OBJECTIVES} | {
        UTILITY: UTILITY,
        CELLS: "cells",
        "policy_entropy": "policy",
        FINE_TUNING: "fine-tuning",
    }
    if NASH_GAP in result:
        shown = {
            f"{LAST}/min_player": "min",
            f"{LAST}/max_player": "max",
            f"{AVERAGE}/min_player": "min's average",
        }
        return "exploitability: " + "  ".join(
            f"{name} {result[key]:,.3f}" for key, name in shown.items()
        )
    if "entropy/mixture" not in result or result.get(RETURN):
        names = {RETURN: "return"} | names
    return "  ".join(
        f"{name} {result[key]:,.{0 if key == CELLS else 2}f}"
        for key, name in names.items()
        if key in result
    )
