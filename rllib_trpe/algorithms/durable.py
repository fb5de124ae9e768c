"""What the checkpoints of this package's algorithms have beyond those of `patches`."""

import time
from pathlib import Path
from typing import Any, ClassVar

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.core import COMPONENT_LEARNER_GROUP
from ray.tune.result import SHOULD_CHECKPOINT

from rllib_trpe.checkpoints.format import FORMAT_VERSION, METADATA_KEY, MODULES_DIRECTORY
from rllib_trpe.errors import make_unknown_name_error

CHECKPOINT_INTERVAL_S = 30


class DurableAlgorithm(Algorithm):
    name: ClassVar[str]

    def setup(self, config: Any) -> None:
        self._last_checkpoint = time.monotonic()
        super().setup(config)

    def step(self) -> dict[str, Any]:
        result = super().step()
        # Tune saves when this is set, which bounds what a kill can cost.
        is_due = time.monotonic() - self._last_checkpoint > CHECKPOINT_INTERVAL_S
        return result | {SHOULD_CHECKPOINT: is_due}

    def save_extras(self, checkpoint: Path) -> None:
        """Add files to a checkpoint before it appears."""
        self._last_checkpoint = time.monotonic()

    def get_checkpointable_components(self) -> list[tuple[str, Any]]:
        # Runners hold nothing that the learner does not.
        return [(COMPONENT_LEARNER_GROUP, self.learner_group)]

    def get_metadata(self) -> dict[str, Any]:
        ours = {"algorithm": self.name, "format_version": FORMAT_VERSION}
        return {**super().get_metadata(), METADATA_KEY: ours}

    def restore_from_path(self, path: Any, **kwargs: Any) -> None:
        if (component := kwargs.get("component")) is not None:
            modules = MODULES_DIRECTORY.as_posix()
            components = ["learner_group", "learner_group/learner", modules]
            components += [f"{modules}/{policy}" for policy in self.config.policies]
            if component not in components:
                raise make_unknown_name_error("component", component, components)
        super().restore_from_path(path, **kwargs)
