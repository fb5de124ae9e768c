"""Optimisation steps that know nothing of RLlib."""
