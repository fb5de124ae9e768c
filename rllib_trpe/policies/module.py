"""The RLModule that TRPE, TRPO and stock PPO share, so that a transfer is a copy of weights."""

import hashlib
from functools import cached_property
from typing import Any

import numpy as np
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import (
    TorchCategorical,
    TorchDiagGaussian,
    TorchMultiCategorical,
)
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.util import log_once
from torch import Tensor

from rllib_trpe.checkpoints.format import METADATA_KEY
from rllib_trpe.errors import InputError
from rllib_trpe.policies.architecture import Architecture
from rllib_trpe.policies.checkpoint import (
    SavedPolicies,
    Team,
    describe,
    part_of,
    read_modules,
)
from rllib_trpe.policies.critic import Critic
from rllib_trpe.policies.direct import DirectPolicy
from rllib_trpe.policies.distributions import Categorical, Distribution, MultiCategorical
from rllib_trpe.policies.network import PolicyNetwork, Weights, load_weights
from rllib_trpe.storage.atomic import download
from rllib_trpe.storage.paths import resolve_path, split_filesystem

# Every RLModule builds one of these itself, and then warns the user for it, once.
log_once("RLModule(config=[RLModuleConfig object])")

START, VIEW = "start_from", "view"


class Start:
    """The pre-trained weights that a module is built with, under `START` in its model_config."""

    def __init__(self, saved: SavedPolicies, policy: str, coverage: bytes | None = None) -> None:
        self.source, self.agents = str(saved.path), list(saved.team.policy_of)
        self.coverage = coverage
        """The checkpoint's counts, if it was trained on that objective."""
        weights = saved.networks[policy].state_dict()
        self.weights = {name: value.numpy() for name, value in weights.items()}

    @cached_property
    def digest(self) -> str:
        """Tells apart the checkpoints that have been saved to the same `source`."""
        return hashlib.sha256(b"".join(w.tobytes() for w in self.weights.values())).hexdigest()[:8]

    def __repr__(self) -> str:  # Tune writes the config into every result.
        return f"Start({self.source!r}, {self.digest!r})"


class PolicyModule(TorchRLModule):
    """One policy. Its `model_config` holds the settings of `Architecture`."""

    team: Team | None = None
    """Who shares a checkpoint with this policy. The algorithm fills it in."""

    def setup(self) -> None:
        given = {k: v for k, v in self.model_config.items() if k in Architecture.model_fields}
        architecture = Architecture.parse(given, "model_config")
        view = self.model_config.get(VIEW)
        if (architecture.sees_state or architecture.sees_time) and view is None:
            raise InputError("set 'sees_state' and 'sees_time' before with_team_policies.")
        self.policy = PolicyNetwork(self.observation_space, self.action_space, architecture, view)
        self.action_dist_cls = _rllib_class(self.policy.distribution)
        if START in self.model_config:
            self.policy.load_weights(self.model_config[START].weights)

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        policy, features = self.policy, self._features(batch)
        if not policy.memory:
            return {Columns.ACTION_DIST_INPUTS: policy(features)}
        before = batch[Columns.STATE_IN]
        features, (output, cell) = policy.memory(features, (before["h"], before["c"]))
        return {
            Columns.ACTION_DIST_INPUTS: policy(features.flatten(0, 1)).unflatten(
                0, features.shape[:2]
            ),
            Columns.STATE_OUT: {"h": output, "c": cell},
        }

    def _features(self, batch: dict[str, Any]) -> Tensor:
        """RLlib gives a recurrent module sequences, [episodes, time, ...]."""
        features = self.policy.encode(seen := batch[Columns.OBS])
        return features.unflatten(0, seen.shape[:2]) if self.policy.memory else features

    def get_initial_state(self) -> dict[str, Any]:
        memory = self.policy.memory
        return {name: np.zeros(memory.size, np.float32) for name in "hc"} if memory else {}

    def get_state(self, *args: Any, **kwargs: Any) -> Weights:
        # RLlib's arrays share memory with the live weights, and would change as training goes on.
        return {name: value.numpy(force=True).copy() for name, value in self.state_dict().items()}

    def set_state(self, state: Weights) -> None:
        for name, network in self.named_children():
            weights = part_of(state, name)
            if network is self.policy:
                network.load_weights(weights)
            elif weights:  # A pre-trained policy comes without a critic.
                load_weights(network, weights)

    def get_metadata(self) -> dict[str, Any]:
        return {**super().get_metadata(), METADATA_KEY: describe(self.policy, self.team)}


def _rllib_class(family: Distribution) -> Any:
    if isinstance(family, MultiCategorical):
        return TorchMultiCategorical.get_partial_dist_cls(input_lens=family.sizes)
    return TorchCategorical if isinstance(family, Categorical) else TorchDiagGaussian


class ActorCriticModule(PolicyModule, ValueFunctionAPI):
    """A policy and a critic that share no weights. The critic has no memory."""

    def setup(self) -> None:
        super().setup()
        self.critic = Critic(self.policy.encode.size, self.policy.architecture)

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> Tensor:
        return self.critic(self._features(batch))


class CoverageModule(PolicyModule):
    """A policy, and a critic that also sees the time: only first visits pay."""

    def setup(self) -> None:
        super().setup()
        self.timed_critic = Critic(self.policy.encode.size + 1, self.policy.architecture)


class DirectModule(PolicyModule):
    """One policy that is a table."""

    def setup(self) -> None:
        self.policy = DirectPolicy(self.observation_space, self.action_space)
        self.action_dist_cls = TorchCategorical


class TeamModule(MultiRLModule):
    """All the policies. It restores from a folder that fits it in full, or not at all."""

    def networks(self) -> dict[str, PolicyNetwork]:
        return {policy: module.policy for policy, module in self.items()}

    def save_to_path(self, path: Any = None, *, filesystem: Any = None, **kwargs: Any) -> str:
        if path is not None:
            path, filesystem = split_filesystem(resolve_path(path, filesystem))
        return super().save_to_path(path, filesystem=filesystem, **kwargs)

    def restore_from_path(self, path: Any, *, filesystem: Any = None, **kwargs: Any) -> None:
        directory = resolve_path(path, filesystem)
        if kwargs.get("component") is None:
            read_modules(directory).check_same_networks(self.networks())
        with download(directory) as local_directory:
            path, filesystem = split_filesystem(local_directory)
            super().restore_from_path(path, filesystem=filesystem, **kwargs)


def has_team_modules(config: Any) -> bool:
    """Whether an RLlib config has been given this package's policies."""
    return getattr(config._rl_module_spec, "multi_rl_module_class", None) is TeamModule
