"""A MATLAB value and all that it holds, as `inspect` shows it."""

from collections.abc import Hashable, Iterator
from typing import Protocol

from arrayfeed.errors import InputError
from arrayfeed.schema import MAX_NESTING
from arrayfeed.sources.base import Entry
from arrayfeed.sources.matlab.path import Field, Index, PathStep
from arrayfeed.sources.matlab.tree import (
    Cell,
    Matrix,
    Node,
    Opaque,
    Struct,
    is_blank,
    kind,
    summary,
)
from arrayfeed.sources.outlines import SOME, compare, limited

_Above = tuple[Hashable, ...]


class Walkable(Protocol):
    """A value from which a path can go on, such as a `MatValue`."""

    @property
    def node(self) -> Node: ...

    def step(self, step: PathStep) -> "Walkable": ...


def outline(value: Walkable, name: str, path: str, above: _Above = ()) -> Iterator[Entry]:
    """`path` is the value's label, but with `:` where it stands for many."""
    node, depth = value.node, len(above)
    if isinstance(node, Matrix):
        yield Entry(name, summary(node), depth, path)
    elif isinstance(node, Opaque):
        yield Entry.unread(name, f"{summary(node)}, which is not read", depth)
    elif node.address() in above:
        yield Entry(name, f"{summary(node)} that refers to itself", depth)
    elif depth >= MAX_NESTING:
        yield Entry(name, f"{summary(node)} nested more than {MAX_NESTING} levels deep", depth)
    else:
        yield Entry(name, summary(node), depth)
        above = (*above, node.address())
        if isinstance(node, Cell):
            yield from _cell(value, node, path, above)
        elif node.count == 1:
            yield from _fields(value, "", path, above)
        elif node.count:

            def element(index: int) -> list[Entry]:
                return list(_fields(value.step(Index.of_element(False, index)), "(:)", path, above))

            yield from compare(node.within_reach, element, nested=":" in path)


def _below(value: Walkable, step: PathStep, suffix: str, path: str, above: _Above) -> list[Entry]:
    try:
        return limited(outline(value.step(step), suffix, path + suffix, above), len(above))
    except InputError as error:
        return [Entry.unread(suffix, f"cannot be read: {error}", len(above))]


def _fields(value: Walkable, colon: str, path: str, above: _Above) -> Iterator[Entry]:
    assert isinstance(value.node, Struct)
    for field in (Field(name, is_literal=True) for name in value.node.fields()):
        yield from _below(value, field, f"{colon}{field}", path, above)


def _cell(value: Walkable, cell: Cell, path: str, above: _Above) -> Iterator[Entry]:
    """One outline for all its elements, unless the first few are of different classes."""
    steps = [Index.of_element(True, index) for index in range(min(cell.count, SOME))]
    items = [value.step(step) for step in steps]
    filled = [item for item in items if not is_blank(item.node)] or items
    if len({kind(item.node) for item in filled}) > 1:
        for step, item in zip(steps, items, strict=True):
            yield from outline(item, str(step), f"{path}{step}", above)
        if cell.count > SOME:
            yield Entry.unread("...", f"{cell.count - SOME:,} more elements", len(above))
        return

    def element(index: int) -> list[Entry]:
        item = items[index] if index < SOME else value.step(Index.of_element(True, index))
        entries = outline(item, "{:}", path + "{:}", above)
        return [] if is_blank(item.node) else limited(entries, len(above) - 1)

    if cell.count:
        found = compare(max(len(items), cell.within_reach), element, nested=":" in path)
        yield from found or outline(filled[0], "{:}", path + "{:}", above)
