"""Sums of values and of their squares that add up without rounding, and so alike in any order.

Both the fitted constants and a dataset's statistics are merged in this form.
"""

import math
from dataclasses import dataclass

_UNIT_BITS = 1200
"""Every float64 is a whole multiple of 2**-1074. Values that were scaled up have some bits more."""


@dataclass(frozen=True, slots=True)
class ExactSums:
    count: int = 0
    total: int = 0
    """In units of 2**-_UNIT_BITS."""
    squares: int = 0
    """In squares of that unit."""

    @classmethod
    def about(
        cls, count: float, center: float, first: float, second: float, exponent: int = 0
    ) -> "ExactSums":
        """From the sums of deviations from a center, and of their squares, over 2**exponent."""
        bits, count = _UNIT_BITS + exponent, int(count)
        middle, offset = _times_power_of_2(center, bits), _times_power_of_2(first, bits)
        total = count * middle + offset
        return cls(count, total, _times_power_of_2(second, 2 * bits) + middle * (offset + total))

    def __add__(self, other: "ExactSums") -> "ExactSums":
        return ExactSums(
            self.count + other.count, self.total + other.total, self.squares + other.squares
        )

    @property
    def mean(self) -> float:
        return self.total / (max(self.count, 1) << _UNIT_BITS)

    @property
    def std(self) -> float:
        root = math.isqrt(max(self.count * self.squares - self.total**2, 0))
        return root / (max(self.count, 1) << _UNIT_BITS)


def _times_power_of_2(value: float, exponent: int) -> int:
    numerator, denominator = float(value).as_integer_ratio()
    return (numerator << exponent) // denominator
