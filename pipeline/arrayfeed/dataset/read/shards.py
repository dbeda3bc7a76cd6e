"""Any records of some splits, by their places, found through the record indexes and checked."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from arrayfeed import aligned, storage
from arrayfeed.dataset.format import decoding, example, framing
from arrayfeed.dataset.format.decoding import Records
from arrayfeed.dataset.format.framing import FRAME_BYTES, INDEX_ENTRY
from arrayfeed.dataset.format.manifest import MANIFEST, Manifest
from arrayfeed.dataset.read.files import size_problem, unless_rebuilt
from arrayfeed.dataset.read.folder import Folder, damage
from arrayfeed.dataset.read.readers import SampleReader
from arrayfeed.dataset.read.single import CheckedShard
from arrayfeed.errors import DamagedDatasetError
from arrayfeed.schema import Batch, Values

PLACE = np.dtype([("shard", np.int64), ("number", np.int64), ("entry", INDEX_ENTRY)])
"""A record's shard, its number within that, and its entry in the shard's index."""

PIECE_BYTES = 2**22
"""This much is read, checked and decoded within the processor's cache, in memory that is reused."""


class SplitReader(SampleReader):
    """Each record is a sample to it, in the order of the manifest's shards."""

    place = PLACE

    def __init__(self, folder: Folder, manifest: Manifest, *splits: str) -> None:
        self.folder, self._manifest = folder, manifest
        self._splits = {name: manifest.splits[name] for name in splits}
        self._shards = [shard for split in self._splits.values() for shard in split.shards]
        self._layouts = [
            example.lay_out(manifest.features, manifest.encodings, name) for name in splits
        ]
        self._owners = np.repeat(range(len(splits)), [len(s.shards) for s in self._splits.values()])
        head_bytes = np.array([len(layout.head) for layout in self._layouts])
        self._shifts = head_bytes[self._owners] - head_bytes[0]
        self._firsts = np.cumsum([0, *(shard.count for shard in self._shards)])
        self._sizes = np.array([shard.bytes for shard in self._shards], np.uint64)
        self._keys = np.array([framing.seal_key(s.checksum) for s in self._shards], np.uint32)
        self._shard_paths = [shard.path for shard in self._shards]
        self._index_paths = [shard.index.path for shard in self._shards]
        self._counts, self._total = np.diff(self._firsts), int(self._firsts[-1])
        self._fitting: list[CheckedShard | None] = [None] * len(self._shards)
        """The shards in which a record was found to have the manifest's features."""

    @property
    def mean_bytes(self) -> int:
        return max(1, int(self._sizes.sum()) // max(1, int(self._firsts[-1])))

    def shard_keys(self) -> bytes:
        return self._keys.astype("<u4").tobytes()

    def check_files(self) -> None:
        for problem in self.count_problems():
            raise damage(self.folder, MANIFEST, problem)
        folders = set(map(posixpath.dirname, [*self._shard_paths, *self._index_paths]))
        sizes = {path: n for folder in folders for path, n in self.folder.sizes(folder).items()}
        with unless_rebuilt(self.folder, self._manifest):
            for entry in (entry for shard in self._shards for entry in (shard, shard.index)):
                if fault := size_problem(entry, sizes.get(entry.path)):
                    raise damage(self.folder, entry.path, fault)

    def count_problems(self) -> Iterator[str]:
        """Where the manifest's counts disagree with its own sizes."""
        for name, split in self._splits.items():
            total = sum(shard.count for shard in split.shards)
            if split.count != total and not self._manifest.stretches:
                yield (
                    f"is altered: it gives {name} {split.count:,} samples, and its shards {total:,}"
                )
        for shard in self._shards:
            if shard.index.bytes != shard.count * INDEX_ENTRY.itemsize:
                yield (
                    f"is altered: it gives {shard.path} {shard.count:,} records, and the record "
                    f"index has {shard.index.bytes // INDEX_ENTRY.itemsize:,}"
                )

    def find(self, positions: Values, limit: float) -> Iterator[Values]:
        places = np.empty(len(positions), PLACE)
        if not len(positions):
            yield places
            return
        stored = self._stored(positions)
        places["shard"], places["number"] = shards, numbers = self._locate(stored)
        with unless_rebuilt(self.folder, self._manifest):
            places["entry"] = self._read_entries(stored, shards, numbers)
        yield from (places[run] for run in _bounded_runs(places["entry"]["size"], limit))

    def fetch(self, places: Values, names: Collection[str]) -> Batch:
        """A disk is read in pieces, and a bucket gets all requests at once."""
        if not len(places):
            return decoding.decode(self._layouts[0], Records.none(), names)
        order = np.lexsort((places["number"], places["shard"]))
        limit = np.inf if storage.is_remote(self.folder.path) else PIECE_BYTES
        pieces = (order[run] for run in _bounded_runs(places["entry"]["size"][order], limit))
        decoded = ((rows, self._decode(places.take(rows), names)) for rows in pieces)
        with unless_rebuilt(self.folder, self._manifest):
            return _put_together(len(places), decoded)

    def views(self, positions: Values, names: Collection[str], limit: float) -> Iterator[Batch]:
        """`read` without its copy, for a caller that takes a part of each record, in order."""
        for places in self.find(positions, limit):
            with unless_rebuilt(self.folder, self._manifest):
                batch = self._decode(places, names)
            yield batch

    def one(self, position: int, names: Collection[str]) -> Batch:
        stored = position if self._chosen is None else self._chosen.item(position)
        shard = self._fitting[self._firsts.searchsorted(stored, "right") - 1]
        if shard and (record := shard.record(self.folder, stored)):
            return decoding.decode_one(shard.layout, record, names)
        return super().one(position, names)

    def _decode(self, places: Values, names: Collection[str]) -> Batch:
        records = self._read_records(places["shard"], places["number"], places["entry"])
        return decoding.decode(self._layouts[0], records, names, self._shifts[places["shard"]])

    def _locate(self, positions: Values) -> tuple[Values, Values]:
        shards = self._firsts.searchsorted(positions, "right") - 1
        return shards, positions - self._firsts[shards]

    def _read_entries(self, stored: Values, shards: Values, numbers: Values) -> Values:
        """A copy of a neighbouring entry has a valid seal, so each offset is checked too."""
        ends = self._sizes[shards]
        if self._layouts[0].is_all_head:  # Then a record's number alone gives its offset.
            entries = self._entries_at(stored)
            sound = entries["offset"] == numbers.astype(np.uint64) * entries["size"]
        else:
            has_next = numbers + 1 < self._counts[shards]
            entries, nexts = np.split(self._entries_at(np.append(stored, stored + has_next)), 2)
            sound = entries["offset"] + entries["size"] == np.where(has_next, nexts["offset"], ends)
        starts, sizes = entries["offset"], entries["size"]
        sound &= (sizes >= FRAME_BYTES) & (sizes <= ends - np.minimum(starts, ends))
        if not sound.all():
            row = sound.argmin()
            problem = f"is altered: entry {numbers[row]:,} does not point to its record"
            raise damage(self.folder, self._index_paths[shards[row]], problem)
        return entries

    def _entries_at(self, stored: Values) -> Values:
        ordered, width = np.sort(stored), INDEX_ENTRY.itemsize
        distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
        files, rows = self._locate(distinct)
        found = self._gather(self._index_paths, files, rows * width, np.full(len(rows), width))
        entries: Values = found.buffer.view(INDEX_ENTRY).take(distinct.searchsorted(stored))
        return entries

    def _read_records(self, shards: Values, numbers: Values, entries: Values) -> Records:
        offsets, sizes = entries["offset"].astype(np.int64), entries["size"].astype(np.int64)
        records = self._gather(self._shard_paths, shards, offsets, sizes)
        checksums = framing.checksums(records.payloads())
        sound = records.framed_soundly(checksums)
        sound &= (checksums ^ self._keys[shards]) == entries["seal"]
        if not sound.all():
            row = sound.argmin()
            problem = f"or its index is altered: record {numbers[row]:,} fails its checksum"
            raise damage(self.folder, self._shard_paths[shards[row]], problem)
        if not self._fitting[shards[0]]:
            self._check_features(shards[0], records[:1])
        return records

    def _check_features(self, shard: int, record: Records) -> None:
        layout, entry = self._layouts[self._owners[shard]], self._shards[shard]
        if not decoding.fits(layout, record):
            raise DamagedDatasetError(
                f"{self.folder.path}/{MANIFEST} is altered: its features are not those in "
                f"{entry.path}. Restore it, or build the dataset again."
            )
        self._fitting[shard] = CheckedShard.of(entry, int(self._firsts[shard]), layout)

    def _gather(
        self, paths: Sequence[str], files: Values, offsets: Values, sizes: Values
    ) -> Records:
        """Read ranges of files into one buffer, in their order. Those that touch share a read."""
        stops = sizes.cumsum()
        starts, buffer = stops - sizes, np.empty(stops[-1], np.uint8)
        shifts = offsets - starts
        is_first = np.append(True, (files[1:] != files[:-1]) | (shifts[1:] != shifts[:-1]))
        bounds = [*starts[is_first].tolist(), len(buffer)]
        rooms = map(buffer.data.__getitem__, map(slice, bounds, bounds[1:]))
        ranges = defaultdict(list)
        for file, read in zip(
            files[is_first].tolist(),
            zip(offsets[is_first].tolist(), rooms, strict=True),
            strict=True,
        ):
            ranges[paths[file]].append(read)
        self.folder.fill(ranges)
        return Records(buffer, starts, sizes)


def _put_together(count: int, pieces: Iterable[tuple[Values, Batch]]) -> Batch:
    """Each piece comes with its rows in the whole."""
    whole: dict[str, Any] = {}
    for rows, piece in pieces:
        for name, samples in piece.items():
            if isinstance(samples, list):
                listed = whole.setdefault(name, [None] * count)
                for row, sample in zip(rows.tolist(), samples, strict=True):
                    listed[row] = sample.copy()
                continue
            if name not in whole:
                whole[name] = aligned.empty((count, *samples.shape[1:]), samples.dtype)
            whole[name][rows] = samples
    return whole


def _bounded_runs(sizes: Values, limit: float) -> Iterator[slice]:
    """Consecutive runs whose sizes add up to at most `limit`, or that have one item.

    They are about equal, since a thread that gets a small remainder would soon be idle.
    """
    totals = sizes.cumsum(dtype=np.int64)
    if totals[-1] <= limit:
        yield slice(None)
        return
    limit = min(limit, totals[-1] / np.ceil(totals[-1] / limit) + sizes.max() - 1)
    start = 0
    while start < len(sizes):
        room = limit + totals[start] - sizes[start]
        stop = max(start + 1, int(np.searchsorted(totals, room, side="right")))
        yield slice(start, stop)
        start = stop
