"""Decoding what some spans of one file set need into spools."""

import itertools
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from arrayfeed.errors import ArrayfeedError, InputError
from arrayfeed.inputs.catalog import Catalog, Skipped
from arrayfeed.inputs.column_info import add_warnings
from arrayfeed.inputs.recordings import Unit
from arrayfeed.inputs.survey import opened
from arrayfeed.inputs.unwanted import unwanted_elements
from arrayfeed.samples.copier import Copier, Decoded
from arrayfeed.samples.spans import Span, by_file_set, cut_at
from arrayfeed.samples.spool import Spool, spooling
from arrayfeed.samples.unwritten import Unwritten
from arrayfeed.schema import Values
from arrayfeed.sources.base import Selection, Source
from arrayfeed.storage import FileInfo, is_remote
from arrayfeed.storage.ranges import merge_nearby

_SMALL_BYTES = 2**16
_interpreter = threading.Lock()
"""Decoding small cells is nearly all Python. Two threads that pass the GIL back and forth at each
read take over twice as long as one, so only one thread of a cluster's worker decodes them."""


def decode_task(
    catalog: Catalog,
    spans: list[Span],
    following: Span | None,
    folder: str,
    linked: set[FileInfo],
    watch: Callable[[Callable[[], float]], AbstractContextManager[object]] = nullcontext,
) -> tuple[list[Decoded], list[Spool]]:
    """Decode spans into one spool in `folder` for each column that needs it.

    The places that the last windows share with the `following` span are left to its task.
    `linked` receives the other files that the inputs point to, and `watch` a function that
    gives the share of the work that is done.
    """
    wanted = {number: of_set for number, of_set in by_file_set(spans) if catalog.needs_scan(number)}
    dtypes = {
        column: reference.type.dtype
        for column, reference in enumerate(catalog.references)
        if any(catalog.infos[number][column].extent is None for number in wanted)
    }
    after = {following.file_set: following} if following else {}
    with spooling(folder, dtypes) as spools, watch(lambda: _share_done(catalog, spans, spools)):
        decoded = [
            _decode_spans(catalog, of_set, after.get(number), spools, linked)
            for number, of_set in wanted.items()
        ]
    return decoded, list(spools.values())


def tally_decoding(
    spans: list[Span], decoded: list[Decoded], spools: list[Spool]
) -> dict[str, int]:
    """What `decode_task` has done, by the names of the Beam counters."""
    skipped = [entry for result in decoded for entry in result.skipped]
    left_out = {entry.file_set for entry in skipped if entry.sample is None}
    planned = sum(span.count for span in spans if span.file_set not in left_out)
    return {
        "samples": planned - sum(span.count for result in decoded for span in result.lost),
        "bytes": sum(spool.bytes for spool in spools),
        "skipped_inputs": sum(entry.count for entry in skipped),
    }


def _share_done(catalog: Catalog, spans: list[Span], spools: Mapping[int, Spool]) -> float:
    ranges = np.array(
        [np.add((s.start, s.stop), catalog.first(s.file_set, "sample")) for s in spans]
    )
    needed = (catalog.recordings.needed(ranges, catalog.columns[n].unit) for n in spools)
    total = sum(int(np.diff(runs).sum()) for runs in needed)
    return sum(spool.places for spool in spools.values()) / max(1, total)


def _decode_spans(
    catalog: Catalog,
    spans: list[Span],
    following: Span | None,
    spools: Mapping[int, Spool],
    linked: set[FileInfo],
) -> Decoded:
    """The spans are of one file set."""
    number = spans[0].file_set
    try:
        with opened(catalog.file_sets[number], catalog.allow_pickle, linked) as source:
            return _SpanDecoder(catalog, spans, following, source).into(spools)
    except InputError as error:
        if not catalog.lenient:
            raise
        for spool in spools.values():
            spool.drop_extent()
        return Decoded(number, skipped=[Skipped(number, None, str(error))])


