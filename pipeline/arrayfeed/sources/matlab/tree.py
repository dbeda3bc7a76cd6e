"""MATLAB's values, as each version of the format presents them. Indices are 0-based here."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TypeAlias

from arrayfeed.schema import Values
from arrayfeed.sources.base import Array
from arrayfeed.sources.faults import ArrayOrigin

Dims: TypeAlias = tuple[int, ...]

DTYPES = {
    "double": "float64",
    "single": "float32",
    "logical": "bool",
    **{f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}
"""The feature type of each numeric class."""


@dataclass(frozen=True, slots=True)
class Matrix:
    """An array of numbers, text or times."""

    matlab_class: str
    dims: Dims
    open: Callable[[ArrayOrigin], Array]
    is_sparse: bool = False


@dataclass(frozen=True, slots=True)
class Opaque:
    """An object or a function handle, until `objects` makes another node of it."""

    matlab_class: str
    reference: "Node | None" = None


class Shortcut(ABC):
    """From an element's index to its array. None means that it must be found the long way."""

    @abstractmethod
    def array(self, index: int, origin: ArrayOrigin) -> Array | None: ...

    def values(self, index: int) -> "Values | None":
        """As `Selection.plain_values`."""
        return None


class Container(ABC):
    """A cell or struct array. Its elements are numbered in column-major order."""

    dims: Dims

    @property
    def count(self) -> int:
        return math.prod(self.dims)

    @property
    def within_reach(self) -> int:
        """How many of its first elements can be looked at without a wait."""
        return self.count

    def address(self) -> Hashable:
        """Equal for two nodes that are the same object in the file."""
        return self

    def shortcut(self, fields: tuple[str, ...]) -> Shortcut | None:
        """A quicker way, if the version has one, to the array under `fields` in each element."""
        return None


class Cell(Container):
    @abstractmethod
    def item(self, index: int) -> "Node": ...


class Struct(Container):
    matlab_class = "struct"

    @abstractmethod
    def fields(self) -> list[str]: ...

    @abstractmethod
    def field(self, name: str, index: int) -> "Node | None":
        """A field of one element; None if there is no such field."""

    def only_field(self, name: str) -> "Node | None":
        """A field of a 1×1 struct; None if there is no such field or the struct is not 1×1."""
        return self.field(name, 0) if self.count == 1 else None


Node: TypeAlias = Matrix | Opaque | Cell | Struct


class Workspace(ABC):
    """The variables in one file."""

    version: str

    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def variable(self, name: str) -> Node | None: ...

    def subsystem(self) -> Node | None:
        """The struct in which objects keep their properties, with a field for each type system."""
        return None

    def unchecked(self) -> list[str]:
        """The variables that were read without the checksum that they should have."""
        return []

    def is_compressed(self, name: str) -> bool:
        """The variable is one stream, so reaching a cell means decoding those before it."""
        return False

    @abstractmethod
    def close(self) -> None: ...


@dataclass(eq=False)
class EmptyCell(Cell):
    dims: Dims

    def item(self, index: int) -> Node:
        raise IndexError(index)


@dataclass(eq=False)
class EmptyStruct(Struct):
    dims: Dims

    def fields(self) -> list[str]:
        return []

    def field(self, name: str, index: int) -> Node | None:
        return None


class StructElement(Struct):
    """One element of a struct array, as a 1×1 struct."""

    def __init__(self, array: Struct, index: int) -> None:
        self._array, self._index, self.dims = array, index, (1, 1)

    def fields(self) -> list[str]:
        return self._array.fields()

    def field(self, name: str, index: int) -> Node | None:
        return self._array.field(name, self._index)


class MatTable(Struct):
    """A table or timetable, as a 1×1 struct of its variables, and of its rows' names or times."""

    dims = (1, 1)

    def __init__(
        self,
        matlab_class: str,
        rows: int,
        names: list[str],
        variables: Cell,
        labels: dict[str, Node],
        object_id: int,
    ) -> None:
        self.matlab_class, self.size = matlab_class, (rows, len(names))
        self._places = {name: place for place, name in enumerate(names)}
        self._variables, self._labels, self._object_id = variables, labels, object_id

    def address(self) -> Hashable:
        return self.matlab_class, self._object_id

    def fields(self) -> list[str]:
        return list({**self._labels, **self._places})

    def field(self, name: str, index: int) -> Node | None:
        place = self._places.get(name)
        return self._labels.get(name) if place is None else self._variables.item(place)


def summary(node: Node) -> str:
    """As MATLAB shows a value: `64×32 complex double`."""
    if isinstance(node, Opaque):
        is_handle = node.matlab_class == "function_handle"
        return "function handle" if is_handle else f"MATLAB object ({node.matlab_class})"
    size = "×".join(map(str, node.size if isinstance(node, MatTable) else node.dims))
    if isinstance(node, Matrix):
        return f"{size} {'sparse ' if node.is_sparse else ''}{node.matlab_class}"
    return f"{size} {kind(node)}"


def is_blank(node: Node) -> bool:
    """`[]`, which is what a cell holds until something is put in it."""
    return isinstance(node, Matrix) and node.dims == (0, 0) and node.matlab_class == "double"


def kind(node: Node) -> str:
    if isinstance(node, Matrix | Opaque):
        return node.matlab_class.removeprefix("complex ")
    return "cell" if isinstance(node, Cell) else node.matlab_class
