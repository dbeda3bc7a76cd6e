"""Reading ascending ranges of an array's places, with one stream for those that share a chunk."""

from collections.abc import Iterator

import numpy as np

from arrayfeed.schema import Values
from arrayfeed.sources.places import ArrayPlaces


class Cursor:
    def __init__(self, places: ArrayPlaces, ranges: list[tuple[int, int]]) -> None:
        self._places, self._ranges = places, ranges
        self._slabs: Iterator[Values] = iter(())
        self._slab: Values = np.empty(0)
        self._start = self._stop = 0
        """Where the slab in hand starts, and where its stream ends."""

    def read(self, start: int, stop: int) -> Iterator[tuple[int, Values]]:
        """Each slab of the range, with its first place."""
        if not self._start <= start < stop <= self._stop:
            self._open(start, stop)
        while start < stop:
            if start >= self._start + len(self._slab):
                self._start += len(self._slab)
                self._slab = next(self._slabs)
                continue
            places = self._slab[start - self._start : stop - self._start]
            yield start, places
            start += len(places)
        if stop == self._stop:  # A format checks its checksum when the stream runs out.
            next(self._slabs, None)

    def _open(self, start: int, stop: int) -> None:
        grain = self._places.grain
        for later, end in self._ranges:
            if later > start and later // grain <= (stop - 1) // grain:
                stop = end
        self._slabs = self._places.slabs(start, stop)
        self._slab, self._start, self._stop = np.empty(0), start, stop
