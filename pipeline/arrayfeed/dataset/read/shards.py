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
from arrayfeed.errors import DamagedDatasetError
from arrayfeed.schema import Batch, Values
from arrayfeed.storage.ranges import merge_nearby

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
        self._head_bytes = np.array([len(layout.head) for layout in self._layouts])
        self._firsts = np.cumsum([0, *(shard.count for shard in self._shards)])
        self._sizes = np.array([shard.bytes for shard in self._shards], np.uint64)
        self._keys = np.array([framing.seal_key(s.checksum) for s in self._shards], np.uint32)
        self._shard_paths = [shard.path for shard in self._shards]
        self._index_paths = [shard.index.path for shard in self._shards]
        self._total = int(self._firsts[-1])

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
        places["shard"], places["number"] = shards, numbers = self._locate(self._stored(positions))
        with unless_rebuilt(self.folder, self._manifest):
            places["entry"] = self._read_entries(shards, numbers)
        yield from (places[run] for run in _bounded_runs(places["entry"]["size"], limit))

    def fetch(self, places: Values, names: Collection[str]) -> Batch:
        """A disk is read in pieces, and a bucket gets all requests at once."""
        if not len(places):
            return decoding.decode(self._layouts[0], Records.none(), names)
        order = np.lexsort((places["number"], places["shard"]))
        limit = np.inf if storage.is_remote(self.folder.path) else PIECE_BYTES
        pieces = (order[run] for run in _bounded_runs(places["entry"]["size"][order], limit))
        decoded = ((rows, self._decode(places[rows], names)) for rows in pieces)
        with unless_rebuilt(self.folder, self._manifest):
            return _put_together(len(places), decoded)

    def views(self, positions: Values, names: Collection[str], limit: float) -> Iterator[Batch]:
        """`read` without its copy, for a caller that takes a part of each record."""
        for places in self.find(positions, limit):
            with unless_rebuilt(self.folder, self._manifest):
                batch = self._decode(places, names)
            yield batch

    def _decode(self, places: Values, names: Collection[str]) -> Batch:
        shifts = self._head_bytes[self._owners[places["shard"]]] - self._head_bytes[0]
        records = self._read_records(places["shard"], places["number"], places["entry"])
        return decoding.decode(self._layouts[0], records, names, shifts)

    def _locate(self, positions: Values) -> tuple[Values, Values]:
        shards = np.searchsorted(self._firsts, positions, side="right") - 1
        return shards, positions - self._firsts[shards]

    def _read_entries(self, shards: Values, numbers: Values) -> Values:
        """A copy of a neighbouring entry has a valid seal, so each offset is checked too."""
        width = INDEX_ENTRY.itemsize
        fixed = self._layouts[0].is_all_head  # Then a record's number alone gives its offset.
        following = np.minimum(numbers + 1, np.diff(self._firsts)[shards] - 1)
        wanted = self._firsts[shards] + (numbers if fixed else np.stack([numbers, following]))
        positions, choice = np.unique(wanted, return_inverse=True)
        files, rows = self._locate(positions)
        found = self._gather(self._index_paths, files, rows * width, np.full_like(files, width))
        both = found.buffer.view(INDEX_ENTRY)[choice.reshape(-1, len(numbers))]
        entries: Values = both[0]
        starts, sizes, ends = entries["offset"], entries["size"], self._sizes[shards]
        if fixed:
            sound = starts == numbers.astype(np.uint64) * sizes
        else:
            sound = starts + sizes == np.where(following > numbers, both[1]["offset"], ends)
        sound &= (sizes >= FRAME_BYTES) & (sizes <= ends - np.minimum(starts, ends))
        if not sound.all():
            row = sound.argmin()
            problem = f"is altered: entry {numbers[row]:,} does not point to its record"
            raise damage(self.folder, self._index_paths[shards[row]], problem)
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
        if not decoding.fits(self._layouts[self._owners[shards[0]]], records[:1]):
            raise DamagedDatasetError(
                f"{self.folder.path}/{MANIFEST} is altered: its features are not those in "
                f"{self._shard_paths[shards[0]]}. Restore it, or build the dataset again."
            )
        return records

    def _gather(
        self, paths: Sequence[str], files: Values, offsets: Values, sizes: Values
    ) -> Records:
        """Read ranges of files into one buffer, with one read for ranges that touch."""
        order = np.lexsort((offsets, files))
        files, offsets, stops = files[order], offsets[order], (offsets + sizes)[order]
        bounds = np.concatenate([[0], np.cumsum(sizes[order])])
        # A record that is asked for twice has two places in the buffer, so it is read twice.
        gaps = np.where(np.diff(files) | (offsets[1:] < stops[:-1]), -np.inf, 0)
        merged, firsts = merge_nearby(offsets, stops, gaps)
        buffer, ranges = np.empty(bounds[-1], np.uint8), defaultdict(list)
        reads = np.column_stack([files[firsts], bounds[firsts], merged])
        for file, at, start, stop in reads.tolist():
            ranges[paths[file]].append((start, buffer.data[at : at + stop - start]))
        self.folder.fill(ranges)
        starts = np.empty_like(sizes)
        starts[order] = bounds[:-1]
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
    totals = np.cumsum(sizes, dtype=np.int64)
    if totals[-1] > limit:
        limit = min(limit, totals[-1] / np.ceil(totals[-1] / limit) + sizes.max() - 1)
    start = 0
    while start < len(sizes):
        room = limit + totals[start] - sizes[start]
        stop = max(start + 1, int(np.searchsorted(totals, room, side="right")))
        yield slice(start, stop)
        start = stop
