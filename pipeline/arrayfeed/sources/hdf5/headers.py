"""Finding small datasets by reading their object headers directly.

Opening a group and two datasets through h5py takes 0.25 ms before a value is read, and a cell array
can have millions. This understands only the oldest and commonest structures, which are what MATLAB
and h5py write by default, and answers None to everything else: then the library decides.
"""

import functools
import struct
from typing import NamedTuple

from arrayfeed.sources.faults import Damage
from arrayfeed.sources.streams import FileBytes

_PREFIX = struct.Struct("<BxH4xI4x")
_MESSAGE = struct.Struct("<HHB3x")
_PAIR = struct.Struct("<QQ")
_TREE = struct.Struct("<4sBBH16x")
_HEAP = struct.Struct("<4s4xQ8xQ")
_SYMBOLS = struct.Struct("<4s2xH")
_SYMBOL = struct.Struct("<QQI20x")
_DATASPACE, _DATATYPE, _EXTERNAL, _LAYOUT, _ATTRIBUTE, _MORE, _SYMBOL_TABLE = 1, 3, 7, 8, 12, 16, 17
_SHARED, _SOFT_LINK = 2, 2
_COMPACT, _CONTIGUOUS, _CHUNKED = b"\x03\x00", b"\x03\x01", b"\x03\x02"
_MAX_BLOCKS, _MAX_BLOCK_BYTES = 8, 2**17


class Group(NamedTuple):
    attributes: bytes
    """Its attribute messages, joined."""
    members: dict[bytes, int]
    """The address of each, by name."""


class PlainDataset(NamedTuple):
    """A dataset whose values follow one another in the file."""

    datatype: bytes
    attributes: tuple[bytes, ...]
    shape: tuple[int, ...]
    offset: int
    size: int


class _ObjectHeader(NamedTuple):
    messages: dict[int, tuple[int, bytes]]
    """By type: where each lies in the file, and its content."""
    attributes: list[bytes]


class Headers:
    """For a file with 8-byte addresses, which count from `base`."""

    def __init__(self, content: FileBytes, base: int) -> None:
        self._content, self._base = content, base
        self.group = functools.lru_cache(maxsize=8)(self._group)  # Features share their groups.

    def _group(self, address: int) -> Group | None:
        try:
            header = self._header(address)
            if _SYMBOL_TABLE not in header.messages:
                return None
            tree, heap = _PAIR.unpack_from(header.messages[_SYMBOL_TABLE][1])
            return Group(b"".join(header.attributes), self._members(tree, heap))
        except (ValueError, struct.error):
            return None

    def dataset(self, address: int) -> PlainDataset | None:
        try:
            messages, attributes = self._header(address)
            space, datatype = messages[_DATASPACE][1], messages[_DATATYPE][1]
            at, layout = messages[_LAYOUT]
            if _EXTERNAL in messages or space[0] != 1:
                return None
            if layout.startswith(_CONTIGUOUS):
                address, size = _PAIR.unpack_from(layout, 2)
                offset = self._base + address
            elif layout.startswith(_COMPACT):
                offset, size = at + 4, min(layout[2] | layout[3] << 8, len(layout) - 4)
            else:
                return None
            self._content.require(offset, size)
            shape = struct.unpack_from(f"<{space[1]}Q", space, 8)
        except (ValueError, LookupError, struct.error):
            return None
        return PlainDataset(datatype, tuple(attributes), shape, offset, size)

    def chunk_tree(self, address: int) -> int | None:
        """The address of the B-tree that lists a dataset's chunks."""
        try:
            layout = self._header(address).messages[_LAYOUT][1]
        except (ValueError, LookupError, struct.error):
            return None
        return int.from_bytes(layout[3:11], "little") if layout.startswith(_CHUNKED) else None

    def _read(self, address: int, count: int) -> bytes:
        if count > _MAX_BLOCK_BYTES:
            raise Damage("too large to be worth a shortcut")
        return self._content.read(self._base + address, count)

    def _header(self, address: int) -> _ObjectHeader:
        version, _, size = _PREFIX.unpack(self._read(address, _PREFIX.size))
        header, blocks = _ObjectHeader({}, []), [(address + _PREFIX.size, size)]
        for start, size in blocks:
            if version != 1 or len(blocks) > _MAX_BLOCKS:
                raise Damage("not a simple header of version 1")
            block, at = self._read(start, size), 0
            while at < size:
                kind, length, flags = _MESSAGE.unpack_from(block, at)
                at += _MESSAGE.size + length
                if at > size or flags & _SHARED:
                    raise Damage("a message lies elsewhere")
                if kind == _ATTRIBUTE:
                    header.attributes.append(block[at - length : at])
                elif kind == _MORE:
                    blocks.append(_PAIR.unpack_from(block, at - length))
                elif kind:
                    header.messages[kind] = (
                        self._base + start + at - length,
                        block[at - length : at],
                    )
        return header

    def _members(self, tree: int, heap: int) -> dict[bytes, int]:
        """A B-tree of one level points to tables of symbols, whose names are in a heap."""
        tree_mark, kind, level, count = _TREE.unpack(self._read(tree, _TREE.size))
        heap_mark, size, start = _HEAP.unpack(self._read(heap, _HEAP.size))
        if (tree_mark, kind, level, heap_mark) != (b"TREE", 0, 0, b"HEAP"):
            raise Damage("not a small group")
        names, members = self._read(start, size), {}
        for _, table in _PAIR.iter_unpack(self._read(tree + _TREE.size, count * _PAIR.size)):
            mark, symbols = _SYMBOLS.unpack(self._read(table, _SYMBOLS.size))
            if mark != b"SNOD":
                raise Damage("not a table of symbols")
            entries = self._read(table + _SYMBOLS.size, symbols * _SYMBOL.size)
            for name, address, cached in _SYMBOL.iter_unpack(entries):
                if cached != _SOFT_LINK:
                    members[names[name : names.index(0, name)]] = address
        return members
