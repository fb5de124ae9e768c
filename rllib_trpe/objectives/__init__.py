"""Entropy objectives and per-step credit, as pure functions of arrays."""
