"""`take`, `transpose` and `shape`: from a sample as its file has it to the raw sample."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from arrayfeed.config.feature import Feature, Take
from arrayfeed.errors import InputError
from arrayfeed.schema import Values, format_shape


@dataclass(frozen=True, slots=True)
class View:
    takes: tuple[Take, ...]
    transpose: tuple[int, ...] | None
    shape: tuple[int, ...] | None
    order: Literal["F", "C"] | None = None

    @classmethod
    def of(cls, feature: Feature) -> Self:
        return cls(feature.take, feature.transpose, feature.shape, feature.order)

    def shape_of(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The raw shape of a sample of `shape`, or an InputError that says what does not fit."""
        for take in self.takes:
            shape = _taken(shape, take)
        if self.transpose is not None:
            shape = _transposed(shape, self.transpose)
        return shape if self.shape is None else _reshaped(shape, self.shape)

    def needs_order(self, shape: tuple[int, ...]) -> bool:
        """Whether `order` is left open, and would decide where the values of such a sample go."""
        if self.shape is None or self.order:
            return False
        shapes = replace(self, shape=None).shape_of(shape), self.shape_of(shape)
        before, after = ([n for n in shape if n != 1] for shape in shapes)
        return before != after and 0 not in before

    def apply(self, stack: Values) -> Values:
        """On samples stacked along axis 0. Copies only where NumPy must."""
        shape = self.shape_of(stack.shape[1:])
        for take in self.takes:
            before = (slice(None),) * (1 + take.axis % (stack.ndim - 1))
            stack = stack[(*before, take.selector)]
        if self.transpose:
            stack = stack.transpose(0, *(1 + axis % (stack.ndim - 1) for axis in self.transpose))
        return np.reshape(stack, (len(stack), *shape), order=self.order or "C")


def _taken(shape: tuple[int, ...], take: Take) -> tuple[int, ...]:
    if not -len(shape) <= take.axis < len(shape):
        raise InputError(
            f"`take` asks for axis {take.axis} of a sample of shape {format_shape(shape)}. "
            "Its axes count from 0, without the sample axis."
        )
    axis, selector = take.axis % len(shape), take.selector
    length = shape[axis]
    if isinstance(selector, slice):
        kept = [len(range(length)[selector])]
        fits = kept != [0] or not length
    else:
        places = [selector] if isinstance(selector, int) else selector
        kept = [] if isinstance(selector, int) else [len(places)]
        fits = all(-length <= place < length for place in places)
    if not fits:
        raise InputError(
            f"`take` index {take.index!r} is outside axis {take.axis} of a sample of shape "
            f"{format_shape(shape)}. Indexes count from 0."
        )
    return (*shape[:axis], *kept, *shape[axis + 1 :])


def _transposed(shape: tuple[int, ...], order: tuple[int, ...]) -> tuple[int, ...]:
    axes = [axis + len(shape) if axis < 0 else axis for axis in order]
    if sorted(axes) != list(range(len(shape))):
        raise InputError(
            f"`transpose: {list(order)}` must name each axis of a sample of shape "
            f"{format_shape(shape)} once, counting from 0."
        )
    return tuple(shape[axis] for axis in axes)


def _reshaped(shape: tuple[int, ...], wanted: tuple[int, ...]) -> tuple[int, ...]:
    size, fixed = math.prod(shape), math.prod(n for n in wanted if n != -1)
    result = tuple(size // max(fixed, 1) if n == -1 else n for n in wanted)
    if math.prod(result) != size:
        raise InputError(
            f"a sample of shape {format_shape(shape)} has {size:,} values, which do not fit "
            f"`shape: {list(wanted)}`. Correct `shape`, or `sample_axis` if that is no sample."
        )
    return result
