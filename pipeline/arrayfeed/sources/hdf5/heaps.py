"""Checking the heaps that hold variable-length data, before the library parses them.

HDF5 1.14 loops for ever if one byte of a size in such a heap is wrong.
"""

import functools
import io
import struct
from typing import Any

import numpy as np

from arrayfeed.schema import Values
from arrayfeed.sources.boxes import cut
from arrayfeed.sources.faults import Damage
from arrayfeed.sources.streams import FileBytes

_POINTER = np.dtype([("length", "<u4"), ("heap", "<u8"), ("index", "<u4")])
_HEAP_MARK = b"GCOL\x01"
_HEAP = struct.Struct("<8xQ")
_OBJECT = struct.Struct("<H6xQ")


class CheckedHeaps(io.RawIOBase):
    """A file with 8-byte addresses, for h5py to read. It refuses to hand over a corrupt heap."""

    def __init__(self, content: FileBytes) -> None:
        self._content, self._position = content, 0
        self._check = functools.lru_cache(maxsize=1024)(self._walk)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._content.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        found = memoryview(buffer).cast("B")[: max(0, self._content.size - self._position)]
        if found:
            self._content.read_into(self._position, found)
        if found[: len(_HEAP_MARK)] == _HEAP_MARK:
            self._check(self._position)
        self._position += len(found)
        return len(found)

    def _walk(self, start: int) -> None:
        """The objects must fill the heap exactly. Number 0 is its free space, and comes last."""
        [size] = _HEAP.unpack(self._content.read(start, _HEAP.size))
        at, end = start + _HEAP.size, start + size
        while at + _OBJECT.size <= end:
            number, length = _OBJECT.unpack(self._content.read(at, _OBJECT.size))
            if not number and at + length != end:
                break
            at += _OBJECT.size + length + -length % 8 if number else length
        if not 0 <= end - at < _OBJECT.size:
            raise Damage("a heap of variable-length data is corrupt")


def checked_heaps(content: FileBytes, offset: int, items: range) -> Values:
    """The heaps that pointers from `offset` on lead to. The library allocates what they claim."""
    heaps = [np.empty(0, np.uint64)]
    for run in cut(items, 2**16):
        stored = content.read(offset + run[0] * _POINTER.itemsize, len(run) * _POINTER.itemsize)
        pointers = np.frombuffer(stored, _POINTER)
        if int(pointers["length"].max()) > content.size:
            raise Damage("an item claims to be longer than the file")
        heaps.append(np.unique(pointers["heap"]))  # `items` may span the whole dataset.
    return np.concatenate(heaps)
