"""Sampling one epoch's batch, in shards that the runners divide among themselves."""

import logging
import time
import traceback
from functools import partial
from typing import Any

import ray
from ray.rllib.env.env_runner_group import EnvRunnerGroup

from rllib_trpe.errors import InputError
from rllib_trpe.sampling.episodes import Episodes, concatenate
from rllib_trpe.sampling.runner import BatchedEnvRunner
from rllib_trpe.sampling.streams import Purpose, stream

# Without `sample_timeout_s`, a runner gets this many times the slowest epoch so far.
_TIMEOUT_FACTOR, _MIN_TIMEOUT_S = 10, 60.0

_logger = logging.getLogger("ray.rllib_trpe")


class EpochSampler:
    def __init__(self, group: EnvRunnerGroup) -> None:
        self._group = group
        self._max_duration_s: float | None = None

    def sample(self, epoch: int) -> tuple[Episodes, list[dict[str, Any]]]:
        """Return the batch under the local runner's weights, and the remote runners' metrics."""
        local_runner: BatchedEnvRunner = self._group.local_env_runner
        if not local_runner.config.shares:
            return _sample_shard(local_runner, epoch, shard_index=0), []

        # The weights travel with the request, so a runner cannot sample with old ones.
        request = partial(_handle_request, state=local_runner.get_state(), epoch=epoch)
        timeout_s, start_time = self._get_timeout(local_runner.config), time.monotonic()
        responses = self._group.foreach_env_runner(
            request, local_env_runner=False, timeout_seconds=timeout_s
        )
        shards, metrics = {}, []
        for response in responses:
            if isinstance(response, Exception):
                raise response
            shard_index, shards[shard_index], runner_metrics = response
            metrics.append(runner_metrics)
        if late_indices := set(self._group.healthy_worker_ids()) - shards.keys():
            self._restart_runners(sorted(late_indices), timeout_s, local_runner.config)
        elif shards:
            self._max_duration_s = max(self._max_duration_s or 0, time.monotonic() - start_time)
        # The local runner stands in for one that has died or found no CPU, with the same episodes.
        return concatenate(
            [
                shards.get(index) or _sample_shard(local_runner, epoch, index)
                for index in range(1, local_runner.config.shares + 1)
            ]
        ), metrics

    def _get_timeout(self, config: Any) -> float | None:
        if config.sample_timeout_s is not None or self._max_duration_s is None:
            return config.sample_timeout_s
        return max(_TIMEOUT_FACTOR * self._max_duration_s, _MIN_TIMEOUT_S)

    def _restart_runners(self, indices: list[int], timeout_s: float | None, config: Any) -> None:
        """A runner that is left hanging would block every later call to the group."""
        manager = self._group._worker_manager
        for index in indices:
            ray.kill(manager.actors()[index], no_restart=not config.restart_failed_env_runners)
            manager.set_actor_state(index, healthy=False)
        message = (
            f"env runner {indices[0]} did not finish within 'sample_timeout_s', {timeout_s:g}."
        )
        if not (config.restart_failed_env_runners or config.ignore_env_runner_failures):
            raise InputError(message)
        _logger.warning("%s It was stopped, and the main process samples its episodes.", message)


def _sample_shard(runner: BatchedEnvRunner, epoch: int, shard_index: int) -> Episodes:
    config = runner.config
    episode_count, remainder = divmod(config.episodes_per_epoch, config.shares or 1)
    rng = stream(config.seed, Purpose.TRAINING, epoch, shard_index)
    (batch,) = runner.sample(num_episodes=episode_count + (0 < shard_index <= remainder), rng=rng)
    return batch


def _handle_request(runner: BatchedEnvRunner, state: dict[str, Any], epoch: int) -> Any:
    try:
        runner.set_state(state)
        shard_index = runner.worker_index
        return shard_index, _sample_shard(runner, epoch, shard_index), runner.get_metrics()
    except Exception as error:
        # Raised here, it would stall the runner for a minute and then be dropped.
        error.add_note(f"In env runner {runner.worker_index}:\n{traceback.format_exc()}")
        return error
