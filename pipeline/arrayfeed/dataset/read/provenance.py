"""From `_index` to the file, the recording and the start that a sample came from."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from arrayfeed.dataset.format.manifest import STARTS
from arrayfeed.dataset.format.sources import NO_START, Origin, SourceEntry, Start
from arrayfeed.dataset.read.options import ORIGIN_KEYS
from arrayfeed.errors import UsageError
from arrayfeed.schema import Batch, Values


class _Found(NamedTuple):
    """Each has a row for each sample."""

    entries: Values
    recordings: Values
    starts: Values
    """Within the recording, on each axis."""
    places: Values
    """The same within the array, if the recording is a part of one."""


class SourceIndex:
    def __init__(
        self, entries: list[SourceEntry], read: Callable[[str], bytes], config: Mapping[str, Any]
    ) -> None:
        """`read` gives one of the dataset's files."""
        self.entries, self._read, self._window = entries, read, config.get("window", {})
        self._rank = np.size(self._window.get("size", 1))

    def origin(self, index: int) -> Origin:
        try:
            index = operator.index(index)
        except TypeError:
            raise UsageError(f"origin takes one sample's `_index`, not {index!r}.") from None
        total = self.entries[-1].first_index + self.entries[-1].count
        if not 0 <= index < total:
            raise UsageError(f"No sample has `_index` {index}: they run from 0 to {total - 1}.")
        row = int(np.searchsorted(self._rows["first"], index, "right")) - 1
        entry = self.entries[self._rows["entry"][row]]
        if not 0 <= index - entry.first_index < entry.count:
            raise UsageError(f"No sample has `_index` {index}: its file was skipped.")
        found, array = self._find(np.array([index])), None
        if entry.arrays:
            array = int(
                np.searchsorted(np.cumsum(entry.arrays), index - entry.first_index, "right")
            )
        recording, is_known = int(found.recordings[0]), NO_START not in found.places[0]
        start, place = (
            _start(row[0]) if is_known else None for row in (found.starts, found.places)
        )
        file, *partners = (file.path for file in entry.files)
        place = place if entry.recordings[0][1:] else recording
        return Origin(file, place, array, tuple(partners), entry.split, recording, start)

    def columns(self, indexes: Values) -> Batch:
        """What `with_origin` adds to a batch."""
        found = self._find(indexes)
        return origin_columns(self._paths[found.entries], found.recordings, found.starts)

    @cached_property
    def _paths(self) -> Values:
        return np.array([entry.files[0].path for entry in self.entries], object)

    @cached_property
    def _rows(self) -> Values:
        """The rows of all files' `recordings`, each with its first `_index` and recording."""
        rows = []
        for number, entry in enumerate(self.entries):
            first, recording = entry.first_index, 0
            parts = entry.parts or [[0, 0]] * len(entry.recordings)
            for (count, *grid), part in zip(entry.recordings, parts, strict=True):
                along = grid if len(grid) == self._rank else [1] * self._rank
                rows.append((number, first, recording, max(1, math.prod(grid)), *part, along))
                first, recording = first + count * math.prod(grid), recording + count
        fields = [(n, np.int64) for n in ("entry", "first", "recording", "each", "part", "offset")]
        return np.array(rows, [*fields, ("grid", np.int64, (self._rank,))])

    @cached_property
    def _event_starts(self) -> Values:
        return np.frombuffer(self._read(STARTS), "<i8").reshape(-1, self._rank)

    def _find(self, indexes: Values) -> _Found:
        rows, any_entry = self._rows, self.entries[self._rows["entry"][-1]]
        numbers = np.searchsorted(rows["first"], indexes, "right") - 1
        recordings, rest = np.divmod(indexes - rows["first"][numbers], rows["each"][numbers])
        first_axis = np.arange(self._rank) == 0
        if any_entry.at_events:
            places = self._event_starts[indexes]
            numbers = self._parts_with(numbers, places[:, 0])
            starts = places - rows["offset"][numbers, np.newaxis] * first_axis
        else:
            starts = np.empty((len(indexes), self._rank), np.int64)
            for axis in reversed(range(self._rank)):
                rest, starts[:, axis] = np.divmod(rest, rows["grid"][numbers, axis])
            starts = starts * (any_entry.strides or 1) + (any_entry.shifts or 0)
            places = starts + rows["offset"][numbers, np.newaxis] * first_axis
        return _Found(
            rows["entry"][numbers], rows["recording"][numbers] + recordings, starts, places
        )

    def _parts_with(self, numbers: Values, starts: Values) -> Values:
        """The first part of a recording counts all its events. This finds the row of each one's."""
        rows = self._rows
        if not rows["part"].any():
            return numbers
        span = int(rows["offset"].max()) + 1
        wholes = (np.arange(len(rows)) - rows["part"]) * span
        events = np.where(
            starts == NO_START, 0, starts - np.ravel(self._window.get("offset", 0))[0]
        )
        keys = wholes[numbers] + np.clip(events, 0, span - 1)
        found: Values = np.searchsorted(wholes + rows["offset"], keys, "right") - 1
        return found


def origin_columns(files: Values, recordings: Values, starts: Values) -> Batch:
    """A start is one number, or for a patch one for each axis."""
    columns = files, recordings, starts if starts.shape[1] > 1 else starts[:, 0]
    return dict(zip(ORIGIN_KEYS, columns, strict=True))


def _start(along: Sequence[int]) -> Start:
    return tuple(map(int, along)) if len(along) > 1 else int(along[0])
