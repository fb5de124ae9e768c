"""Learning again from the few episodes that were hard to come by."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np

from rllib_trpe.objectives.pools import Values
from rllib_trpe.sampling.episodes import Episodes, concatenate

_FINDS, _SUCCESSES = 2, 8
_OUTSTANDING, _AGEING = 3.0, 0.9
_RECOVERY = 1.03
_LEAST_WEIGHT = 1e-3  # From here it is whole again after 234 episodes without a reward.


@dataclass
class Replay:
    """One update teaches too little of a rare event, and a few more lose the way to it."""

    finds: list[Episodes] = field(default_factory=list)
    """Episodes whose coverage pay stands out, each with its share of `freshness`."""
    freshness: list[float] = field(default_factory=list)
    successes: list[Episodes] = field(default_factory=list)
    """The latest episodes with a positive reward."""
    coverage_weight: float = 1.0
    """It fades with each success, and recovers slowly without them."""

    def joined_to(self, episodes: Episodes, fade: float | None) -> Episodes:
        """`episodes`, the finds, and earlier successes. Without a `fade`, rewards are not seen."""
        earlier = []
        if fade is not None:
            rewarded = np.flatnonzero((episodes.rewards > 0).any(axis=(0, 2)))
            weight = self.coverage_weight * fade ** len(rewarded)
            weight *= _RECOVERY ** min(len(episodes) - len(rewarded), 1000)
            self.coverage_weight = min(max(weight, _LEAST_WEIGHT), 1.0)
            earlier = self.successes[: max(_SUCCESSES - len(rewarded), 0)]
            self.successes = [*map(episodes.one, rewarded[:_SUCCESSES].tolist()), *earlier]
        return concatenate([episodes, *self.finds, *earlier])

    def keep_finds(self, batch: Episodes, pay: Values, sampled: int) -> None:
        """Of what `joined_to` gave, whose first `sampled` episodes are new, by each one's `pay`."""
        freshness = np.append(np.ones(sampled), np.multiply(self.freshness, _AGEING))
        merit = pay[: len(freshness)] * freshness
        best = np.argsort(-merit, kind="stable")[:_FINDS]
        best = best[merit[best] > _OUTSTANDING * np.median(pay[:sampled])]
        self.finds, self.freshness = [*map(batch.one, best)], freshness[best].tolist()

    def get_state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        finds, successes = ([Episodes(**one) for one in state[k]] for k in ("finds", "successes"))
        return cls(finds, state["freshness"], successes, state["coverage_weight"])
