"""The network, its RLModule, and reading both from checkpoints."""
