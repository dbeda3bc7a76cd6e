"""Decode one piece into spools, checking every array on the way."""

import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

import numpy as np

from arrayfeed.errors import InputError
from arrayfeed.inputs.column_info import place_of, place_shape
from arrayfeed.inputs.columns import merge_types
from arrayfeed.inputs.survey import Skipped, Survey, opened
from arrayfeed.samples.spans import Piece, Range, decoded_bytes
from arrayfeed.samples.spool import Run, Spool
from arrayfeed.samples.table import cut
from arrayfeed.schema import FeatureType, Values
from arrayfeed.sources.base import Array, Selection
from arrayfeed.storage import FileInfo, is_remote

_SMALL_BYTES = 2**16
_interpreter = threading.Lock()
"""Decoding small cells is nearly all Python. Two threads that pass the GIL back and forth at each
read take over twice as long as one, so they take turns by the piece."""


@dataclass(frozen=True)
class Decoded:
    """What became of a piece."""

    unit: int
    runs: Mapping[int, list[Run]] = field(default_factory=dict)
    """By column, for those that were spooled."""
    raw: Mapping[str, FeatureType] = field(default_factory=dict)
    skipped: Sequence[Skipped] = ()
    linked: Collection[FileInfo] = ()


def decode_piece(survey: Survey, piece: Piece, spools: Mapping[int, Spool]) -> Decoded:
    """`spools` has one for each column that the unit's parts give no extent for."""
    unit, parts = survey.units[piece.unit], survey.parts[piece.unit]
    linked: set[FileInfo] = set()
    try:
        with opened(unit, survey.allow_pickle, linked) as source:
            decoders = {
                number: _Decoder(
                    survey,
                    piece.unit,
                    number,
                    source(column.input).select(unit.fill(column.path)),
                    spools[number],
                )
                for number, column in enumerate(survey.columns)
                if parts[number].extent is None
            }
            whole = [decoder for decoder in decoders.values() if decoder.part.axis is None]
            with _interpreter if whole and _has_small_cells(survey, piece) else nullcontext():
                skipped = list(_copy_whole_arrays(whole, piece, survey.lenient))
            for decoder in decoders.values():
                if decoder not in whole:
                    decoder.copy_along_axis(piece.ranges)
                decoder.close_run()
    except InputError as error:
        if not survey.lenient:
            raise
        for spool in spools.values():
            spool.drop_extent()
        return Decoded(piece.unit, skipped=[Skipped(piece.unit, None, str(error))], linked=linked)
    runs = {number: decoder.runs for number, decoder in decoders.items()}
    return Decoded(piece.unit, runs, merge_types(d.raw for d in decoders.values()), skipped, linked)


def _has_small_cells(survey: Survey, piece: Piece) -> bool:
    """On a disk, that is: threads that wait for a bucket do gain."""
    remote = any(is_remote(file.path) for file in survey.units[piece.unit].files)
    return piece.count > 1 and decoded_bytes(survey, piece.unit) < _SMALL_BYTES and not remote


def _copy_whole_arrays(
    decoders: list["_Decoder"], piece: Piece, lenient: bool
) -> Iterator[Skipped]:
    """Go through all columns in step, so that they share the decoding and lose the same cells."""
    for start, stop in piece.ranges if decoders else ():
        for place in range(start, stop):
            try:
                samples = [decoder.read_whole(place) for decoder in decoders]
            except InputError as error:
                if not (lenient and all(decoder.selection.many for decoder in decoders)):
                    raise
                yield Skipped(piece.unit, place, str(error))
                continue
            for decoder, sample in zip(decoders, samples, strict=True):
                decoder.append(place, sample[np.newaxis])


