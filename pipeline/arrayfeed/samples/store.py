"""A store: all the places of one column, in extents, to be read at random."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from arrayfeed import aligned
from arrayfeed.errors import ArrayfeedError
from arrayfeed.samples.spans import cut_at
from arrayfeed.schema import Batch, Samples, Values
from arrayfeed.sources.extents import Extent, Ragged, Reads
from arrayfeed.storage.ranges import merge_nearby

GAP_BYTES = 32 * 2**10
"""Reading across a gap of this size is cheaper than another read."""
_ALL_GAPS_BYTES = 8 * 2**20
"""The gaps of one call may add up to this, or to as much as is wanted."""


@dataclass(frozen=True)
class Store:
    dtype: str
    """As NumPy names it."""
    extents: Sequence[Extent]
    bounds: Values
    """Each extent's first place and its stop. Where two have a place, the later one is used."""
    typical: tuple[int, ...] = ()
    """The shape of some place."""

    @cached_property
    def place_shapes(self) -> set[tuple[int, ...]]:
        """As far as the extents tell."""
        return {e.shape for e in self.extents if not isinstance(e, Ragged)} or {self.typical}

    @cached_property
    def place_bytes(self) -> Values:
        """By extent."""
        return np.array([extent.place_bytes for extent in self.extents], np.int64)

    @cached_property
    def kinds(self) -> Values:
        """By extent, a number that it shares only with others whose places have its shape."""
        numbers: dict[object, int] = {}
        shapes = (n if isinstance(e, Ragged) else e.shape for n, e in enumerate(self.extents))
        return np.array([numbers.setdefault(shape, len(numbers)) for shape in shapes])

    @cached_property
    def _firsts(self) -> Values:
        firsts: Values = np.r_[self.bounds[:, 0], np.iinfo(np.int64).max]
        return firsts

    def extents_of(self, places: Values) -> Values:
        return np.searchsorted(self._firsts, places, "right") - 1

    def read(self, starts: Values, stops: Values) -> tuple[Samples, Values]:
        """Places that include these runs, in order of their starts, and where each run begins.

        They are one stack if they share a shape, and otherwise a list.
        """
        ranges, _ = merge_nearby(starts, np.maximum.accumulate(stops), 0)
        ranges = self._across_gaps(ranges)
        lengths = ranges[:, 1] - ranges[:, 0]
        shifts = np.cumsum(lengths) - ranges[:, 1]
        offsets = starts + shifts[np.searchsorted(ranges[:, 0], starts, "right") - 1]
        return self._fetch(ranges), offsets

    def _across_gaps(self, ranges: Values) -> Values:
        starts, stops = ranges.T
        first, last = self.extents_of(starts), self.extents_of(stops - 1)
        place = np.maximum(self.place_bytes[first], 1)
        gap = min(GAP_BYTES, max(_ALL_GAPS_BYTES, (stops - starts) @ place) / len(ranges))
        return merge_nearby(starts, stops, np.where(first[1:] == last[:-1], gap / place[1:], 0))[0]

    def _fetch(self, ranges: Values) -> Samples:
        pieces, reads = list(cut_at(ranges, self._firsts)), Reads()
        numbers, _, stops = np.array(pieces).T
        if numbers[0] < 0 or (stops > np.diff(self.bounds[numbers])[:, 0]).any():
            raise ArrayfeedError(
                "A sample needs places that were not decoded, so nothing is committed. This is a "
                "defect of arrayfeed; please report it."
            )
        first = self.extents[numbers[0]]
        stack = None
        if not isinstance(first, Ragged) and np.ptp(self.kinds[numbers]) == 0:
            stack = aligned.empty((int(np.diff(ranges).sum()), *first.shape), self.dtype)
        found, filled = list[Samples](), 0
        for number, start, stop in pieces:
            if isinstance(extent := self.extents[number], Ragged):
                found.append(extent.fetch(start, stop, reads))
            elif stack is None:
                found.append(places := np.empty((stop - start, *extent.shape), self.dtype))
                extent.fetch(start, places, reads)
            else:
                extent.fetch(start, stack[filled : filled + stop - start], reads)
                filled += stop - start
        reads.run()
        return [place for some in found for place in unstack(some)] if stack is None else stack


def read_places(store: Store, numbers: Values) -> Samples:
    """Single places, in any order."""
    order = np.argsort(numbers, kind="stable")
    places, in_order = store.read(numbers[order], numbers[order] + 1)
    rows = np.empty_like(in_order)
    rows[order] = in_order
    return places if np.array_equal(rows, np.arange(len(places))) else take_rows(places, rows)


def unstack(samples: Samples) -> list[Values]:
    return samples if isinstance(samples, list) else [samples[i, ...] for i in range(len(samples))]


def take_rows(samples: Samples, rows: Values) -> Samples:
    """A contiguous copy of some samples."""
    if isinstance(samples, list):
        return [np.asarray(samples[row], order="C") for row in rows.tolist()]
    if samples.flags.c_contiguous:  # `take` is the faster, but first copies all of a strided view.
        taken = aligned.empty((len(rows), *samples.shape[1:]), samples.dtype)
        # The default mode copies twice, so the rows are checked apart.
        return samples.take(np.arange(len(samples))[rows], axis=0, out=taken, mode="clip")
    return np.ascontiguousarray(samples[rows])


def take_batch(batch: Batch, rows: Values) -> Batch:
    return {name: take_rows(samples, rows) for name, samples in batch.items()}
