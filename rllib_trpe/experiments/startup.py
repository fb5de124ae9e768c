"""Starting Ray for the command, before RLlib and torch are loaded."""

import importlib
import logging
import warnings
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from unittest import mock

import ray
from ray._private.node import Node

from rllib_trpe.cluster import start_ray
from rllib_trpe.errors import InputError
from rllib_trpe.experiments.signals import shield_children_from_sigterm

TRIAL_ENV_VARS = {"RAY_CHDIR_TO_TRIAL_DIR": "0"}
"""A relative path in a trial's settings then means what it does to the command."""
# What Tune asks of a trial's process. Importing Tune to find out would take a second.
_LIKE_A_TRIAL = {"env_vars": {"PL_DISABLE_FORK": "1", **TRIAL_ENV_VARS}}
_PRELOAD = "rllib_trpe.experiments.preload"


def silence_ray() -> None:
    warnings.filterwarnings("ignore", module="ray|gymnasium|optuna|pettingzoo")
    logging.disable(logging.ERROR)  # Ray sets its loggers' levels again and again.


def disable_monitors() -> AbstractContextManager[Any]:
    """Start Ray without the two processes that only feed its own output, a CPU second each."""
    return mock.patch.multiple(Node, start_monitor=mock.DEFAULT, start_log_monitor=mock.DEFAULT)


def start_for_trials(options: Mapping[str, Any], verbosity: int) -> None:
    """Start Ray, and let the first trials' processes do their imports while this one does."""
    options = dict(options)
    if not verbosity:
        silence_ray()
        options |= {"log_to_driver": False, "logging_level": logging.CRITICAL}
    if is_private := options["address"] == "local":
        options["_system_config"] = {
            # Tune cannot use the processes that Ray starts ahead: it asks for other variables.
            "enable_worker_prestart": False,
            "prestart_worker_first_driver": False,
            # The first optimiser loads the second.
            "preload_python_modules": [_PRELOAD, "torch._dynamo"],
        }
    try:
        is_watched = verbosity or options.get("dashboard")
        with shield_children_from_sigterm(), nullcontext() if is_watched else disable_monitors():
            start_ray(**options)
    except InputError:
        raise
    except Exception as error:  # Ray reports a bad option or address as many types, plain ones too.
        raise InputError(f"Ray did not start: {error}") from error
    if is_private:
        # Ray would send its shielded processes SIGTERM, and wait a second for each.
        node = ray._private.worker._global_node
        kill_all = node.kill_all_processes
        node.kill_all_processes = lambda **kwargs: kill_all(**kwargs | {"allow_graceful": False})
        ray.remote(num_cpus=0, runtime_env=_LIKE_A_TRIAL)(lambda: None).remote()
    importlib.import_module(_PRELOAD)
