"""Decoding the arrays of one file set into spools, and checking each array on the way."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field

import numpy as np

from arrayfeed.errors import ArrayfeedError, InputError
from arrayfeed.inputs.catalog import Catalog, Skipped
from arrayfeed.inputs.column_info import add_warnings, array_name, place_shape
from arrayfeed.inputs.columns import merge_types
from arrayfeed.inputs.survey import opened
from arrayfeed.samples.spans import Span, cut_at
from arrayfeed.samples.spool import Spool
from arrayfeed.schema import FeatureType, Values
from arrayfeed.sources.base import Array, Source
from arrayfeed.sources.extents import Packed, Ragged
from arrayfeed.storage import FileInfo, is_remote

_SMALL_BYTES = 2**16
_interpreter = threading.Lock()
"""Decoding small cells is nearly all Python. Two threads that pass the GIL back and forth at each
read take over twice as long as one, so only one thread decodes such cells at a time."""

_Range = tuple[int, int]


@dataclass
class Decoded:
    """What became of some spans of one file set."""

    file_set: int
    spooled: dict[int, list[tuple[Span, Packed | Ragged]]] = field(default_factory=dict)
    """By column: the spans that were decoded, and where each of them lies now."""
    raw: dict[str, FeatureType] = field(default_factory=dict)
    skipped: list[Skipped] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def decode_spans(
    catalog: Catalog, spans: list[Span], spools: Mapping[int, Spool], linked: set[FileInfo]
) -> Decoded:
    """The spans are of one file set. `linked` receives the other files that it points to."""
    number = spans[0].file_set
    decoded, infos = Decoded(number), catalog.infos[number]
    spooled = [column for column, info in enumerate(infos) if info.extent is None]
    try:
        with opened(catalog.file_sets[number], catalog.allow_pickle, linked) as source:

            def decoder(column: int) -> _Decoder:
                return _Decoder(catalog, column, source, spools[column], decoded)

            if whole := [decoder(column) for column in spooled if infos[column].axis is None]:
                with _interpreter if _has_small_cells(catalog, spans) else nullcontext():
                    decoded.skipped += _copy_whole_arrays(whole, spans, catalog.lenient)
            for column in spooled:
                if infos[column].axis is not None:
                    decoder(column).copy_recordings(spans)
    except InputError as error:
        if not catalog.lenient:
            raise
        for spool in spools.values():
            spool.drop_extent()
        return Decoded(number, skipped=[Skipped(number, None, str(error))])
    return decoded


def _has_small_cells(catalog: Catalog, spans: list[Span]) -> bool:
    """Files in a bucket never count, since threads that wait for one do gain from each other."""
    number, count = spans[0].file_set, sum(span.count for span in spans)
    remote = any(is_remote(file.path) for file in catalog.file_sets[number].files)
    return count > 1 and catalog.sample_bytes(number) < _SMALL_BYTES and not remote


def _copy_whole_arrays(
    decoders: list["_Decoder"], spans: list[Span], lenient: bool
) -> Iterator[Skipped]:
    """Go through all columns in step, so that they share the decoding and lose the same cells."""
    for span in spans:
        for position in range(span.start, span.stop):
            try:
                samples = [decoder.read_whole(position) for decoder in decoders]
            except InputError as error:
                if not (lenient and all(decoder.selection.many for decoder in decoders)):
                    raise
                yield Skipped(span.file_set, position, str(error))
                continue
            for decoder, sample in zip(decoders, samples, strict=True):
                decoder.append(position, sample[np.newaxis])
    for decoder in decoders:
        decoder.close_span()


class _Decoder:
    """Copies one column of one file set to its spool, and enters the result in `decoded`."""

    def __init__(
        self,
        catalog: Catalog,
        number: int,
        source: Callable[[int], Source],
        spool: Spool,
        decoded: Decoded,
    ) -> None:
        file_set, column = catalog.file_sets[decoded.file_set], catalog.columns[number]
        try:
            file = source(column.input)
        except InputError as error:  # The survey could open it, so its content is not at fault.
            raise ArrayfeedError(
                f"{error}\nIt could be read when the run began, or on the driver. Run the same "
                "command again once every worker can read it."
            ) from error
        self.selection = file.select(file_set.fill(column.path))
        self._column, self._reference = column, catalog.references[number]
        self._info = catalog.infos[decoded.file_set][number]
        self._path = str(file_set.files[column.input])
        self._spool, self._decoded = spool, decoded
        self._spooled = decoded.spooled[number] = []
        self._open: _Range | None = None
        self._checked: tuple[str, tuple[int, ...]] | None = None
        self._new_raw: dict[str, FeatureType] = {}

    def read_whole(self, position: int) -> Values:
        array = self.selection[position]
        if not array.untyped:
            self._check(array.dtype, array.shape, array)
            add_warnings(self._decoded.warnings, array.warnings(None))
            return array.read()
        expected = self._reference.type
        empty = np.full((), "", object) if expected.is_text else np.empty((0, 0), expected.dtype)
        self._check(expected.dtype, empty.shape, array)
        return empty

    def copy_recordings(self, spans: list[Span]) -> None:
        assert self._info.lengths is not None
        firsts = np.cumsum(np.r_[0, self._column.samples_in(self._info.lengths)])
        by_recording: dict[int, list[_Range]] = {}
        for position, start, stop in cut_at(np.array([(s.start, s.stop) for s in spans]), firsts):
            by_recording.setdefault(position, []).append((start, stop))
        for position, ranges in by_recording.items():
            self._copy_recording(self.selection[position], ranges, int(firsts[position]))
        self.close_span()

    def _copy_recording(self, array: Array, ranges: list[_Range], first: int) -> None:
        """Copy ranges of an array's samples, the first of which is the file set's `first`."""
        axis = self._info.axis
        assert axis is not None
        self._check(array.dtype, place_shape(array, axis, self._path), array)
        if not array.shape:
            self.append(first, array.read()[np.newaxis])
            return
        wanted = [self._column.places_of(*own) for own in ranges]
        cursor = _Cursor(array, axis % len(array.shape), wanted)
        for (start, stop), own in zip(ranges, wanted, strict=True):
            if not self._column.window:
                for place, places in cursor.read(*own):
                    self.append(first + place, places)
                continue
            for _, places in cursor.read(*own):
                self._spool.append(places)
            self._extend(first + start, first + stop)
            self.close_span()

    def _check(self, dtype: str, shape: tuple[int, ...], array: Array) -> None:
        if self._checked != (dtype, shape):
            where = array_name(self._path, array.label)
            self._reference.check(FeatureType(dtype, shape), where)
            self._new_raw = self._column.raw_types(dtype, shape, where)
            self._checked = (dtype, shape)

    def append(self, start: int, samples: Values) -> None:
        if self._open and (self._open[1] != start or self._spool.is_full):
            self.close_span()
        self._spool.append(samples)
        self._extend(start, start + len(samples))

    def _extend(self, start: int, stop: int) -> None:
        self._open = (self._open[0] if self._open else start, stop)
        # A type counts once its sample is kept. A skipped cell must not make the shapes vary.
        if self._new_raw:
            self._decoded.raw, self._new_raw = merge_types([self._decoded.raw, self._new_raw]), {}

    def close_span(self) -> None:
        if self._open:
            span = Span(self._decoded.file_set, *self._open)
            self._spooled.append((span, self._spool.close_extent()))
            self._open = None


class _Cursor:
    """Reads ascending ranges of an axis, keeping one stream for ranges that share a chunk."""

    def __init__(self, array: Array, axis: int, ranges: list[_Range]) -> None:
        self._array, self._axis, self._ranges = array, axis, ranges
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
        grain = self._array.grain(self._axis)
        for later, end in self._ranges:
            if later > start and later // grain <= (stop - 1) // grain:
                stop = end
        self._slabs = self._array.slabs(self._axis, start, stop)
        self._slab, self._start, self._stop = np.empty(0), start, stop
