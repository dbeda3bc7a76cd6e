"""Extents: consecutive places of an array that lie at known bytes, in an input or a spool file.

Fitting and writing read nothing else, so they need no knowledge of any file format.
"""

import math
from array import array
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from arrayfeed import storage
from arrayfeed.errors import ArrayfeedError
from arrayfeed.schema import TEXT, FeatureType, Values, canonical
from arrayfeed.storage.base import ByteRange, ShortFileError

_BETWEEN_STRINGS = b"\xff"
"""No UTF-8 text has this byte."""

Fill: TypeAlias = Callable[[int, memoryview], None]


class Reads:
    """Byte ranges that are gathered first, so that each file is opened once and buckets overlap."""

    def __init__(self) -> None:
        self._ranges: dict[str, list[ByteRange]] = defaultdict(list)
        self._then: list[Callable[[], object]] = []

    def add(self, path: str, offset: int, into: Values) -> None:
        if into.size:
            self._ranges[path].append((offset, _bytes_of(into)))

    def then(self, finish: Callable[[], object]) -> None:
        self._then.append(finish)

    def run(self) -> None:
        """What waited for the ranges may add more, as a table of places does."""
        while self._ranges or self._then:
            ranges, waiting = self._ranges, self._then
            self._ranges, self._then = defaultdict(list), []
            try:
                storage.fill(ranges)
            except (ShortFileError, FileNotFoundError) as error:
                raise ArrayfeedError(
                    f"{error.filename} was cut short or removed during the run, or a worker cannot "
                    "reach it. Run again when the input is at rest."
                ) from error
            for finish in waiting:
                finish()


def _bytes_of(values: Values) -> memoryview:
    return values.reshape(-1).view(np.uint8).data


@dataclass(frozen=True, slots=True)
class Packed:
    """Places of one shape, one after the other."""

    path: str
    offset: int
    dtype: str
    """With its byte order."""
    shape: tuple[int, ...]
    order: Literal["C", "F"] = "C"

    @property
    def place_bytes(self) -> int:
        return np.dtype(self.dtype).itemsize * math.prod(self.shape)

    def fetch(self, start: int, into: Values, reads: Reads) -> None:
        """Have `reads` fill the stack `into` with the places from `start` on."""
        offset = self.offset + start * (into.nbytes // len(into))
        if (
            into.dtype == self.dtype
            and into.dtype != bool
            and (self.order == "C" or len(self.shape) < 2)
        ):
            reads.add(self.path, offset, into)
            return
        axes = range(1, into.ndim)
        order = (0, *(axes if self.order == "C" else reversed(axes)))
        stored = np.empty(into.transpose(order).shape, self.dtype)
        reads.add(self.path, offset, stored)
        reads.then(lambda: np.copyto(into, canonical(stored).transpose(order)))


@dataclass(frozen=True, slots=True)
class Ragged:
    """Places that differ in shape, or text: their bytes, and then a table with a row for each.

    A row is int64: the place's offset, for text its length in bytes, and then its shape.
    """

    path: str
    table: int
    """The offset of the first place's row."""
    dtype: str
    rank: int
    place_bytes: int = 0
    """On average."""

    @property
    def _row_values(self) -> int:
        return 1 + (self.dtype == TEXT) + self.rank

    def rows(self, start: int, stop: int, fill: Fill) -> list[list[int]]:
        rows = np.empty((stop - start, self._row_values), "<i8")
        fill(self.table + start * 8 * self._row_values, _bytes_of(rows))
        return list(rows.tolist())

    def read(self, start: int, stop: int, fill: Fill) -> list[Values]:
        """For a caller that has the file open: `fill` reads from it."""
        rows = self.rows(start, stop, fill)
        content = self._room_for(rows)
        fill(rows[0][0], content.data)
        return self._places(rows, content)

    def fetch(self, start: int, stop: int, reads: Reads) -> list[Values]:
        """A list that `reads` fills with the places, once it has read their rows of the table."""
        table, places = np.empty((stop - start, self._row_values), "<i8"), list[Values]()

        def fetch_places() -> None:
            content = self._room_for(rows := table.tolist())
            reads.add(self.path, rows[0][0], content)
            reads.then(lambda: places.extend(self._places(rows, content)))

        reads.add(self.path, self.table + start * 8 * self._row_values, table)
        reads.then(fetch_places)
        return places

    def _room_for(self, rows: list[list[int]]) -> Values:
        at, *last = rows[-1]
        size = last[0] if self.dtype == TEXT else np.dtype(self.dtype).itemsize * math.prod(last)
        return np.empty(at + size - rows[0][0], np.uint8)

    def _places(self, rows: list[list[int]], content: Values) -> list[Values]:
        first = rows[0][0]
        if self.dtype != TEXT:
            return [np.ndarray(shape, self.dtype, content, at - first) for at, *shape in rows]
        return [_decode_text(content[at - first :][:size], shape) for at, size, *shape in rows]


class RaggedTable:
    """Gathers the table of a Ragged extent whose first place is at `start`."""

    def __init__(self, start: int = 0) -> None:
        self.start = start
        self._entries = array("q")
        self._last: tuple[int, ...] = ()

    def add(self, places: Values) -> bytes | memoryview:
        """Enter a stack of numeric places or a single place of text, and give its bytes."""
        content: bytes | memoryview
        if places.dtype == object:
            content = _BETWEEN_STRINGS.join(map(str.encode, places.flat))
            entry = (len(content), len(content), *places.shape[1:])
        else:
            is_small = places.nbytes < 2**12  # Then a copy is quicker than a view.
            content = places.tobytes() if is_small else _bytes_of(np.ascontiguousarray(places))
            entry = (len(content) // len(places), *places.shape[1:])
        if entry != self._last:
            self._entries.extend((0, *entry))
            self._last = entry
        self._entries[-1 - len(entry)] += len(places)
        return content

    def rows(self) -> Values:
        entries = np.frombuffer(self._entries, np.int64).reshape(-1, 1 + len(self._last))
        rows = np.repeat(entries[:, 1:], entries[:, 0], axis=0).astype("<i8")
        rows[:, :1] = self.start + np.cumsum(rows[:, :1], axis=0) - rows[:, :1]  # Sizes to offsets.
        return rows


def _decode_text(content: Values, shape: list[int]) -> Values:
    strings = content.tobytes().split(_BETWEEN_STRINGS)[: math.prod(shape)]
    return np.array([string.decode() for string in strings], object).reshape(shape)


@dataclass(frozen=True, slots=True)
class Constant:
    """The same value at every place."""

    value: Values

    @property
    def place_bytes(self) -> int:
        return FeatureType.of(self.value).nbytes

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.value.shape)

    def fetch(self, start: int, into: Values, reads: Reads) -> None:
        into[...] = self.value


@dataclass(frozen=True, slots=True)
class Held:
    """A stack of places that the survey has read already, such as the id of each recording."""

    values: Values

    @property
    def place_bytes(self) -> int:
        return FeatureType.of(self.values[0, ...]).nbytes

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape[1:])

    def fetch(self, start: int, into: Values, reads: Reads) -> None:
        into[...] = self.values[start : start + len(into)]


Extent: TypeAlias = Packed | Ragged | Constant | Held
