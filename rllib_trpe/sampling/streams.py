"""Random streams that derive from the seed, and never overlap between seeds or purposes."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

import numpy as np


class Purpose(IntEnum):
    TRAINING = 0
    EVALUATION = 1
    GLOBALS = 2


def stream(seed: int | None, purpose: Purpose, epoch: int, runner: int) -> np.random.Generator:
    """The generator for one batch of one runner. A resumed run needs no state to find it again."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, epoch, runner)))


def seed_globals(seed: int | None, evaluation: bool, runner: int) -> None:
    """Seed the global generators that a user's environment may draw on.

    RLlib seeds them with `seed + runner`, which the next seed's runners repeat.
    """
    python, numpy = stream(seed, Purpose.GLOBALS, evaluation, runner).integers(2**32, size=(2, 4))
    random.seed(python.tobytes())
    np.random.seed(numpy)  # noqa: NPY002


def get_global_rng_state() -> tuple[Any, Any]:
    """Return the state of Python's and NumPy's global generators, in a form that `==` compares."""
    name, keys, *position = np.random.get_state()  # noqa: NPY002
    return random.getstate(), (name, np.asarray(keys).tolist(), *position)


@contextmanager
def fork_global_rng() -> Iterator[None]:
    """Undo, on exit, whatever the block does to Python's and NumPy's global generators."""
    python_state, numpy_state = get_global_rng_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
