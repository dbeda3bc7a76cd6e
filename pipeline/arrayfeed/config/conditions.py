"""`where`: which raw values satisfy a condition."""

import operator
import sys
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from arrayfeed.config.model import Condition
from arrayfeed.config.spelling import Named, as_written
from arrayfeed.schema import Values


def _within(values: Values, bound: float, beyond: Callable[[Any, Any], Any]) -> Any:
    """Which values equal a bound, or are on the side of it that `beyond` tests for."""
    exact = Fraction(str(bound))
    if values.dtype.kind != "f":  # NumPy compares with a Python int of any size exactly.
        values, nearest = values.astype(np.uint8) if values.dtype == bool else values, round(exact)
        return beyond(values, nearest) | (values == nearest) & (not beyond(exact, nearest))
    with np.errstate(over="ignore"):
        rounded = values.dtype.type(max(-sys.float_info.max, min(bound, sys.float_info.max)))
    # A decimal means the nearest value of the data's type, so `min: 0.1` keeps a float32 0.1.
    means_rounded = as_written(rounded) == bound or (
        exact.denominator > 1 and 0 < abs(rounded) < np.inf
    )
    return beyond(values, rounded) | (values == rounded) & (
        means_rounded or not beyond(bound, rounded.item())
    )


def satisfies(values: Values, condition: Condition) -> tuple[Values, set[object]]:
    """Which samples do, and which of the listed values occur."""
    keep, met = np.ones(len(values), bool), set()
    if condition.min is not None:
        keep &= _within(values, condition.min, operator.gt)
    if condition.max is not None:
        keep &= _within(values, condition.max, operator.lt)
    if condition.in_:
        distinct, inverse = np.unique(values, return_inverse=True)
        named = Named(condition.in_)
        meant = [named.meaning(value) for value in distinct]
        keep &= np.array(list(map(bool, meant)))[inverse]
        met = {value for some in meant for value in some}
    return keep, met
