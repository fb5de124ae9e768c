"""The checkpoint methods that `patches` gives RLlib's `Algorithm`.

They take any path, URI or `Checkpoint`, save atomically, and report what they cannot load.
"""

import pickle
import tempfile
from contextlib import suppress
from typing import Any

from ray.rllib.algorithms.algorithm import Algorithm
from ray.train._internal.session import _TrainingResult
from ray.tune import Checkpoint

from rllib_trpe.algorithms.durable import DurableAlgorithm
from rllib_trpe.algorithms.stock import label_team_modules
from rllib_trpe.algorithms.validation import validate_checkpoint
from rllib_trpe.checkpoints.discovery import find_checkpoint
from rllib_trpe.checkpoints.format import CONSTRUCTOR_FILE, wrap_read_errors
from rllib_trpe.checkpoints.writing import replace_checkpoint, write_taken_at
from rllib_trpe.errors import InputError, format_exception
from rllib_trpe.policies.checkpoint import has_team_policies, read_policies
from rllib_trpe.policies.module import has_team_modules
from rllib_trpe.sampling.policy_mapping import PolicyTable, own_policy
from rllib_trpe.storage.atomic import download
from rllib_trpe.storage.paths import RemotePath, StoragePath, resolve_path, split_filesystem

_rllib_save, _rllib_restore = Algorithm.save, Algorithm.restore
_rllib_save_to_path, _rllib_restore_from_path = Algorithm.save_to_path, Algorithm.restore_from_path
_rllib_from_checkpoint = Algorithm.from_checkpoint.__func__


def save_to_path(
    self: Algorithm, path: Any = None, *, filesystem: Any = None, **kwargs: Any
) -> str:
    directory = resolve_path(tempfile.mkdtemp() if path is None else path, filesystem)
    label_team_modules(self)
    with replace_checkpoint(directory) as checkpoint:
        local_path, local_filesystem = split_filesystem(checkpoint)
        # Under Tune the class is one of Ray's making, which would be pickled by value: slowly, and
        # with this version's code.
        actor_class, self.__class__ = type(self), _get_original_class(type(self))
        try:
            _rllib_save_to_path(self, local_path, filesystem=local_filesystem, **kwargs)
        finally:
            self.__class__ = actor_class
        write_taken_at(checkpoint, self._last_result or {})
        if isinstance(self, DurableAlgorithm):
            self.save_extras(checkpoint)
    # A URI is returned as it came, with any credentials that opening it needs.
    return path if isinstance(directory, RemotePath) and isinstance(path, str) else str(directory)


def restore_from_path(self: Algorithm, path: Any, *, filesystem: Any = None, **kwargs: Any) -> None:
    directory = resolve_path(path, filesystem)
    if kwargs.get("component") is None:
        kwargs.pop("component", None)  # RLlib would search None for a substring.
        if has_team_modules(self.config):
            name = self.name if isinstance(self, DurableAlgorithm) else None
            directory = validate_checkpoint(directory, name)
        else:
            with suppress(InputError):  # RLlib also restores from parts of a checkpoint.
                directory = find_checkpoint(directory)
    with download(directory) as local_directory:
        local_path, local_filesystem = split_filesystem(local_directory)
        _rllib_restore_from_path(self, local_path, filesystem=local_filesystem, **kwargs)


def save(self: Algorithm, checkpoint_dir: Any = None) -> Any:
    """Tune would save elsewhere, and then copy the files into place one by one."""
    has_rllib_format = self.config.enable_rl_module_and_learner and (
        _get_original_class(type(self)).save_checkpoint is Algorithm.save_checkpoint
    )
    if not has_rllib_format or not (checkpoint_dir or self._storage):
        return _rllib_save(self, checkpoint_dir and str(resolve_path(checkpoint_dir)))
    metrics = dict(self._last_result or {})
    if checkpoint_dir:
        path, filesystem = split_filesystem(resolve_path(checkpoint_dir))
    else:
        self._storage._check_validation_file()
        self._storage._update_checkpoint_index(metrics)
        path, filesystem = self._storage.checkpoint_fs_path, self._storage.storage_filesystem
    self.save_to_path(path, filesystem=filesystem, use_msgpack=self.config._use_msgpack_checkpoints)
    return _TrainingResult(Checkpoint(path, filesystem), metrics)


def restore(self: Algorithm, checkpoint_path: Any) -> None:
    if not isinstance(checkpoint_path, _TrainingResult):
        checkpoint_path = Checkpoint(*split_filesystem(resolve_path(checkpoint_path)))
    _rllib_restore(self, checkpoint_path)


def from_checkpoint(cls: type[Algorithm], path: Any, filesystem: Any = None, **kwargs: Any) -> Any:
    checkpoint = resolve_path(path, filesystem)
    if not (checkpoint / "policies").is_dir() and not checkpoint.is_file():
        checkpoint = find_checkpoint(checkpoint)
    with download(checkpoint) as directory:
        if (directory / "policies").is_dir() or directory.is_file():  # RLlib's old API stack.
            return _rllib_from_checkpoint(cls, str(directory), **kwargs)
        saved_class, args, saved_kwargs = load_constructor(checkpoint)
        if not issubclass(saved_class, cls):
            raise InputError(
                f"{checkpoint} was saved by {saved_class.__name__}, not {cls.__name__}."
            )
        component = kwargs.pop("component", None)
        if "config" in kwargs:
            args = (kwargs.pop("config"), *args[1:])
        elif has_team_policies(checkpoint):
            args = (_freeze_mapping(args[0], checkpoint), *args[1:])
        for name in kwargs.keys() & {"policy_ids", "policy_mapping_fn", "policies_to_train"}:
            if kwargs.pop(name) is not None:
                raise InputError(f"only RLlib's old API stack reads from_checkpoint's {name!r}.")
        algorithm = saved_class(*args, **saved_kwargs | kwargs)
        try:
            algorithm.restore_from_path(directory, component=component)
        except BaseException:
            algorithm.stop()
            raise
    return algorithm


def load_constructor(checkpoint: StoragePath) -> tuple[type, tuple[Any, ...], dict[str, Any]]:
    """Unpickle a checkpoint's class and its arguments, the first of which is the config's state.

    RLlib only logs a failure to, and then builds an algorithm with no config.
    """
    with wrap_read_errors(checkpoint / CONSTRUCTOR_FILE) as file:
        try:
            constructor = pickle.loads(file.read_bytes())
        except (AttributeError, ImportError) as error:
            raise InputError(
                f"its config names code that cannot be imported ({format_exception(error)}). "
                "Restore that name, or build the algorithm yourself and call restore_from_path."
            ) from error
        args, kwargs = constructor["ctor_args_and_kwargs"]
        return _get_original_class(constructor["class"]), tuple(args), kwargs


def _get_original_class(cls: type) -> Any:
    return getattr(cls, "__ray_actor_class__", cls)


def _freeze_mapping(config_state: dict[str, Any], checkpoint: StoragePath) -> dict[str, Any]:
    """Version 0.1.0 accepted a random mapping, and saved one draw of it."""
    if config_state["policy_mapping_fn"] is own_policy:
        return config_state
    table = PolicyTable(read_policies(checkpoint).team.policy_of)
    return config_state | {"policy_mapping_fn": table}
