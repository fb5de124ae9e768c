"""Importing this loads all that training needs, in the command's process and in each trial's.

What the libraries allocate lives as long as the process. Keeping the garbage collector away from
it saves a second now, a pause at every full collection, and another second at the exit.
"""

import gc
import importlib

from ray._private import utils

from rllib_trpe.experiments.signals import ignore_sigterm, is_shielded

if is_shielded():  # A worker, which is about to install a handler that exits.
    utils.set_sigterm_handler = lambda handler: ignore_sigterm()

gc.disable()
try:
    importlib.import_module("rllib_trpe.algorithms.registry")
finally:
    gc.freeze()
    gc.enable()
