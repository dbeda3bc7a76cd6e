"""Version 7.3: HDF5 with every array's axes reversed, and its class in an attribute."""

import functools
from collections.abc import Hashable

import numpy as np
from h5py import h5a, h5d, h5g, h5r, h5t

from arrayfeed.sources.base import Array, OpenOptions
from arrayfeed.sources.dtypes import DType
from arrayfeed.sources.faults import ArrayOrigin, Damage
from arrayfeed.sources.hdf5.dataset import ADDRESSES, Hdf5Dataset, Items
from arrayfeed.sources.hdf5.file import Handle, Hdf5File, member_names
from arrayfeed.sources.matlab import tree
from arrayfeed.sources.matlab.arrays import CharArray, ComplexArray, empty_matrix, part_dtype
from arrayfeed.sources.matlab.tree import DTYPES, Dims, Matrix, Node, Opaque
from arrayfeed.sources.matlab.v73_shortcut import V73Shortcut
from arrayfeed.sources.objects import LoadedArray
from arrayfeed.sources.sparse import CompressedArray
from arrayfeed.sources.streams import FileBytes

REFERENCES_AT_ONCE = 1024
LEAST_FOR_SHORTCUT = 8
"""Elements, below which setting it up costs more than it saves."""
_CLASS = b"MATLAB_class"
_FLOAT_CLASSES = {"d": "double", "f": "single", "D": "complex double", "F": "complex single"}


def _attribute(handle: Handle, name: bytes) -> object:
    if not h5a.exists(handle, name):
        return None
    attribute = h5a.open(handle, name)
    if attribute.shape not in ((), (1,)):
        raise Damage(f"its {name.decode()} is not a single value")
    value = np.zeros(attribute.shape, attribute.dtype)
    attribute.read(value)
    return value.item()


def _class_of(handle: Handle) -> str | None:
    name = _attribute(handle, _CLASS)
    return name.decode(errors="replace") if isinstance(name, bytes) else None


def _dims(dataset: Hdf5Dataset) -> Dims:
    return (*reversed(dataset.shape), 1, 1)[: max(2, len(dataset.shape))]


def _node(file: Hdf5File, handle: Handle) -> Node:
    if isinstance(handle, h5d.DatasetID):
        return _dataset_node(Hdf5Dataset(file, handle))
    if not isinstance(handle, h5g.GroupID):
        raise Damage("it is neither an array nor a struct")
    if h5a.exists(handle, b"MATLAB_object_decode"):
        return Opaque(_class_of(handle) or "unknown")
    if h5a.exists(handle, b"MATLAB_sparse"):
        return _sparse(file, handle)
    return _V73Struct(file, handle)


def _dataset_node(dataset: Hdf5Dataset) -> Node:
    record, dims = dataset.type.whole, _dims(dataset)
    # Only floats are stored as floats. Reading the attribute would add a third to a cell's cost.
    name = _FLOAT_CLASSES.get(record.char) or _class_of(dataset.handle)
    if record.kind == "u" and _attribute(dataset.handle, b"MATLAB_empty"):
        return _empty(name, dataset)
    if record.hasobject and name in ("cell", None):
        return _V73Cell(dataset)
    name = name or (record.name if record.kind in "iu" else "unknown")
    if name.removeprefix("complex ") not in (*DTYPES, "char"):
        reference = Matrix(record.name, dims, lambda at: _values(dataset, record.name, at))
        return Opaque(name, _V73Cell(dataset) if record.hasobject else reference)
    if 0 in dims and "complex" not in name:
        return empty_matrix(name, dims)
    if len(dataset.shape) < 2:  # Not from MATLAB itself, which has no fewer than two axes.
        return Matrix(name, dims, lambda at: _with_dims(_values(dataset, name, at), dims, name, at))
    if name == "char":
        return Matrix(name, dims, lambda at: CharArray(at, _values(dataset, name, at)))
    shown = f"complex {name}" if record.names else name
    return Matrix(shown, dims, lambda at: _values(dataset, name, at))


def _plain_type(dataset: Hdf5Dataset) -> "DType | None":
    """The stored type, if the dataset is a numeric array that needs no conversion at all."""
    node, record = _dataset_node(dataset), dataset.type.whole
    if not isinstance(node, Matrix) or not dataset.type.verbatim or not record.isnative:
        return None
    if node.dims != _dims(dataset):  # An empty array, whose values are its size.
        return None
    return record if record.kind in "fc" or DTYPES.get(node.matlab_class) == record.name else None


def _values(dataset: Hdf5Dataset, name: str, origin: ArrayOrigin) -> Array:
    record = dataset.type.whole
    if record.names == ("real", "imag"):
        dtype = part_dtype(name, origin)
        real, imaginary = (
            dataset.array(origin, (part,), flipped=True, dtype=dtype) for part in ("real", "imag")
        )
        return ComplexArray(real, imaginary)
    if record.kind not in "biufc" or (name == "char" and record.itemsize > 4):
        raise Damage(f"it is of class {name} but is stored as {record}")
    return dataset.array(origin, flipped=True, dtype=DTYPES.get(name))


def _with_dims(array: Array, dims: Dims, name: str, origin: ArrayOrigin) -> Array:
    reshaped = LoadedArray(origin, array.read().reshape(dims))
    return CharArray(origin, reshaped) if name == "char" else reshaped


