"""Settings that only RLlib's old API stack reads, translated to what the new one has for them."""

from collections.abc import Mapping
from typing import Any

import gymnasium
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter
from ray.rllib.env import INPUT_ENV_SINGLE_SPACES

from rllib_trpe.errors import InputError, UnsupportedSettingError, make_unknown_name_error

_SAC_LEARNING_RATES = {
    "actor_learning_rate": "actor_lr",
    "critic_learning_rate": "critic_lr",
    "entropy_learning_rate": "alpha_lr",
}
_SAC_NETWORKS = ("q_model_config", "policy_model_config")
_REPLAY_BUFFERS = {
    "ReplayBuffer": "EpisodeReplayBuffer",
    "MultiAgentReplayBuffer": "EpisodeReplayBuffer",
    "MultiAgentPrioritizedReplayBuffer": "PrioritizedEpisodeReplayBuffer",
}
_REPLAY_OPTIONS = {"prioritized_replay_alpha": "alpha", "prioritized_replay_beta": "beta"}


class ObservationConnectors:
    """An `env_to_module_connector` that does what the old API stack did before the network.

    Args:
        flattens: Whether to one-hot and flatten. None: if a single agent's observation is no Box.
        normalizes: `observation_filter: MeanStdFilter`.
    """

    def __init__(self, is_multi_agent: bool, flattens: bool | None, normalizes: bool) -> None:
        self.is_multi_agent, self.flattens, self.normalizes = is_multi_agent, flattens, normalizes

    def __call__(self, env: Any, spaces: Any, device: Any) -> list[ConnectorV2]:
        flattens = self.flattens
        if flattens is None:
            space = env.single_observation_space if env else spaces[INPUT_ENV_SINGLE_SPACES][0]
            flattens = not isinstance(space, gymnasium.spaces.Box)
        classes = [FlattenObservations] * flattens + [MeanStdFilter] * self.normalizes
        return [cls(multi_agent=self.is_multi_agent) for cls in classes]

    def __repr__(self) -> str:
        return f"ObservationConnectors(flattens={self.flattens}, normalizes={self.normalizes})"


def translate_settings(config: AlgorithmConfig, settings: dict[str, Any]) -> None:
    """Replace, in `settings`, the old names that the algorithm of `config` has new ones for."""
    attributes, model_config = vars(config), dict(settings.get("model_config") or {})
    if "optimization" in attributes:
        for name, value in _pop_mapping(settings, "optimization").items():
            if name not in _SAC_LEARNING_RATES:
                raise make_unknown_name_error("setting", name, _SAC_LEARNING_RATES, "optimization")
            _set_once(settings, _SAC_LEARNING_RATES[name], value)
        if settings.keys() & set(_SAC_NETWORKS):
            model_config |= _merge_sac_networks(config, settings)
    if "hiddens" in attributes and "hiddens" in settings:
        _set_once(model_config, "head_fcnet_hiddens", settings.pop("hiddens"))
    if model_config:
        settings["model_config"] = model_config
    if isinstance(buffer := settings.get("replay_buffer_config"), Mapping):
        buffer = {_REPLAY_OPTIONS.get(name, name): value for name, value in buffer.items()}
        if isinstance(buffer.get("type"), str):
            buffer["type"] = _REPLAY_BUFFERS.get(buffer["type"], buffer["type"])
        settings["replay_buffer_config"] = buffer


def _merge_sac_networks(config: AlgorithmConfig, settings: dict[str, Any]) -> dict[str, Any]:
    given = [_pop_mapping(settings, name) for name in _SAC_NETWORKS]
    names = dict.fromkeys(["fcnet_hiddens", "fcnet_activation", *given[0], *given[1]])
    critic, actor = (
        {name: (getattr(config, network) | values).get(name) for name in names}
        for network, values in zip(_SAC_NETWORKS, given, strict=True)
    )
    for name in names:
        if critic[name] != actor[name]:
            raise UnsupportedSettingError(
                f"{name!r} is {critic[name]} under q_model_config and {actor[name]} under "
                "policy_model_config, but RLlib's SAC now has one 'model_config' for both.",
                _SAC_NETWORKS[0] if given[0] else _SAC_NETWORKS[1],
            )
    return critic


def _pop_mapping(settings: dict[str, Any], name: str) -> dict[str, Any]:
    if not isinstance(value := settings.pop(name, None) or {}, dict):
        raise InputError(f"{name!r} under config cannot be {value!r}: should be a mapping.")
    return value


def _set_once(settings: dict[str, Any], name: str, value: Any) -> None:
    if settings.setdefault(name, value) != value:
        raise InputError(f"{name!r} is given twice, once under an older name.")
