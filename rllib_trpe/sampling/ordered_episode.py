"""RLlib's episode with its agents in a fixed order.

Connectors iterate over sets of agent ids, so PYTHONHASHSEED would decide the order of a batch's
rows, and with it which agent gets which random numbers.
"""

from collections.abc import Iterator
from typing import Any

from ray.rllib.env.multi_agent_episode import MultiAgentEpisode


class _SortedSet(set[str]):
    def __iter__(self) -> Iterator[str]:
        return iter(sorted(super().__iter__()))


class OrderedEpisode(MultiAgentEpisode):
    __slots__ = ()

    @property
    def agent_ids(self) -> set[str]:
        return _SortedSet(self.agent_episodes)

    def get_agents_to_act(self) -> set[str]:
        return _SortedSet(super().get_agents_to_act())

    def get_agents_that_stepped(self) -> set[str]:
        return _SortedSet(super().get_agents_that_stepped())

    def cut(self, *args: Any, **kwargs: Any) -> MultiAgentEpisode:
        successor = super().cut(*args, **kwargs)
        successor.__class__ = OrderedEpisode
        return successor
