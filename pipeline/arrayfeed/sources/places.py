"""An array's places along several axes, numbered with the first axis changing slowest."""

import itertools
import math
import tempfile
from collections.abc import Iterator, Sequence

import numpy as np

from arrayfeed.schema import TEXT, FeatureType, Values
from arrayfeed.sources import base
from arrayfeed.sources.boxes import TILE_SLABS


class ArrayPlaces:
    """`axes` are not negative. There are none for an array that is one place."""

    def __init__(self, array: base.Array, axes: Sequence[int]) -> None:
        self._array, self._axes = array, axes
        self._dims = [array.shape[axis] for axis in axes]
        self.count, self._per_row = math.prod(self._dims), math.prod(self._dims[1:])
        self.shape = tuple(n for axis, n in enumerate(array.shape) if axis not in axes)
        """Of one place."""

    @property
    def grain(self) -> int:
        """Workers can share the places at multiples of this many without repeating work."""
        if not self._axes or self._rows_are_too_large:
            return max(1, self.count)
        return max(1, self._array.grain(self._axes[0]) * self._per_row)

    def flat(self) -> base.Flat | None:
        """Where the array lies, if its places follow one another there."""
        flat, shape = self._array.flat(), self._array.shape
        stored = range(len(shape))[:: -1 if flat and flat.order == "F" else 1]
        wanted = [axis for axis in self._axes if shape[axis] != 1]
        slowest = [axis for axis in stored if shape[axis] != 1][: len(wanted)]
        return flat if slowest == wanted else None

    def slabs(self, start: int, stop: int) -> Iterator[Values]:
        """Places `start` to `stop`, in stacks of bounded size."""
        if not self._axes:
            yield self._array.read()[np.newaxis]
            return
        rows = range(start // self._per_row, -(-stop // self._per_row))
        at = rows.start * self._per_row
        slabs = self._through_a_file(rows) if self._rows_are_too_large else self._in_order(0, rows)
        for slab in slabs:
            places = slab.reshape(math.prod(slab.shape[: len(self._axes)]), *self.shape)
            if start < at + len(places) and at < stop:
                yield places[max(0, start - at) : stop - at]
            at += len(places)

    @property
    def _rows_are_too_large(self) -> bool:
        """A row is all that one index of the first axis holds, such as a whole recording."""
        if self._dims[0] == max(self._dims):
            return False
        size = self._per_row * FeatureType(self._array.dtype, self.shape).nbytes
        return self._array.dtype != TEXT and size > TILE_SLABS * base.SLAB_BYTES

    def _in_order(self, along: int, run: range) -> Iterator[Values]:
        """Slabs along one of the axes, each with all the axes first and in their order."""
        axis = self._axes[along]
        moved = [0 if other == axis else other + (other < axis) for other in self._axes]
        for slab in self._array.slabs(axis, run.start, run.stop):
            yield np.moveaxis(slab, moved, range(len(moved)))

    def _through_a_file(self, rows: range) -> Iterator[Values]:
        """Decode once along the longest axis, and put each piece where it belongs in a file."""
        along = self._dims.index(max(self._dims))
        outer = (rows, *map(range, self._dims[1:along]))
        place = FeatureType(self._array.dtype, self.shape).nbytes
        step = math.prod(self._dims[along + 1 :]) * place
        with tempfile.TemporaryFile() as file:
            at = 0
            for slab in self._in_order(along, range(self._dims[along])):
                for number, index in enumerate(itertools.product(*outer)):
                    file.seek((number * self._dims[along] + at) * step)
                    file.write(slab[index].tobytes())
                at += slab.shape[along]
            file.seek(0)
            while content := file.read(max(1, base.SLAB_BYTES // place) * place):
                shape = (-1, *[1] * (len(self._axes) - 1), *self.shape)
                yield np.frombuffer(content, self._array.dtype).reshape(shape)
