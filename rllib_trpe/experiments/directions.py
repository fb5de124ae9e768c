"""Whether a result rises or falls as training goes on, and so when it has reached a limit."""

import re
from collections.abc import Mapping
from numbers import Real
from typing import Any, Literal

type Mode = Literal["max", "min"]

# Every other result rises, as Tune assumes of all.
_FALLING = re.compile(
    r"""(evaluation/)?(
        nash_gap | (average_)?exploitability/.* | policy_entropy
        | learners/.*/(
            policy_entropy | entropy | kl | critic_error | coverage_weight | rate | undone_steps
            | backtracks | \w*loss\w* | td_error\w*
        )
    )""",
    re.VERBOSE,
)


def get_mode(key: str) -> Mode:
    """Return which end of the result `key` training moves towards."""
    return "min" if _FALLING.fullmatch(key) else "max"


def split_mode_prefix(text: str) -> tuple[str, Mode | None]:
    """Split `min-KEY` or `max-KEY` into the key and the mode. A bare key has none."""
    if text.startswith("min-"):
        return text.removeprefix("min-"), "min"
    return text.removeprefix("max-"), "max" if text.startswith("max-") else None


def is_limit_reached(limits: Mapping[str, float], flat_result: Mapping[str, Any]) -> bool:
    """Whether any result has risen or fallen to its limit. `min-KEY` must fall."""
    for text, limit in limits.items():
        key, mode = split_mode_prefix(text)
        sign = 1 if (mode or get_mode(key)) == "max" else -1
        if isinstance(value := flat_result.get(key), Real) and sign * float(value) >= sign * limit:
            return True
    return False
