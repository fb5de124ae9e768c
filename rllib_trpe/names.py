"""Names for new files that leave earlier ones alone."""

import os
from itertools import count
from pathlib import Path


def free_name(path: Path, suffix: str = "") -> Path:
    """`path` plus `suffix`, or else the first of NAME_2, NAME_3 and so on that does not exist."""
    names = (f"{path.name}{f'_{number}' * (number > 1)}{suffix}" for number in count(1))
    return next(free for name in names if not os.path.lexists(free := path.with_name(name)))
