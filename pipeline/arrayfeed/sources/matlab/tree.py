"""MATLAB's values, as each version of the format presents them. Indices are 0-based here."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TypeAlias

from arrayfeed.sources.base import Array
from arrayfeed.sources.faults import ArrayOrigin

Dims: TypeAlias = tuple[int, ...]
Finder: TypeAlias = Callable[[int, ArrayOrigin], Array | None]
"""From an element's index to its array, or to None if that must be found the long way."""

DTYPES = {
    "double": "float64",
    "single": "float32",
    "logical": "bool",
    **{f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}
"""The feature type of each numeric class."""


@dataclass(frozen=True, slots=True)
class Matrix:
    """A numeric, logical, char or sparse array."""

    matlab_class: str
    dims: Dims
    open: Callable[[ArrayOrigin], Array]
    is_sparse: bool = False


@dataclass(frozen=True, slots=True)
class Opaque:
    """An object or a function handle, whose content only MATLAB can interpret."""

    matlab_class: str


class Container(ABC):
    """A cell or struct array. Its elements are numbered in column-major order."""

    dims: Dims

    @property
    def count(self) -> int:
        return math.prod(self.dims)

    def address(self) -> Hashable:
        """Equal for two nodes that are the same object in the file."""
        return self

    def shortcut(self, fields: tuple[str, ...]) -> "Finder | None":
        """A quicker way, if the version has one, to the array under `fields` in each element."""
        return None


class Cell(Container):
    @abstractmethod
    def item(self, index: int) -> "Node": ...


class Struct(Container):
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


def summary(node: Node) -> str:
    """As MATLAB shows a value: `64×32 complex double`."""
    if isinstance(node, Opaque):
        is_handle = node.matlab_class == "function_handle"
        return "function handle" if is_handle else f"MATLAB object ({node.matlab_class})"
    size = "×".join(map(str, node.dims))
    if isinstance(node, Matrix):
        return f"{size} {'sparse ' * node.is_sparse}{node.matlab_class}"
    return f"{size} {'cell' if isinstance(node, Cell) else 'struct'}"
