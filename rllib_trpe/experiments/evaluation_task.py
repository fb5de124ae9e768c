"""The task that `rllib evaluate` runs: the one that was trained, unless the user says otherwise."""

import re
from typing import Any

import gymnasium
from pydantic import Field

from rllib_trpe.checkpoints.env_config import decode_env_config
from rllib_trpe.envs import BUILT_IN
from rllib_trpe.errors import InputError
from rllib_trpe.experiments.success import SuccessRule
from rllib_trpe.policies.checkpoint import SavedPolicies
from rllib_trpe.sampling.factories import GAME_FILE_SUFFIX, resolve_game_file
from rllib_trpe.sampling.states import StateSettings
from rllib_trpe.settings import Count, Flag, Index


class EvaluationSettings(StateSettings):
    env: str | None = None
    """By default the checkpoint's, if that is a built-in."""
    env_config: dict[str, Any] = Field(default={})
    """Laid over the checkpoint's, if the environment is the same."""
    horizon: Count | None = None
    """Steps per episode. By default the checkpoint's."""
    explore: Flag = True
    """Sample actions. Otherwise take the likeliest."""
    seed: Index = 0
    """The same seed gives the same episodes."""
    success: SuccessRule = "auto"
    """What makes an episode a success: `info`, `positive_reward`, `terminated`, `truncated`, or a
    number, the least team return. See [evaluating](command.md#evaluating)."""


def resolve_task(
    saved: SavedPolicies, settings: EvaluationSettings
) -> tuple[EvaluationSettings, list[str]]:
    """Return `settings` with what they leave open taken from training, and notices for the user."""
    team, is_config_given = saved.team, "env_config" in settings.model_fields_set
    # Any other name would import code of the checkpoint's choosing.
    if settings.env is None and team.env not in BUILT_IN:
        raise InputError(
            f"{saved.path} was trained on {team.env or 'an environment that it does not name'}. "
            "Name the environment with --env."
        )
    if team.env is None and not is_config_given:  # Version 0.1.0, if either was not JSON.
        raise InputError(
            f"{saved.path} does not hold the env_config that it was trained with. Give it as "
            "--config '{env_config: {...}}', empty if there was none."
        )
    if settings.env and team.env and not _is_same_env(team.env, settings.env):
        return settings, [
            f"It was trained on {team.env}, whose env_config and horizon are not used."
        ]
    if missing_keys := [key for key in team.unsaved_env_config if key not in settings.env_config]:
        raise InputError(
            f"{saved.path} was trained with {missing_keys[0]!r} under env_config, which is not "
            "data and was not saved. Give it in --config, or give it as null if --env supplies it."
        )
    given = {
        key: value
        for key, value in settings.env_config.items()
        if value is not None or key not in team.unsaved_env_config
    }
    update = {
        "env": settings.env or team.env,
        "env_config": decode_env_config(team.env_config) | given,
        "horizon": settings.horizon or (None if "horizon" in given else team.horizon),
    }
    return settings.model_copy(update=update), []


def _is_same_env(trained: str, given: str) -> bool:
    """Whether `given` is a name for the environment `trained`. Neither is imported."""
    if trained == given:
        return True
    if trained.endswith(GAME_FILE_SUFFIX) or given.endswith(GAME_FILE_SUFFIX):
        return resolve_game_file(trained) == resolve_game_file(given)
    if any(name in BUILT_IN or name in gymnasium.registry for name in (trained, given)):
        return trained.rpartition(":")[2] == given.rpartition(":")[2]
    trained_parts, given_parts = (
        re.split(r"[.:]", re.sub(r"[.:](parallel_env|env)$", "", name)) for name in (trained, given)
    )
    # A name from `register_env`, or a script's own class, has another name in this process.
    if len(trained_parts) == 1 or trained_parts[0] == "__main__" or "<locals>" in trained_parts:
        return True
    return (trained_parts[0], trained_parts[-1]) == (given_parts[0], given_parts[-1])
