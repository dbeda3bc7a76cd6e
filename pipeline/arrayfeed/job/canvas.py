"""Putting windows back where they lie in their recording."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from arrayfeed.config.base import listed
from arrayfeed.config.feature import Feature
from arrayfeed.config.view import Excerpt, View
from arrayfeed.config.window import Window
from arrayfeed.schema import Shape, Values


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """Which places of a window a feature's raw sample stands for, and how its axes lie."""

    places: tuple[Values, ...]
    """On each of the window's axes."""
    view: View = field(default_factory=View)
    place_shape: Shape | None = None
    """Of what is taken of one place, before `transpose` and `shape`."""
    dropped: tuple[int, ...] = ()
    """The window's axes that the sample lacks."""
    file_order: tuple[int, ...] = ()
    """Where the input file has each axis of the result, which starts with the window's."""

    @classmethod
    def of_label(cls, window: Window | None) -> Self:
        """One value for a window stands at its event, or at its centre."""
        sizes = window.sizes if window else (1,)
        at = (
            [-shift for shift in window.shifts] if window and window.at else [n // 2 for n in sizes]
        )
        return cls(places=tuple(np.array([n]) for n in at), dropped=tuple(range(len(sizes))))

    @classmethod
    def of(cls, feature: Feature, window: Window, axes: object, place: Shape) -> Self:
        """For a windowed feature with these sample `axes`, whose places have this shape."""
        excerpt = Excerpt.of(View.of(feature), window.sizes, len(place))
        places = [
            start + np.arange(n) for start, n in zip(excerpt.start, excerpt.size, strict=True)
        ]
        for take in excerpt.view.takes:
            places[take.axis] = np.atleast_1d(places[take.axis][take.selector])
        counting = listed(axes)
        total = len(counting) + len(place)
        counting = [axis % (total - isinstance(feature.path, tuple)) for axis in counting]
        inner, shape = [axis for axis in range(total) if axis not in counting], list(place)
        for take in excerpt.of_places.takes:
            if isinstance(take.index, int):
                del inner[take.axis], shape[take.axis]
            elif (length := shape[take.axis]) is not None:
                shape[take.axis] = len(np.arange(length)[take.selector])
        return cls(
            places=tuple(places),
            view=replace(excerpt.view, takes=()),
            place_shape=tuple(shape),
            dropped=tuple(take.axis for take in excerpt.view.takes if isinstance(take.index, int)),
            file_order=(*counting[-window.rank :], *inner),
        )

    def holds_the_same(self, other: "Footprint") -> bool:
        return all(map(np.array_equal, self.places, other.places))

    def as_boxes(self, rows: Values, axes: int) -> Values:
        """Raw samples of so many `axes`, with the window's first. Any more stay last."""
        more, view = rows.shape[1 + axes :], self.view
        lengths = [len(on) for axis, on in enumerate(self.places) if axis not in self.dropped]
        before = [*lengths, *(self.place_shape or ())]
        order = [axis % len(before) for axis in view.transpose or range(len(before))]
        if view.shape is not None:
            shape = (before[axis] or -1 for axis in order)
            rows = np.reshape(rows, (len(rows), *shape, *more), order=view.order or "C")
        rows = np.moveaxis(rows, range(1, 1 + len(order)), [1 + axis for axis in order])
        return np.expand_dims(rows, tuple(1 + axis for axis in sorted(self.dropped)))

    def as_in_file(self, whole: Values) -> Values:
        order = np.argsort(self.file_order).tolist()
        return whole.transpose(*order, *range(len(order), whole.ndim))


class Canvas:
    """A recording's answers so far. Numbers are averaged, and classes go by the majority."""

    def __init__(self, footprint: Footprint, lengths: Values, *, votes: bool) -> None:
        self._places, self._lengths, self._votes = footprint.places, lengths, votes
        self._values: Values | None = None
        self._counts = np.zeros(lengths, np.int32)

    def add(self, boxes: Values, starts: Values) -> None:
        rank = len(self._places)
        if self._values is None:
            dtype = boxes.dtype if self._votes else np.result_type(boxes.dtype, np.float64)
            self._values = np.zeros((*self._lengths, *boxes.shape[1 + rank :]), dtype)
            self._leads = np.zeros(self._values.shape if self._votes else 0, np.int32)
        if all(len(on) == 1 for on in self._places):
            places = starts + np.concatenate(self._places)
            inside = ((places >= 0) & (places < self._lengths)).all(axis=1)
            self._merge(tuple(places[inside].T), boxes[inside][(slice(None), *[0] * rank)])
            return
        for box, start in zip(boxes, starts.tolist(), strict=True):
            places = [on + at for on, at in zip(self._places, start, strict=True)]
            pairs = zip(places, self._lengths, strict=True)
            inside = [np.flatnonzero((on >= 0) & (on < length)) for on, length in pairs]
            self._merge(_index(list(map(np.take, places, inside))), box[_index(inside)])

    def _merge(self, where: tuple[Any, ...], new: Values) -> None:
        assert self._values is not None
        old, counts = self._values[where], self._counts[where] + 1
        self._counts[where] = counts
        if self._votes:  # Boyer and Moore's vote, which needs no count for each class.
            leads = self._leads[where]
            self._values[where] = old = np.where(leads == 0, new, old)
            self._leads[where] = leads + np.where(old == new, 1, -1)
            return
        counts = counts.reshape(*counts.shape, *[1] * (old.ndim - counts.ndim))
        with np.errstate(all="ignore"):  # A running mean of equal values stays exact.
            mean = old + (new - old) / counts
            self._values[where] = np.where(np.isinf(old), old + new, mean)

    def result(self, finish: Callable[[Values], Values]) -> Values:
        """`finish` turns the answers at some places into their values. The rest are NaN."""
        assert self._values is not None
        if (reached := self._counts > 0).all():
            return finish(self._values)
        found = finish(self._values[reached])
        wide = np.float64 if found.dtype.kind in "biu" else found.dtype
        whole = np.full((*self._lengths, *found.shape[1:]), np.nan, wide)
        whole[reached] = found
        return whole


def _index(places: list[Values]) -> tuple[Any, ...]:
    """Slices where they will do, which are many times faster."""
    if all(len(on) and (np.diff(on) == 1).all() for on in places):
        return tuple(slice(on[0], on[-1] + 1) for on in places)
    return np.ix_(*places)
