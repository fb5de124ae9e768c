"""The coverage objective: what is counted over the whole of training, and what it pays."""

import logging
from dataclasses import replace
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from rllib_trpe.algorithms.trpe.config import TRPEConfig
from rllib_trpe.algorithms.trpe.replay import Replay
from rllib_trpe.envs import BatchedEnv
from rllib_trpe.objectives.coverage import ABSENT, CellCounts, project
from rllib_trpe.sampling.calibration import declared_bounds, untrained_episodes
from rllib_trpe.sampling.counting import Counting
from rllib_trpe.sampling.episodes import Episodes
from rllib_trpe.sampling.meter import Meter

_LARGEST_PAY = 1000.0
_UNDECLARED_SIZE = 16

_logger = logging.getLogger("ray.rllib_trpe")


class SavedCoverage(BaseModel):
    """Plain data, which checkpoints hold as JSON."""

    counting: Counting
    components: list[tuple[int, int]]
    keys: list[int]
    counts: list[float]


class Coverage:
    """It lives in the main process and sees whole batches, so runners hold no counts."""

    def __init__(self, config: TRPEConfig, env: BatchedEnv, meter: Meter) -> None:
        """`meter` is the one that measures the entropies."""
        self._config, self._env, self._meter = config, env, meter
        self.cells, self.replay = CellCounts(), Replay()
        # A built-in's own features leave out what belongs to no agent, such as doors.
        if env.state_features and not config.state_features and config.state_from != "state":
            layouts = meter.reader.layouts.items()
            everything = {agent: [*range(own.size - own.mask_size)] for agent, own in layouts}
            settings = config.state_settings().model_copy(update={"state_features": everything})
            self._meter = Meter(env, settings, config.horizon)

    @cached_property
    def components(self) -> list[tuple[int, int]]:
        """The team's state, as pairs of an agent and one of its components.

        Agents that all observe the whole state count it once.
        """
        episodes = untrained_episodes(self._env, self._config.horizon, self._meter.needs_states)
        distinct: dict[bytes, list[tuple[int, int]]] = {}
        for agent, own in enumerate(self._meter.reader.read_each(episodes)):
            distinct.setdefault(np.array(own).tobytes(), [(agent, i) for i in range(len(own))])
        return list(chain.from_iterable(distinct.values()))

    @cached_property
    def _sizes(self) -> NDArray[np.int64]:
        """How many bins or values each of `components` has."""
        counting = self._meter.counting
        if counting.axes:
            sizes = np.array([axis.bins for axis in counting.axes])
        else:
            low, high = declared_bounds(self._meter.reader, len(counting.varies[0]))
            sizes = np.nan_to_num(np.ceil(high - low), nan=_UNDECLARED_SIZE).clip(1, ABSENT)
        return sizes.astype(np.int64)[[index for _, index in self.components]]

    def description(self) -> str:
        size = len(self.components)
        _, weights = project(np.zeros(size, np.int64), self._sizes)
        return (
            f"{self._meter.counting.description} Coverage takes the team's {size} components in "
            f"{len(weights)} projections."
        )

    def scored(self, episodes: Episodes) -> Episodes:
        """Count `episodes`, and return them and the replayed ones, with gains of about 1 a step."""
        config, sampled = self._config, len(episodes)
        batch = self.replay.joined_to(episodes, config.fade if config.follow_rewards else None)
        present = np.logical_or.reduce(batch.acting)
        kept = 0.5 ** (episodes.env_steps() / config.half_life) if config.half_life else 1.0
        keys, weights = project(self._whole_states(batch), self._sizes)
        pay = self.cells.add(keys, weights, present, kept, sampled)
        pay = np.minimum(pay * episodes.env_steps() / pay[:sampled].sum(), _LARGEST_PAY)
        self.replay.keep_finds(batch, pay.sum(axis=1), sampled)
        return replace(batch, gains=np.pad(pay[None], [(0, 0), (0, 0), (0, 1)]))

    def saved(self) -> str:
        return SavedCoverage.model_construct(
            counting=self._meter.counting,
            components=self.components,
            keys=self.cells.keys.tolist(),
            counts=self.cells.counts.tolist(),
        ).model_dump_json()

    def adopt(self, text: str | bytes) -> None:
        """Go on from an earlier run's counts, if that had the same settings for counting."""
        saved = SavedCoverage.model_validate_json(text)
        if self._meter.adopt(saved.counting):
            self.components, self.cells = saved.components, CellCounts(saved.keys, saved.counts)
        else:
            _logger.warning(
                "The checkpoint counted states with other settings, so coverage counts start anew."
            )

    def _whole_states(self, episodes: Episodes) -> NDArray[np.int64]:
        """[components, episodes, time]."""
        counting, reader = self._meter.counting, self._meter.reader
        cells = np.where(episodes.acting[..., None], counting.cells(reader.read(episodes)), ABSENT)
        agents, indices = np.transpose(self.components)
        # The longest states are missing from a batch that their agents were absent from.
        return cells[agents, :, :, indices.clip(max=cells.shape[-1] - 1)]
