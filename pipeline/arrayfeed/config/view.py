"""`take`, `transpose` and `shape`: from a sample as its file has it to the raw sample."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from arrayfeed.config.base import listed
from arrayfeed.config.feature import Feature, Take
from arrayfeed.errors import InputError
from arrayfeed.schema import Shape, Values, format_shape


@dataclass(frozen=True, slots=True)
class View:
    takes: tuple[Take, ...] = ()
    transpose: tuple[int, ...] | None = None
    shape: tuple[int, ...] | None = None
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

    def shape_of_any(self, shapes: Iterable[tuple[int, ...]]) -> Shape:
        """With None where the results differ."""
        lengths = zip(*map(self.shape_of, shapes), strict=True)
        return tuple(found[0] if len(set(found)) == 1 else None for found in lengths)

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
        return stack.reshape((len(stack), *shape), order=self.order or "C")


@dataclass(frozen=True, slots=True, kw_only=True)
class Excerpt:
    """A feature's view of a window, in a form that needs only the box that the feature holds."""

    start: tuple[int, ...]
    size: tuple[int, ...]
    of_places: View = View()
    """What is taken of each place."""
    view: View = View()
    """Applied to the box after that. It takes only along the window's axes."""

    @classmethod
    def of(cls, view: View, sizes: tuple[int, ...], place_axes: int) -> Self:
        axes, of_places = list(range(len(sizes) + place_axes)), list[Take]()
        kept: list[Sequence[int]] = [range(size) for size in sizes]
        for take in view.takes:
            at, selector = take.axis % len(axes), take.selector
            if (axis := axes[at]) >= len(sizes):
                before = sum(other < len(sizes) for other in axes)
                of_places.append(Take(axis=at - before, index=take.index))
            elif isinstance(selector, slice):
                kept[axis] = kept[axis][selector]
            else:
                kept[axis] = [kept[axis][place] for place in listed(selector)]
            if isinstance(selector, int):
                del axes[at]
        takes = []
        for axis, places in reversed(list(enumerate(kept))):
            if axis not in axes:
                takes.append(Take(axis=axis, index=0))
            elif not isinstance(places, range):
                low = min(places)
                takes.append(Take(axis=axis, index=tuple(place - low for place in places)))
            elif places.step != 1:
                takes.append(Take(axis=axis, index=f"::{places.step}"))
        return cls(
            start=tuple(map(min, kept)),
            size=tuple(max(places) - min(places) + 1 for places in kept),
            of_places=View(tuple(of_places)),
            view=replace(view, takes=tuple(takes)),
        )

    @property
    def lengths(self) -> tuple[int, ...]:
        """Of the window's axes that are left after the takes."""
        return View(self.view.takes).shape_of(self.size)

    def on_taken(self) -> Self:
        """For an array whose places have been taken from already."""
        return replace(self, of_places=View())

    def apply(self, boxes: Values) -> Values:
        """On boxes stacked along axis 0."""
        for take in self.of_places.takes:
            boxes = boxes[(*[slice(None)] * (1 + len(self.size) + take.axis), take.selector)]
        return self.view.apply(boxes)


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
