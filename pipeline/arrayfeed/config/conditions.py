"""`where`: which raw values satisfy a condition."""

import operator
import sys
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from arrayfeed.config.model import Condition
from arrayfeed.config.spelling import Named, as_written
from arrayfeed.errors import UsageError
from arrayfeed.schema import FeatureType, Samples, Values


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


def misfit(condition: Condition, kind: FeatureType) -> str | None:
    """Why it cannot judge samples of this type, if so."""
    if kind.is_text and (condition.of, condition.min, condition.max) != (None, None, None):
        return (
            "is text and has no `min`, `max` or `of`. Use `in` or, for numbers in file names, "
            "give the feature a numeric `dtype`"
        )
    if not condition.of and (kind.is_complex or not kind.is_scalar):
        return (
            f"is {kind}, and a condition needs one real number or string per sample. Judge it by "
            "a figure, as in `{of: mean, min: 0.01}`, or add a feature that picks one value with "
            "`take`"
        )
    return None


def check_condition(name: str, condition: Condition, kind: FeatureType) -> None:
    if problem := misfit(condition, kind):
        raise UsageError(f"`where` names {name!r}, which {problem}.")


def _figures(samples: Samples, of: str) -> Values:
    """One for each sample. It is NaN for a sample that has no value to go by."""
    if isinstance(samples, list):
        return np.array([_figures(sample[np.newaxis], of)[0] for sample in samples])
    if not samples.size:
        return np.full(len(samples), np.nan)
    rows = samples.reshape(len(samples), -1)
    rows = abs(rows) if rows.dtype.kind == "c" else rows
    figures: Values
    if of == "missing_share":
        figures = (~np.isfinite(rows)).mean(axis=1)
    elif of == "mean":
        known = rows == rows
        figures = rows.sum(axis=1, dtype=np.float64, where=known) / known.sum(axis=1)
        figures = figures.astype(rows.dtype) if rows.dtype.kind == "f" else figures
    elif of == "range":  # In floats, since it may not fit the integers that it is of.
        wide = rows.dtype if rows.dtype in (np.float32, np.float64) else np.float64
        figures = np.subtract(_figures(rows, "max"), _figures(rows, "min"), dtype=wide)
    else:
        figures = (np.fmin if of == "min" else np.fmax).reduce(rows, axis=1)
    return figures


def satisfies(samples: Samples, condition: Condition) -> tuple[Values, set[object]]:
    """Which samples do, and which of the listed values occur."""
    with np.errstate(all="ignore"):
        values = _figures(samples, condition.of) if condition.of else np.reshape(samples, -1)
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
