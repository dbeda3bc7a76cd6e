"""Taking the steps of a MATLAB path."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from arrayfeed.errors import InputError
from arrayfeed.sources.base import Array
from arrayfeed.sources.boxes import flat_index
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.matlab.objects import Objects
from arrayfeed.sources.matlab.outline import outline
from arrayfeed.sources.matlab.path import Field, Index, PathStep, places_of
from arrayfeed.sources.matlab.tree import (
    Cell,
    Matrix,
    Node,
    Opaque,
    Struct,
    StructElement,
    kind,
    summary,
)
from arrayfeed.sources.names import only_match
from arrayfeed.text import printable_name

_CONVERSIONS = {
    "calendarDuration": "string({})",
    "datetime with leap seconds": "posixtime({})",
    "containers.Map": "values({})",
    "dictionary": "values({})",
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
            number, along = divmod(number, len(places))
            chosen.append(places[along])
        return flat_index(chosen[::-1], self.dims[::-1])


@dataclass(frozen=True, slots=True)
class MatValue:
    """A value, and the path that led to it."""

    node: Node
    origin: ArrayOrigin
    objects: Objects

    def step(self, step: PathStep) -> "MatValue":
        if isinstance(step, Field) and step.is_pattern and isinstance(self.node, Struct):
            with self.origin:
                step = Field(only_match(step.name, self.node.fields(), "field", self.origin), True)
        origin = self.origin.at(f"{self.origin.label}{step}")
        with origin:
            if isinstance(step, Field):
                return self._holding(self._field(step), origin)
            container = self.container(step)
            index = self.pick(container, step)[0]
            found = (
                container.item(index)
                if isinstance(container, Cell)
                else StructElement(container, index)
            )
            return self._holding(found, origin)

    def _holding(self, node: Node, origin: ArrayOrigin) -> "MatValue":
        return MatValue(self.objects.resolve(node, origin), origin, self.objects)

    def container(self, step: Index) -> Cell | Struct:
        node = self.node
        if isinstance(node, Cell | Struct) and kind(node) == ("cell" if step.braces else "struct"):
            return node
        raise self._misfit(f"so `{step}` does not apply")

    def pick(self, container: Cell | Struct, step: Index) -> Picked:
        dims = (container.count,) if len(step.subscripts) == 1 else container.dims
        places = [p for p in map(places_of, step.subscripts, dims) if p is not None]
        if not len(places) == len(dims) == len(step.subscripts):
            raise self.origin.error(
                f"is a {summary(container)}, which has no element {step}. Indices start at 1."
            )
        if any(isinstance(index, list) and len(set(index)) < len(index) for index in places):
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

    def _field(self, step: Field) -> Node:
        if isinstance(self.node, Struct):
            if (found := self.node.only_field(step.name)) is not None:
                return found
            if self.node.count == 1:
                raise self.origin.missing("field", step.name, self.node.fields())
        raise self._misfit(f"so `{step}` does not apply")

    def _misfit(self, problem: str) -> InputError:
        node, label = self.node, self.origin.label
        if isinstance(node, Opaque):
            conversion = _CONVERSIONS.get(node.matlab_class, "struct({})").format(label)
            return self.origin.error(
                f"is a {printable_name(summary(node))}, which is not read. "
                f"Convert it in MATLAB: x = {conversion}; save('NEW.mat', 'x', '-v7.3')"
            )
        with self.origin:
            entries = list(itertools.islice(outline(self, label, label), 200))
            found = summary(node)
        if paths := [printable_name(entry.path) for entry in entries if entry.path][:10]:
            remedy = f"Paths that lead to arrays: {', '.join(paths)}"
        else:
            remedy = f"It leads to no array: {printable_name(entries[-1].summary)}."
        return self.origin.error(f"is a {found}, {problem}. {remedy}")
