"""A spool file: one column's decoded places, and the extents that describe them."""

from dataclasses import dataclass, field
from typing import BinaryIO

import google_crc32c
import numpy as np

from arrayfeed.dataset.format.manifest import format_checksum
from arrayfeed.inputs.columns import TEXT_BYTES
from arrayfeed.schema import FeatureType, Values
from arrayfeed.sources.extents import Extent, Indexed, Packed

_MAX_ROWS = 2**16
_MAX_BYTES = 32 * 2**20
"""A run of differing places is closed at these sizes, since its table is built in memory."""


@dataclass(frozen=True, slots=True)
class Run:
    """Samples `start` to `stop` of a unit, and where one column has them."""

    start: int
    stop: int
    extent: Extent


@dataclass(slots=True)
class _Alike:
    """Consecutive places of one shape and size."""

    shape: tuple[int, ...]
    size: int
    count: int = field(default=0, compare=False)


class Spool:
    def __init__(self, path: str, file: BinaryIO, dtype: str) -> None:
        self.path, self._file, self._type = path, file, FeatureType(dtype, ())
        self._start = self.bytes = self._crc = 0
        self._alike: list[_Alike] = []

    @property
    def checksum(self) -> str:
        return format_checksum(self._crc)

    @property
    def is_full(self) -> bool:
        varied = len(self._alike) > 1 or self._type.is_text
        return varied and (len(self._alike) >= _MAX_ROWS or self.bytes - self._start >= _MAX_BYTES)

    def append(self, places: Values) -> None:
        """Add a stack of places to the open extent."""
        if self._type.is_text:
            for i in range(len(places)):
                content = np.frombuffer(Indexed.encode_text(places[i, ...]), np.uint8)
                self._add(content, _Alike(places.shape[1:], len(content)), 1)
        elif len(places):
            flat = np.ascontiguousarray(places, self._type.dtype).reshape(-1).view(np.uint8)
            self._add(flat, _Alike(places.shape[1:], len(flat) // len(places)), len(places))

    def _add(self, content: Values, alike: _Alike, count: int) -> None:
        if not self._alike or self._alike[-1] != alike:
            self._alike.append(alike)
        self._alike[-1].count += count
        self._write(content)

    def _write(self, content: Values) -> None:
        self._file.write(content.data)
        self._crc = google_crc32c.extend(self._crc, content)
        self.bytes += len(content)

    def close_extent(self) -> Extent:
        """The places since the last call, of which there must be some."""
        if len(self._alike) == 1 and not self._type.is_text:
            dtype = np.dtype(self._type.dtype).str
            extent: Extent = Packed(self.path, self._start, dtype, self._alike[0].shape)
        else:
            extent = self._write_table()
        self.drop_extent()
        return extent

    def drop_extent(self) -> None:
        self._start, self._alike = self.bytes, []

    def _write_table(self) -> Indexed:
        rows = np.array([(0, alike.size, *alike.shape) for alike in self._alike], "<i8")
        rows = np.repeat(rows, [alike.count for alike in self._alike], axis=0)
        rows[:, 0] = self._start + np.cumsum(rows[:, 1]) - rows[:, 1]
        average = (self.bytes - self._start) // len(rows) + TEXT_BYTES
        type_ = FeatureType(self._type.dtype, (None,) * (rows.shape[1] - 2))
        extent = Indexed(self.path, self.bytes, type_, average)
        self._write(rows.reshape(-1).view(np.uint8))
        return extent