class _SpanDecoder:
    def __init__(
        self,
        catalog: Catalog,
        spans: list[Span],
        following: Span | None,
        source: Callable[[int], Source],
    ) -> None:
        self._catalog, self._following, self._source = catalog, following, source
        self._number = spans[0].file_set
        self._first = catalog.first(self._number, "sample")
        self._ranges = np.array([(span.start, span.stop) for span in spans])
        self._decoded = Decoded(self._number, spans)
        self._is_unwanted = unwanted_elements(catalog.where, catalog.columns, self._select)
        self._lost: list[tuple[int, int]] = []
        self._reasons: dict[int, str] = {}
        self._unwritten = Unwritten(catalog, self._number)

    def into(self, spools: Mapping[int, Spool]) -> Decoded:
        catalog, decoded = self._catalog, self._decoded
        infos = dict(enumerate(catalog.infos[self._number]))
        scanned = [number for number, info in infos.items() if info.extent is None]

        def copier(column: int) -> Copier:
            """It may hold a linked file open, so each lives no longer than it must."""
            return Copier(catalog, column, self._select(column), spools[column], decoded)

        units: tuple[Unit, ...] = ("recording", "sample")
        for unit in units:
            of_unit = [n for n in scanned if catalog.columns[n].unit == unit]
            if whole := [n for n in of_unit if infos[n].sizes is None]:
                with _interpreter if self._has_small_cells() else nullcontext():
                    self._copy_whole_arrays({number: copier(number) for number in whole}, unit)
        event_starts: Mapping[int, Values] = {}
        together: dict[Hashable, list[Copier]] = defaultdict(list)
        for number in scanned:
            if catalog.columns[number].each == "event":
                self._copy_events(events := copier(number))
                event_starts = events.event_starts
            elif infos[number].sizes is not None:
                one = copier(number)
                if one.records:
                    together[one.records, one.column.unit, one.info.axes].append(one)
                else:
                    self._copy_in_step([one])
        for fields in together.values():
            self._copy_in_step(fields)
        skipped = [Skipped(self._number, *entry) for entry in self._reasons.items()]
        skipped += self._skip_unwritten(event_starts)
        decoded.skipped = sorted(skipped, key=lambda entry: entry.sample or 0)
        if self._lost:
            starts, stops = np.array(sorted(self._lost)).T
            merged, _ = merge_nearby(starts, np.maximum.accumulate(stops), 0)
            decoded.lost = [Span(self._number, *run) for run in merged.tolist()]
        for number in {catalog.columns[number].input for number in scanned}:
            add_warnings(decoded.warnings, self._source(number).warnings())
        return decoded

    def _skip_unwritten(self, event_starts: Mapping[int, Values]) -> Iterator[Skipped]:
        """Those that are not lost already."""
        lost = np.array(sorted(self._lost), np.int64).reshape(-1, 2)
        for start, stop in self._unwritten.among(self._ranges, event_starts):
            cuts = np.unique(np.clip(np.r_[start, lost.ravel(), stop], start, stop))
            for low, high in itertools.pairwise(cuts.tolist()):
                if not ((lost[:, 0] <= low) & (low < lost[:, 1])).any():
                    if not self._catalog.lenient:
                        raise InputError(self._unwritten.fault(low, high))
                    self._lost.append((low, high))
                    yield Skipped(self._number, low, self._unwritten.fault(low, high), high - low)

    def _select(self, number: int) -> Selection:
        column, file_set = self._catalog.columns[number], self._catalog.file_sets[self._number]
        try:
            file = self._source(column.input)
        except InputError as error:  # The survey could open it, so its content is not at fault.
            raise ArrayfeedError(
                f"{error}\nIt could be read when the run began, or on the driver. Run the same "
                "command again once every worker can read it."
            ) from error
        return column.select(file, file_set, self._catalog.infos[self._number][number].memo)

    def _has_small_cells(self) -> bool:
        """Files in a bucket never count, since threads that wait for one gain from each other."""
        catalog, count = self._catalog, np.diff(self._ranges).sum()
        remote = any(is_remote(file.path) for file in catalog.file_sets[self._number].files)
        return count > 1 and catalog.sample_bytes(self._number) < _SMALL_BYTES and not remote

    def _needed(self, ranges: Values, unit: Unit) -> Values:
        needed = self._catalog.recordings.needed(self._first + ranges, unit)
        relative: Values = needed - self._catalog.first(self._number, unit)
        return relative

    def _by_array(self) -> Values:
        """The ranges of samples, cut where an array starts."""
        rows = self._catalog.rows(self._number)
        firsts = np.cumsum(np.r_[0, rows["count"] * rows["samples"]])
        pieces: Values = np.fromiter(cut_at(self._ranges, firsts), np.dtype((np.int64, 3)))
        ranges: Values = firsts[pieces[:, :1]] + pieces[:, 1:]
        return ranges

    def _wanted(self, unit: Unit) -> Values:
        """The ranges of `unit` to copy, without recordings that have no sample."""
        if unit == "sample":
            return self._ranges
        ranges = self._needed(self._by_array() if unit == "recording" else self._ranges, unit)
        ranges, _ = merge_nearby(ranges[:, 0], ranges[:, 1], 0)
        if unit == "place" and (span := self._following):
            ranges = np.minimum(
                ranges, self._needed(np.array([[span.start, span.stop]]), unit)[0, 0]
            )
        return ranges

    def _copy_in_step(self, copiers: list[Copier]) -> None:
        """A slab of each in turn, so that the fields of one table decode its records once."""
        slabs = (copier.copy_places(self._wanted(copier.column.unit)) for copier in copiers)
        deque(itertools.zip_longest(*slabs), maxlen=0)

    def _copy_events(self, copier: Copier) -> None:
        for sample, fault in copier.copy_events(self._ranges):
            if not self._catalog.lenient:
                raise InputError(fault)
            self._lost.append((sample, sample + 1))
            self._reasons.setdefault(sample, fault)

    def _copy_whole_arrays(self, by_column: dict[int, Copier], unit: Unit) -> None:
        """Go through the columns in step, so that they share decoding and lose the same cells."""
        copiers = list(by_column.values())
        are_cells = all(copier.selection.many for copier in copiers)
        for start, stop in self._wanted(unit).tolist():
            for position in range(start, stop):
                try:
                    values = [copier.read_whole(position) for copier in copiers]
                except InputError as error:
                    unwanted = are_cells and self._is_unwanted(copiers[0].selection, position)
                    if not (unwanted or (are_cells and self._catalog.lenient)):
                        raise
                    self._lose(copiers[0].first + position, unit, None if unwanted else str(error))
                    continue
                for (number, copier), value in zip(by_column.items(), values, strict=True):
                    copier.append(position, value[np.newaxis])
                    if copier.coverages:
                        self._unwritten.note(number, position, copier.coverages)
        for copier in copiers:
            copier.close()

    def _lose(self, number: int, unit: Unit, reason: str | None) -> None:
        """Leave out this task's samples of a recording, or one sample."""
        ends = np.array([number, number + 1])
        if unit == "recording":
            ends = self._catalog.recordings.convert(ends, unit, "sample")
        clipped = np.clip(self._ranges, *(ends - self._first))
        for start, stop in clipped[clipped[:, 0] < clipped[:, 1]].tolist():
            self._lost.append((start, stop))
            if reason:
                self._reasons.update(dict.fromkeys(range(start, stop), reason))
