"""Measuring the entropies of episodes."""

from functools import cached_property
from typing import Any

from rllib_trpe.envs import BatchedEnv
from rllib_trpe.objectives.entropy import Objective
from rllib_trpe.objectives.pools import Values
from rllib_trpe.sampling.calibration import calibrate, fingerprint
from rllib_trpe.sampling.counting import Counting
from rllib_trpe.sampling.episodes import Episodes
from rllib_trpe.sampling.states import StateReader, StateSettings


class Meter:
    """Knows what an environment's states are, and how they are counted.

    Args:
        objective: The one whose single-trial entropy is trained on, which must leave something
            to learn.
    """

    def __init__(
        self,
        env: BatchedEnv,
        settings: StateSettings,
        horizon: int | None = None,
        objective: Objective | None = None,
    ) -> None:
        self.env, self._settings, self._horizon = env, settings, horizon
        self.objective, self.reader = objective, StateReader(env, settings)

    @cached_property
    def counting(self) -> Counting:
        """Found at first use, from a few episodes of the environment, unless it was adopted."""
        counting = calibrate(self.env, self.reader, self._settings, self._horizon, self.objective)
        self.use(counting)
        return counting

    @property
    def needs_states(self) -> bool:
        """Whether episodes must keep the environment's `state()`."""
        return self.counting.state_from == "state"

    def adopt(self, counting: Counting) -> bool:
        """Count as an earlier run or another runner does. Whether that had the same settings."""
        if fits := counting.settings == fingerprint(self.env, self._settings):
            self.use(counting)
        return fits

    def gains(self, episodes: Episodes, *options: Any) -> dict[Objective, Values]:
        """What each step added to each objective. `options` are those of `Counting.gains`."""
        return self.counting.gains(self.reader.read(episodes), episodes.acting, *options)

    def use(self, counting: Counting) -> None:
        """Count as `counting` says, whatever the settings."""
        self.counting, self.reader.from_state = counting, counting.state_from == "state"
        self.reader.features |= {agent: own for agent, own in counting.features.items() if own}
