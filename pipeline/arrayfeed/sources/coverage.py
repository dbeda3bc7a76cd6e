"""Which values of an array were ever written. The others read as its format's fill value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from arrayfeed.schema import Values
from arrayfeed.sources.faults import ArrayOrigin

MAX_CELLS = 2**27


@dataclass(frozen=True)
class Coverage:
    """A grid of cells over the array, such as its chunks."""

    origin: ArrayOrigin
    edges: tuple[Values, ...]
    """For each axis, where each cell starts, and then the axis's length."""
    written: Values
    """A bool for each cell."""
    fill: Any
    """A number or a text, or None where it has no plain form."""
    omits_fill: bool = False
    """Its format also leaves out the cells that were written with nothing but the fill value."""

    @classmethod
    def of_chunks(
        cls, origin: ArrayOrigin, shape: Sequence[int], chunk: Sequence[int], fill: Any
    ) -> Self:
        """With no chunk written yet."""
        sizes = [max(1, size) for size in chunk]
        _check_count(origin, [-(-length // n) for length, n in zip(shape, sizes, strict=True)])
        edges = [np.r_[0:length:n, length] for length, n in zip(shape, sizes, strict=True)]
        return cls.between(origin, edges, fill)

    @classmethod
    def between(cls, origin: ArrayOrigin, edges: Sequence[Values], fill: Any) -> Self:
        _check_count(origin, counts := [len(along) - 1 for along in edges])
        fill = fill.item() if isinstance(fill, np.generic | np.ndarray) and fill.size == 1 else fill
        fill = fill.decode(errors="replace") if isinstance(fill, bytes) else fill
        plain = fill if isinstance(fill, int | float | str) else None
        return cls(origin, tuple(edges), np.zeros(counts, bool), plain)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(int(along[-1]) for along in self.edges)

    @property
    def is_blank(self) -> bool:
        """Nothing of the array was written."""
        return not self.written.any()

    def if_partial(self) -> tuple[Self, ...]:
        """As `Array.coverages` gives it. Omitted NaN is ordinary, as for land in a map of seas."""
        return () if self.written.all() or (self.omits_fill and self.fill != self.fill) else (self,)

    def with_inner(self, shape: Sequence[int]) -> Self:
        """For a field of the records, which has these axes of its own."""
        edges = (*self.edges, *(np.array([0, length]) for length in shape))
        return replace(self, edges=edges, written=self.written[(..., *[None] * len(shape))])

    def along(self, axes: Sequence[int]) -> Self:
        """On these axes alone, in this order. A cell counts if anything in it was written."""
        moved = np.moveaxis(self.written, axes, range(len(axes)))
        written = np.asarray(moved.any(tuple(range(len(axes), moved.ndim))))
        return replace(self, edges=tuple(self.edges[axis] for axis in axes), written=written)

    def cells(self, starts: Sequence[int], stops: Sequence[int]) -> tuple[slice, ...]:
        """Those that a box reaches into."""
        return tuple(
            slice(np.searchsorted(along, start, "right") - 1, np.searchsorted(along, stop))
            for along, start, stop in zip(self.edges, starts, stops, strict=True)
        )

    def touches(self, starts: Values, stops: Values) -> Values:
        """For boxes, as rows with a column for each axis: whether any value in each was written."""
        low = [
            np.searchsorted(e, s, "right") - 1 for e, s in zip(self.edges, starts.T, strict=True)
        ]
        high = [np.searchsorted(e, s) for e, s in zip(self.edges, stops.T, strict=True)]
        boxes, numbers = np.unique(np.stack([low, high]).T, axis=0, return_inverse=True)
        found = [self.written[tuple(slice(*run) for run in box)].any() for box in boxes.tolist()]
        touched: Values = np.array(found)[numbers.reshape(-1)]
        return touched

    def __str__(self) -> str:
        """As a warning."""
        unwritten: Any = ~self.written
        for along in reversed(self.edges):
            unwritten = unwritten @ np.diff(along)
        return (
            f"{self.origin}: {int(unwritten):,} of {math.prod(self.shape):,} values were never "
            f"written, so they read as {self.fill_in_words}."
        )

    @property
    def fill_in_words(self) -> str:
        return "the fill value" + ("" if self.fill is None else f" {self.fill!r}")


def _check_count(origin: ArrayOrigin, counts: Sequence[int]) -> None:
    if (count := math.prod(counts)) > MAX_CELLS or max(counts, default=0) > MAX_CELLS:
        raise origin.error(
            f"claims {count:,} chunks, and the limit is {MAX_CELLS:,}. Resize it to what it holds, "
            "or save it with larger chunks."
        )
