"""The table: every sample of the run, readable in any order by any worker.

A sample's *position* counts the table's samples from 0 without gaps. Its *index* is its place in
the whole input, where skipped samples and those that a trial leaves out keep their numbers.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from arrayfeed.inputs.columns import Column
from arrayfeed.inputs.view import View
from arrayfeed.schema import Batch, FeatureType, Samples, Values
from arrayfeed.sources.extents import Extent, Indexed, Reads

_BRIDGE_BYTES = 32 * 2**10
"""Reading across a gap of this size is cheaper than another read."""


@dataclass(frozen=True, slots=True)
class Segment:
    """Consecutive samples of one unit; with windows, of one array."""

    unit: int
    place: int
    """The first sample's number within the unit."""
    count: int
    extents: tuple[Extent, ...]
    """One for each column."""


class Table:
    def __init__(
        self,
        columns: Sequence[Column],
        raw: dict[str, FeatureType],
        segments: Sequence[Segment],
        first_indexes: Values,
    ) -> None:
        self.columns, self.raw, self.segments = columns, raw, segments
        self.starts = np.cumsum([0, *(segment.count for segment in segments)])
        self.units = np.array([segment.unit for segment in segments], np.int64)
        self._places = np.array([segment.place for segment in segments], np.int64)
        self._first_indexes = first_indexes
        self._place_bytes = np.array([[e.place_bytes for e in s.extents] for s in segments]).T

    def __len__(self) -> int:
        return int(self.starts[-1])

    def locate(self, positions: Values) -> tuple[Values, Values]:
        """Each sample's unit, and its number within that."""
        segments = np.searchsorted(self.starts, positions, "right") - 1
        return self.units[segments], self._places[segments] + positions - self.starts[segments]

    def indexes(self, positions: Values) -> Values:
        units, places = self.locate(positions)
        indexes: Values = self._first_indexes[units] + places
        return indexes

    def sample_bytes(self, features: Iterable[str]) -> Values:
        """For each segment, the bytes that reading one sample of `features` takes."""
        total = np.zeros(len(self.segments), np.int64)
        for number, column in self._columns_of(features):
            size, step = column.window_size, column.window_step
            place = self._place_bytes[number]
            total += size * place + np.clip((step - size) * place, 0, _BRIDGE_BYTES)
        return total

    def read(self, positions: Values, features: Iterable[str]) -> Batch:
        """The raw samples at ascending `positions`."""
        features = list(features)
        batch: Batch = {}
        for number, column in self._columns_of(features):
            samples = self._read_column(positions, number)
            for name in column.views.keys() & features:
                batch[name] = _as_raw(samples, column.views[name], self.raw[name])
        return {name: batch[name] for name in features}

    def _columns_of(self, features: Iterable[str]) -> list[tuple[int, Column]]:
        wanted = set(features)
        return [(n, column) for n, column in enumerate(self.columns) if wanted & set(column.views)]

    def _read_column(self, positions: Values, number: int) -> Samples:
        if not len(positions):
            return []
        column = self.columns[number]
        runs = self._runs(positions, column, self._place_bytes[number])
        parts = [
            (self.segments[segment].extents[number], start, stop)
            for segment, start, stop in cut(runs, self.starts)
        ]
        samples = _read_parts(parts, column, self.raw[column.name].numpy_dtype)
        if len(samples) == len(positions):
            return samples
        return select(samples, np.searchsorted(positions_in(runs), positions))

    def _runs(self, positions: Values, column: Column, place_bytes: Values) -> Values:
        """What to read at one go: samples of one segment, with few bytes between them."""
        segments = np.searchsorted(self.starts, positions, "right") - 1
        between = np.diff(positions) * column.window_step - column.window_size
        far = between * np.maximum(place_bytes[segments[1:]], 1) > _BRIDGE_BYTES
        # Overlapping windows have no bytes between them, but those skipped would be copied.
        skipped = (np.diff(positions) - 1) * column.window_size * place_bytes[segments[1:]]
        return runs_of(positions, far | (skipped > _BRIDGE_BYTES) | (np.diff(segments) != 0))


