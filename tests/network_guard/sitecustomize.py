"""Refuses and records every attempt to reach an address other than 127.0.0.1.

With this folder on PYTHONPATH, every Python process loads it at start-up, Ray's included.
"""

import gc
import os
import sys
from pathlib import Path

LOCAL = (None, "", "127.0.0.1", "localhost")
# The place of the address among each audit event's arguments.
DIALS = {"socket.connect": 1, "socket.sendto": 1, "socket.sendmsg": 1}
LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")


def record(kind, text):
    with Path(os.environ["NETWORK_GUARD_LOGS"], kind).open("a") as log:
        print(text.replace("\n", " "), file=log)


def guard(event, arguments):
    if event in LOOKUPS:
        host = arguments[0]
    elif event in DIALS and isinstance(arguments[DIALS[event]], tuple):  # Text is a Unix socket.
        host = arguments[DIALS[event]][0]
    else:
        return
    if host not in LOCAL:
        record("refused", f"{event} {host} by {' '.join(sys.orig_argv)}")
        raise ConnectionRefusedError(f"the tests allow no contact with {host}")


if __name__ == "sitecustomize":
    gc.set_threshold(100_000)  # Each process imports torch, which is a fifth quicker so.
    sys.addaudithook(guard)
    record("guarded", " ".join(sys.orig_argv))
