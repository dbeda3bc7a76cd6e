"""Checking that paired files agree on the axes that they share."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from arrayfeed.dataset.format.meaning import AxisMeaning
from arrayfeed.errors import Check, InputError, UsageError, to_accept
from arrayfeed.inputs.columns import Column
from arrayfeed.inputs.listed import KEPT, listed_from, values_of
from arrayfeed.inputs.meanings import (
    are_swapped,
    coordinate_of,
    in_brackets,
    is_longitude,
    kind_of,
    names_of,
)
from arrayfeed.schema import TEXT, Values
from arrayfeed.sources.base import Array, Axis, Description
from arrayfeed.sources.sparse import Dispenser
from arrayfeed.sources.units import UNCHANGED, TimeScale

_AT_ONCE = 2**16


@dataclass(frozen=True)
class _Side:
    input: int
    where: str
    axis: AxisMeaning
    labels: Array
    said: Description
    counts_samples: bool


class Pairs:
    """For one file set. Each axis is compared with the first of its name in another file."""

    def __init__(self, accept: Collection[Check]) -> None:
        self._accept = accept
        self._sides: dict[str, _Side] = {}
        self._compared: set[tuple[int, str]] = set()
        self._orders: dict[int, tuple[str, list[AxisMeaning]]] = {}

    def add(self, column: Column, array: Array, counting: Sequence[int], where: str) -> None:
        """`counting` are the array's sample axes."""
        axes: Sequence[Axis] = array.descriptions[0]().axes if array.descriptions else ()
        coordinates = list(map(coordinate_of, axes))
        pairs = zip(axes, coordinates, strict=True)
        meanings = [
            AxisMeaning(name=axis.name, kind=kind_of(axis, labels)) for axis, labels in pairs
        ]
        if not any(view.transpose for view in column.views.values()):
            inner = [axis for number, axis in enumerate(meanings) if number not in counting]
            self._check_order(column.input, where, inner)
        for number, name in enumerate(names_of(meanings)):
            if (
                name
                and (coordinate := coordinates[number])
                and (column.input, name) not in self._compared
            ):
                self._compared.add((column.input, name))
                side = _Side(column.input, where, meanings[number], *coordinate, number in counting)
                if (first := self._sides.setdefault(name, side)) is not side:
                    self._check_labels(first, side)

    def _check_order(self, input_: int, where: str, axes: list[AxisMeaning]) -> None:
        for other, (there, theirs) in self._orders.items() if "axes" not in self._accept else ():
            if other != input_ and are_swapped(_also_in(axes, theirs), _also_in(theirs, axes)):
                raise UsageError(
                    f"The samples of {where} have the axes {in_brackets(axes)}, and those of its "
                    f"partner {there} have {in_brackets(theirs)}. Give one of them `transpose`. "
                    f"{to_accept('axes')}"
                )
        if axes[1:]:
            self._orders.setdefault(input_, (where, axes))

    def _check_labels(self, first: _Side, second: _Side) -> None:
        difference = None
        with suppress(InputError):  # Labels that cannot be read say nothing.
            difference = "pairs" not in self._accept and _difference(first, second)
        if difference:
            raise UsageError(
                f"{first.where} is paired with {second.where}, but along their axis "
                f"{first.axis.name!r} {difference}. Save both for the same places, in the same "
                f"order. {to_accept('pairs')}"
            )


def _also_in(axes: list[AxisMeaning], others: list[AxisMeaning]) -> list[AxisMeaning]:
    names = names_of(others)
    return [axis for axis, name in zip(axes, names_of(axes), strict=True) if name in names]


def _difference(first: _Side, second: _Side) -> str | None:
    [length], sides = first.labels.shape, (first, second)
    if (first.labels.dtype == TEXT) != (second.labels.dtype == TEXT):
        return None
    if second.labels.shape != (length,):  # Another resolution, or only some of the levels.
        directions = {listed_from(values_of(side.labels, KEPT)).direction for side in sides}
        are_opposite = directions == {-1, 1} and first.axis.kind
        return "they run in opposite directions" if are_opposite else None
    if length == 1 and not first.axis.kind:  # One level may be predicted from another.
        return None
    if first.labels.dtype == TEXT and not (first.counts_samples or first.axis.kind):
        one, other = ({*listed_from(values_of(side.labels, KEPT)).first} for side in sides)
        if one.isdisjoint(other):  # The bands of an image, and those of its mask.
            return None
    scales = [TimeScale.of(side.said.units, side.said.calendar) for side in sides]
    conversion = scales[1].conversion(scales[0]) if scales[0] and scales[1] else UNCHANGED
    if conversion is None:
        return f"they count in {first.said.units!r} and {second.said.units!r}, or in two calendars"
    wraps = is_longitude(first.axis.kind, first.said)
    streams = [Dispenser(side.labels, 0, length) for side in sides]
    for start in range(0, length, _AT_ONCE):
        ours, theirs = (stream.take(min(_AT_ONCE, length - start)) for stream in streams)
        moved = (
            theirs
            if conversion == UNCHANGED
            else theirs * float(conversion[0]) + float(conversion[1])
        )
        for at in np.flatnonzero(_differ(ours, moved, wraps))[:1]:
            here, there = (
                f"{values[at]} {side.said.units}".strip()
                for values, side in zip((ours, theirs), sides, strict=True)
            )
            return f"place {start + at} is {here} in the first and {there} in the second"
    return None


def _differ(ours: Values, theirs: Values, wraps: bool) -> Values:
    """Numbers may differ by rounding: by a hundredth of their spacing, or else in float32's way."""
    if ours.dtype == object or "f" not in ours.dtype.kind + theirs.dtype.kind:
        return np.asarray(ours != theirs)
    distance = abs(ours.astype(np.float64) - theirs)
    distance = np.minimum(distance, abs(distance - 360)) if wraps else distance
    steps = abs(np.diff(np.sort(ours.astype(np.float64))))
    spacing = np.median(steps[steps > 0]) / 100 if (steps > 0).any() else None
    is_narrow = "float32" in (ours.dtype.name, theirs.dtype.name)
    return np.asarray(distance > (spacing or abs(ours) * (1e-6 if is_narrow else 1e-12) + 1e-9))
