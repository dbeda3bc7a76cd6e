"""Copying one column of one file set to its spool, and checking each array on the way."""

import itertools
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from arrayfeed.inputs.axes import array_name, axes_in
from arrayfeed.inputs.catalog import Catalog, Skipped
from arrayfeed.inputs.column_info import add_warnings, warnings_of
from arrayfeed.inputs.columns import Said, merge_types
from arrayfeed.inputs.events import window_starts
from arrayfeed.inputs.meanings import Agreement, meanings_of
from arrayfeed.samples.cursor import Cursor
from arrayfeed.samples.spans import Span, cut_at
from arrayfeed.samples.spool import Spool
from arrayfeed.schema import FeatureType, Values
from arrayfeed.sources.base import Array, Selection
from arrayfeed.sources.coverage import Coverage
from arrayfeed.sources.extents import Packed, Ragged
from arrayfeed.sources.places import ArrayPlaces

_FILLER_BYTES = 2**12
_EVENTS_AT_ONCE = 2**16
_KINDS_KEPT = 4096


@dataclass
class Decoded:
    """What became of some spans of one file set."""

    file_set: int
    spans: list[Span] = field(default_factory=list)
    spooled: dict[int, list[tuple[int, int, Packed | Ragged]]] = field(default_factory=dict)
    """By column: ranges of its places, numbered through the whole input, and where each lies."""
    raw: dict[str, FeatureType] = field(default_factory=dict)
    lost: list[Span] = field(default_factory=list)
    """The samples among `spans` that are skipped, or that `where` drops and that lack a value."""
    skipped: list[Skipped] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Copier:
    """It enters its results in `decoded`. The ranges that it is given count within the file set."""

    def __init__(
        self, catalog: Catalog, number: int, selection: Selection, spool: Spool, decoded: Decoded
    ) -> None:
        self.selection, self.column = selection, catalog.columns[number]
        self.info = catalog.infos[decoded.file_set][number]
        self.first = catalog.first(decoded.file_set, self.column.unit)
        self._reference, self._recordings = catalog.references[number], catalog.recordings
        self._path = str(catalog.file_sets[decoded.file_set].files[self.column.input])
        self._spool, self._decoded = spool, decoded
        self._spooled = decoded.spooled[number] = []
        self._open: tuple[int, int] | None = None
        self._checked: tuple[str, tuple[int, ...]] | None = None
        self._kept: set[tuple[object, tuple[int, ...]]] = set()
        """Some of the types that have been checked, and entered in `decoded`."""
        self._new_raw: dict[str, FeatureType] = {}
        self._agreement = Agreement(self.column, catalog.accept, self._reference.meanings)
        self.coverages: tuple[Coverage, ...] = ()
        """Those of the array that was last read whole."""
        self.event_starts: dict[int, Values] = {}
        """By the first sample of each run of events that was copied."""

    @property
    def records(self) -> Hashable:
        """The array of records that the column is a field of, if any."""
        return None if self.selection.many else self.selection[0].records

    def read_whole(self, position: int) -> Values:
        self.coverages = ()
        values = self.selection.plain_values(position) if self._kept else None
        if values is not None and (values.dtype, values.shape) in self._kept:
            self._new_raw, self._checked = {}, None
            return values
        array = self.selection[position]
        if not array.untyped:
            self._check(array.dtype, array.shape, array)
            add_warnings(self._decoded.warnings, warnings_of(array, None))
            self.coverages = array.coverages()
            return array.read()
        expected = self._reference.type
        empty = np.full((), "", object) if expected.is_text else np.empty((0, 0), expected.dtype)
        self._check(expected.dtype, empty.shape, array)
        return empty

    def copy_places(self, ranges: Values) -> Iterator[None]:
        """Pauses after each slab."""
        for array, first, runs in self._by_array(ranges):
            places = ArrayPlaces(array, axes_in(array, self.info.axes, self.column, self._path))
            self._check(array.dtype, places.shape, array)
            if self.column.window and places.shape != self._spool.shape:
                self.close()  # Windows are cut from stacks.
            cursor = Cursor(places, runs)
            for start, stop in runs:
                for at, slab in cursor.read(start, stop):
                    self.append(first + at, slab)
                    yield
        self.close()

    def copy_events(self, ranges: Values) -> Iterator[tuple[int, str]]:
        """Copies where each window starts. Gives the sample and the fault of each bad event."""
        window = self._recordings.window
        assert window
        for array, first, runs in self._by_array(ranges):
            events = array.read().reshape(-1, window.rank)
            for low, high in runs:
                for at in range(low, high, _EVENTS_AT_ONCE):
                    some = np.arange(at, min(high, at + _EVENTS_AT_ONCE))
                    locate = partial(self._recordings.locate, self.first + first + some)
                    starts, faults = window_starts(events[some], window, locate)
                    self.append(first + at, starts)
                    self.event_starts[first + at] = starts
                    for row, fault in faults:
                        where = f"{array_name(self._path, array.label)}, event {at + row} (from 0)"
                        yield first + at + row, f"{where}: {fault}"
        self.close()

    def _by_array(self, ranges: Values) -> Iterator[tuple[Array, int, list[tuple[int, int]]]]:
        """Each array that the ranges touch, its first place, and the ranges within it."""
        assert self.info.sizes is not None
        firsts = np.cumsum(np.r_[0, self.info.sizes])
        for position, pieces in itertools.groupby(cut_at(ranges, firsts), lambda piece: piece[0]):
            yield self.selection[position], int(firsts[position]), [piece[1:] for piece in pieces]

    def _check(self, dtype: str, shape: tuple[int, ...], array: Array) -> None:
        if self.selection.many and array.descriptions:  # The survey has seen only the first.
            counting = axes_in(array, self.info.axes, self.column, self._path)
            meanings = meanings_of(array, self.column, counting)
            self._agreement.add(Said(array_name(self._path, array.label), meanings))
        if self._checked != (dtype, shape):
            where = array_name(self._path, array.label)
            self._reference.check(FeatureType(dtype, shape), where)
            self._new_raw = self.column.raw_types(dtype, shape, where)
            if self.info.is_column_major:
                self.column.check_order(shape, where)
            self._checked = (dtype, shape)

    def append(self, start: int, places: Values) -> None:
        if self._open:
            gap = start - self._open[1]
            if self.column.unit == "recording" and 0 < gap * places[:1].nbytes <= _FILLER_BYTES:
                # No sample reads these, and without them each empty recording would end an extent.
                self._spool.append(places[:1].repeat(gap, axis=0))
            elif gap or (self._spool.is_full and not self.column.window):
                self.close()
        self._spool.append(places)
        self._open = (self._open[0] if self._open else start, start + len(places))
        # A type counts once its sample is kept. A skipped cell must not make the shapes vary.
        if self._new_raw:
            # An empty array may not have been read.
            if places.size and len(self._kept) < _KINDS_KEPT:
                self._kept.add((places.dtype, places.shape[1:]))
            self._decoded.raw, self._new_raw = merge_types([self._decoded.raw, self._new_raw]), {}

    def close(self) -> None:
        if self._open:
            start, stop = (self.first + place for place in self._open)
            self._spooled.append((start, stop, self._spool.close_extent()))
            self._open = None
