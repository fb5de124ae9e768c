"""Running the installed command, and stopping it as terminals and cluster schedulers do."""

import re
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


def wait_until(condition, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


def signal_process_tree(process, number):
    for member in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            member.send_signal(number)


@contextmanager
def start_cli(*arguments):
    """Yield the running command, in a session of its own, and kill what is left of it on exit."""
    process = psutil.Popen(
        [Path(sys.executable).with_name("rllib"), *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    try:
        yield process
    finally:
        if process.poll() is None:
            signal_process_tree(process, 9)
        process.communicate()


def find_printed(output, label):
    """Return what follows `label` on the lines of the command's summary."""
    return re.findall(rf"^{label}: +(.*)$", output, re.MULTILINE)