def _read_parts(parts: list[tuple[Extent, int, int]], column: Column, dtype: str) -> Samples:
    """Samples `start` to `stop` of each extent: one stack if they share a shape, else a list."""
    reads = Reads()
    direct = [part for part in parts if not isinstance(part[0], Indexed)]
    shapes = {extent.shape for extent, _, _ in parts if not isinstance(extent, Indexed)}
    if len(shapes) == 1 and len(direct) == len(parts) and not column.window:
        stack = np.empty((sum(stop - start for _, start, stop in parts), *shapes.pop()), dtype)
        filled = 0
        for extent, start, stop in parts:
            assert not isinstance(extent, Indexed)
            extent.fetch(start, stack[filled : filled + stop - start], reads)
            filled += stop - start
        reads.run()
        return stack
    pieces = [_request(*part, column, dtype, reads) for part in parts]
    reads.run()
    stacks = [piece for piece in pieces if isinstance(piece, np.ndarray)]
    if len(stacks) == len(pieces) and len({stack.shape[1:] for stack in stacks}) == 1:
        return np.concatenate(stacks)
    return [sample for piece in pieces for sample in unstack(piece)]


def _request(
    extent: Extent, start: int, stop: int, column: Column, dtype: str, reads: Reads
) -> Samples:
    """One part's samples, which may be filled only when `reads` has run."""
    first, last = column.places_of(start, stop)
    if isinstance(extent, Indexed):
        listed = extent.read(first, last)
        if not column.window:
            return listed
        places = np.stack(listed)
    else:
        places = np.empty((last - first, *extent.shape), dtype)
        extent.fetch(first, places, reads)
    if not column.window:
        return places
    windows = sliding_window_view(places, column.window_size, axis=0)[:: column.window_step]
    return np.moveaxis(windows, -1, 1)


def _as_raw(samples: Samples, view: View, raw: FeatureType) -> Samples:
    if isinstance(samples, np.ndarray):
        stack = view.apply(samples)
        return unstack(stack) if raw.varies else stack
    listed = [view.apply(sample[np.newaxis])[0, ...] for sample in samples]
    if raw.varies:
        return listed
    shape = [n for n in raw.shape if n is not None]
    return np.stack(listed) if listed else np.empty((0, *shape), raw.numpy_dtype)


def unstack(samples: Samples) -> list[Values]:
    return samples if isinstance(samples, list) else [samples[i, ...] for i in range(len(samples))]


def select(samples: Samples, rows: Values) -> Samples:
    """A contiguous copy of some samples."""
    if isinstance(samples, list):
        return [np.asarray(samples[row], order="C") for row in rows.tolist()]
    if samples.flags.c_contiguous:  # `take` is the faster, but first copies all of a strided view.
        return samples.take(rows, axis=0)
    return np.ascontiguousarray(samples[rows])


def runs_of(positions: Values, apart: Values) -> Values:
    """Ascending positions as rows of (start, stop), cut where one is `apart` from the next."""
    breaks = np.flatnonzero(apart)
    return np.stack([positions[np.r_[0, breaks + 1]], positions[np.r_[breaks, -1]] + 1], axis=1)


def positions_in(runs: Values) -> Values:
    lengths = runs[:, 1] - runs[:, 0]
    shifts = np.repeat(runs[:, 1] - np.cumsum(lengths), lengths)
    positions: Values = shifts + np.arange(len(shifts))
    return positions


def cut(runs: Values, starts: Values) -> Iterator[tuple[int, int, int]]:
    """Cut runs of positions at `starts`, into (part, start within it, stop within it)."""
    parts = np.searchsorted(starts, runs[:, 0], "right") - 1
    for part, (start, stop) in zip(parts.tolist(), runs.tolist(), strict=True):
        while start < stop:
            base, end = int(starts[part]), min(stop, int(starts[part + 1]))
            yield part, start - base, end - base
            part, start = part + 1, end
