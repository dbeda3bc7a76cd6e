"""Version 4: matrices one after another, each behind five integers and its name."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from arrayfeed.sources.base import Array
from arrayfeed.sources.faults import ArrayOrigin, Damage
from arrayfeed.sources.matlab.arrays import CharArray, ComplexArray, empty_matrix
from arrayfeed.sources.matlab.tree import Matrix, Node, Workspace
from arrayfeed.sources.sparse import SparseArray, Triplets
from arrayfeed.sources.stored import ArrayLayout, StoredArray
from arrayfeed.sources.streams import FileBytes

_HEADER_BYTES = 20
_STORAGE = ("f8", "f4", "i4", "i2", "u2", "u1")
_NUMERIC, _TEXT, _SPARSE = range(3)
_NAME = re.compile(rb"([!-~]+)\0+")


@dataclass(frozen=True, slots=True)
class _V4Header:
    name: str
    kind: int
    is_complex: bool
    layout: ArrayLayout

    @property
    def end(self) -> int:
        return self.layout.offset + self.layout.nbytes * (1 + self.is_complex)


def _read_header(file: FileBytes, offset: int) -> _V4Header:
    encoded = file.read(offset, _HEADER_BYTES)
    for machine, order in enumerate("<>"):
        code, rows, columns, imaginary, length = struct.unpack(f"{order}5I", encoded)
        precision, kind = divmod(code - 1000 * machine, 10)  # The code's digits are M, 0, P and T.
        known = 0 <= precision < len(_STORAGE) and kind <= _SPARSE and imaginary <= 1
        start = offset + _HEADER_BYTES
        if known and length <= 256 and (name := _NAME.fullmatch(file.read(start, length))):
            layout = ArrayLayout(
                start + length, np.dtype(order + _STORAGE[precision]), (rows, columns), "F"
            )
            return _V4Header(name[1].decode(), kind, bool(imaginary), layout)
    raise Damage(f"no variable starts at byte {offset:,}")


def recognises(file: FileBytes) -> bool:
    try:
        _read_header(file, 0)
    except Damage:
        return False
    return True


class V4Workspace(Workspace):
    version = "v4"

    def __init__(self, file: FileBytes) -> None:
        self._file = file
        self._headers: dict[str, _V4Header] = {}
        offset = 0
        while offset < file.size:
            header = _read_header(file, offset)
            file.require(offset, header.end - offset)
            self._headers[header.name], offset = header, header.end

    def names(self) -> list[str]:
        return list(self._headers)

    def variable(self, name: str) -> Node | None:
        if (header := self._headers.get(name)) is None:
            return None
        dims = header.layout.shape
        if header.kind == _SPARSE:
            return self._sparse(header)
        if 0 in dims:
            return empty_matrix("char" if header.kind == _TEXT else "double", dims)
        if header.kind == _TEXT:
            return Matrix("char", dims, lambda origin: self._text(header, origin))
        matlab_class = "complex double" if header.is_complex else "double"
        return Matrix(matlab_class, dims, lambda origin: self._numbers(header, origin))

    def close(self) -> None:
        self._file.close()

    def _text(self, header: _V4Header, origin: ArrayOrigin) -> Array:
        units = "uint8" if header.layout.record.itemsize == 1 else "uint16"
        return CharArray(origin, StoredArray(origin, self._file, header.layout, dtype=units))

    def _numbers(self, header: _V4Header, origin: ArrayOrigin) -> Array:
        """Version 4 has no class but double, however the values are stored."""
        layout = header.layout
        real = StoredArray(origin, self._file, layout, dtype="float64")
        if not header.is_complex:
            return real
        layout = replace(layout, offset=layout.offset + layout.nbytes)
        return ComplexArray(real, StoredArray(origin, self._file, layout, dtype="float64"))

    def _sparse(self, header: _V4Header) -> Matrix:
        """A table of 1-based row, column, real and imaginary part; its last row is the size."""
        count, width = header.layout.shape
        if not count or width not in (3, 4):
            raise Damage(f"a sparse matrix is stored as a {count}×{width} table")
        origin = ArrayOrigin(self._file.path, header.name)
        table = StoredArray(origin, self._file, header.layout, dtype="float64")
        size = next(table.slabs(0, count - 1, count))[0, :2]
        dims = tuple(int(n) if 0 <= n < 2**53 else -1 for n in size)  # SparseArray refuses -1.

        def entries() -> Iterator[Triplets]:
            for rows in table.slabs(0, 0, count - 1):
                values = np.ascontiguousarray(rows[:, 2:]).view(dtype)[:, 0]
                yield rows[:, 0] - 1, rows[:, 1] - 1, values

        dtype, name = ("float64", "double") if width == 3 else ("complex128", "complex double")
        return Matrix(name, dims, lambda at: SparseArray(at, dtype, dims, entries), is_sparse=True)
