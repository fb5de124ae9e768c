"""Scoring a pre-trained team by how quickly it fine-tunes."""

import statistics
import tempfile

import torch
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, EPISODE_RETURN_MEAN

from rllib_trpe.algorithms.algorithm import BatchedAlgorithm
from rllib_trpe.algorithms.pretrained import with_pretrained
from rllib_trpe.algorithms.trpo import TRPOConfig
from rllib_trpe.sampling.streams import fork_global_rng


def fine_tuning_return(algorithm: BatchedAlgorithm) -> float:
    """The mean return while TRPO fine-tunes a copy of the team on each task of `fine_tune_on`.

    It is the area under the learning curve, so learning sooner scores higher.
    """
    config, returns = algorithm.config, []
    # Building an algorithm seeds the global generators, which would repeat a user's environment.
    with tempfile.TemporaryDirectory() as directory, fork_global_rng(), torch.random.fork_rng([]):
        algorithm.learner_group.save_to_path(f"{directory}/learner_group")
        for task in config.fine_tune_on:
            tuning = TRPOConfig().environment(config.env, env_config=config.env_config | task)
            tuning.num_envs_per_env_runner = config.num_envs_per_env_runner
            tuning.reporting(min_sample_timesteps_per_iteration=config.fine_tune_steps)
            tuned = with_pretrained(
                tuning.debugging(seed=config.seed), directory, config.horizon
            ).build_algo()
            returns.append(tuned.train()[ENV_RUNNER_RESULTS][EPISODE_RETURN_MEAN])
            tuned.stop()
    return statistics.fmean(returns)
