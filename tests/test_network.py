"""Ray stays on 127.0.0.1. Every other test also fails if the guard has refused anything."""

import os
import subprocess
import sys
from ipaddress import ip_address
from pathlib import Path

import psutil
import pytest
from ray._raylet import AuthenticationMode, get_authentication_mode

from tests.configs import trpe
from tests.network_guard.sitecustomize import guard

ELSEWHERE = (
    "192.0.2.1"  # Reserved for documentation. These tests hand it to the hook, and dial nothing.
)


@pytest.mark.parametrize(
    ("event", "arguments"),
    [
        ("socket.connect", (None, (ELSEWHERE, 80))),
        ("socket.sendto", (None, (ELSEWHERE, 53))),
        ("socket.getaddrinfo", (ELSEWHERE, 80, 0, 0, 0)),
    ],
)
def test_the_hook_refuses_and_records_another_address(monkeypatch, tmp_path, event, arguments):
    with monkeypatch.context() as patch:
        patch.setenv("NETWORK_GUARD_LOGS", str(tmp_path))
        guard("socket.connect", (None, ("127.0.0.1", 80)))
        guard("socket.connect", (None, "a/unix/socket"))
        with pytest.raises(ConnectionRefusedError):
            guard(event, arguments)
    (line,) = (tmp_path / "refused").read_text().splitlines()
    assert line.startswith(f"{event} {ELSEWHERE}")


def test_the_hook_is_live_in_a_new_process(tmp_path):
    code = f"import sys; sys.audit('socket.connect', None, ({ELSEWHERE!r}, 80))"
    env = os.environ | {"NETWORK_GUARD_LOGS": str(tmp_path)}
    run = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert "ConnectionRefusedError" in run.stderr


def test_every_process_is_guarded_and_every_socket_is_on_loopback(build):
    build(trpe().env_runners(num_env_runners=1)).train()
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    guarded = Path(os.environ["NETWORK_GUARD_LOGS"], "guarded").read_text()
    assert "default_worker.py" in guarded
    assert "dashboard/dashboard.py" not in guarded  # The process that asks for cloud metadata.

    # This also sees Ray's native code, which no audit hook does.
    sockets = [
        one for process in processes if process.is_running() for one in process.net_connections()
    ]
    hosts = {ip_address(end.ip) for one in sockets for end in (one.laddr, one.raddr) if end}
    assert {str(getattr(host, "ipv4_mapped", None) or host) for host in hosts} == {"127.0.0.1"}


@pytest.mark.parametrize(
    "job",
    [
        "rllib_trpe.TRPEConfig().environment('secret_room').build_algo()",
        "rllib_trpe.with_pretrained(ppo(), sys.argv[1]).build_algo()",
        "rllib_trpe.register(); ray.tune.Tuner('TRPE').fit()",
    ],
    ids=["trpe", "ppo", "tune"],
)
def test_whatever_needs_ray_first_starts_it_our_way(pretrained, job):
    # Both of stock Ray's ways out are replaced, so a failure here contacts nothing either.
    code = f"""
import os, sys, ray, ray.tune, rllib_trpe
from ray._private import services
from ray.rllib.algorithms.ppo import PPOConfig

def report(*args, **options):
    stubbed = not hasattr(services.start_api_server, "__code__")
    print(stubbed, services.get_node_ip_address(), len(os.environ.get("RAY_AUTH_TOKEN", "")))
    sys.exit()

ray.init, services.node_ip_address_from_perspective = report, lambda _: sys.exit("routed")
ppo = lambda: PPOConfig().environment("secret_room")
{job}
"""
    env = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    output = subprocess.check_output([sys.executable, "-c", code, pretrained], env=env, text=True)
    assert output.split() == ["True", "127.0.0.1", "64"]


def test_authentication_is_on_without_a_file_in_the_home_folder(ray_instance):
    assert get_authentication_mode() == AuthenticationMode.TOKEN
    assert not Path("~/.ray").expanduser().exists()
