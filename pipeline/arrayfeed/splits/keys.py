"""Keys: what a sample's split depends on, and its rank among the samples with the same key."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import BeforeValidator

from arrayfeed.samples.spans import cut_at, numbers_in
from arrayfeed.samples.table import Table
from arrayfeed.schema import Values
from arrayfeed.sources.extents import Reads
from arrayfeed.storage.ranges import merge_nearby

DROPPED = -1
UNMASKED = ""
"""The given split of the samples that are in none of the `masks`."""
ROW = np.dtype([("code", "<i4"), ("rank", "<i4")])
"""A sample in a key file: its key's number in the Tally, or DROPPED, and its rank there."""
_GAP_ROWS = 512


def _as_tuple(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value  # A receipt is JSON.


class Key(NamedTuple):
    given: str | None = None
    group: Any = None
    """A feature's value, a file's path or a recording's number."""
    label: Annotated[Any, BeforeValidator(_as_tuple)] = None
    """A tuple, if the classes are combinations of several features."""


@dataclass(frozen=True, slots=True)
class Tally:
    """Consecutive positions, and how many of them have each key."""

    size: int
    counts: list[tuple[Key, int]]
    file: str | None = None
    """A ROW for each position. Without a file, all have the one key."""
    met: tuple[tuple[str, Any], ...] = ()
    """The values that `where` lists and some sample has, each with its feature."""


@dataclass(frozen=True)
class Keys:
    keys: Sequence[Key]
    """In order of first appearance. A key's place here is its code."""
    counts: Values
    met: set[tuple[str, object]]
    _starts: Values
    _files: Sequence[str | None]
    _entries: Values
    """For each Tally, where its keys begin in `_codes` and `_bases`."""
    _codes: Values
    _bases: Values
    """How many samples with the key come before that Tally."""

    @classmethod
    def of(cls, tallies: Iterable[Tally]) -> Self:
        numbers: dict[Key, int] = {}
        totals: list[int] = []
        met: set[tuple[str, object]] = set()
        starts, files, entries, codes, bases = [0], [], [0], [], []
        for tally in tallies:
            for key, count in tally.counts:
                code = numbers.setdefault(key, len(numbers))
                if code == len(totals):
                    totals.append(0)
                codes.append(code)
                bases.append(totals[code])
                totals[code] += count
            starts.append(starts[-1] + tally.size)
            files.append(tally.file)
            met.update(tally.met)
            entries.append(len(codes))
        arrays = (np.array(items, np.int64) for items in (totals, starts, entries, codes, bases))
        counts, starts_array, *rest = arrays
        return cls(list(numbers), counts, met, starts_array, files, *rest)

    def lookup(self, positions: Values) -> tuple[Values, Values]:
        """The code, or DROPPED, and the rank of each of the ascending positions."""
        if not self.keys:
            return np.full(len(positions), DROPPED), positions
        tallies = np.searchsorted(self._starts, positions, "right") - 1
        if self._files[0] is None:
            local, ranks = np.zeros(len(positions), np.int64), positions - self._starts[tallies]
        else:
            rows = self._read(positions)
            local, ranks = rows["code"], rows["rank"]
        kept = local != DROPPED
        entries = np.where(kept, self._entries[tallies] + local, 0)
        return np.where(kept, self._codes[entries], DROPPED), self._bases[entries] + ranks

    def in_runs(self, table: Table) -> Iterator[tuple[Values, Values]]:
        """The positions that have a key, and their codes, in runs of a bounded length."""
        for positions in table.stretches():
            codes = self.lookup(positions)[0]
            if (kept := codes != DROPPED).any():
                yield positions[kept], codes[kept]

    def _read(self, positions: Values) -> Values:
        ranges, _ = merge_nearby(positions, positions + 1, _GAP_ROWS)
        covered = numbers_in(ranges)
        rows, reads, filled = np.empty(len(covered), ROW), Reads(), 0
        for tally, start, stop in cut_at(ranges, self._starts):
            reads.add(str(self._files[tally]), start * ROW.itemsize, rows[filled:][: stop - start])
            filled += stop - start
        reads.run()
        return rows[np.searchsorted(covered, positions)]
