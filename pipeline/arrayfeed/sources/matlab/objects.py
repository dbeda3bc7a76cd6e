"""MATLAB's objects. A variable holds only a reference; the properties lie in one cell for the file.

mat-io parses that cell's index. Its own readers would load every object and the variable around it
whole, so the properties are read as nodes like any other, when they are wanted.
"""

import functools
from collections.abc import Hashable
from typing import Any

import numpy as np

from arrayfeed.sources.faults import ArrayOrigin, Damage
from arrayfeed.sources.matlab.classes import CLASSES, Properties, small_array
from arrayfeed.sources.matlab.tree import Cell, Matrix, Node, Opaque, Struct, Workspace

_REFERENCE = 0xDD000000
"""Starts a reference, which goes on with the rank, the size, each object's id and the class's."""
_ONE_OBJECT = (6, 1)
_FIRST_PROPERTY = 2
_IN_THE_CELL = 1
"""The kind of a property whose value is an element of the cell, and not a flag or a name."""


class Objects:
    def __init__(self, workspace: Workspace, origin: ArrayOrigin) -> None:
        self._workspace, self._origin = workspace, origin
        self._open: set[int] = set()

    def resolve(self, node: Node, origin: ArrayOrigin) -> Node:
        """An object of a known class as an array or a table; any other node as it is."""
        if not (isinstance(node, Opaque) and node.matlab_class in CLASSES and node.reference):
            return node
        reference = _reference(node.reference, origin)
        return self._object(*reference, origin) if reference else node

    def nested(self, node: Node, origin: ArrayOrigin) -> Node:
        """Within a property, nothing but its first number marks a reference."""
        if reference := _reference(node, origin):
            return self._object(*reference, origin)
        if isinstance(node, Cell):
            return _NestedCell(node, self, origin)
        return _NestedStruct(node, self, origin) if isinstance(node, Struct) else node

    def _object(self, object_id: int, class_id: int, origin: ArrayOrigin) -> Node:
        index, cell = self._index, self._cell
        try:
            name = str(index.get_classname(class_id))
            _, saved, plain, _ = index.get_object_metadata(object_id)
            listed = index.get_object_property_idxs(saved, plain).tolist()
            places = {
                index.mcos_names[key - 1]: range(cell.count)[_FIRST_PROPERTY + value]
                for key, kind, value in listed
                if kind == _IN_THE_CELL
            }
        except (ValueError, LookupError) as error:
            raise Damage("it is not in the file's index of objects") from error
        if name not in CLASSES:
            return Opaque(name)
        if object_id in self._open:
            raise Damage("an object is made of itself")

        def find(key: str) -> Node | None:
            found = cell.item(places[key]) if key in places else self._default(class_id, key)
            return found and self.nested(found, origin)

        self._open.add(object_id)
        try:
            return CLASSES[name](Properties(find, origin, object_id))
        finally:
            self._open.discard(object_id)

    def _default(self, class_id: int, key: str) -> Node | None:
        """A property that still has its class's default is not saved with the object."""
        classes = self._cell.item(self._cell.count - 1)
        if not isinstance(classes, Cell) or class_id >= classes.count:
            return None
        defaults = classes.item(class_id)
        return defaults.only_field(key) if isinstance(defaults, Struct) else None

    @functools.cached_property
    def _cell(self) -> Cell:
        systems = self._workspace.subsystem()
        wrapper = systems.only_field("MCOS") if isinstance(systems, Struct) else None
        cell = wrapper.reference if isinstance(wrapper, Opaque) else None
        if not isinstance(cell, Cell) or cell.count < _FIRST_PROPERTY:
            raise Damage("the part of the file that holds its objects is missing")
        return cell

    @functools.cached_property
    def _index(self) -> Any:
        import pandas

        setting = "future.infer_string"  # Importing mat-io changes it for the whole process.
        with pandas.option_context(setting, pandas.get_option(setting)):
            from matio.subsystem import MatSubsystem
            from matio.utils.matclass import MatReadError

        content = np.ascontiguousarray(small_array(self._cell.item(0), self._origin).ravel())
        index = MatSubsystem("<" if content[:1].any() else ">")  # It starts with a small version.
        try:
            index.load_fwrap_metadata(content)
        except (MatReadError, ValueError, LookupError) as error:
            raise Damage(f"its index of objects cannot be read ({error})") from error
        return index


def _reference(node: Node, origin: ArrayOrigin) -> tuple[int, int] | None:
    """The ids of an object and its class. A string array or a table is one object."""
    if not (isinstance(node, Matrix) and (node.matlab_class, node.dims) == ("uint32", _ONE_OBJECT)):
        return None
    *start, object_id, class_id = small_array(node, origin).ravel().tolist()
    return (object_id, class_id) if start == [_REFERENCE, 2, 1, 1] else None


class _NestedCell(Cell):
    def __init__(self, cell: Cell, objects: Objects, origin: ArrayOrigin) -> None:
        self._cell, self._objects, self._origin, self.dims = cell, objects, origin, cell.dims

    def address(self) -> Hashable:
        return self._cell.address()

    def item(self, index: int) -> Node:
        return self._objects.nested(self._cell.item(index), self._origin)


class _NestedStruct(Struct):
    def __init__(self, struct: Struct, objects: Objects, origin: ArrayOrigin) -> None:
        self._struct, self._objects, self._origin, self.dims = struct, objects, origin, struct.dims

    def address(self) -> Hashable:
        return self._struct.address()

    def fields(self) -> list[str]:
        return self._struct.fields()

    def field(self, name: str, index: int) -> Node | None:
        found = self._struct.field(name, index)
        return found and self._objects.nested(found, self._origin)
