"""The table: every sample of the run, readable in any order by any worker.

A sample's *position* counts the table's samples from 0 without gaps. Its *index* is its place in
the whole input, where skipped samples and those that a trial leaves out keep their numbers.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from arrayfeed.errors import SampleError, UsageError
from arrayfeed.inputs.columns import Column
from arrayfeed.inputs.file_sets import FileSet
from arrayfeed.inputs.view import View
from arrayfeed.samples.spans import Span, cut_at, numbers_in
from arrayfeed.schema import Batch, FeatureType, Samples, Values
from arrayfeed.sources.extents import Extent, Ragged, Reads
from arrayfeed.storage import FileInfo
from arrayfeed.storage.ranges import merge_nearby

BATCH_BYTES = 4 * 2**20
"""Samples move in batches of about this size: calls are cheap beside it, and copies are small."""
_GAP_BYTES = 32 * 2**10
"""Reading across a gap of this size is cheaper than another read."""


@dataclass(frozen=True)
class Table:
    """A row for each span, with an extent in each column. Windows of one span share a recording."""

    columns: Sequence[Column]
    raw: dict[str, FeatureType]
    spans: Sequence[Span]
    extents: Sequence[tuple[Extent, ...]]
    file_sets: Sequence[FileSet]
    first_indexes: Values
    """By file set."""
    linked: set[FileInfo]
    """The other files that the inputs point to."""

    @cached_property
    def starts(self) -> Values:
        """The first position of each span, and then the number of samples."""
        return np.cumsum([0, *(span.count for span in self.spans)])

    @cached_property
    def _first_samples(self) -> Values:
        return np.array([(span.file_set, span.start) for span in self.spans], np.int64)

    @cached_property
    def _place_bytes(self) -> Values:
        return np.array([[extent.place_bytes for extent in row] for row in self.extents]).T

    def __len__(self) -> int:
        return int(self.starts[-1])

    def locate(self, positions: Values) -> tuple[Values, Values]:
        """Each sample's file set, and its number within that."""
        spans = np.searchsorted(self.starts, positions, "right") - 1
        file_sets, firsts = self._first_samples[spans].T
        return file_sets, firsts + positions - self.starts[spans]

    def indexes(self, positions: Values) -> Values:
        file_sets, numbers = self.locate(positions)
        indexes: Values = self.first_indexes[file_sets] + numbers
        return indexes

    @contextmanager
    def naming_samples(self, positions: Values) -> Iterator[None]:
        """Turns an error about a row of a batch into one about a sample of a file."""
        try:
            yield
        except SampleError as error:
            position = positions[error.row : error.row + 1]
            [file_set], [number] = self.locate(position)
            inputs = [column.input for column in self.columns if error.feature in column.views]
            file = self.file_sets[file_set].files[inputs[0] if inputs else 0]
            raise UsageError(
                f"Feature {error.feature!r}, sample {number} (from 0) of {file}, "
                f"`_index` {self.indexes(position)[0]}: {error.problem}"
            ) from None

    def sample_bytes(self, features: Iterable[str]) -> Values:
        """For each span, the bytes that reading one sample of `features` takes."""
        total = np.zeros(len(self.spans), np.int64)
        for number, column in self._columns_of(features):
            size, step = column.window_size, column.window_step
            place = self._place_bytes[number]
            total += size * place + np.clip((step - size) * place, 0, _GAP_BYTES)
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
        spans = np.searchsorted(self.starts, positions, "right") - 1
        # An unwanted sample between two wanted ones costs its stride to read, or its size to copy.
        size, step = column.window_size, column.window_step
        places = _GAP_BYTES / np.maximum(self._place_bytes[number][spans[1:]], 1)
        gaps = np.minimum((places + size) / step - 1, places / size)
        ranges, _ = merge_nearby(positions, positions + 1, np.where(np.diff(spans), -np.inf, gaps))
        wanted = [
            (self.extents[span][number], start, stop)
            for span, start, stop in cut_at(ranges, self.starts)
        ]
        samples = _read_extents(wanted, column, self.raw[column.name].numpy_dtype)
        if len(samples) == len(positions):
            return samples
        return take_rows(samples, np.searchsorted(numbers_in(ranges), positions))


def _read_extents(wanted: list[tuple[Extent, int, int]], column: Column, dtype: str) -> Samples:
    """Samples `start` to `stop` of each extent: one stack if they share a shape, else a list."""
    reads = Reads()
    fixed = [(extent, a, b) for extent, a, b in wanted if not isinstance(extent, Ragged)]
    shapes = {extent.shape for extent, _, _ in fixed}
    if len(shapes) == 1 and len(fixed) == len(wanted) and not column.window:
        stack = np.empty((sum(stop - start for _, start, stop in fixed), *shapes.pop()), dtype)
        filled = 0
        for extent, start, stop in fixed:
            extent.fetch(start, stack[filled : filled + stop - start], reads)
            filled += stop - start
        reads.run()
        return stack
    found = [_request(*one, column, dtype, reads) for one in wanted]
    reads.run()
    stacks = [samples for samples in found if isinstance(samples, np.ndarray)]
    if len(stacks) == len(found) and len({stack.shape[1:] for stack in stacks}) == 1:
        return np.concatenate(stacks)
    return [sample for samples in found for sample in unstack(samples)]


def _request(
    extent: Extent, start: int, stop: int, column: Column, dtype: str, reads: Reads
) -> Samples:
    """Samples of one extent, which may be filled only when `reads` has run."""
    first, last = column.places_of(start, stop)
    if isinstance(extent, Ragged):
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


def take_rows(samples: Samples, rows: Values) -> Samples:
    """A contiguous copy of some samples."""
    if isinstance(samples, list):
        return [np.asarray(samples[row], order="C") for row in rows.tolist()]
    if samples.flags.c_contiguous:  # `take` is the faster, but first copies all of a strided view.
        return samples.take(rows, axis=0)
    return np.ascontiguousarray(samples[rows])
