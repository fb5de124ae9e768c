"""Scoring episodes by their single-trial entropies."""

import math
from dataclasses import replace
from typing import Any

from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.env.vector.vector_multi_agent_env import VectorMultiAgentEnv
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, EVALUATION_RESULTS
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from rllib_trpe.envs import BatchedEnv
from rllib_trpe.errors import InputError
from rllib_trpe.objectives.entropy import OBJECTIVES, episode_entropies
from rllib_trpe.sampling.environments import make_batched
from rllib_trpe.sampling.episodes import Episodes
from rllib_trpe.sampling.meter import Meter
from rllib_trpe.sampling.recorder import Recorder
from rllib_trpe.sampling.states import StateSettings
from rllib_trpe.sampling.stock import RLlibEnv
from rllib_trpe.settings import Count

SPLIT = "mixture_split"
# Runners report totals, because RLlib would weigh their means equally whatever their episodes.
_TOTALS, _EPISODES = "entropy_totals", "entropy_episodes"


class CallbackSettings(StateSettings):
    horizon: Count | None = None


class EntropyObjectiveCallback(RLlibCallback):
    """Fills `result["entropy"]` with the mean entropies of the iteration's episodes.

    TRPE adds it by itself, and learns from the gains that it attaches to each batch. On other
    algorithms it only watches. Give it settings there with `functools.partial`.

    Args:
        settings: `state_features`, `state_from`, `estimator`, `bins` and `neighbours` as in
            `TRPEConfig.training`, and `horizon`, the most states of an episode that count.
    """

    def __init__(self, **settings: Any) -> None:
        self._given = settings
        CallbackSettings.parse(settings)

    def on_environment_created(
        self, *, env_runner: Any, env: Any, metrics_logger: MetricsLogger, **kwargs: Any
    ) -> None:
        config = env_runner.config
        own = {k: v for k, v in vars(config).items() if k in CallbackSettings.model_fields}
        settings = CallbackSettings.parse(own | self._given)
        self._horizon, self._recorders = settings.horizon, []
        if isinstance(env, BatchedEnv):
            objective = getattr(config, "plain_objective", None)
            if env_runner.meter is None:
                env_runner.meter = Meter(env, settings, self._horizon, objective)
            env_runner.meter.env = env  # A rebuilt environment is counted as the first one was.
            self._meter = env_runner.meter
        elif isinstance(env, VectorMultiAgentEnv):
            if not hasattr(self, "_meter"):
                self._meter = _calibrate_on(env.envs[0], config, settings)
            env.envs = self._recorders = [Recorder(one, self._meter.reader) for one in env.envs]
        else:
            raise InputError("EntropyObjectiveCallback needs a multi-agent environment and config.")
        # So that the keys are there even if no episode ends in the first iteration.
        _log(metrics_logger, dict.fromkeys([*self._meter.reader.features, *OBJECTIVES], (0.0, 0)))

    def on_episode_end(
        self, *, env_index: int, metrics_logger: MetricsLogger, **kwargs: Any
    ) -> None:
        if self._recorders:
            self._score(self._recorders[env_index].episode(), metrics_logger)

    def on_sample_end(
        self, *, samples: list[Any], metrics_logger: MetricsLogger, **kwargs: Any
    ) -> None:
        if not self._recorders:
            for episodes in samples:
                self._score(episodes, metrics_logger)

    def on_train_result(self, *, result: dict[str, Any], **kwargs: Any) -> None:
        _fill_in(result)
        _fill_in(result.get(EVALUATION_RESULTS, {}))

    def on_evaluate_end(self, *, evaluation_metrics: dict[str, Any], **kwargs: Any) -> None:
        _fill_in(evaluation_metrics)

    def _score(self, episodes: Episodes, metrics: MetricsLogger) -> None:
        counted = episodes
        if self._horizon and self._horizon < episodes.acting.shape[-1]:
            counted = replace(episodes, acting=episodes.acting[..., : self._horizon])
        gains = self._meter.gains(counted)
        if self._meter.objective:
            episodes.gains = gains[self._meter.objective]

        own, took_part = gains["disjoint"].sum(axis=(1, 2)), counted.acting.any(axis=-1).sum(axis=1)
        totals = dict(
            zip(episodes.agents, zip(own.tolist(), took_part.tolist(), strict=True), strict=True)
        )
        for name, gain in gains.items():
            totals[name] = float(episode_entropies(name, gain, counted.acting).sum()), len(episodes)
        _log(metrics, totals)


def _calibrate_on(rllib_env: Any, config: Any, settings: CallbackSettings) -> Meter:
    """Use the runner's own instance, before its first episode: a simulator may allow no other."""
    if isinstance(rllib_env.unwrapped, RLlibEnv):
        env = rllib_env.unwrapped.batched
    else:
        env = make_batched(config.env, config.env_config, first_instance=rllib_env)
    meter = Meter(env, settings, settings.horizon)
    meter.use(meter.counting)
    return meter


def _log(metrics: MetricsLogger, totals: dict[str, tuple[float, int]]) -> None:
    for name, (total, episodes) in totals.items():
        metrics.log_value((_TOTALS, name), total, reduce="sum")
        metrics.log_value((_EPISODES, name), episodes, reduce="sum")


def _fill_in(result: dict[str, Any]) -> None:
    runners = result.get(ENV_RUNNER_RESULTS, {})
    if _TOTALS in runners:
        totals, episodes = runners.pop(_TOTALS), runners.pop(_EPISODES)
        means = {k: float(totals[k] / (episodes[k] or math.nan)) for k in sorted(totals)}
        own = means["disjoint"]
        result["entropy"] = means
        result[SPLIT] = {"own": own, "diversity": means["mixture"] - own}
