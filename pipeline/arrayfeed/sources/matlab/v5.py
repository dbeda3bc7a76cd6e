"""Versions 5, 6 and 7, which differ only in that 7 compresses each variable.

SciPy's and mat-io's readers load a variable whole. SciPy's also gives storage types for classes or
else drops imaginary parts, and one object among the variables can fail the whole file.
"""

import math
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from arrayfeed.sources import base, streams
from arrayfeed.sources.base import Array
from arrayfeed.sources.boxes import check_size
from arrayfeed.sources.faults import ArrayOrigin, Damage
from arrayfeed.sources.matlab import tree
from arrayfeed.sources.matlab.arrays import CharArray, ComplexArray, empty_matrix, part_dtype
from arrayfeed.sources.matlab.elements import (
    COMPRESSED,
    MATRIX,
    TAG_BYTES,
    UTF8,
    DataElement,
    ElementValues,
)
from arrayfeed.sources.matlab.tree import DTYPES, Dims, Matrix, Node, Opaque
from arrayfeed.sources.matlab.v5_shortcut import RealMatrix, V5Shortcut
from arrayfeed.sources.objects import LoadedArray
from arrayfeed.sources.sparse import CompressedArray, values_between
from arrayfeed.sources.streams import FileBytes, SpilledBytes

_FILE_HEADER_BYTES = 128
_ORDERS = {b"\x00\x01IM": "<", b"\x01\x00MI": ">"}
_CLASSES = (
    *("", "cell", "struct", "object", "char", "sparse", "double", "single", "int8", "uint8"),
    *("int16", "uint16", "int32", "uint32", "int64", "uint64", "function_handle", "opaque"),
)
_COMPLEX, _LOGICAL = 0x800, 0x200
_NEAR_BYTES, _NEAR_ELEMENTS = 2**21, 64
_SUBSYSTEM = ""
"""The name of the variable that holds what objects keep for themselves."""


def recognises(file: FileBytes) -> bool:
    return file.head(_FILE_HEADER_BYTES)[124:] in _ORDERS


@dataclass(frozen=True, slots=True)
class _MatrixHeader:
    """The first parts of a matrix element, which say what the rest is."""

    element: DataElement
    matlab_class: str
    flags: int
    dims: Dims
    name: str
    body: int

    @classmethod
    def of(cls, element: DataElement) -> Self:
        if element.type != MATRIX:
            raise Damage(f"an element of type {element.type} stands where an array should")
        if not element.size:
            return cls(element, "double", 0, (0, 0), "", element.offset)
        last = element.inner(element.offset)
        flags = last.integers()[0]
        if not 0 < flags & 0xFF < len(_CLASSES):
            raise Damage(f"it has the unknown class {flags & 0xFF}")
        matlab_class = _CLASSES[flags & 0xFF]
        dims: Dims = (1, 1)
        if matlab_class != "opaque":  # An object has no size here.
            last = element.inner(last.end)
            dims = last.integers()
            if not 2 <= len(dims) <= 32 or min(dims) < 0:
                raise Damage(f"it has the size {dims[:32]}")
        last = element.inner(last.end)
        return cls(element, matlab_class, flags, dims, last.text(), last.end)

    def parts(self, count: int) -> list[DataElement]:
        parts = [self.element.inner(self.body)]
        while len(parts) < count:
            parts.append(self.element.inner(parts[-1].end))
        return parts


def _node(element: DataElement) -> Node:
    header = _MatrixHeader.of(element)
    name, dims = header.matlab_class, header.dims
    match name:
        case "cell":
            return _V5Cell(header)
        case "struct":
            return _V5Struct(header)
        case "function_handle":
            return Opaque(name)
        case "object":
            return Opaque(header.parts(1)[0].text())
        case "opaque":
            return _opaque(header)
    is_sparse = name == "sparse" or _is_octaves_sparse_logical(header)
    name = "logical" if header.flags & _LOGICAL else "double" if is_sparse else name
    if 0 in dims:
        return empty_matrix(name, dims)
    shown = f"complex {name}" if header.flags & _COMPLEX else name
    if is_sparse:
        return Matrix(shown, dims, lambda origin: _sparse(header, name, origin), is_sparse)
    if name == "char":
        return Matrix(name, dims, lambda origin: CharArray(origin, _code_units(header, origin)))
    return Matrix(shown, dims, lambda origin: _numbers(header, 0, dims, name, origin))


