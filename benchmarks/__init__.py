"""Run one with `python -m benchmarks.NAME`. Each exits non-zero if it misses a target."""

import os

os.environ["OMP_NUM_THREADS"] = "1"  # As in a trial under Ray. NumPy reads it when it is imported.
