"""Starting Ray so that it talks to this machine alone."""

import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from unittest import mock

import ray
from ray._private import ray_constants, services

from rllib_trpe.errors import InputError


def start_ray(address: str | None = None, *, dashboard: bool = False, **options: Any) -> None:
    """Start a private Ray instance on 127.0.0.1, unless Ray is running already.

    Args:
        address: A cluster to join instead. By default the variable RAY_ADDRESS, if it is set.
        dashboard: Also serve Ray's dashboard. Its process asks the cloud providers' metadata
            addresses where it runs.
        options: Further arguments of `ray.init`, such as `num_cpus`.
    """
    if ray.is_initialized():
        return
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    if address.startswith("ray://"):
        raise InputError(
            f"the Ray address {address!r} is for Ray Client, which this package does not support. "
            "Run the command on the cluster, for example with `ray job submit`."
        )
    if address == "local" or _is_loopback(address):
        _stay_on_loopback()
    if address != "local":
        ray.init(address, **options)
    elif dashboard:
        ray.init("local", include_dashboard=True, **options)
    else:
        with private_start():
            ray.init("local", include_dashboard=False, **options)


@contextmanager
def private_start() -> Iterator[None]:
    """Any Ray node that is started inside contacts nothing but 127.0.0.1."""
    _stay_on_loopback()
    # A token of its own keeps authentication on without a file in the home folder.
    if "RAY_AUTH_TOKEN_PATH" not in os.environ:
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    # No option keeps the API server from starting, and it always asks the metadata addresses.
    with mock.patch.object(services, "start_api_server", return_value=(None, None)):
        yield


def _stay_on_loopback() -> None:
    # Otherwise Ray listens on the machine's outward address, found by routing to a public one.
    # This process read the variable when it imported Ray; the ones that it starts will read it.
    os.environ[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR] = "0"
    ray_constants.ENABLE_RAY_CLUSTER = False
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"


def _is_loopback(address: str) -> bool:
    return address.rpartition(":")[0] in ("127.0.0.1", "localhost")


def fixed_resources(free: bool = False) -> dict[str, float] | None:
    """What a private instance has, or has `free`. None for a cluster, which may still grow."""
    node = ray._private.worker._global_node
    if node is None or not node.head:
        return None
    return {"CPU": 0.0} | (ray.available_resources() if free else ray.cluster_resources())


def require_resources(needed: Mapping[str, float]) -> None:
    """Refuse a job that a private instance could never place: Ray would wait for ever."""
    if (available := fixed_resources()) is None:
        return
    for name, amount in needed.items():
        if amount > available.get(name, 0):
            raise InputError(
                f"this run needs {amount:g} of the resource {name}, and Ray has "
                f"{available.get(name, 0):g}. Ask for fewer env runners or GPUs, or give Ray more."
            )
