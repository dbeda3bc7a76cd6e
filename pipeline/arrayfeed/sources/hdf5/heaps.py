"""Checking the heaps that hold variable-length data, before the library reads them.

HDF5 1.14 loops for ever if one byte of a size in such a heap is wrong.
"""

import functools
import struct

import numpy as np

from arrayfeed.sources.boxes import cut
from arrayfeed.sources.faults import Damage
from arrayfeed.sources.streams import FileBytes

_POINTER = np.dtype([("length", "<u4"), ("heap", "<u8"), ("index", "<u4")])
_HEAP = struct.Struct("<5s3xQ")
_OBJECT = struct.Struct("<H6xQ")
_POINTERS_AT_ONCE = 2**16


class Heaps:
    """For a file with 8-byte addresses, which count from `base`."""

    def __init__(self, content: FileBytes, base: int) -> None:
        self._content, self._base = content, base
        self._check_heap = functools.lru_cache(maxsize=1024)(self._walk)

    def check(self, offset: int, items: range) -> None:
        """Check some items of a dataset whose pointers lie in one piece from `offset`."""
        for run in cut(items, _POINTERS_AT_ONCE):
            start, size = offset + run.start * _POINTER.itemsize, len(run) * _POINTER.itemsize
            pointers = np.frombuffer(self._content.read(start, size), _POINTER)
            if int(pointers["length"].max()) > self._content.size:
                raise Damage("an item claims to be longer than the file")
            for address in set(pointers["heap"].tolist()) - {0}:
                self._check_heap(self._base + address)

    def _walk(self, start: int) -> None:
        """The objects must fill the heap exactly. Number 0 is its free space, and comes last."""
        mark, size = _HEAP.unpack(self._content.read(start, _HEAP.size))
        at, end = start + _HEAP.size, start + size
        while mark == b"GCOL\x01" and at + _OBJECT.size <= end:
            number, length = _OBJECT.unpack(self._content.read(at, _OBJECT.size))
            if not number and at + length != end:
                break
            at += _OBJECT.size + length + -length % 8 if number else length
        if mark != b"GCOL\x01" or not 0 <= end - at < _OBJECT.size:
            raise Damage("a heap of variable-length data is corrupt")
