"""Reading policies from an RLlib checkpoint without running any code from it."""

import io
import json
import pickle
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import Space
from pydantic import BaseModel

from rllib_trpe.checkpoints.discovery import find_checkpoint
from rllib_trpe.checkpoints.format import (
    COVERAGE_FILE,
    FORMAT_VERSION,
    METADATA_KEY,
    MODULES_DIRECTORY,
    wrap_read_errors,
)
from rllib_trpe.errors import InputError, prefix_errors
from rllib_trpe.policies.architecture import Architecture
from rllib_trpe.policies.direct import DirectPolicy
from rllib_trpe.policies.network import PolicyNetwork, Weights
from rllib_trpe.policies.space_json import same_space, space_from_json, space_to_json
from rllib_trpe.policies.view import View
from rllib_trpe.storage.paths import StoragePath, list_directory


class Team(BaseModel):
    """Which policy each agent follows, and the task that they were trained on."""

    policy_of: dict[str, str]
    env: str | None = None
    """Its name, or the import path of its class."""
    env_config: dict[str, Any] = {}
    """As `encode_env_config` writes it."""
    unsaved_env_config: list[str] = []
    """The keys whose values are not data, such as functions."""
    horizon: int | None = None
    counting: dict[str, Any] | None = None
    """What entropy was counted over, with the ranges that were learned for it."""


class SavedPolicies(NamedTuple):
    """What a checkpoint holds of its policies."""

    path: StoragePath
    team: Team
    networks: dict[str, PolicyNetwork]
    has_coverage: bool
    """Whether they were trained on the coverage objective."""

    def read_coverage(self) -> bytes | None:
        """Return the visit counts of the coverage objective, as JSON."""
        if not self.has_coverage or not (self.path / COVERAGE_FILE).is_file():
            return None
        with wrap_read_errors(self.path / COVERAGE_FILE) as file:
            return file.read_bytes()

    def network_of(self, agent: str) -> PolicyNetwork:
        return self.networks[self.team.policy_of[agent]]

    def check_fits(
        self, observation_spaces: dict[str, Space[Any]], action_spaces: dict[str, Space[Any]]
    ) -> None:
        """Refuse a task whose agents, the keys of both arguments, are not the saved ones."""
        with prefix_errors(self.path):
            if observation_spaces.keys() != self.team.policy_of.keys():
                raise InputError(
                    f"the checkpoint's agents are {', '.join(self.team.policy_of)}, but the "
                    f"environment's are {', '.join(observation_spaces)}."
                )
            for agent in observation_spaces:
                network = self.network_of(agent)
                if network.architecture.sees_state and [*observation_spaces] != [
                    *self.team.policy_of
                ]:
                    raise InputError(
                        f"{agent} sees the whole state, with the agents in the order "
                        f"{', '.join(self.team.policy_of)}, which is not the environment's."
                    )
                for kind, saved, wanted in [
                    ("observation", network.observation_space, observation_spaces[agent]),
                    ("action", network.action_space, action_spaces[agent]),
                ]:
                    if not same_space(saved, wanted):
                        raise InputError(
                            f"{agent}'s {kind} space is {saved} in the checkpoint, but {wanted} "
                            "in the environment."
                        )

    def check_same_networks(self, networks: dict[str, PolicyNetwork]) -> None:
        """Refuse `networks`, by policy, that would compute something else with these weights."""
        with prefix_errors(self.path):
            if networks.keys() != self.networks.keys():
                raise InputError(
                    f"the checkpoint's policies are {', '.join(self.networks)}, but the "
                    f"algorithm's are {', '.join(networks)}."
                )
            for policy, network in networks.items():
                saved, own = _shape(self.networks[policy]), _shape(network)
                for name in saved:
                    if saved[name] != own[name]:
                        raise InputError(
                            f"{policy}'s {name} is {saved[name]} in the checkpoint, but "
                            f"{own[name]} in the algorithm."
                        )


def _shape(network: PolicyNetwork) -> dict[str, Any]:
    spaces = {
        "observation space": str(network.observation_space),
        "action space": str(network.action_space),
        "exact spaces": network.spaces_key,  # A large space prints only in part.
    }
    return network.architecture.model_dump(exclude={"initial_log_std"}) | spaces


