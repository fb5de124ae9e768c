"""What a policy sees beyond its agent's own observation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from numpy.typing import NDArray

from rllib_trpe.envs.batched import PerAgent
from rllib_trpe.policies.space_json import space_from_json, space_to_json
from rllib_trpe.spaces import MASK, Layout


class View:
    """The other agents' observations, then the time, then the agent's own observation.

    Args:
        others: Their spaces, from the next agent on, so that agents can share a policy.
        horizon: The latest time that the policy tells apart. None: any. 0: it sees no time.
    """

    def __init__(self, own: Space[Any], others: Sequence[Space[Any]], horizon: int | None) -> None:
        self.others, self.horizon = list(others), horizon
        self._own, self._others = Layout(own), [Layout(space) for space in others]
        self._blanks = [np.clip(0, layout.low, layout.high) for layout in self._others]
        parts = [p for other in self._others for p in (*other.plain, *other.masks, Discrete(2))]
        if horizon != 0:
            parts.append(Box(0, horizon or np.inf, (1,)))
        self.space = Dict(
            [("seen", Tuple([*parts, *self._own.plain])), (MASK, Tuple(self._own.masks))]
        )
        self._layout = Layout(self.space)

    def __call__(
        self, agent: int, observations: PerAgent, present: NDArray[np.bool_], time: Any
    ) -> NDArray[Any]:
        """The policy's input, [..., components].

        Args:
            observations: Of the whole team, each [..., its shape].
            present: Who has an observation, [agents, ...].
            time: It broadcasts to [...].
        """
        leading, start = present.shape[1:], 0
        seen = np.empty((*leading, self._layout.size), self._layout.dtype)
        for offset, blank in enumerate(self._blanks, agent + 1):
            other, end = offset % len(present), start + len(blank)
            seen[..., start:end] = observations[other].reshape(*leading, -1)
            seen[..., end] = present[other]
            if not present[other].all():
                seen[~present[other], start:end] = blank
            start = end + 1
        if self.horizon != 0:
            seen[..., start] = np.minimum(time, self.horizon or np.inf)
        seen[..., -self._own.size :] = observations[agent].reshape(*leading, -1)
        return seen

    def to_json(self) -> dict[str, Any]:
        return {"others": [space_to_json(space) for space in self.others], "horizon": self.horizon}

    @classmethod
    def from_json(cls, own: Space[Any], data: dict[str, Any]) -> View:
        return cls(own, [space_from_json(space) for space in data["others"]], data["horizon"])

    def __repr__(self) -> str:  # Tune writes the config into every result.
        return f"View({len(self.others)} others, horizon={self.horizon})"


class Viewer:
    """Each agent's view, step by step from the start of a batch of episodes."""

    def __init__(self, views: Sequence[View | None]) -> None:
        self._views, self._time = views, 0
        self._acted: Any = False

    def __call__(self, observations: PerAgent, acting: NDArray[np.bool_]) -> PerAgent:
        present, time = acting | self._acted, self._time
        self._acted, self._time = acting, time + 1
        return [
            view(agent, observations, present, time) if view else observations[agent]
            for agent, view in enumerate(self._views)
        ]


def observing(acting: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """From who acts, [..., time], to who has an observation, [..., time + 1].

    As in PettingZoo, an agent observes once more after its last action.
    """
    present = np.zeros((*acting.shape[:-1], acting.shape[-1] + 1), bool)
    present[..., :-1] = acting
    present[..., 1:] |= acting
    return present
