"""Experiment files: reading, checking and running them, and showing what came of it."""