def describe(network: PolicyNetwork, team: Team | None) -> dict[str, Any]:
    """The JSON that is saved beside a policy's weights. Each names the whole team."""
    return {
        "format_version": FORMAT_VERSION,
        "observation_space": space_to_json(network.observation_space),
        "action_space": space_to_json(network.action_space),
        "architecture": network.architecture.model_dump(),
        "is_table": isinstance(network, DirectPolicy),
        "view": network.view and network.view.to_json(),
        "team": team and team.model_dump(),
    }


def part_of(state: Weights, name: str) -> Weights:
    """The weights of the submodule `name`."""
    prefix = f"{name}."
    return {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}


def has_team_policies(checkpoint: StoragePath) -> bool:
    """Whether `checkpoint` holds this package's policies, and not RLlib's own networks."""
    files = (entry / "metadata.json" for entry in list_directory(checkpoint / MODULES_DIRECTORY))
    return any(
        file.is_file() and f'"{METADATA_KEY}"'.encode() in file.read_bytes() for file in files
    )


def read_policies(location: Any) -> SavedPolicies:
    """Every policy of a checkpoint, or an `InputError` that names the file at fault."""
    checkpoint = find_checkpoint(location)
    return read_modules(checkpoint / MODULES_DIRECTORY)._replace(path=checkpoint)


def read_modules(modules: StoragePath) -> SavedPolicies:
    """Read the part of a checkpoint that holds one directory per policy."""
    saved = {
        directory.name: _read_policy(directory)
        for directory in list_directory(modules)
        if directory.is_dir() and not directory.name.startswith(".")
    }
    if not saved:
        raise InputError(f"{modules}: holds no policy.")
    _, team, has_coverage = next(iter(saved.values()))
    for agent, policy in team.policy_of.items():
        if policy not in saved:
            raise InputError(f"{modules / policy}: the policy of {agent} is missing.")
    return SavedPolicies(modules, team, {name: saved[name][0] for name in saved}, has_coverage)


def _read_policy(directory: StoragePath) -> tuple[PolicyNetwork, Team, bool]:
    with wrap_read_errors(directory / "metadata.json") as file:
        data = json.loads(file.read_bytes()).get(METADATA_KEY)
        if not data or not data["team"]:
            raise InputError(
                "is one of RLlib's own networks, which only RLlib can open, by running code from "
                "it: see `rllib evaluate --algo`. For PPO with ours, see with_team_policies."
            )
        if data["format_version"] > FORMAT_VERSION:
            raise InputError(f"format {data['format_version']} needs a newer rllib-trpe.")
        team = Team.model_validate(data["team"])
        seen, taken = (space_from_json(data[f"{kind}_space"]) for kind in ("observation", "action"))
        view = View.from_json(seen, data["view"]) if data["view"] else None
        with torch.random.fork_rng(devices=[]):  # Loading must not move the caller's stream.
            network = (
                DirectPolicy(seen, taken)
                if data.get("is_table")
                else PolicyNetwork(seen, taken, Architecture.parse(data["architecture"]), view)
            )
    with wrap_read_errors(directory / "module_state.pkl") as file:
        state = _ArraysOnly(io.BytesIO(file.read_bytes())).load()
        network.load_weights(part_of(state, "policy"))
    return network, team, bool(part_of(state, "timed_critic"))


class _ArraysOnly(pickle.Unpickler):
    """Builds dictionaries of NumPy arrays of floats, and nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _BUILDERS:
            raise InputError(f"holds {module}.{name}, which is not an array, so it was not loaded.")
        return _BUILDERS[module, name]


# NumPy's own builders would also make arrays of object pointers out of a file's bytes.
_BUILDERS: dict[tuple[str, str], Any] = {
    ("collections", "OrderedDict"): dict,
    ("numpy", "dtype"): lambda code, *_: np.dtype({"f4": "f4", "f8": "f8"}[code], copy=True),
    ("numpy", "ndarray"): None,
    ("numpy._core.multiarray", "_reconstruct"): lambda *_: np.empty(0),
    ("numpy._core.numeric", "_frombuffer"): lambda data, dtype, shape, order: np.frombuffer(
        data, dtype
    ).reshape(shape, order=order),
}
