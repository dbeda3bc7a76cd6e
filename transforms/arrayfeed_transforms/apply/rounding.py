"""Finding the signals that float32 would round away: they vary too little for their size."""

import math
from collections.abc import Collection, Iterable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from arrayfeed.errors import UsageError, to_accept
from arrayfeed.schema import FeatureType, Samples, Values
from arrayfeed_transforms.apply.arguments import a_sample
from arrayfeed_transforms.apply.inverse import Inverse
from arrayfeed_transforms.apply.program import Program
from arrayfeed_transforms.arrays.libraries import available, dtype_of, is_tracked, library, to_numpy
from arrayfeed_transforms.lazy import tf
from arrayfeed_transforms.recipe import Link, Recipe
from arrayfeed_transforms.steps.arithmetic import Arithmetic, Divide, Offset, Scale
from arrayfeed_transforms.steps.base import Step
from arrayfeed_transforms.steps.parts import Complex
from arrayfeed_transforms.steps.scaling import Scaler

Linear = tuple[float, float]
"""A factor, and an offset after it."""
_COARSEST = 1e-2
"""The largest rounding that does no harm, as a share of the spread."""
_NOISE = 2.0**-44
"""A spread below this share of the size is float64's own rounding."""
_VALUES_JUDGED, _MOST_CHANNELS = 2**15, 64
_LARGE_OFFSET = 10
"""In standard deviations."""
_SQUARABLE = 1e-15, 1e15
"""The sizes whose squares are well within float32's range."""
_NARROW = ("float32", "float16", "bfloat16", "complex64")
_ENOUGH_TO_TELL = 8
"""Fewer values may all fit float32 by chance."""


def _is_wider_than_float32(dtype: str) -> bool:
    return dtype in ("float64", "complex128", "int32", "uint32", "int64", "uint64")


def rounded_features(recipe: Recipe, names: Iterable[str]) -> dict[str, Linear]:
    """Those whose steps make float32 of wider values, with no more than a factor and an offset."""
    return {
        name: reduce(_after, feature.steps, (1.0, 0.0))
        for name in names
        if (feature := recipe.features[name]).steps
        and feature.dtype is None
        and _is_wider_than_float32(feature.raw.dtype)
        and recipe.result(name).dtype in ("float32", "complex64")
        and all(step.units == "same" or isinstance(step, Arithmetic) for step in feature.steps)
    }


def _after(before: Linear, step: Step) -> Linear:
    factor, offset = before
    match step:
        case Scale():
            return factor * step.factor, offset * step.factor
        case Divide():
            return factor / step.divisor, offset / step.divisor
        case Offset():
            return factor, offset + step.amount
    return before