def _opaque(header: _MatrixHeader) -> Opaque:
    """Its parts are its type system, its class, and a reference or the cell of all properties."""
    system, name = header.parts(2)
    if system.text() != "MCOS" or name.end >= header.element.end:
        return Opaque(name.text())
    inner = _MatrixHeader.of(header.element.inner(name.end))
    if inner.matlab_class == "cell":
        return Opaque(name.text(), _V5Cell(inner, any_order=True))
    return Opaque(name.text(), _node(inner.element) if inner.matlab_class == "uint32" else None)


def _is_octaves_sparse_logical(header: _MatrixHeader) -> bool:
    """Octave gives these the class of a dense one; only the row indices at the start tell."""
    return bool(header.flags & _LOGICAL) and (
        header.parts(1)[0].end + 2 * TAG_BYTES <= header.element.end
    )


def _numbers(
    header: _MatrixHeader, skip: int, dims: Dims | None, name: str, origin: ArrayOrigin
) -> Array:
    if not header.flags & _COMPLEX:
        return ElementValues(origin, header.parts(skip + 1)[-1], dims, DTYPES[name])
    dtype = part_dtype(name, origin)
    real, imaginary = (
        ElementValues(origin, part, dims, dtype) for part in header.parts(skip + 2)[-2:]
    )
    if real.shape != imaginary.shape:
        raise Damage("its real and imaginary parts differ in length")
    return ComplexArray(real, imaginary)


def _real_matrix(element: DataElement) -> RealMatrix | None:
    """If it is dense, has values, and they need no more than a cast."""
    header = _MatrixHeader.of(element)
    if (
        header.matlab_class not in DTYPES
        or header.flags & (_COMPLEX | _LOGICAL)
        or 0 in header.dims
    ):
        return None
    [part] = header.parts(1)
    is_whole = part.size == math.prod(header.dims) * part.dtype.itemsize
    dtype = DTYPES[header.matlab_class]
    return RealMatrix(part, part.dtype, header.dims, dtype) if is_whole else None


def _code_units(header: _MatrixHeader, origin: ArrayOrigin) -> Array:
    [part], count = header.parts(1), math.prod(header.dims)
    if not part.size:  # Some writers leave out the content of a text that is all spaces.
        check_size(count, 2**10, origin)
        return LoadedArray(origin, np.full(header.dims, ord(" "), np.uint8))
    if part.type != UTF8 or part.size == count:
        return ElementValues(origin, part, header.dims, f"uint{8 * min(part.dtype.itemsize, 4)}")
    # The size counts UTF-16 units if MATLAB wrote it, and characters if SciPy did.
    text = ElementValues(origin, part, None, None).read().tobytes().decode()
    encoding, unit = ("utf-32-le", "<u4") if len(text) == count else ("utf-16-le", "<u2")
    units = np.frombuffer(text.encode(encoding), unit)
    if len(units) != count:
        raise Damage(f"it has {len(units):,} characters where its size says {count:,}")
    return LoadedArray(origin, units.reshape(header.dims, order="F"))


def _sparse(header: _MatrixHeader, name: str, origin: ArrayOrigin) -> Array:
    rows, starts = (ElementValues(origin, part, None, None) for part in header.parts(2))
    if starts.shape[0] != header.dims[1] + 1:
        raise Damage("a sparse matrix does not list all of its columns")
    part = header.parts(3)[-1]
    stored = int(values_between(starts, header.dims[1], header.dims[1] + 1)[0])
    if name == "logical" and part.size < stored * part.dtype.itemsize:
        # MATLAB tags these as doubles, but writes a byte for each.
        values: Array = ElementValues(origin, replace(part, type=UTF8), None, "bool")
    else:
        values = _numbers(header, 2, None, name, origin)
    return CompressedArray(origin, header.dims, 1, (starts, rows, values))


