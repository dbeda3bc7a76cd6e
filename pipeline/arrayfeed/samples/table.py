"""The table: every sample of the run, readable in any order by any worker.

A sample's *position* counts the table's samples from 0 without gaps. Its *index* is its place in
the whole input, where skipped samples and those that a trial leaves out keep their numbers.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from arrayfeed.config.view import Excerpt, View
from arrayfeed.config.window import Window
from arrayfeed.errors import SampleError, UsageError
from arrayfeed.inputs.columns import Column
from arrayfeed.inputs.file_sets import FileSet
from arrayfeed.inputs.files import InputFile
from arrayfeed.inputs.recordings import Located, Recordings, Unit
from arrayfeed.samples.store import GAP_BYTES, Store, read_places, unstack
from arrayfeed.samples.windows import StandIn, read_windows, without_padding
from arrayfeed.schema import Batch, FeatureType, Samples, Values
from arrayfeed.storage import FileInfo

BATCH_BYTES = 4 * 2**20
"""Samples move in batches of about this size: calls are cheap beside it, and copies are small."""
_AT_ONCE = 2**18


@dataclass(frozen=True, kw_only=True)
class SampleOrigins:
    """Where the rows of one batch come from. The last three fields have an entry for each row."""

    files: Mapping[int, Sequence[InputFile]]
    """By file set."""
    inputs: Mapping[str, int]
    """Which file of a set each feature is read from."""
    file_sets: Values
    numbers: Values
    indexes: Values

    @property
    def paths(self) -> Values:
        """For each row, that of its first file."""
        return np.array([self.files[n][0].path for n in self.file_sets.tolist()], object)

    def named(self, error: SampleError) -> UsageError:
        """Turns an error about a row of the batch into one about a sample of a file."""
        file = self.files[self.file_sets[error.row]][self.inputs.get(error.feature, 0)]
        return UsageError(
            f"Feature {error.feature!r}, sample {self.numbers[error.row]} (from 0) of {file}, "
            f"`_index` {self.indexes[error.row]}: {error.problem}"
        )


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    stores: Sequence[Store]
    """By column."""
    raw: dict[str, FeatureType]
    spans: Values
    """The first index and the stop of each. The samples of a span are about equally large."""
    recordings: Recordings
    file_sets: Sequence[FileSet]
    first_rows: Values
    """Each file set's first row of `recordings`."""
    linked: set[FileInfo]
    """The other files that the inputs point to."""
    index_offset: int = 0
    """How many indexes a dataset has given out already, if the samples are appended to it."""

    @cached_property
    def starts(self) -> Values:
        """The first position of each span, and then the number of samples."""
        return np.cumsum(np.r_[0, self.spans[:, 1] - self.spans[:, 0]])

    @cached_property
    def first_indexes(self) -> Values:
        """By file set."""
        return self.recordings.firsts["sample"][self.first_rows]

    @cached_property
    def first_recordings(self) -> Values:
        return self.recordings.firsts["recording"][self.first_rows]

    @property
    def has_sample_axes(self) -> bool:
        """Otherwise each array is a sample."""
        return isinstance(self.columns[0].axes, tuple)

    @property
    def window(self) -> Window:
        """For callers that are only there for windows."""
        assert self.recordings.window
        return self.recordings.window

    def __len__(self) -> int:
        return int(self.starts[-1])

    def indexes(self, positions: Values) -> Values:
        spans = np.searchsorted(self.starts, positions, "right") - 1
        indexes: Values = self.spans[spans, 0] + positions - self.starts[spans]
        return indexes

    def stored_indexes(self, positions: Values) -> Values:
        """Each sample's `_index`."""
        return self.index_offset + self.indexes(positions)

    def samples_before(self, indexes: Values) -> Values:
        """How many of the table's samples have a lower index than each."""
        spans = np.maximum(0, np.searchsorted(self.spans[:, 0], indexes, "right") - 1)
        first, stop = self.spans[spans].T
        counts: Values = self.starts[spans] + np.clip(indexes, first, stop) - first
        return counts

    def locate(self, positions: Values) -> tuple[Values, Values]:
        """Each sample's file set, and its number within that."""
        indexes = self.indexes(positions)
        file_sets = np.searchsorted(self.first_indexes, indexes, "right") - 1
        return file_sets, indexes - self.first_indexes[file_sets]

    def recordings_of(self, positions: Values) -> Values:
        if self.recordings.has_events_among_parts:
            return self.windows(positions).recordings
        return self.recordings.convert(self.indexes(positions), "sample", "recording")

    def groups_of(self, positions: Values, *, joins_parts: bool = False) -> Values:
        """The recording that each sample counts for in a split."""
        recordings = self.recordings_of(positions)
        is_joined = joins_parts or self.recordings.parts_share_labels
        return self.recordings.uncut(recordings) if is_joined else recordings

    def stretches(self) -> Iterator[Values]:
        """All positions, in runs of a bounded length."""
        for start in range(0, len(self), _AT_ONCE):
            yield np.arange(start, min(start + _AT_ONCE, len(self)))

    def windows(self, positions: Values) -> Located:
        """Where the samples lie in their recordings."""
        indexes = self.indexes(positions)
        for column, store in zip(self.columns, self.stores, strict=True):
            if column.each == "event":
                return self.recordings.locate(indexes, np.asarray(read_places(store, indexes)))
        return self.recordings.locate(indexes)

    def origins(self, positions: Values) -> "SampleOrigins":
        file_sets, numbers = self.locate(positions)
        return SampleOrigins(
            files={n: self.file_sets[n].files for n in np.unique(file_sets).tolist()},
            inputs={name: column.input for column in self.columns for name in column.views},
            file_sets=file_sets,
            numbers=numbers,
            indexes=self.stored_indexes(positions),
        )

    @contextmanager
    def naming_samples(self, positions: Values) -> Iterator[None]:
        try:
            yield
        except SampleError as error:
            raise self.origins(positions).named(error) from None

    @cached_property
    def excerpts(self) -> dict[str, Excerpt]:
        """For each windowed feature."""
        return {
            name: Excerpt.of(view, column.window.sizes, len(min(store.place_shapes)))
            for column, store in self.columns_of(self.raw)
            if column.window
            for name, view in column.views.items()
        }

    def _are_small_parts(self, column: Column, features: Iterable[str]) -> bool:
        """Whether these features hold so little of a window that each is best read by itself."""
        if not column.window:
            return False
        held = sum(math.prod(self.excerpts[name].size) for name in column.views.keys() & features)
        return 2 * held < math.prod(column.window.sizes)

    def place_bytes(self, features: Iterable[str]) -> Values:
        """For each span, the bytes of one place of all the columns that `features` are made of."""
        total = np.zeros(len(self.spans), np.int64)
        for column, store in self.columns_of(features):
            total += store.place_bytes[store.extents_of(self._first_needed[column.unit])]
        return total

    @cached_property
    def _first_needed(self) -> dict[Unit, Values]:
        """For each span, the first place, sample or recording that it reads."""
        units = {column.unit for column in self.columns}
        return {unit: self.recordings.needed(self.spans, unit)[:, 0] for unit in units}

    def sample_bytes(self, features: Iterable[str]) -> Values:
        """For each span, the bytes that reading one sample of `features` takes."""
        total, features = np.zeros(len(self.spans), np.int64), set(features)
        for column, _ in self.columns_of(features):
            place, window = self.place_bytes([column.name]), column.window
            if self._are_small_parts(column, features):
                names = column.views.keys() & features
                total += sum(math.prod(self.excerpts[name].size) for name in names) * place
            else:
                total += math.prod(window.sizes) * place if window else place
            if window and window.is_plain:
                total += np.clip((window.strides[0] - window.sizes[0]) * place, 0, GAP_BYTES)
        return total

    def typical_values(self, feature: str) -> float:
        """The mean number of values in one of a feature's samples."""
        kind = self.raw[feature]
        if not kind.varies:
            return kind.size
        mean = np.average(self.sample_bytes([feature]), weights=np.diff(self.starts))
        return float(mean) / FeatureType(kind.dtype, ()).nbytes

    def read(
        self,
        positions: Values,
        features: Iterable[str],
        stand_ins: Mapping[str, StandIn] | None = None,
    ) -> Batch:
        """The raw samples at `positions`. `stand_ins` replace some features' padding."""
        features, windows = list(features), cache(lambda: self.windows(positions))
        batch: Batch = {}
        stand_ins = stand_ins or {}
        for column, store in self.columns_of(features):
            names, window = column.views.keys() & features, column.window
            if window and len(positions) and self._are_small_parts(column, names):
                for name in names:
                    batch[name] = self._read_excerpt(name, windows(), stand_ins.get(name))
                continue
            if not len(positions):
                samples: Samples = []
            elif window:
                samples = read_windows(store, window, windows())
            elif column.unit == "recording":
                samples = read_places(store, self.recordings_of(positions))
            else:
                samples = read_places(store, self.indexes(positions))
            for name in names:
                values = samples
                if name in stand_ins and window and window.pad and len(positions):
                    values = without_padding(samples, window, windows(), stand_ins[name])
                batch[name] = _as_raw(values, column.views[name], self.raw[name])
        return {name: batch[name] for name in features}

    def _read_excerpt(self, name: str, located: Located, stand_in: StandIn | None) -> Samples:
        [(_, store)], excerpt = self.columns_of([name]), self.excerpts[name]
        box, located = narrowed(self.window, located, excerpt)
        if stand_in and box.pad:  # A box that is all padding has nothing to mirror.
            samples = read_windows(store, box.model_copy(update={"pad": "edge"}), located)
            samples = without_padding(samples, box, located, stand_in)
        else:
            samples = read_windows(store, box, located)
        return _as_raw(samples, excerpt, self.raw[name])

    def columns_of(self, features: Iterable[str]) -> list[tuple[Column, Store]]:
        wanted, pairs = set(features), zip(self.columns, self.stores, strict=True)
        return [(column, store) for column, store in pairs if wanted & set(column.views)]


def narrowed(window: Window, located: Located, excerpt: Excerpt) -> tuple[Window, Located]:
    """An excerpt's boxes, as if they were the windows."""
    box = window.model_copy(update={"size": excerpt.size, "stride": window.strides})
    return box, located._replace(starts=located.starts + excerpt.start)


def _as_raw(samples: Samples, view: View | Excerpt, raw: FeatureType) -> Samples:
    if isinstance(samples, np.ndarray):
        stack = view.apply(samples)
        return unstack(stack) if raw.varies else stack
    listed = [view.apply(sample[np.newaxis])[0, ...] for sample in samples]
    if raw.varies:
        return listed
    shape = [n for n in raw.shape if n is not None]
    return np.stack(listed) if listed else np.empty((0, *shape), raw.numpy_dtype)
