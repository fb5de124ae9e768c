"""Arithmetic on a GPU that is as exact as the CPU's."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def exact_on(device: torch.device) -> Iterator[None]:
    """Inside, the same input gives the same bits, and an LSTM computes in full float32.

    By default a GPU adds in any order, so a resumed run would drift from an unbroken one, and
    cuDNN rounds to 10 bits, which drowns the differences that `slope_by_differences` takes.
    """
    if device.type != "cuda":
        yield
        return
    was_on = torch.are_deterministic_algorithms_enabled()
    only_warned = torch.is_deterministic_algorithms_warn_only_enabled()
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            yield
    finally:
        torch.use_deterministic_algorithms(was_on, warn_only=only_warned)
