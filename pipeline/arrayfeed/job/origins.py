"""What a dataset keeps so that `origin` can tell where each sample came from."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from arrayfeed import storage
from arrayfeed.dataset.format.sources import NO_START, SourceEntry
from arrayfeed.inputs.catalog import Catalog
from arrayfeed.inputs.recordings import windows_along
from arrayfeed.job.fingerprint import source_files
from arrayfeed.samples.table import Table
from arrayfeed.stages.work_folder import Written

_AT_ONCE = 2**18


def source_entries(catalog: Catalog, first_index: int) -> Iterator[SourceEntry]:
    firsts = (first_index + catalog.first_indexes).tolist()
    for number, (file_set, count) in enumerate(
        zip(catalog.file_sets, catalog.counts.tolist(), strict=True)
    ):
        entry = SourceEntry(source_files(file_set), firsts[number], count, file_set.split)
        yield _with_recordings(entry, catalog, number) if count else entry


def _with_recordings(entry: SourceEntry, catalog: Catalog, number: int) -> SourceEntry:
    window, info, rows = catalog.recordings.window, catalog.infos[number][0], catalog.rows(number)
    if info.sizes is None:
        return replace(entry, recordings=[[entry.count]])
    if len(info.sizes) > 1:
        ends = catalog.first(number, catalog.columns[0].unit) + np.cumsum(np.r_[0, info.sizes])
        ends = catalog.recordings.convert(ends, "place", "sample") if window else ends
        entry = replace(entry, arrays=np.diff(ends).tolist())
    if rows["part"].any():
        entry = replace(entry, parts=np.c_[rows["part"], rows["offset"]].tolist())
    if window and window.at:
        counts = np.c_[rows["count"], rows["samples"]]
        return replace(entry, recordings=counts.tolist(), at_events=True)
    grids = np.c_[rows["count"], windows_along(window, rows["lengths"])].tolist()
    strides, shifts = (window.strides, window.shifts) if window else ((1,), (0,))
    return replace(entry, recordings=grids, strides=list(strides), shifts=list(shifts))


def write_starts(table: Table, path: str, prior: bytes) -> Written:
    """Where the window at each event starts, by `_index`, after those of the prior."""
    total, rank = int(table.first_indexes[-1]), table.recordings.rows["lengths"].shape[1]
    with storage.create(path) as file:
        file.write(prior)
        for first in range(0, total, _AT_ONCE):
            stop = min(first + _AT_ONCE, total)
            starts = np.full((stop - first, rank), NO_START, "<i8")
            if len(positions := np.arange(*table.samples_before(np.array([first, stop])))):
                located, rows = table.windows(positions), table.indexes(positions) - first
                starts[rows] = located.starts
                starts[rows, 0] += located.offsets
            file.write(starts.tobytes())
    return Written.of(path)
