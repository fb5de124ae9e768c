"""Trained policies outside RLlib."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rllib_trpe.errors import InputError, make_unknown_name_error, prefix_errors
from rllib_trpe.policies.acting import Chooser
from rllib_trpe.policies.checkpoint import SavedPolicies, read_policies
from rllib_trpe.policies.view import View
from rllib_trpe.spaces import Layout, WithInfoMask


class Policies:
    """A team's policies, acting on PettingZoo's dictionaries."""

    def __init__(self, saved: SavedPolicies, seed: int | None = None) -> None:
        self._networks = {agent: saved.network_of(agent) for agent in saved.team.policy_of}
        self._layouts = {a: Layout(net.observation_space) for a, net in self._networks.items()}
        self._rng = np.random.default_rng(seed)
        self.agents = list(self._networks)
        self.reset()

    def reset(self, seed: int | None = None) -> None:
        """Call at the start of each episode. A `seed` restarts the stream that actions draw on."""
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self._time = 0
        self._choosers = {agent: Chooser([network], 1) for agent, network in self._networks.items()}

    def act(
        self,
        observations: Mapping[Any, Any],
        explore: bool = True,
        infos: Mapping[Any, Mapping[str, Any]] | None = None,
    ) -> dict[Any, Any]:
        """An action for each agent in `observations`: sampled, or else the likeliest.

        Call it once per step. `infos` are needed where the environment keeps action masks in them.
        """
        seen = {str(agent): self._read(agent, observations, infos) for agent in observations}
        actions = {}
        for agent in sorted(observations, key=str):
            name, network = str(agent), self._networks[str(agent)]
            inputs = self._viewed(name, network.view, seen) if network.view else seen[name]
            drawn = self._choosers[name](inputs, self._rng if explore else None)
            actions[agent] = network.distribution.for_env(drawn)[0]
        self._time += 1
        return actions

    def _read(self, agent: Any, observations: Mapping[Any, Any], infos: Any) -> NDArray[Any]:
        if (layout := self._layouts.get(str(agent))) is None:
            raise make_unknown_name_error("agent", agent, self.agents)
        with prefix_errors(agent):
            if infos is None and isinstance(layout.space, WithInfoMask):
                raise InputError("its action mask comes in `info`: pass infos= to act().")
            return layout.checked(
                layout.flatten(observations[agent], (infos or {}).get(agent))[None]
            )

    def _viewed(self, agent: str, view: View, seen: dict[str, NDArray[Any]]) -> NDArray[Any]:
        team = [seen.get(name, np.zeros((1, own.size))) for name, own in self._layouts.items()]
        present = np.array([[name in seen] for name in self.agents])
        return view(self.agents.index(agent), team, present, self._time)


def load_policies(checkpoint: Any, seed: int | None = None) -> Policies:
    """The policies of a checkpoint, or of a run's latest one.

    This starts no Ray, and runs no code from the checkpoint.

    Args:
        checkpoint: A path, a URI or Tune's `Checkpoint`.
    """
    return Policies(read_policies(checkpoint), seed)
