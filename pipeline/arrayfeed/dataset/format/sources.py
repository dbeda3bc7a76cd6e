"""The lists beside the manifest: where each sample came from, and what was left out."""

import bisect
import functools
import itertools
import json
import math
import operator
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from pydantic import TypeAdapter

from arrayfeed.dataset.format.manifest import STARTS
from arrayfeed.dataset.format.relocation import Relocation
from arrayfeed.errors import UsageError

NO_START = -(2**63)
"""In starts.bin, for an event that the run left out."""
_OPTIONAL = ("strides", "shifts", "at_events", "parts")


@dataclass(frozen=True, slots=True)
class SourceFile:
    """An input, or a line of linked.jsonl: a file that an input points to."""

    path: str
    bytes: int
    version: str

    def relocated(self, relocation: Relocation) -> Self:
        return type(self)(relocation.path(self.path), self.bytes, self.version)


@dataclass(frozen=True, slots=True)
class SourceEntry:
    """One line of sources.jsonl: a file and its partners. A skipped file may have no samples."""

    files: list[SourceFile]
    first_index: int
    count: int
    split: str | None = None
    """What filled {split}."""
    arrays: list[int] | None = None
    """The samples of each array, where several are cut along an axis."""
    recordings: list[list[int]] = field(default_factory=list)
    """Rows of a number of recordings, and of the samples that each has along each of its axes.

    Samples that are whole arrays have no axes.
    """
    strides: list[int] | None = None
    shifts: list[int] | None = None
    """On each axis, sample k starts at k * stride + shift."""
    at_events: bool | None = None
    """The samples' starts are in starts.bin."""
    parts: list[list[int]] | None = None
    """For each row of `recordings`, its number among those cut from one, and its first place."""

    @property
    def identity(self) -> tuple[object, ...]:
        return self.split, *self.files

    def relocated(self, relocation: Relocation) -> Self:
        return replace(self, files=[file.relocated(relocation) for file in self.files])


@dataclass(frozen=True, slots=True)
class SkippedEntry:
    """One line of skipped.jsonl."""

    file: str
    place: int | None
    """The sample's number in the file, or None for the whole file."""
    reason: str
    count: int = 1
    """How many samples from `place` on are left out for this reason."""

    def relocated(self, relocation: Relocation) -> Self:
        return replace(self, file=relocation.path(self.file), reason=relocation.text(self.reason))


Start = int | tuple[int, ...] | None
"""A tuple for a patch, and None for an event that the run left out."""


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a sample came from."""

    file: str
    place: Start
    """From 0: the place along `sample_axis`, where a window starts, or the cell or element."""
    array: int | None = None
    """From 0: the cell or group, if `place` counts within one of several."""
    partners: tuple[str, ...] = ()
    """The paired files that other features were read from."""
    split: str | None = None
    """What filled {split} in the config, under `method: given`."""
    recording: int = field(default=0, compare=False)
    """From 0, within the file."""
    start: Start = field(default=0, compare=False)
    """From 0, within the recording. It is negative where `pad` fills the window's beginning."""


def to_lines(
    entries: Iterable[SourceEntry | SkippedEntry | SourceFile], relative: Relocation
) -> bytes:
    stored = (entry.relocated(relative) for entry in entries)
    lines = (json.dumps(asdict(entry, dict_factory=_given)) + "\n" for entry in stored)
    return "".join(lines).encode()


def _given(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {key: value for key, value in fields if value is not None or key not in _OPTIONAL}


def from_lines(content: bytes, kind: Any) -> list[Any]:
    adapter = TypeAdapter(kind)
    return [adapter.validate_python(json.loads(line)) for line in content.splitlines()]


class SourceIndex:
    def __init__(
        self, entries: list[SourceEntry], read: Callable[[str], bytes], config: Mapping[str, Any]
    ) -> None:
        """`read` gives one of the dataset's files."""
        self.entries, self._read, self._config = entries, functools.cache(read), config

    def origin(self, index: int) -> Origin:
        try:
            index = operator.index(index)
        except TypeError:
            raise UsageError(f"origin takes one sample's `_index`, not {index!r}.") from None
        total = self.entries[-1].first_index + self.entries[-1].count
        if not 0 <= index < total:
            raise UsageError(f"No sample has `_index` {index}: they run from 0 to {total - 1}.")
        number = bisect.bisect_right(self.entries, index, key=lambda entry: entry.first_index) - 1
        entry = self.entries[number]
        if not 0 <= index - entry.first_index < entry.count:
            raise UsageError(f"No sample has `_index` {index}: its file was skipped.")
        sample, rows = index - entry.first_index, entry.recordings
        array = _find(entry.arrays, sample)[0] if entry.arrays else None
        row, rest = _find(map(math.prod, rows), sample)
        recording, rest = divmod(rest, math.prod(grid := rows[row][1:]))
        parts = entry.parts or [[0, 0]] * len(rows)
        if entry.at_events:
            place = self._event_start(index)
            row = self._part_with(place, parts, row)
            start = _moved(place, -parts[row][1])
        else:
            start = _start(entry, grid, rest)
            place = _moved(start, parts[row][1])
        recording += sum(earlier[0] for earlier in rows[:row])
        file, *partners = (file.path for file in entry.files)
        place = place if grid else recording
        return Origin(file, place, array, tuple(partners), entry.split, recording, start)

    def _part_with(self, start: Start, parts: list[list[int]], row: int) -> int:
        """The first part of a recording counts all its events. This finds the row of one's own."""
        offset = self._config["window"].get("offset", 0)
        event = -1 if start is None else _first(start) - _first(offset)
        while row + 1 < len(parts) and parts[row + 1][0] and parts[row + 1][1] <= event:
            row += 1
        return row

    def _event_start(self, index: int) -> Start:
        size = self._config["window"]["size"]
        row = struct.Struct(f"<{len(size) if isinstance(size, list) else 1}q")
        start = row.unpack_from(self._read(STARTS), index * row.size)
        return None if NO_START in start else start if start[1:] else start[0]


def _find(counts: Iterable[int], number: int) -> tuple[int, int]:
    """Which of consecutive runs has a number, and its place in that."""
    firsts = [0, *itertools.accumulate(counts)]
    run = bisect.bisect_right(firsts, number) - 1
    return run, number - firsts[run]


def _first(place: int | Sequence[int]) -> int:
    return place if isinstance(place, int) else place[0]


def _moved(start: Start, by: int) -> Start:
    """Along the first axis."""
    if isinstance(start, tuple):
        return (start[0] + by, *start[1:])
    return None if start is None else start + by


def _start(entry: SourceEntry, grid: list[int], number: int) -> Start:
    start: list[int] = []
    axes = zip(grid, entry.strides or (), entry.shifts or (), strict=False)
    for count, stride, shift in reversed(list(axes)):
        number, along = divmod(number, count)
        start.insert(0, along * stride + shift)
    return tuple(start) if start[1:] else sum(start)
