"""Finding, validating and writing checkpoint directories. Nothing here imports Ray."""
