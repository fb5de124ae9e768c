"""From an experiment to its trials, with every one's settings checked first."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from rllib_trpe.algorithms.config import SEEDS, BatchedConfig
from rllib_trpe.algorithms.durable import DurableAlgorithm
from rllib_trpe.algorithms.trpe import TRPEConfig
from rllib_trpe.algorithms.trpe.config import COVERAGE
from rllib_trpe.algorithms.trpe.coverage import Coverage
from rllib_trpe.algorithms.trpe.utility import make_utility
from rllib_trpe.algorithms.validation import validate_checkpoint
from rllib_trpe.errors import InputError, prefix_errors
from rllib_trpe.experiments import space
from rllib_trpe.experiments.configs import find_algorithm, make_config
from rllib_trpe.experiments.files import Experiment
from rllib_trpe.experiments.limits import validate_limits
from rllib_trpe.experiments.results import unverified_keys
from rllib_trpe.experiments.schedulers import add_initial_mutations, make_scheduler
from rllib_trpe.sampling.adapter import PettingZooBatch
from rllib_trpe.sampling.env_spec import borrow_env
from rllib_trpe.sampling.meter import Meter
from rllib_trpe.storage.paths import StoragePath

_DRAWS_CHECKED = 4


class Variant(NamedTuple):
    """One trial."""

    searched: dict[str, Any]
    """What sets it apart from the others."""
    config: AlgorithmConfig


class Plan:
    """An experiment that is ready to run. The same `seed` gives the same trials.

    Args:
        start: The checkpoint that the experiment's `pretrained` or `restore` stands for.
    """

    def __init__(
        self, experiment: Experiment, seed: int = 0, start: StoragePath | None = None
    ) -> None:
        validate_limits(experiment)
        self.experiment, self.seed = experiment, seed
        self.start = start or experiment.pretrained or experiment.restore
        self.algorithm: type[Algorithm] = find_algorithm(experiment.run)
        given = {**experiment.config, **({"env": experiment.env} if experiment.env else {})}
        if not given.get("env"):
            raise InputError("'env' is missing.")
        given = add_initial_mutations(experiment, given, self.algorithm.get_default_config())
        self.space = space.with_domains(given)
        self.ranges = space.ranges_in(self.space)
        self.unverified: set[str] = set()
        """Keys that the experiment expects in the results, and that only a result can confirm."""
        self.notices: dict[str, None] = {}
        """For the user: what the trials count as states, and how they step the environment."""
        self.reuses_processes = issubclass(self.algorithm, DurableAlgorithm)
        self._probed_keys: set[str] = set()

        is_guided = experiment.search_alg == "optuna"
        if is_guided and (
            space.has_grid(self.space) or not self.ranges or not experiment.goal()[0]
        ):
            raise InputError(
                "optuna needs a 'metric' and ranges to search, and takes no grid_search."
            )
        samples = (
            min(experiment.num_samples, _DRAWS_CHECKED) if is_guided else experiment.num_samples
        )
        points = space.points(self.space, samples, seed)
        self.variants = [self.variant(number, *pair) for number, pair in enumerate(points)]
        """With Optuna, only examples of what it may propose."""
        self.trials = experiment.num_samples if is_guided else len(self.variants)

        config = self.variants[0].config
        self.scheduler = make_scheduler(experiment, config, seed)
        if experiment.restore:
            with prefix_errors("restore"):
                name = self.algorithm.name if isinstance(config, BatchedConfig) else None
                self.start = validate_checkpoint(self.start, name)

    def variant(self, number: int, sample: int, point: space.Point) -> Variant:
        settings = space.at_point(self.space, point)
        searched = {space.path_name(path): value for path, value in point.items()}
        if (
            isinstance(settings.get("seed"), int)
            and self.experiment.num_samples > 1
            and not self.ranges
        ):
            # Otherwise every sample would be the same run, and its interval would be zero.
            grid = self.space["seed"]["grid_search"] if "seed" in searched else [0]
            step = max(grid) - min(grid) + 1
            settings["seed"] = searched["seed"] = settings["seed"] + sample * step
        elif settings.get("seed") is None and issubclass(self.algorithm, DurableAlgorithm):
            settings["seed"] = int(np.random.default_rng([self.seed, number]).integers(SEEDS))
        pretrained = self.start if self.experiment.pretrained else None
        config = make_config(
            self.algorithm, settings, pretrained, self.experiment.resources_per_trial
        )
        self.unverified |= unverified_keys(self.experiment.result_keys(), config)
        if isinstance(config, BatchedConfig):
            self._probe_env(config)
        return Variant(searched, config)

    def resources(self, config: AlgorithmConfig) -> Mapping[str, float]:
        return self.algorithm.default_resource_request(config.to_dict()).required_resources

    def _probe_env(self, config: BatchedConfig) -> None:
        """The trial will find the same, but could reject it or say so only then."""
        settings = [config.env, config.env_config, config.horizon, config.num_envs_per_env_runner]
        if isinstance(config, TRPEConfig):
            settings += [config.state_settings(), config.objective, config.trials, config.utility]
        if repr(settings) in self._probed_keys:
            return
        self._probed_keys.add(repr(settings))
        with borrow_env(config) as env:
            if isinstance(adapter := env.unwrapped, PettingZooBatch):
                # An earlier trial's instance may leave something behind in its process.
                self.reuses_processes &= adapter.reserve_episodes(2) == 2
                self.notices |= dict.fromkeys(filter(None, [adapter.instances.limit_notice]))
            if isinstance(config, TRPEConfig):
                meter = Meter(env, config.state_settings(), config.horizon, config.plain_objective)
                make_utility(config.utility, config.objective, meter)
                if config.objective == COVERAGE:
                    self.notices[Coverage(config, env, meter).description()] = None
                else:
                    self.notices[meter.counting.description] = None
