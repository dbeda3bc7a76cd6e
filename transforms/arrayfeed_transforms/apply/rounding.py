"""Finding the signals that float32 would round away: they vary too little for their size."""

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from arrayfeed.errors import UsageError, to_accept
from arrayfeed.schema import Samples, Values
from arrayfeed_transforms.apply.inverse import Inverse
from arrayfeed_transforms.apply.program import Program
from arrayfeed_transforms.recipe import Link, Recipe
from arrayfeed_transforms.steps.arithmetic import Arithmetic, Divide, Offset, Scale
from arrayfeed_transforms.steps.base import Step

Linear = tuple[float, float]
"""A factor, and an offset after it."""
_COARSEST = 1e-2
"""The largest rounding that does no harm, as a share of the spread."""
_NOISE = 2.0**-44
"""A spread below this share of the size is float64's own rounding."""
_VALUES_JUDGED, _MOST_CHANNELS = 2**15, 64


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
    """Whether its raw values need more than float32. `figures` are their statistics, if known."""
    if not _is_wider_than_float32(program.raw[feature].dtype):
        return False
    if figures.get("std") and _is_coarse(figures["mean"], figures["mean"] + figures["std"]):
        return True
    converting: list[Link] = []
    for link in program.recipe.chain(feature):  # A scaler may know each channel's spread.
        step = link.step
        if step.units == "none" or step.per_sample or not (step.is_pointwise or step.only_moves):
            return False
        if scaling := step.center_and_spread(program.saved.constants[link.id]):
            center, spread = map(np.ravel, scaling)
            with np.errstate(all="ignore"):
                ends = Inverse.of(program).undo(converting, np.stack([center, center + spread]))
            return _is_coarse(*ends)
        if step.units == "converted":
            converting.append(link)
    return False


def _is_coarse(center: Any, further: Any) -> bool:
    with np.errstate(all="ignore"):
        size, spread = np.abs(center), np.abs(further - center)
        gap = np.spacing(size.astype(np.float32))
        return bool(np.any((spread > _NOISE * size) & ~(gap <= _COARSEST * spread)))