class _Decoder:
    """One column of one piece."""

    def __init__(
        self, survey: Survey, unit: int, number: int, selection: Selection, spool: Spool
    ) -> None:
        self.selection, self.part = selection, survey.parts[unit][number]
        self.runs: list[Run] = []
        self.raw: dict[str, FeatureType] = {}
        self._column, self._reference = survey.columns[number], survey.references[number]
        self._path = str(survey.units[unit].files[self._column.input])
        self._spool = spool
        self._open: Range | None = None
        self._checked: tuple[str, tuple[int, ...]] | None = None
        self._checked_raw: dict[str, FeatureType] = {}
        self._merged: dict[str, FeatureType] | None = None

    def read_whole(self, position: int) -> Values:
        array = self.selection[position]
        if not array.untyped:
            self._check(array.dtype, array.shape, array)
            return array.read()
        expected = self._reference.type
        empty = np.full((), "", object) if expected.is_text else np.empty((0, 0), expected.dtype)
        self._check(expected.dtype, empty.shape, array)
        return empty

    def copy_along_axis(self, ranges: Sequence[Range]) -> None:
        assert self.part.lengths is not None
        counts = [self._column.samples_in(length) for length in self.part.lengths.tolist()]
        firsts = np.cumsum([0, *counts])
        by_array: dict[int, list[Range]] = {}
        for position, start, stop in cut(np.array(ranges), firsts):
            if start < stop:
                by_array.setdefault(position, []).append((start, stop))
        for position, own in by_array.items():
            self._copy_array(self.selection[position], own, int(firsts[position]))

    def _copy_array(self, array: Array, ranges: list[Range], first: int) -> None:
        """Copy ranges of an array's samples, the first of which is the unit's sample `first`."""
        assert self.part.axis is not None
        self._check(array.dtype, place_shape(array, self.part.axis, self._path), array)
        if not array.shape:
            self.append(first, array.read()[np.newaxis])
            return
        spans = [self._column.places_of(*own) for own in ranges]
        cursor = _Cursor(array, self.part.axis % len(array.shape), spans)
        for (start, stop), span in zip(ranges, spans, strict=True):
            if not self._column.window:
                for place, places in cursor.read(*span):
                    self.append(first + place, places)
                continue
            for _, places in cursor.read(*span):
                self._spool.append(places)
            self._extend(first + start, first + stop)
            self.close_run()

    def _check(self, dtype: str, shape: tuple[int, ...], array: Array) -> None:
        if self._checked != (dtype, shape):
            where = place_of(self._path, array.label)
            self._reference.check(FeatureType(dtype, shape), where)
            self._checked_raw = self._column.raw_types(dtype, shape, where)
            self._checked = (dtype, shape)

    def append(self, start: int, samples: Values) -> None:
        if self._open and (self._open[1] != start or self._spool.is_full):
            self.close_run()
        self._spool.append(samples)
        self._extend(start, start + len(samples))

    def _extend(self, start: int, stop: int) -> None:
        self._open = (self._open[0] if self._open else start, stop)
        if self._merged is not self._checked_raw:  # Only what is kept may make a shape vary.
            self.raw, self._merged = merge_types([self.raw, self._checked_raw]), self._checked_raw

    def close_run(self) -> None:
        if self._open:
            self.runs.append(Run(*self._open, self._spool.close_extent()))
            self._open = None


class _Cursor:
    """Reads ascending spans of an axis, keeping one stream for spans that share a chunk."""

    def __init__(self, array: Array, axis: int, spans: list[Range]) -> None:
        self._array, self._axis, self._spans = array, axis, spans
        self._slabs: Iterator[Values] = iter(())
        self._slab: Values = np.empty(0)
        self._start = self._stop = 0
        """Where the slab in hand starts, and where its stream ends."""

    def read(self, start: int, stop: int) -> Iterator[tuple[int, Values]]:
        """Each slab of the span, with its first place."""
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
        grain = self._array.grain(self._axis)
        for later, end in self._spans:
            if later > start and later // grain <= (stop - 1) // grain:
                stop = end
        self._slabs = self._array.slabs(self._axis, start, stop)
        self._slab, self._start, self._stop = np.empty(0), start, stop