def _empty(name: str | None, dataset: Hdf5Dataset) -> Node:
    """An empty array is stored as its size, in MATLAB's order."""
    if len(dataset.shape) != 1 or dataset.shape[0] > 32:
        raise Damage("an empty array has no size")
    dims = tuple(dataset.array(ArrayOrigin(dataset.file.content.path)).read().tolist())
    if 0 not in dims and name != "struct":  # A struct without fields counts as empty too.
        raise Damage(f"an empty array has the size {dims}")
    if name in ("cell", "struct"):
        return tree.EmptyCell(dims) if name == "cell" else tree.EmptyStruct(dims)
    if name is None or name == "canonical empty":
        return empty_matrix("double", (0, 0))
    return empty_matrix(name, dims) if name in (*DTYPES, "char") else Opaque(name)


def _sparse(file: Hdf5File, group: Handle) -> Matrix:
    """Unlike a dense matrix, this is not transposed. One of zeros has neither `ir` nor `data`."""
    origin, name = ArrayOrigin(file.content.path), _class_of(group) or "double"
    found = (file.member(group, part, origin) for part in ("jc", "ir", "data"))
    starts, rows, data = (part and Hdf5Dataset(*part) for part in found)
    height = _attribute(group, b"MATLAB_sparse")
    vectors = all(len(part.shape) == 1 for part in (starts, rows, data) if part)
    if not starts or not vectors or not isinstance(height, int) or name not in DTYPES:
        raise Damage("a sparse matrix is incomplete")
    dims = (height, starts.shape[0] - 1)

    def open_sparse(at: ArrayOrigin) -> Array:
        nothing = LoadedArray(at, np.empty(0, DTYPES[name]))
        values = _values(data, f"complex {name}" if is_complex else name, at) if data else nothing
        parts = (starts.array(at), rows.array(at) if rows else nothing, values)
        return CompressedArray(at, dims, 1, parts)

    is_complex = bool(data and data.type.whole.kind == "c")
    return Matrix(f"complex {name}" if is_complex else name, dims, open_sparse, is_sparse=True)


class _V73Cell(tree.Cell):
    """A dataset of references. C order on its reversed axes is MATLAB's column-major order."""

    def __init__(self, dataset: Hdf5Dataset) -> None:
        self._dataset, self.dims = dataset, _dims(dataset)
        self._references = Items(
            dataset, ArrayOrigin(dataset.file.content.path), REFERENCES_AT_ONCE
        )

    @functools.cached_property
    def _addresses(self) -> Items | None:
        file, handle = self._dataset.file, self._dataset.handle
        if not (file.has_wide_addresses and handle.get_type().equal(h5t.STD_REF_OBJ)):
            return None
        origin = ArrayOrigin(file.content.path)
        return Items(Hdf5Dataset(file, handle, ADDRESSES), origin, REFERENCES_AT_ONCE)

    def address(self) -> Hashable:
        return hash(self._dataset.handle)

    def item(self, index: int) -> Node:
        file = self._dataset.file
        if file.prefetch and self._addresses:
            file.prefetch.header(int(self._addresses[index]))
        return _node(file, h5r.dereference(self._references[index], file.id))

    def shortcut(self, fields: tuple[str, ...]) -> tree.Shortcut | None:
        if self.count < LEAST_FOR_SHORTCUT or not self._addresses:
            return None
        file, origin = self._dataset.file, ArrayOrigin(self._dataset.file.content.path)

        def plain_type(index: int) -> "DType | None":
            element = h5r.dereference(self._references[index], file.id)
            return _plain_type(Hdf5Dataset(*file.follow(element, "/".join(fields), origin, 0)))

        return V73Shortcut(file, self._addresses, fields, plain_type)


class _V73Struct(tree.Struct):
    """A group. In a struct array each field is a dataset of references that has no class."""

    def __init__(self, file: Hdf5File, group: Handle) -> None:
        self._file, self._group = file, group
        self._columns: dict[str, _V73Cell] = {}

    @functools.cached_property
    def dims(self) -> Dims:  # type: ignore[override]
        for name in self.fields()[:1]:
            self._member(name)
        return next((column.dims for column in self._columns.values()), (1, 1))

    def address(self) -> Hashable:
        return hash(self._group)

    def fields(self) -> list[str]:
        return member_names(self._group)

    def field(self, name: str, index: int) -> Node | None:
        member = self._member(name)
        column = self._columns.get(name)
        if member is not None and (column.dims if column else (1, 1)) != self.dims:
            raise Damage("the fields of a struct array differ in size")
        return column.item(index) if column else member

    def only_field(self, name: str) -> Node | None:
        """The field itself shows whether this is an array, which saves opening another."""
        member = self._member(name)
        if column := self._columns.get(name):
            return column.item(0) if column.count == 1 else None
        return member

    def shortcut(self, fields: tuple[str, ...]) -> tree.Shortcut | None:
        if not fields or self._member(fields[0]) is None or fields[0] not in self._columns:
            return None
        column = self._columns[fields[0]]
        return column.shortcut(fields[1:]) if column.dims == self.dims else None

    def _member(self, name: str) -> Node | None:
        if name in self._columns:
            return self._columns[name]
        found = self._file.member(self._group, name, ArrayOrigin(self._file.content.path, name))
        if found is None:
            return None
        node = _node(*found)
        if isinstance(node, _V73Cell) and not h5a.exists(found[1], _CLASS):
            self._columns[name] = node
        return node


class V73Workspace(tree.Workspace):
    version = "v7.3"

    def __init__(self, content: FileBytes, options: OpenOptions) -> None:
        self._file = Hdf5File.watched(content, options)

    def names(self) -> list[str]:
        return [name for name in member_names(self._file.top) if not name.startswith("#")]

    def variable(self, name: str) -> Node | None:
        found = self._file.member(self._file.top, name, ArrayOrigin(self._file.content.path, name))
        return found and _node(*found)

    def subsystem(self) -> Node | None:
        return self.variable("#subsystem#")

    def close(self) -> None:
        self._file.close()
