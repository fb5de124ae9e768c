"""Holding a quantity at or above a target by adjusting the weight of a bonus for it."""

from dataclasses import dataclass

_PROPORTIONAL_GAIN = 0.7
_INTEGRAL_GAIN = 0.028
_LARGEST = 10.0


@dataclass
class Floor:
    """A Lagrange multiplier under PI control, which overshoots less than plain dual ascent."""

    integral: float = 0.0

    def multiplier(self, shortfall: float) -> float:
        """The bonus's weight for this update, given how far the quantity is below its target."""
        self.integral = min(max(self.integral + _INTEGRAL_GAIN * shortfall, 0.0), _LARGEST)
        return max(self.integral + _PROPORTIONAL_GAIN * shortfall, 0.0)
