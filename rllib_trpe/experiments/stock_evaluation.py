"""`rllib evaluate --algo`: a checkpoint of one of RLlib's own networks, run by RLlib."""

import math
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

import numpy as np
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from rllib_trpe.algorithms.checkpointing import load_constructor
from rllib_trpe.algorithms.strict import checked
from rllib_trpe.errors import InputError
from rllib_trpe.experiments.configs import find_algorithm
from rllib_trpe.experiments.scores import reward_scores
from rllib_trpe.experiments.startup import silence_ray
from rllib_trpe.experiments.success import EpisodeOutcomes, SuccessRule, update_reported
from rllib_trpe.settings import check
from rllib_trpe.storage.paths import StoragePath


def score_with_rllib(
    path: StoragePath,
    name: str,
    settings: Mapping[str, Any],
    episodes: int | None,
    steps: int | None,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The task and its scores. This unpickles the checkpoint, and so runs any code in it."""
    silence_ray()
    settings = dict(settings)
    success_rule = check("success", settings.pop("success", "auto"), SuccessRule, "--config")
    saved_class, (config_state, *_), _ = load_constructor(path)
    if not issubclass(saved_class, find_algorithm(name)):
        raise InputError(f"{path} was saved by {saved_class.__name__}, not by {name}.")
    config = AlgorithmConfig.from_state(config_state).copy(False)
    config.update_from_dict({"seed": 0} | checked(config, settings))
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=1)
    config.learners(num_learners=0, num_gpus_per_learner=0)
    config.evaluation(evaluation_interval=None, evaluation_num_env_runners=0)
    algorithm = config.evaluation(
        evaluation_parallel_to_training=False, evaluation_duration=1
    ).build_algo()
    algorithm.restore_from_path(path)

    rewards: list[dict[str, Any]] = []
    reported: list[dict[str, bool]] = []
    terminated, step_count = [], 0
    while len(rewards) < (episodes or math.inf) and step_count < (steps or math.inf):
        (episode,) = algorithm.env_runner.sample(num_episodes=1)
        parts = getattr(episode, "agent_episodes", {"agent": episode})
        rewards.append({str(agent): np.array(part.get_rewards()) for agent, part in parts.items()})
        terminated.append(episode.is_terminated)
        reported.append({})
        # Aligned at the episode's end, where `is_success` is read.
        backwards = zip_longest(
            *(reversed(part.get_infos()) for part in parts.values()), fillvalue={}
        )
        for infos in reversed(list(backwards)):
            update_reported(reported[-1], infos)
        step_count += len(episode)
    algorithm.stop()

    returns = {
        agent: np.array([np.sum(by_agent.get(agent, 0.0)) for by_agent in rewards])
        for agent in sorted({agent for by_agent in rewards for agent in by_agent})
    }
    pooled = [np.concatenate([*by_agent.values()]) for by_agent in rewards]
    outcomes = EpisodeOutcomes(
        np.sum([*returns.values()], axis=0),
        np.array([(values > 0).any() for values in pooled]),
        np.array([(values < 0).any() for values in pooled]),
        np.array(terminated),
        reported,
    )
    task = {"checkpoint": str(path), "env": config.env, "env_config": config.env_config}
    return task, reward_scores(returns, outcomes, success_rule, step_count)