class _Children:
    """The matrix elements in a cell or struct. Each is found from the one before it."""

    def __init__(self, parent: DataElement, start: int, count: int, group: int) -> None:
        """Going back within a `group` of them, the fields of one struct, is cheap."""
        if count * TAG_BYTES > parent.end - start:
            raise Damage(f"it claims {count:,} elements in {parent.size:,} bytes")
        self._parent, self._start, self._group = parent, start, group
        self._first, self._offsets = 0, [start]

    def within_reach(self, count: int, least: int) -> int:
        """Of `count` elements. Each costs a step, and in a compressed variable its inflating."""
        if not self._parent.content.is_seekable:
            count = min(count, max(least, count * _NEAR_BYTES // max(1, self._parent.size)))
        return min(count, _NEAR_ELEMENTS)

    def shortcut(self, wanted: range) -> tree.Shortcut | None:
        if len(wanted) <= _NEAR_ELEMENTS:
            return None
        return V5Shortcut(self._parent, self._start, wanted, _real_matrix)

    def node(self, index: int) -> Node:
        if index < self._first:
            self._first, self._offsets = 0, [self._start]
        while index >= self._first + len(self._offsets):
            self._offsets.append(self._parent.inner(self._offsets[-1]).end)
            if len(self._offsets) > self._group:
                self._first, self._offsets = self._first + self._group, self._offsets[-1:]
        return _node(self._parent.inner(self._offsets[index - self._first]))


class _V5Cell(tree.Cell):
    def __init__(self, header: _MatrixHeader, *, any_order: bool = False) -> None:
        self.dims = header.dims
        group = max(1, self.count) if any_order else 1
        self._children = _Children(header.element, header.body, self.count, group)

    @property
    def within_reach(self) -> int:
        return self._children.within_reach(self.count, least=1)

    def item(self, index: int) -> Node:
        return self._children.node(index)

    def shortcut(self, fields: tuple[str, ...]) -> tree.Shortcut | None:
        return None if fields else self._children.shortcut(range(self.count))


class _V5Struct(tree.Struct):
    def __init__(self, header: _MatrixHeader) -> None:
        self.dims = header.dims
        width, names = header.parts(2)
        length, padded = max(1, width.integers()[0]), names.metadata()
        self._fields = [
            padded[at : at + length].partition(b"\0")[0].decode(errors="replace")
            for at in range(0, len(padded), length)
        ]
        count = len(self._fields)
        self._children = _Children(header.element, names.end, self.count * count, count)

    @property
    def within_reach(self) -> int:
        return self._children.within_reach(self.count, least=2)

    def fields(self) -> list[str]:
        return self._fields

    def field(self, name: str, index: int) -> Node | None:
        if name not in self._fields:
            return None
        return self._children.node(index * len(self._fields) + self._fields.index(name))

    def shortcut(self, fields: tuple[str, ...]) -> tree.Shortcut | None:
        if len(fields) != 1 or fields[0] not in self._fields:
            return None
        first, width = self._fields.index(fields[0]), len(self._fields)
        return self._children.shortcut(range(first, self.count * width, width))


class V5Workspace(tree.Workspace):
    def __init__(self, file: FileBytes) -> None:
        self._file = file
        self._elements: dict[str, DataElement] = {}
        self._inflated: dict[str, SpilledBytes] = {}
        order, offset = _ORDERS[file.read(124, 4)], _FILE_HEADER_BYTES
        while offset < file.size:
            element = DataElement.at(file, order, offset)
            file.require(element.offset, element.size)
            self._elements[self._name(element)] = element
            offset = element.end
        self.version = "v7" if any(map(self.is_compressed, self._elements)) else "v5"

    def names(self) -> list[str]:
        return [name for name in self._elements if name != _SUBSYSTEM]

    def is_compressed(self, name: str) -> bool:
        return name in self._elements and self._elements[name].type == COMPRESSED

    def variable(self, name: str) -> Node | None:
        return _node(self._matrix(name)) if name in self._elements else None

    def subsystem(self) -> Node | None:
        """Its bytes are a MAT-file of their own, with a short header and one struct."""
        if _SUBSYSTEM not in self._elements:
            return None
        [part] = _MatrixHeader.of(self._matrix(_SUBSYSTEM)).parts(1)
        return _node(part.inner(part.offset + TAG_BYTES))

    def unchecked(self) -> list[str]:
        return [name for name, content in self._inflated.items() if content.is_unchecked]

    def _matrix(self, name: str) -> DataElement:
        if (element := self._elements[name]).type != COMPRESSED:
            return element
        if name not in self._inflated:
            self._inflated[name] = self._inflate(element)
        content = self._inflated[name]
        matrix = DataElement.at(content, element.order, 0)
        content.require(matrix.offset, matrix.size)
        content.size = matrix.end
        # Reading checks the checksum, but an empty array is never read. So check small ones now.
        if content.size <= base.SLAB_BYTES // 8:
            content.verify()
        return matrix

    def close(self) -> None:
        for content in self._inflated.values():
            content.close()
        self._file.close()

    def _inflate(self, element: DataElement) -> SpilledBytes:
        pieces = streams.inflate(self._file.pieces(element.offset, element.size), streams.ZLIB)
        return SpilledBytes(pieces, element.size * streams.MAX_DEFLATE_RATIO)

    def _name(self, element: DataElement) -> str:
        if element.type != COMPRESSED:
            return _MatrixHeader.of(element).name
        with closing(self._inflate(element)) as content:
            return _MatrixHeader.of(DataElement.at(content, element.order, 0)).name
