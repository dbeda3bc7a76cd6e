"""A MATLAB `path`, such as `s.a.b`, `c{2,3}` or `sa(:).f`: parsing it, and taking each step."""

import itertools
import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from arrayfeed.errors import InputError, UsageError
from arrayfeed.schema import MAX_NESTING
from arrayfeed.sources.base import Array, Entry
from arrayfeed.sources.boxes import flat_index
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.matlab.tree import Cell, Matrix, Node, Opaque, Struct, StructElement, summary
from arrayfeed.text import printable_name

CELLS_OUTLINED = 8
"""How many of a cell's elements the outline compares, to see whether the first stands for all."""

_CONVERSIONS = {
    "string": "cellstr({})",
    "categorical": "cellstr({})",
    "table": "table2struct({}, 'ToScalar', true)",
    "timetable": "table2struct(timetable2table({}), 'ToScalar', true)",
    "datetime": "posixtime({})",
    "duration": "seconds({})",
    "containers.Map": "values({})",
    "function_handle": "func2str({})",
}

_NAME = r"[^\s.{}()/]+"
_INDEX = r"\s*(?::|\d+(?:\s*,\s*\d+)*)\s*"
_STEP = re.compile(rf"\.({_NAME})|\{{({_INDEX})\}}|\(({_INDEX})\)")
_PATH = re.compile(rf"({_NAME})((?:{_STEP.pattern})*)")


@dataclass(frozen=True, slots=True)
class Field:
    name: str

    def __str__(self) -> str:
        return f".{self.name}"


@dataclass(frozen=True, slots=True)
class Index:
    """Into a cell, with braces, or into a struct array."""

    braces: bool
    subscripts: tuple[int, ...]
    """1-based, as written; none for `:`."""

    def __str__(self) -> str:
        inside = ",".join(map(str, self.subscripts)) or ":"
        return f"{{{inside}}}" if self.braces else f"({inside})"


PathStep = Field | Index


def is_colon(step: PathStep) -> bool:
    return isinstance(step, Index) and not step.subscripts


def parse(path: str, file: str) -> tuple[str, tuple[PathStep, ...]]:
    """A variable's name, and the steps into it."""
    match = _PATH.fullmatch(path.strip())
    if match is None:
        raise UsageError(
            f"{file} is a MATLAB file, and {path!r} is not a MATLAB path. Write it like X, s.a.b, "
            "c{:}, c{2}, c{:}.f or sa(:).f; `arrayfeed inspect` shows the path of each variable."
        )
    steps = tuple(
        Field(name)
        if name
        else Index(bool(cell), tuple(map(int, re.findall(r"\d+", cell + array))))
        for name, cell, array in _STEP.findall(match[2])
    )
    if len(steps) > 2 * MAX_NESTING:  # A level of struct arrays takes two steps.
        raise UsageError(f"The path {path!r} goes more than {MAX_NESTING} levels deep.")
    return match[1], steps


@dataclass(frozen=True, slots=True)
class MatValue:
    """A value, and the path that led to it."""

    node: Node
    origin: ArrayOrigin

    def step(self, step: PathStep) -> "MatValue":
        origin = self.origin.at(f"{self.origin.label}{step}")
        with origin:
            if isinstance(step, Field):
                return MatValue(self._field(step.name), origin)
            container = self.container(step)
            index = self._position(container, step)
            found = (
                container.item(index)
                if isinstance(container, Cell)
                else StructElement(container, index)
            )
            return MatValue(found, origin)

    def container(self, step: Index) -> Cell | Struct:
        node = self.node
        if isinstance(node, Cell | Struct) and isinstance(node, Cell) == step.braces:
            return node
        raise self._misfit(f"so `{step}` does not apply")

    def array(self) -> Array:
        if not isinstance(self.node, Matrix):
            raise self._misfit("not an array")
        with self.origin:
            return self.node.open(self.origin)

    def _field(self, name: str) -> Node:
        if isinstance(self.node, Struct):
            if (found := self.node.only_field(name)) is not None:
                return found
            if self.node.count == 1:
                raise self.origin.missing("field", name, self.node.fields())
        raise self._misfit(f"so `.{name}` does not apply")

    def _position(self, container: Cell | Struct, step: Index) -> int:
        subscripts = step.subscripts
        dims = (container.count,) if len(subscripts) == 1 else container.dims
        if len(dims) != len(subscripts) or not all(
            1 <= i <= n for i, n in zip(subscripts, dims, strict=True)
        ):
            raise self.origin.error(
                f"is a {summary(container)}, which has no element {step}. Indices start at 1."
            )
        return flat_index([i - 1 for i in reversed(subscripts)], dims[::-1])

    def _misfit(self, problem: str) -> InputError:
        node, label = self.node, self.origin.label
        if isinstance(node, Opaque):
            conversion = _CONVERSIONS.get(node.matlab_class, "struct({})").format(label)
            return self.origin.error(
                f"is a {printable_name(summary(node))}, which only MATLAB can read. "
                f"Convert it there: x = {conversion}; save('NEW.mat', 'x', '-v7.3')"
            )
        with self.origin:
            entries = list(itertools.islice(outline(self, label, label), 200))
            found = summary(node)
        if paths := [printable_name(entry.path) for entry in entries if entry.path][:10]:
            remedy = f"Paths that lead to arrays: {', '.join(paths)}"
        else:
            remedy = f"It leads to no array: {printable_name(entries[-1].summary)}."
        return self.origin.error(f"is a {found}, {problem}. {remedy}")


def outline(
    value: MatValue, name: str, path: str, above: tuple[Hashable, ...] = ()
) -> Iterator[Entry]:
    """A value and all that it holds. `path` is its label, but with `:` where it stands for many."""
    node, depth = value.node, len(above)
    if isinstance(node, Matrix):
        yield Entry(name, summary(node), depth, path)
    elif isinstance(node, Opaque):
        yield Entry(name, f"{summary(node)}; only MATLAB can read it", depth)
    elif node.address() in above:
        yield Entry(name, f"{summary(node)} that refers to itself", depth)
    elif depth >= MAX_NESTING:
        yield Entry(name, f"{summary(node)} nested more than {MAX_NESTING} levels deep", depth)
    else:
        yield Entry(name, summary(node), depth)
        for child, suffix in _children(value, node):
            yield from outline(child, suffix, path + suffix, (*above, node.address()))


def _children(value: MatValue, node: Cell | Struct) -> Iterator[tuple[MatValue, str]]:
    if not node.count:
        return
    if isinstance(node, Struct):
        first, colon = (value, "") if node.count == 1 else (value.step(Index(False, (1,))), "(:)")
        yield from ((first.step(Field(name)), f"{colon}.{name}") for name in node.fields())
        return
    items = [value.step(Index(True, (i + 1,))) for i in range(min(node.count, CELLS_OUTLINED))]
    filled = [item for item in items if not is_blank(item.node)] or items
    if len({kind(item.node) for item in filled}) == 1:
        yield filled[0], "{:}"
    else:
        yield from ((item, f"{{{i + 1}}}") for i, item in enumerate(items))


def is_blank(node: Node) -> bool:
    """`[]`, which is what a cell holds until something is put in it."""
    return isinstance(node, Matrix) and node.dims == (0, 0) and node.matlab_class == "double"


def kind(node: Node) -> str:
    if isinstance(node, Matrix | Opaque):
        return node.matlab_class.removeprefix("complex ")
    return "cell" if isinstance(node, Cell) else "struct"
