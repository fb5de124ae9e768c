"""Finding the callable that an RLlib config's `env` names."""

import inspect
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import gymnasium
from pettingzoo.utils.deprecated_module import DeprecatedModule
from ray.rllib.env.env_context import EnvContext
from ray.tune.registry import ENV_CREATOR, _global_registry

from rllib_trpe.envs import BUILT_IN
from rllib_trpe.errors import InputError, make_unknown_name_error
from rllib_trpe.games import MarkovGame, TeamGame
from rllib_trpe.imports import imported

GAME_FILE_SUFFIX = ".npz"
_CONFIG_PARAMETER_SUFFIXES = ("config", "cfg", "conf", "context", "ctx")


class EnvFactory(NamedTuple):
    create: Callable[[EnvContext], Any]
    source: Any
    """The class, function or registry entry behind `create`."""
    takes_render_mode: bool = False


def find_factory(env: object) -> EnvFactory:
    if isinstance(env, type):
        return _wrap_callable(env)
    if not isinstance(env, str):
        raise InputError(f"'env' must be the name or the class of an environment, not {env!r}.")
    if is_registered(env):
        creator = _global_registry.get(ENV_CREATOR, env)
        return EnvFactory(creator, creator)
    if env in BUILT_IN:
        return EnvFactory(
            lambda options: BUILT_IN[env](**{k: options[k] for k in options if k != "render_mode"}),
            env,
        )
    if env.endswith(GAME_FILE_SUFFIX):
        return _wrap_callable(lambda: MarkovGame.load(resolve_game_file(env)))
    if is_gymnasium_id(env):
        source = gymnasium.registry.get(env, env)
        return EnvFactory(lambda options: gymnasium.make(env, **options), source, True)

    target = import_env(env)
    if isinstance(target, MarkovGame | TeamGame):
        return _wrap_callable(lambda: target)
    if isinstance(target, ModuleType | DeprecatedModule):
        makers = [getattr(target, name, None) for name in ("parallel_env", "env")]
        if not (target := next(filter(callable, makers), None)):
            raise InputError(f"the module {env!r} has no parallel_env(). Name one as {env}:NAME.")
    if not callable(target):
        raise InputError(
            f"'env' is {env!r}, a {type(target).__name__}. Name a class or a function instead."
        )
    return _wrap_callable(target)


def resolve_game_file(env: str) -> Path:
    """A relative path starts where the program did, though Tune moves a trial elsewhere."""
    directory = os.environ.get("TUNE_ORIG_WORKING_DIR") or Path.cwd()
    return Path(directory, Path(env).expanduser())


def import_env(env: str) -> Any:
    try:
        return imported(env)
    except InputError as error:
        if getattr(error.__cause__, "name", None) == env or not is_import_path(env):
            raise make_unknown_name_error(
                "environment", env, [*BUILT_IN, *gymnasium.registry]
            ) from None
        raise


def is_registered(env: str) -> bool:
    """By the user. `register` also gives Tune the built-ins, wrapped for RLlib's own runners."""
    if not _global_registry.contains(ENV_CREATOR, env):
        return False
    return not getattr(_global_registry.get(ENV_CREATOR, env), "is_built_in", False)


def is_gymnasium_id(env: str) -> bool:
    return env in gymnasium.registry or (":" in env and not is_import_path(env))


def is_import_path(env: str) -> bool:
    return all(part.isidentifier() for part in env.replace(":", ".").split("."))


def takes_whole_config(target: Any, env_config: Mapping[str, Any]) -> bool:
    """Whether `target` takes `env_config` as one argument, as RLlib's environments do."""
    first = next(iter(inspect.signature(target).parameters.values()), None)
    if first is None or first.kind in (first.VAR_KEYWORD, first.KEYWORD_ONLY):
        return False
    if (
        isinstance(target, type)
        and issubclass(target, gymnasium.Env)
        and first.name.endswith("config")
    ):
        return True
    is_required = first.default is first.empty and first.name not in env_config
    return is_required and first.name.endswith(_CONFIG_PARAMETER_SUFFIXES)


def _wrap_callable(target: Any) -> EnvFactory:
    def create(options: EnvContext) -> Any:
        return target(options) if takes_whole_config(target, options) else target(**options)

    takes_render_mode = any(
        parameter.name == "render_mode" or parameter.kind is parameter.VAR_KEYWORD
        for parameter in inspect.signature(target).parameters.values()
    )
    return EnvFactory(create, target, takes_render_mode)