def check_rounding(name: str, raw: Samples, factor: float = 1, offset: float = 0) -> None:
    """Judges a batch by its first samples."""
    if isinstance(raw, list):
        stacks = [np.asarray(sample)[np.newaxis] for sample in raw[:2]]
    else:
        stacks = [raw[: max(2, _VALUES_JUDGED * len(raw) // max(1, raw.size))]]
    for stack in (
        stack.real.astype(np.float64) * factor + offset for stack in stacks if stack.size
    ):
        for axis in range(stack.ndim):
            if lost := _lost_along(stack, axis):
                raise UsageError(
                    f"Feature {name!r} has values near {lost[0]:.6g} that differ by {lost[1]:.3g}, "
                    "and steps give float32, which would round that away. Bring it near 0 with "
                    "`offset` or `standardize`, or arrange it without steps, by `take`, "
                    f"`transpose` and `shape`. {to_accept('rounding')}"
                )


def _lost_along(stack: Values, axis: int) -> tuple[float, float] | None:
    """The size and spread of a line whose variation is lost, if a channel has such lines.

    A line that is nearly flat beside the others, as a boundary is, has no signal to lose.
    """
    with np.errstate(all="ignore"):
        high, low = np.fmax.reduce(stack, axis), np.fmin.reduce(stack, axis)
        errors = np.fmax.reduce(abs(stack.astype(np.float32) - stack), axis)
        sizes, spreads = np.maximum(high, -low), high - low
        varies = (spreads > _NOISE * sizes) & np.isfinite(errors)
    if not varies.any():
        return None
    typical = np.quantile(spreads[varies], 0.5, method="lower")
    lost = varies & (errors > _COARSEST * np.maximum(spreads, typical))
    if lost.sum() * _MOST_CHANNELS < varies.sum():
        return None
    return float(high[lost][0]), float(spreads[lost][0])


def is_too_fine(program: Program, feature: str, figures: Mapping[str, Any]) -> bool:
    """Whether its steps need more than float32. `figures` are its raw statistics, if known."""
    chain = program.recipe.chain(feature)
    if _squares_leave_range(chain, figures):
        return True
    if not _is_wider_than_float32(program.raw[feature].dtype):
        return False
    if figures.get("std") and _is_coarse(figures["mean"], figures["mean"] + figures["std"]):
        return True
    # How little a sample varies is not known. A large common offset, as of times, is the warning.
    has_offset = abs(figures.get("mean") or 0) > _LARGE_OFFSET * (figures.get("std") or np.inf)
    if has_offset and any(link.per_sample for link in chain):
        return True
    converting: list[Link] = []
    for link in chain:  # A scaler may know each channel's spread.
        step = link.step
        if step.units == "none" or link.per_sample or not (step.is_pointwise or step.only_moves):
            return False
        if isinstance(step, Scaler):
            center, spread = np.broadcast_arrays(
                *step.center_and_spread(program.constants[link.id])
            )
            ends = np.stack([center.ravel(), (center + spread).ravel()])
            with np.errstate(all="ignore"):
                return _is_coarse(*Inverse(program).undo(converting, ends))
        if step.units == "converted":
            converting.append(link)
    return False


def _squares_leave_range(chain: list[Link], figures: Mapping[str, Any]) -> bool:
    size, factor = math.hypot(figures.get("mean") or 0, figures.get("std") or 0), 1.0
    for step in (link.step for link in chain):
        if isinstance(step, Complex) and step.form == "power":
            return bool(size) and not _SQUARABLE[0] < abs(size * factor) < _SQUARABLE[1]
        if step.is_pointwise and step.units != "same" and not isinstance(step, Arithmetic):
            break
        factor, _ = _after((factor, 0), step)
    return False


def check_precision(
    too_fine: Collection[str],
    batches: Mapping[str, Any],
    raw: Mapping[str, FeatureType],
    remedy: str,
) -> None:
    """Refuses a batch whose library has no float64, and a `raw` one that has been rounded."""
    for name in (name for name in too_fine if name in batches):
        value = a_sample(batches[name])
        if available("float64", value) != "float64":
            enable = 'Give JAX 64 bits with `jax.config.update("jax_enable_x64", True)`.'
            raise too_fine_error(name, enable if library(value) == "jax" else "Run it on the CPU.")
        is_wide = name in raw and _is_wider_than_float32(raw[name].dtype)
        if is_wide and hasattr(value, "dtype") and _has_been_float32(value):
            raise too_fine_error(name, remedy)


def too_fine_error(name: str, remedy: str) -> UsageError:
    return UsageError(
        f"Feature {name!r} varies too little for its size to survive float32, or leaves its "
        f"range, and would be rounded to that. {remedy}"
    )


def _has_been_float32(value: Any) -> bool:
    """A Keras model casts what it is given to its Input's type, which hides an earlier rounding."""
    values = getattr(value, "flat_values", value)
    if library(values) == "tensorflow" and tf.is_symbolic_tensor(values):
        while values.op.type in ("Cast", "Identity") and dtype_of(values) not in _NARROW:
            values = values.op.inputs[0]
    elif dtype_of(values) == "float64" and library(values) != "numpy" and not is_tracked(values):
        numbers = to_numpy(values)
        with np.errstate(over="ignore"):
            is_rounded = (numbers.astype(np.float32) == numbers).all()
        return bool(is_rounded and numbers.size >= _ENOUGH_TO_TELL and numbers.any())
    return dtype_of(values) in _NARROW


def _is_coarse(center: Any, further: Any) -> bool:
    with np.errstate(all="ignore"):
        size, spread = np.abs(center), np.abs(further - center)
        gap = np.maximum(np.spacing(size.astype(np.float32)), np.finfo(np.float32).tiny)
        return bool(np.any((spread > _NOISE * size) & ~(gap <= _COARSEST * spread)))
