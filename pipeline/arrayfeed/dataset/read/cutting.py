"""The windows of `store: recordings`, cut from their stretches as they are read.

The records hold the windows in input order. Their *stored order* is a permutation that is computed
here: it scatters the windows of each stretch, and then small groups of those over the split. A
group shares one read, and is no larger than it takes to make that read pay.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from arrayfeed import aligned, storage
from arrayfeed.dataset.format.example import INDEX
from arrayfeed.dataset.format.manifest import Manifest
from arrayfeed.dataset.format.stretches import LENGTHS, RUNS
from arrayfeed.dataset.read.readers import SampleReader
from arrayfeed.dataset.read.shards import PIECE_BYTES, SplitReader
from arrayfeed.schema import Batch, Values

_STRETCH_COST, _WINDOW_COST = 2**16, 2**9
"""What handling one counts as beside its values, in bytes."""
_FEWEST_GROUPS = 2**10
_SIDE_BY_SIDE = 64
"""So many groups take turns, unless the loader shuffles and so parts each group anyway."""
_BUCKET_BYTES = 64 * 2**20
_GOLDEN = (math.sqrt(5) - 1) / 2


class WindowReader(SampleReader):
    """`counts` has, for each of the splits, the windows of each record."""

    place = np.dtype(np.int64)

    def __init__(
        self, records: SplitReader, manifest: Manifest, counts: Sequence[Values], *, mixed: bool
    ) -> None:
        """The caller's order is `mixed` already if it shuffles."""
        assert manifest.stretches
        self._records, self._layout, self._types = records, manifest.stretches, manifest.raw
        self._firsts = np.cumsum(np.concatenate([[0], *counts]), dtype=np.int64)
        self._splits = np.cumsum([0, *(int(of_split.sum()) for of_split in counts)])
        self._total, self._turns = int(self._firsts[-1]), 1 if mixed else _SIDE_BY_SIDE
        self._is_shuffled = manifest.config.get("shuffle", True)
        self._seed = manifest.config.get("seed", 0)
        self._multipliers = _coprime(np.diff(self._firsts))
        self._group = self._group_size(records.mean_bytes, len(self._firsts) - 1)
        self._group_multipliers = _coprime(np.diff(self._splits) // self._group)

    def _group_size(self, stretch_bytes: int, stretches: int) -> int:
        paying = (stretch_bytes + _STRETCH_COST) // (self.mean_bytes + _WINDOW_COST)
        most = min(self._total // max(1, stretches), self._total // _FEWEST_GROUPS)
        return max(1, min(paying, most), self._total >> 31)  # The last keeps products in int64.

    @cached_property
    def mean_bytes(self) -> int:
        return self._bytes_of(self._types)

    def _bytes_of(self, names: Collection[str]) -> int:
        kinds = [self._types[name] for name in names if name != INDEX]
        is_unknown = any(kind.varies for kind in kinds)  # A window is no larger than its stretch.
        return max(8, sum(kind.nbytes for kind in kinds), is_unknown * self._records.mean_bytes)

    def shard_keys(self) -> bytes:
        return self._records.shard_keys()

    def check_files(self) -> None:
        self._records.check_files()

    def as_written(self) -> Values:
        return self._numbers(np.arange(self.count))

    def _numbers(self, positions: Values) -> Values:
        positions = self._stored(positions)
        if not self._is_shuffled:
            return positions
        splits = np.searchsorted(self._splits, positions, "right") - 1
        firsts, size, turns = self._splits[splits], self._group, self._turns
        groups = (self._splits[splits + 1] - firsts) // size
        group, member = np.divmod(positions - firsts, size)
        if turns > 1:
            block, rest = np.divmod(positions - firsts, size * turns)
            width = np.clip(groups - block * turns, 1, turns)
            is_grouped = group < groups
            group = np.where(is_grouped, block * turns + rest % width, group)
            member = np.where(is_grouped, rest // width, member)
        moved = (group * self._group_multipliers[splits] + self._seed % 2**31) % np.maximum(
            groups, 1
        )
        numbers = firsts + np.where(group < groups, moved, group) * size + member
        records = np.searchsorted(self._firsts, numbers, "right") - 1
        firsts, counts = self._firsts[records], self._firsts[records + 1] - self._firsts[records]
        scattered: Values = firsts + (numbers - firsts) * self._multipliers[records] % counts
        return scattered

    def read(
        self, positions: Values, names: Collection[str], limit: float = np.inf
    ) -> Iterator[Batch]:
        """More labels than windows fit the limit, and share each read of a stretch."""
        return super().read(positions, names, limit * self.mean_bytes / self._bytes_of(names))

    def find(self, positions: Values, limit: float) -> Iterator[Values]:
        parts = max(1, math.ceil(len(positions) / max(1.0, limit / self.mean_bytes)))
        return iter(np.array_split(self._numbers(positions), parts))

    def fetch(self, places: Values, names: Collection[str]) -> Batch:
        batch = {name: self._room(name, len(places)) for name in names}
        order = np.argsort(places)
        numbers = places[order]
        records = np.searchsorted(self._firsts, numbers, "right") - 1
        ranks = numbers - self._firsts[records]
        bounds = np.append(np.flatnonzero(np.diff(records, prepend=-1)), len(records))
        fields = {LENGTHS, RUNS, INDEX, *(self._layout.arrays.get(name, name) for name in names)}
        limit = _BUCKET_BYTES if storage.is_remote(self._records.folder.path) else PIECE_BYTES
        for stretches in (
            self._records.views(records[bounds[:-1]], fields, limit) if len(places) else ()
        ):
            count = len(stretches[RUNS])
            some = slice(bounds[0], bounds[count])
            self._cut(stretches, bounds[: count + 1] - bounds[0], ranks[some], order[some], batch)
            bounds = bounds[count:]
        return batch

    def _room(self, name: str, count: int) -> Any:
        if name == INDEX:
            return np.empty(count, np.int64)
        kind = self._types[name]
        if kind.varies:
            return [None] * count
        return aligned.empty((count, *(n or 0 for n in kind.shape)), kind.numpy_dtype)

    def _cut(
        self, stretches: Batch, bounds: Values, ranks: Values, rows: Values, batch: dict[str, Any]
    ) -> None:
        """Puts windows in these `rows` of the batch. `bounds` part them by stretch."""
        runs, layout = np.concatenate(stretches[RUNS]), self._layout
        owners = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
        before = np.cumsum(runs[:, 1]) - runs[:, 1]
        numbers = before[np.cumsum([0, *map(len, stretches[RUNS])])[owners]] + ranks
        chosen = np.searchsorted(before, numbers, "right") - 1
        steps, starts = numbers - before[chosen], runs[chosen, 2:]
        starts[:, -1] += steps * layout.stride
        parts = list(map(slice, bounds[:-1].tolist(), bounds[1:].tolist()))
        for name, room in batch.items():
            values = stretches[layout.arrays.get(name, name)]
            if name == INDEX:
                room[rows] = np.asarray(values)[owners] + runs[chosen, 0] + steps
            elif excerpt := layout.excerpts.get(name):
                corners = (starts + excerpt.start).T
                boxes = zip(values, np.asarray(stretches[LENGTHS]).tolist(), parts, strict=True)
                for places, lengths, part in boxes:
                    windows = _all_boxes(places, lengths, excerpt.size)[tuple(corners[:, part])]
                    _put(room, rows[part], excerpt.apply(windows))
            elif name in layout.per_window:
                for labels, part in zip(values, parts, strict=True):
                    _put(room, rows[part], labels[ranks[part]])
            elif isinstance(values, list):
                _put(room, rows, [values[owner].copy() for owner in owners.tolist()])
            else:
                room[rows] = values[owners]


def _all_boxes(places: Values, lengths: list[int], size: tuple[int, ...]) -> Values:
    """A view of every box of this size in a stretch, by its corner."""
    stretch = places.reshape(*lengths, *places.shape[1:])
    corners = (length - n + 1 for length, n in zip(lengths, size, strict=True))
    shape, strides = (*corners, *size, *places.shape[1:]), stretch.strides
    return as_strided(stretch, shape, strides[: len(size)] + strides)


def _put(room: Any, rows: Values, samples: Any) -> None:
    if isinstance(room, list):
        for row, sample in zip(rows.tolist(), samples, strict=True):
            room[row] = sample
    else:
        room[rows] = samples


def _coprime(counts: Values) -> Values:
    """Multiples of the result go through all of `range(count)`, each far from the last ones."""
    found: Values = np.rint(counts * _GOLDEN).astype(np.int64)
    while (shares := (np.gcd(found, counts) != 1) & (counts > 1)).any():
        found += shares
    return found
