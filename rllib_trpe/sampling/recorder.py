"""Whole episodes from under RLlib's own runner."""

from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from rllib_trpe.errors import prefix_errors, wrap_user_errors
from rllib_trpe.sampling.episodes import Episodes
from rllib_trpe.sampling.states import StateReader
from rllib_trpe.sampling.stock import RLlibEnv


class Recorder(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Keeps what the agents of the running episode saw when they acted.

    RLlib's own copy is cut into fragments, and rewritten by connectors and by the learner.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], reader: StateReader) -> None:
        super().__init__(env)
        self._reader, self._is_flat = reader, isinstance(env.unwrapped, RLlibEnv)

    def reset(self, **kwargs: Any) -> Any:
        self._history: list[dict[str, NDArray[Any]]] = []
        self._states: list[NDArray[Any]] = []
        self._latest: Any = self.env.reset(**kwargs)
        return self._latest

    def step(self, action: Any) -> Any:
        seen, *_, infos = self._latest
        self._history.append({})
        for agent in action:
            with prefix_errors(agent):
                flat = seen[agent]
                if not self._is_flat:
                    flat = self._reader.layouts[str(agent)].flatten(flat, infos.get(agent))
            # Whatever else the policy sees stands before its own observation.
            self._history[-1][str(agent)] = np.ravel(flat)[-self._reader.layouts[str(agent)].size :]
        if self._reader.from_state:
            with wrap_user_errors("'state_from' is 'state', but the environment's state() raised"):
                bare: Any = self.env.unwrapped
                self._states.append(np.array(getattr(bare, "par_env", bare).state(), float))
        self._latest = self.env.step(action)
        return self._latest

    def episode(self) -> Episodes:
        """With observations and states only."""
        layouts = self._reader.layouts
        acting = np.array([[[agent in seen for seen in self._history]] for agent in layouts])
        observations = [
            np.array([[seen.get(agent, np.zeros(own.size)) for seen in self._history]], own.dtype)
            for agent, own in layouts.items()
        ]
        states = np.array([self._states]) if self._states else None
        return Episodes(
            list(layouts), observations, [], np.zeros(acting.shape), acting, acting[..., 0], states
        )
