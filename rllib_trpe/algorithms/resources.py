"""Fitting a config to the CPUs and GPUs that Ray has."""

import logging
from collections.abc import Mapping

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from rllib_trpe.cluster import fixed_resources, require_resources, start_ray

_logger = logging.getLogger("ray.rllib_trpe")


def limit_to_resources[Config: AlgorithmConfig](
    config: Config, resources: Mapping[str, float]
) -> Config:
    """Return a copy with no more runners, learners and GPUs than `resources` allow."""
    limited, cpu_count = config.copy(copy_frozen=False), resources.get("CPU", 0)
    if resources.get("GPU", 0) < config.num_gpus_per_learner * max(config.num_learners, 1):
        limited.num_gpus_per_learner = 0
    if resources.get("GPU", 0) < config.num_gpus_per_env_runner * config.num_env_runners:
        limited.num_gpus_per_env_runner = 0
    learner_cpus = 1 if config.num_cpus_per_learner == "auto" else config.num_cpus_per_learner
    for name, cpus_each in [
        ("num_learners", learner_cpus),
        ("num_env_runners", config.num_cpus_per_env_runner),
        ("evaluation_num_env_runners", config.num_cpus_per_env_runner),
    ]:
        count = max(min(getattr(config, name), int(cpu_count / (cpus_each or 1e-9))), 0)
        setattr(limited, name, count)
        cpu_count -= count * cpus_each
    if limited.num_learners != config.num_learners:  # The whole batch keeps its size.
        batch_size = config.total_train_batch_size // max(limited.num_learners, 1)
        limited.training(train_batch_size_per_learner=batch_size)
    if limited.num_env_runners != config.num_env_runners and hasattr(config, "shares"):
        limited._shares = config.shares  # The same episodes are sampled.
    if config.evaluation_num_env_runners and not limited.evaluation_num_env_runners:
        limited.evaluation_parallel_to_training = False
        if config.evaluation_duration == "auto":
            limited.evaluation(evaluation_duration=10, evaluation_duration_unit="episodes")
    return limited


def limit_to_free_resources[Config: AlgorithmConfig](config: Config) -> Config:
    """Start Ray, and limit a checkpoint's config to what is free, unless the cluster can grow."""
    start_ray()
    resources = fixed_resources(free=True)
    limited = limit_to_resources(config, resources) if resources else config
    if limited.num_env_runners < config.num_env_runners:
        _logger.info(
            "Ray has CPUs for %d of the checkpoint's %d env runners.",
            limited.num_env_runners,
            config.num_env_runners,
        )
    return limited


def require_actor_resources(config: AlgorithmConfig) -> None:
    """Reject a config whose runners Ray would wait for ever to place."""
    needed = config.algo_class.default_resource_request(config.to_dict()).required_resources
    # Outside Tune, the main process takes none of Ray's CPUs.
    require_resources(needed | {"CPU": needed["CPU"] - config.num_cpus_for_main_process})
