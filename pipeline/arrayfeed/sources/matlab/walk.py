"""Taking the steps of a MATLAB path, and outlining where they can lead."""

import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from arrayfeed.errors import InputError
from arrayfeed.schema import MAX_NESTING
from arrayfeed.sources.base import Array, Entry
from arrayfeed.sources.boxes import flat_index
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.matlab.path import Field, Index, PathStep, places_of
from arrayfeed.sources.matlab.tree import Cell, Matrix, Node, Opaque, Struct, StructElement, summary
from arrayfeed.sources.names import only_match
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


@dataclass(frozen=True, slots=True)
class Picked:
    """Some elements of a container, in column-major order."""

    dims: tuple[int, ...]
    places: tuple[Sequence[int], ...]
    """On each of `dims`."""

    def __len__(self) -> int:
        return math.prod(map(len, self.places))

    def __getitem__(self, number: int) -> int:
        """An element's index in the container."""
        if len(self.places) == 1:
            return self.places[0][number]
        chosen = []
        for places in self.places:
            number, own = divmod(number, len(places))
            chosen.append(places[own])
        return flat_index(chosen[::-1], self.dims[::-1])


@dataclass(frozen=True, slots=True)
class MatValue:
    """A value, and the path that led to it."""

    node: Node
    origin: ArrayOrigin

    def step(self, step: PathStep) -> "MatValue":
        if isinstance(step, Field) and "*" in step.name and isinstance(self.node, Struct):
            with self.origin:
                step = Field(only_match(step.name, self.node.fields(), "field", self.origin))
        origin = self.origin.at(f"{self.origin.label}{step}")
        with origin:
            if isinstance(step, Field):
                return MatValue(self._field(step.name), origin)
            container = self.container(step)
            index = self.pick(container, step)[0]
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

    def pick(self, container: Cell | Struct, step: Index) -> Picked:
        dims = (container.count,) if len(step.subscripts) == 1 else container.dims
        places = [p for p in map(places_of, step.subscripts, dims) if p is not None]
        if not len(places) == len(dims) == len(step.subscripts):
            raise self.origin.error(
                f"is a {summary(container)}, which has no element {step}. Indices start at 1."
            )
        if any(isinstance(own, list) and len(set(own)) < len(own) for own in places):
            raise self.origin.error(
                f"has an element that {step} names twice, so it could be in two splits. Name it "
                "once."
            )
        return Picked(dims, tuple(places))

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
        first, colon = (
            (value, "") if node.count == 1 else (value.step(Index.of_element(False, 0)), "(:)")
        )
        yield from ((first.step(Field(name)), f"{colon}.{name}") for name in node.fields())
        return
    items = [value.step(Index.of_element(True, i)) for i in range(min(node.count, CELLS_OUTLINED))]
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
