"""The training loop that our algorithms share."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.utils.metrics import (
    ENV_RUNNER_RESULTS,
    LEARNER_RESULTS,
    NUM_ENV_STEPS_SAMPLED_LIFETIME,
)

from rllib_trpe.algorithms.config import PER_MODULE_OVERRIDES, BatchedConfig
from rllib_trpe.algorithms.durable import DurableAlgorithm
from rllib_trpe.algorithms.learner import POLICY_ENTROPY
from rllib_trpe.algorithms.migration import load_config
from rllib_trpe.algorithms.resources import limit_to_free_resources, require_actor_resources
from rllib_trpe.algorithms.return_estimate import LAST_EPOCH, ReturnEstimate
from rllib_trpe.algorithms.support import validate_overrides
from rllib_trpe.algorithms.team import label_modules
from rllib_trpe.checkpoints.format import VISITS_FILE
from rllib_trpe.cluster import start_ray
from rllib_trpe.errors import InputError
from rllib_trpe.sampling.episodes import Episodes, concatenate
from rllib_trpe.sampling.epoch import EpochSampler
from rllib_trpe.sampling.runner import COUNTING
from rllib_trpe.sampling.visits import count_visits

_PROGRESS = "progress"
_MOST_STEPS_PICTURED = 20_000

_logger = logging.getLogger("ray.rllib_trpe")  # Under Ray's, which shows this level by default.


class BatchedAlgorithm(DurableAlgorithm):
    """An *epoch* is one batch of whole episodes and one update. An iteration holds many."""

    config: BatchedConfig

    def __init__(self, config: Any = None, env: str | None = None, **kwargs: Any) -> None:
        """`config` is a config, its state from a checkpoint, or a dictionary from Tune."""
        if isinstance(config, dict) and "class" in config:
            config = limit_to_free_resources(load_config(config))
        elif not isinstance(config, BatchedConfig):
            settings = config.to_dict() if isinstance(config, AlgorithmConfig) else config
            config = self.get_default_config().update_from_dict(settings or {})
        if env is not None:
            config = config.copy(copy_frozen=False).environment(env)
        config = config.completed()
        start_ray()
        require_actor_resources(config)
        super().__init__(config=config, **kwargs)

    def initialize(self) -> None:
        """Finish `setup`. The runners and the learner exist, and `on_algorithm_init` follows."""
        self.epochs = self.env_steps = self._steps_before_iteration = 0
        self._latest: list[Episodes] = []
        self._sampler = EpochSampler(self.env_runner_group)
        self._share_module()
        label_modules(self, self.env_runner.policy_of)

    def training_step(self) -> None:
        episodes, runner_metrics = self._sampler.sample(self.epochs)
        train_batch = self.prepare(episodes)
        if not self.epochs and (description := self.description()):
            _logger.info(description)
        timesteps = {NUM_ENV_STEPS_SAMPLED_LIFETIME: self.env_steps}
        self.epochs += 1
        self.env_steps += episodes.env_steps()

        # Reducing metrics costs a third of an epoch, so it waits until the iteration may end.
        sampled = self.env_steps - self._steps_before_iteration
        report = sampled >= (self.config.min_sample_timesteps_per_iteration or 0)
        learner_metrics = self.learner_group.update(
            **train_batch,
            timesteps=timesteps,
            agent_to_policy=self.env_runner.policy_of,
            report=report,
        )
        self._sync_runner()
        if self.env_runner.meter and sampled - episodes.env_steps() < _MOST_STEPS_PICTURED:
            self._latest.append(episodes)
        if report:
            self.last_return = ReturnEstimate.from_batch(episodes)
            runner_metrics.append(self.env_runner.get_metrics())
            self.metrics.aggregate(learner_metrics, key=LEARNER_RESULTS)
        if runner_metrics:
            self.metrics.aggregate(runner_metrics, key=ENV_RUNNER_RESULTS)

    def prepare(self, episodes: Episodes) -> dict[str, Any]:
        """The learner's arguments. Unlike a runner, this sees the whole batch."""
        return {"batch": episodes}

    def description(self) -> str | None:
        """What is being counted."""
        return self.env_runner.meter.counting.description if self.env_runner.meter else None

    def step(self) -> dict[str, Any]:
        self._steps_before_iteration, self._latest = self.env_steps, []
        if self.config.evaluation_parallel_to_training and self._is_evaluation_due():
            self._sync_evaluation_runners()  # Before another thread starts to change the weights.
        with _torch_threads(self.config.num_cpus_for_main_process):
            result = super().step()
        learned = result[LEARNER_RESULTS]
        entropies = [
            learned[p][POLICY_ENTROPY] for p in self.env_runner.policy_of.values() if p in learned
        ]
        return result | {
            POLICY_ENTROPY: float(np.nanmean(entropies)),
            NUM_ENV_STEPS_SAMPLED_LIFETIME: self.env_steps,
            "num_epochs_lifetime": self.epochs,
            LAST_EPOCH: self.last_return._asdict(),
        }

    def evaluate(self, parallel_train_future: Any = None) -> dict[str, Any]:
        if (group := self.eval_env_runner_group) is None:
            return super().evaluate(parallel_train_future)
        if parallel_train_future is None:
            self._sync_evaluation_runners()
        # RLlib's own sync is dropped while an earlier one is in flight, and in parallel to training
        # it reads the weights while they change.
        with mock.patch.object(group, "sync_weights"):
            return super().evaluate(parallel_train_future)

    def add_module(self, module_id: str, module_spec: RLModuleSpec, **kwargs: Any) -> Any:
        if module_spec.module_class is not self.config.module_class:
            raise InputError(
                f"add_module needs a spec of a {self.config.module_class.__name__}, such as "
                f"RLModuleSpec.from_module gives, not of {module_spec.module_class!r}."
            )
        overrides, supported = kwargs.get("config_overrides") or {}, self.config.per_policy_settings
        validate_overrides(self.config, overrides, supported, PER_MODULE_OVERRIDES)
        with self._separate_modules():
            return super().add_module(module_id, module_spec, **kwargs)

    def remove_module(self, module_id: str, **kwargs: Any) -> Any:
        with self._separate_modules():
            return super().remove_module(module_id, **kwargs)

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        progress = {"epochs": self.epochs, "env_steps": self.env_steps}
        counting = self.env_runner.get_state(COUNTING)
        return {**super().get_state(*args, **kwargs), _PROGRESS: progress, **counting}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._sync_runner()
        self.env_runner.set_state({COUNTING: state.get(COUNTING)})
        if _PROGRESS in state:
            self.epochs, self.env_steps = state[_PROGRESS]["epochs"], state[_PROGRESS]["env_steps"]

    def save_to_path(self, *args: Any, **kwargs: Any) -> str:
        label_modules(self, self.env_runner.policy_of, **self.env_runner.get_state(COUNTING))
        return super().save_to_path(*args, **kwargs)

    def save_extras(self, checkpoint: Path) -> None:
        super().save_extras(checkpoint)
        if self._latest and self.env_runner.meter:
            visits = count_visits(concatenate(self._latest), self.env_runner.meter)
            (checkpoint / VISITS_FILE).write_text(visits.model_dump_json(), encoding="utf-8")

    def restore_from_path(self, *args: Any, **kwargs: Any) -> None:
        super().restore_from_path(*args, **kwargs)
        self._sync_runner()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """Lets Tune run its next trial in this process, which spares seconds of imports."""
        self.cleanup()
        type(self).__init__(self, new_config, storage=self._storage)
        return True

    def _set_up_metrics(self) -> None:
        super()._set_up_metrics()
        self.initialize()  # This is RLlib's last call before `on_algorithm_init`.

    def _is_evaluation_due(self) -> bool:
        interval = self.config.evaluation_interval
        return bool(interval) and (self.iteration + 1) % interval == 0

    def _sync_evaluation_runners(self) -> None:
        state = self.env_runner.get_state()
        self.eval_env_runner_group.foreach_env_runner(lambda runner: runner.set_state(state))

    def _share_module(self) -> None:
        """On a CPU the learner's module can sample, which leaves nothing to sync."""
        if not self.config.num_gpus_per_learner:
            self.env_runner.module = self.learner_group._learner.module
        self._sync_runner()

    @contextmanager
    def _separate_modules(self) -> Iterator[None]:
        """RLlib changes the learner's module and the runner's one after the other."""
        self.env_runner.config.rl_module(rl_module_spec=self.config._rl_module_spec)
        self.env_runner.config.multi_agent(policies=list(self.config.policies))
        with torch.random.fork_rng(devices=[]):
            self.env_runner.make_module()
        try:
            yield
        finally:
            self.env_runner.config.rl_module(rl_module_spec=self.config._rl_module_spec)
            self._share_module()

    def _sync_runner(self) -> None:
        if self.env_runner.module is not (learned := self.learner_group._learner.module):
            self.env_runner.set_weights(learned.get_state())


@contextmanager
def _torch_threads(cpus: float) -> Iterator[None]:
    """More threads slow small networks down, and make the weights depend on the machine."""
    before = torch.get_num_threads()
    torch.set_num_threads(max(1, int(cpus)))
    try:
        yield
    finally:
        torch.set_num_threads(before)
