"""Handling Ctrl-C and a cluster scheduler's SIGTERM in the command, and not in Ray's processes."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# Tune ends a run on SIGUSR1 too, which Slurm can send ahead of a time limit.
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


def install_stop_handler(handler: Callable[[int, Any], Any]) -> None:
    if threading.current_thread() is threading.main_thread():
        for number in STOP_SIGNALS:
            signal.signal(number, handler)


@contextmanager
def restore_stop_handlers() -> Iterator[None]:
    """Put the present handlers back on exit. Ray and Tune install their own."""
    handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            for number, handler in handlers.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)


@contextmanager
def shield_children_from_sigterm() -> Iterator[None]:
    """Start processes with SIGTERM blocked, as Ray does for SIGINT.

    A scheduler signals every process of a job, and trials must outlive that to save.
    """
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        with restore_stop_handlers():
            yield
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})


def is_shielded() -> bool:
    return signal.SIGTERM in signal.pthread_sigmask(signal.SIG_BLOCK, ())


def ignore_sigterm() -> None:
    """In a shielded process: go on ignoring SIGTERM, but let a simulator that it starts get it."""
    signal.signal(signal.SIGTERM, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
