"""The statistics of episodes, under the keys that RLlib's own runners use."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray
from ray.rllib.utils import metrics as keys
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger


def log_episodes(
    metrics: MetricsLogger,
    policy_of: dict[str, str],
    lengths: NDArray[np.int64],
    agent_steps: NDArray[np.int64],
    returns: NDArray[np.float64],
    with_throughput: bool = False,
) -> None:
    """Log episodes, unsmoothed. `lengths` is [episodes], and the others [agents, episodes].

    Args:
        with_throughput: Also track env steps per second, as `evaluation_duration="auto"` needs.
    """
    own_steps = zip(policy_of, agent_steps.sum(axis=1).tolist(), strict=True)
    counts = [
        ((keys.NUM_ENV_STEPS_SAMPLED,), int(lengths.sum())),
        ((keys.NUM_EPISODES,), len(lengths)),
        *(((keys.NUM_AGENT_STEPS_SAMPLED, agent), steps) for agent, steps in own_steps),
    ]
    for (name, *agent), count in counts:
        metrics.log_value((name, *agent), count, reduce="sum")
        metrics.log_value(
            (f"{name}_lifetime", *agent),
            count,
            reduce="lifetime_sum",
            with_throughput=with_throughput and name == keys.NUM_ENV_STEPS_SAMPLED,
        )

    for name, values in [("episode_len", lengths), ("episode_return", returns.sum(axis=0))]:
        for reduce in ("mean", "min", "max"):
            metrics.log_value(f"{name}_{reduce}", float(getattr(values, reduce)()), reduce=reduce)

    by_policy: dict[str, float] = defaultdict(float)
    for (agent_id, policy), mean in zip(
        policy_of.items(), returns.mean(axis=1).tolist(), strict=True
    ):
        metrics.log_value((keys.EPISODE_AGENT_RETURN_MEAN, agent_id), mean, reduce="mean")
        by_policy[policy] += mean
    for policy, mean in by_policy.items():
        metrics.log_value((keys.EPISODE_MODULE_RETURN_MEAN, policy), mean, reduce="mean")
