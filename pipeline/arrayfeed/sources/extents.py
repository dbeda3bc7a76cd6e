"""Extents: consecutive places of a column that lie at known bytes, in an input or a spool file.

Fitting and writing read nothing else, so they need no knowledge of any file format.
"""

import json
import math
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

import numpy as np

from arrayfeed import storage
from arrayfeed.errors import ArrayfeedError
from arrayfeed.inputs.columns import size_in_bytes
from arrayfeed.schema import TEXT, FeatureType, Values

_REMOTE_FILES_AT_ONCE = 16


class Reads:
    """Byte ranges that are gathered first, so that each file is opened once and buckets overlap."""

    def __init__(self) -> None:
        self._ranges: dict[str, list[tuple[int, memoryview]]] = defaultdict(list)
        self._then: list[Callable[[], None]] = []

    def add(self, path: str, offset: int, into: Values) -> None:
        if into.size:
            self._ranges[path].append((offset, into.reshape(-1).view(np.uint8).data))

    def then(self, finish: Callable[[], None]) -> None:
        self._then.append(finish)

    def run(self) -> None:
        if len(self._ranges) > 1 and any(map(storage.is_remote, self._ranges)):
            with ThreadPoolExecutor(_REMOTE_FILES_AT_ONCE) as pool:
                list(pool.map(self._read, self._ranges))
        else:
            for path in self._ranges:
                self._read(path)
        for finish in self._then:
            finish()

    def _read(self, path: str) -> None:
        try:
            storage.read_ranges(path, self._ranges[path])
        except (EOFError, FileNotFoundError) as error:
            raise ArrayfeedError(
                f"{path} was cut short or removed during the run, or a worker cannot reach it. "
                "Run again when the input is at rest."
            ) from error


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

    def advance(self, places: int) -> Self:
        return replace(self, offset=self.offset + places * self.place_bytes) if places else self

    def fetch(self, start: int, into: Values, reads: Reads) -> None:
        """Have `reads` fill the stack `into` with the places from `start` on."""
        offset = self.offset + start * (into.nbytes // len(into))
        if into.dtype == self.dtype and (self.order == "C" or len(self.shape) < 2):
            reads.add(self.path, offset, into)
            return
        axes = range(1, into.ndim)
        order = (0, *(axes if self.order == "C" else reversed(axes)))
        stored = np.empty(into.transpose(order).shape, self.dtype)
        reads.add(self.path, offset, stored)
        reads.then(lambda: np.copyto(into, stored.transpose(order)))


@dataclass(frozen=True, slots=True)
class Indexed:
    """Places that differ in shape, or text. A table gives each one's offset, size and shape."""

    path: str
    table: int
    """The offset of the first place's row of int64."""
    type: FeatureType
    place_bytes: int
    """On average."""

    def advance(self, places: int) -> Self:
        return replace(self, table=self.table + places * 8 * (2 + len(self.type.shape)))

    def read(self, start: int, stop: int) -> list[Values]:
        rows = np.empty((stop - start, 2 + len(self.type.shape)), "<i8")
        self._fill(self.advance(start).table, rows)
        first = int(rows[0, 0])
        content = np.empty(rows[:, 1].sum(), np.uint8)
        self._fill(first, content)
        return [
            self._decode(content[offset - first :][:size]).reshape(shape)
            for offset, size, *shape in rows.tolist()
        ]

    def _fill(self, offset: int, into: Values) -> None:
        reads = Reads()
        reads.add(self.path, offset, into)
        reads.run()

    def _decode(self, content: Values) -> Values:
        if self.type.dtype == TEXT:
            return np.array(json.loads(content.tobytes()), object)
        return content.view(self.type.dtype)

    @staticmethod
    def encode_text(place: Values) -> bytes:
        return json.dumps(place.reshape(-1).tolist()).encode()


@dataclass(frozen=True, slots=True)
class Constant:
    """The same value at every place."""

    value: Values

    @property
    def place_bytes(self) -> int:
        return size_in_bytes(FeatureType.of(self.value))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.value.shape)

    def advance(self, places: int) -> Self:
        return self

    def fetch(self, start: int, into: Values, reads: Reads) -> None:
        into[...] = self.value


Extent: TypeAlias = Packed | Indexed | Constant
