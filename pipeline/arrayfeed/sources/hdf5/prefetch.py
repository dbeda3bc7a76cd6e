"""Fetching from a bucket what the HDF5 library is about to read.

h5py holds one lock for the whole process during each call, and so would wait for the network with
every other thread shut out. Here the bytes are found and fetched before the call, and together. The
library still reads every value itself, so a wrong guess costs time and nothing else.
"""

import functools
import struct
import sys
from array import array
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from h5py import h5g

from arrayfeed.schema import Values
from arrayfeed.sources.boxes import Box
from arrayfeed.sources.hdf5.headers import Headers
from arrayfeed.sources.streams import FileBytes

_NODE = struct.Struct("<4sBBH16x")
_MOST_CHILDREN = 64
"""Of a node of a chunk index, unless the file's writer chose otherwise."""
_MAX_LEVELS = 8
_HEAP_BYTES = 2**16
"""The most that a heap of many items has."""
_HEADER_BYTES = 1024


class Prefetcher:
    """For one file with 8-byte addresses, which count from `base`."""

    def __init__(self, content: FileBytes, headers: Headers, base: int) -> None:
        self._content, self._headers, self._base = content, headers, base
        self._listed = functools.lru_cache(maxsize=8)(_listed_chunks)

    def header(self, address: int) -> None:
        """Of an object that is about to be opened. What belongs to it usually follows."""
        self._content.expect([self._run(address, _HEADER_BYTES)])
        self._headers.group(address)  # This also reaches the rest of a header that is in parts.

    def heaps(self, addresses: Values) -> None:
        self._content.expect([self._run(at, _HEAP_BYTES) for at in np.unique(addresses).tolist()])

    def chunk_index(self, dataset: Any, chunk: Sequence[int]) -> None:
        if (root := self._tree_of(dataset)) is not None:
            with suppress(ValueError, struct.error):
                self._descend(root, chunk, None)

    def chunks(self, dataset: Any, chunk: Sequence[int], box: Box) -> None:
        with suppress(ValueError, struct.error):  # Damage is for the library to report.
            if (root := self._tree_of(dataset)) is not None:
                nodes, found = self._descend(root, chunk, box)
            else:
                nodes, (corners, runs) = [], self._listed(dataset, len(chunk))
                found = [range(at, at + n) for at, n in runs[_touch(corners, chunk, box)].tolist()]
            self._content.expect([*nodes, *found])

    def _tree_of(self, dataset: Any) -> int | None:
        """Not by `h5o.get_info`, which reads the whole tree to measure it."""
        return self._headers.chunk_tree(h5g.get_objinfo(dataset).objno[0])

    def _run(self, address: int, size: int) -> range:
        return range(self._base + address, self._base + address + size)

    def _descend(
        self, root: int, chunk: Sequence[int], box: Box | None
    ) -> tuple[list[range], list[range]]:
        """The nodes and the chunks of a B-tree that reach into a box, or else all its nodes.

        This is the index that MATLAB, NetCDF and h5py write by default. Its nodes lie among the
        chunks, so the library would fetch them one by one.
        """
        corner = ("corner", "<u8", (len(chunk) + 1,))
        entry = np.dtype([("size", "<u4"), ("filters", "<u4"), corner, ("at", "<u8")])
        size = _NODE.size + (_MOST_CHILDREN + 1) * entry.itemsize
        nodes, level, chunks = list[range](), [root], list[range]()
        for _ in range(_MAX_LEVELS):
            nodes += (self._run(address, size) for address in level)
            self._content.expect(nodes)
            below = list[int]()
            for height, entries in (self._node(address, entry) for address in level):
                corners = entries["corner"][:, :-1].astype(np.int64)
                if height:
                    below += entries["at"][_may_hold(corners, chunk, box)].tolist()
                elif box:
                    wanted = entries[_touch(corners, chunk, box)][["at", "size"]]
                    chunks += (self._run(*chunk) for chunk in wanted.tolist())
                else:  # Leaves have nothing more to give.
                    break
            if not (level := below[: self._content.size // size]):
                break
        return nodes, chunks

    def _node(self, address: int, entry: np.dtype[Any]) -> tuple[int, Values]:
        at = self._base + address
        mark, kind, height, count = _NODE.unpack(self._content.read(at, _NODE.size))
        if (mark, kind) != (b"TREE", 1):
            raise ValueError("not a node of a chunk index")
        content = self._content.read(at + _NODE.size, count * entry.itemsize)
        return height, np.frombuffer(content, entry)


def _touch(corners: Values, chunk: Sequence[int], box: Box) -> Values:
    starts, stops = np.array([(run.start, run.stop) for run in box]).T
    touching: Values = ((corners < stops) & (corners + chunk > starts)).all(axis=1)
    return touching


def _may_hold(corners: Values, chunk: Sequence[int], box: Box | None) -> Values:
    """Which children may have a chunk of the box. Each starts at its corner, in C order."""
    if not box:
        return np.ones(len(corners), bool)
    first = [run.start - run.start % n for run, n in zip(box, chunk, strict=True)]
    last, starts = [run.stop - 1 for run in box], corners.tolist()
    following = [*starts[1:], [sys.maxsize]]
    return np.array([a <= last and b > first for a, b in zip(starts, following, strict=True)], bool)


def _listed_chunks(dataset: Any, rank: int) -> tuple[Values, Values]:
    """Each chunk's corner, and its offset and size. The newer kinds of index take few requests."""
    rows = array("q")
    dataset.chunk_iter(lambda one: rows.extend((*one.chunk_offset, one.byte_offset, one.size)))
    table = np.frombuffer(rows, np.int64).reshape(-1, rank + 2)
    return table[:, :rank], table[:, rank:]
