"""Which numbers are an agent's state."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

import numpy as np
import tree
from numpy.typing import NDArray
from pydantic import Field

from rllib_trpe.envs import BatchedEnv
from rllib_trpe.errors import InputError, make_unknown_name_error, prefix_errors, wrap_user_errors
from rllib_trpe.imports import imported
from rllib_trpe.objectives.counting import label_tuples
from rllib_trpe.sampling.env_spec import EnvSpec
from rllib_trpe.sampling.episodes import Episodes
from rllib_trpe.settings import Count, Index, Settings
from rllib_trpe.spaces import Layout

Features = (
    Annotated[list[Index], Field(min_length=1)]
    | Annotated[str, Field(strict=True, pattern=r"^\w+([.:]\w+)+$")]
    | Callable[[Any], Any]
)
Bins = Annotated[Count, Field(le=10**9)]


class StateSettings(Settings):
    state_features: Features | dict[Any, Features] | None = None
    """What to explore: indices of the observation's components, or a function of one observation,
    or its import path; for all agents or by agent. By default a built-in's own, or else all."""
    state_from: Literal["observation", "state"] = "observation"
    """`state`: take `state_features` from the environment's `state()` instead."""
    estimator: Literal["plug_in", "knn"] | None = None
    """`plug_in` counts visits, and `knn` measures the distances between them. By default, what
    suits the states."""
    bins: Bins | Annotated[list[Bins], Field(min_length=1)] | None = None
    """Equal bins for each component's range, for all or by component. It implies `plug_in`."""
    neighbours: Annotated[Count, Field(le=1000)] = 4
    """The k of `knn`."""


class StateReader:
    """Takes each agent's state out of episodes. Shorter states are padded with zeros."""

    def __init__(self, env: BatchedEnv | EnvSpec, settings: StateSettings) -> None:
        self.from_state = settings.state_from == "state"
        self.layouts = {agent: Layout(env.observation_spaces[agent]) for agent in env.agents}
        chosen: Any = settings.state_features or (None if self.from_state else env.state_features)
        if isinstance(chosen, Mapping):
            chosen = {str(agent): own for agent, own in chosen.items()}
            for agent in chosen.keys() - self.layouts.keys():
                raise make_unknown_name_error("agent", agent, env.agents, "state_features")
        else:
            chosen = dict.fromkeys(env.agents, chosen)

        self.features: dict[str, Any] = {}
        """By agent: indices, a function, or None for every component."""
        for agent, layout in self.layouts.items():
            with prefix_errors("'state_features'"):
                own = imported(own) if isinstance(own := chosen.get(agent), str) else own
            self.features[agent] = own if own is None or callable(own) else list(own)
            if not self.from_state and not callable(own):
                self._indices(agent, layout.size - layout.mask_size)
        if settings.bins and settings.estimator == "knn":
            raise InputError("'bins' is for the plug_in estimator, but 'estimator' is knn.")

    def read(self, episodes: Episodes) -> NDArray[Any]:
        """[agents, episodes, time, components]. An episode of T steps counts s_0 … s_{T−1}."""
        columns = self.read_each(episodes)
        states = np.zeros(
            (max(map(len, columns)), *episodes.acting.shape),
            np.result_type(*(c[0] for c in columns)),
        )
        for agent, own in enumerate(columns):
            for index, column in enumerate(own):
                states[index, agent] = column
        if self.from_state or any(map(callable, self.features.values())):
            self._require_finite(states, episodes)
        return np.moveaxis(states, 0, -1)

    def read_each(self, episodes: Episodes) -> list[list[NDArray[Any]]]:
        """[agent][component][episodes, time], without the padding."""
        columns = []
        for index, (agent, own) in enumerate(self.features.items()):
            source = episodes.states if self.from_state else episodes.observations[index]
            assert source is not None
            source = source[:, : episodes.acting.shape[-1]]
            if callable(own):
                columns.append(list(self._computed(agent, source, episodes.acting[index])))
            else:
                flat = source.reshape(*source.shape[:2], -1)
                size = flat.shape[-1] - (0 if self.from_state else self.layouts[agent].mask_size)
                columns.append([flat[..., i] for i in self._indices(agent, size)])
        return columns

    def _indices(self, agent: str, size: int) -> list[int]:
        indices = self.features[agent] = self.features[agent] or list(range(size))
        if not indices:
            raise InputError(f"{agent} observes nothing but its action mask: nothing to explore.")
        if max(indices) >= size:
            source = "the state has" if self.from_state else f"{agent} observes"
            raise InputError(
                f"'state_features' has the index {max(indices)}, but {source} {size} components, "
                "numbered from 0."
            )
        return indices

    def _computed(
        self, agent: str, source: NDArray[Any], acting: NDArray[np.bool_]
    ) -> NDArray[Any]:
        """The user's function of each observation, [components, episodes, time]."""
        rows, where = source[acting], np.arange(acting.sum())
        if len(rows) and rows.dtype.kind == "i":  # Once per distinct observation is enough.
            labels = label_tuples(rows.reshape(len(rows), -1).T)
            _, first, where = np.unique(labels, return_index=True, return_inverse=True)
            rows = rows[first]
        given = (lambda row: row) if self.from_state else self.layouts[agent].unflatten
        with wrap_user_errors(
            f"'state_features' must give {agent} the same count of numbers each time, but:"
        ):
            values = [_numbers(self.features[agent](given(row))) for row in rows]
            table = np.array(values).reshape(len(rows), -1) if values else np.zeros((0, 1))
        computed = np.zeros((table.shape[1], *acting.shape))
        computed[:, acting] = table[where].T
        return computed

    def _require_finite(self, states: NDArray[Any], episodes: Episodes) -> None:
        states[:, ~episodes.acting] = 0
        if not np.isfinite(states).all():
            index, agent, _, time = np.argwhere(~np.isfinite(states))[0].tolist()
            raise InputError(
                f"step {time}: component {index} of {episodes.agents[agent]}'s state is not finite."
            )


def _numbers(value: Any) -> NDArray[np.float64]:
    return np.concatenate([np.ravel(np.asarray(part, float)) for part in tree.flatten(value)])
