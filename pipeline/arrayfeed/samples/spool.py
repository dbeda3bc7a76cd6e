"""A spool file: one column's decoded places, and the extents that describe them."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import google_crc32c
import numpy as np

from arrayfeed import storage
from arrayfeed.dataset.format.manifest import format_checksum
from arrayfeed.schema import STRING_BYTES, TEXT, Values
from arrayfeed.sources.extents import Packed, Ragged, RaggedTable

_MAX_ROWS = 2**16
_MAX_BYTES = 32 * 2**20
"""An extent of differing places is closed at these sizes, since its table is built in memory."""
_BUFFER_BYTES = 2**18


class Spool:
    """It holds no file open between writes, as a task may have a spool for hundreds of columns."""

    def __init__(self, path: str, local_path: str, dtype: str) -> None:
        self.path, self._local_path, self._dtype = path, local_path, dtype
        self._buffer = bytearray()
        self.places = self.bytes = self._crc = 0
        self.drop_extent()

    def drop_extent(self) -> None:
        self._table = RaggedTable(self.bytes)
        self._last: tuple[tuple[int, ...], int] = ((), -1)
        self._changes = self._weight = 0

    @property
    def checksum(self) -> str:
        """Of all that has been flushed."""
        return format_checksum(self._crc)

    @property
    def is_full(self) -> bool:
        varied = self._changes > 1 or self._dtype == TEXT
        return varied and (self._changes >= _MAX_ROWS or self._weight >= _MAX_BYTES)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the latest place."""
        return self._last[0]

    def append(self, places: Values) -> None:
        """Add a stack of places to the open extent."""
        self.places += len(places)
        if self._dtype == TEXT:
            for place in places[:, np.newaxis]:
                self._add(place)
        elif len(places):
            self._add(places.astype(self._dtype, copy=False))

    def _add(self, places: Values) -> None:
        self.write(content := self._table.add(places))
        size = places.nbytes // len(places)
        if self._dtype == TEXT:  # `nbytes` counts only a pointer for each string.
            size += len(content)
        self._changes += (places.shape[1:], size) != self._last
        self._last, self._weight = (places.shape[1:], size), self._weight + size * len(places)

    def close_extent(self) -> Packed | Ragged:
        """The places since the last call, of which there must be some."""
        shape = self.shape
        extent: Packed | Ragged
        if self._changes == 1 and self._dtype != TEXT:
            extent = Packed(self.path, self._table.start, np.dtype(self._dtype).str, shape)
        else:
            rows = self._table.rows()
            average = self._weight // len(rows) + STRING_BYTES
            extent = Ragged(self.path, self.bytes, self._dtype, len(shape), average)
            self.write(rows.tobytes())
        self.drop_extent()
        return extent

    def flush(self, content: bytes | memoryview = b"") -> None:
        with open(self._local_path, "ab") as file:
            for part in (bytes(self._buffer), content):
                self._crc = google_crc32c.extend(self._crc, part)
                file.write(part)
        self._buffer.clear()

    def write(self, content: bytes | memoryview) -> None:
        self.bytes += len(content)
        if len(self._buffer) + len(content) > _BUFFER_BYTES:
            self.flush(content)
        else:
            self._buffer += content


@contextmanager
def spooling(folder: str, dtypes: dict[int, str]) -> Iterator[dict[int, Spool]]:
    """A spool in `folder` for each column, by its number. Those for a bucket are uploaded last."""
    remote = storage.is_remote(folder)
    local = tempfile.mkdtemp() if remote else folder
    os.makedirs(local, exist_ok=True)
    spools = {n: Spool(f"{folder}/{n}", f"{local}/{n}", dtype) for n, dtype in dtypes.items()}
    try:
        yield spools
        for spool in spools.values():
            spool.flush()
        if remote:
            storage.copy_tree(local, folder)
            storage.remove_tree(local)
    except BaseException:
        storage.remove_tree(local)
        raise
