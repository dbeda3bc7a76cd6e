"""A MAT-file of any version as a source."""

import bisect
import functools
import itertools
from array import array
from collections.abc import Hashable, Iterator
from contextlib import suppress

import numpy as np

from arrayfeed.errors import InputError
from arrayfeed.schema import Values
from arrayfeed.sources.base import Array, Entry, Selection, Source, single
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.matlab.objects import Objects
from arrayfeed.sources.matlab.outline import outline
from arrayfeed.sources.matlab.path import Field, Index, PathStep, parse, picks_many
from arrayfeed.sources.matlab.tree import Container, Opaque, Shortcut, Workspace, is_blank, kind
from arrayfeed.sources.matlab.walk import MatValue, Picked
from arrayfeed.sources.names import only_match

CONTAINERS_KEPT = 32


class _Walker:
    """Takes steps, and keeps the latest containers open for the other features that go there."""

    def __init__(self) -> None:
        self._recent: dict[tuple[str, PathStep], MatValue] = {}

    def follow(self, value: MatValue, steps: tuple[PathStep, ...]) -> MatValue:
        for step in steps:
            key = (value.origin.label, step)
            value = self._recent.pop(key) if key in self._recent else value.step(step)
            if isinstance(value.node, Container):
                self._recent[key] = value
                if len(self._recent) > CONTAINERS_KEPT:
                    del self._recent[next(iter(self._recent))]
        return value


class _Elements(Selection):
    """What a path picks below its first range. With further ones, the outer is the slower."""

    many = True

    def __init__(
        self,
        walker: _Walker,
        start: MatValue,
        steps: tuple[PathStep, ...],
        above: tuple[Hashable, ...],
    ) -> None:
        at, colon = next(
            (i, s) for i, s in enumerate(steps) if isinstance(s, Index) and picks_many(s)
        )
        self._walker, self._braces, self._rest = walker, colon.braces, steps[at + 1 :]
        self._suffix = "".join(map(str, self._rest))
        self._value = walker.follow(start, steps[:at])
        self._picked, self._above = Picked((0,), ((),)), above
        self._grid: list[int] = []
        self._shortcut: Shortcut | None = None
        if not is_blank(self._value.node):
            with self._value.origin:
                container = self._value.container(colon)
                self._picked = self._value.pick(container, colon)
                self._above = (*above, container.address())
                sizes = map(len, self._picked.places)
                dims = container.dims if colon.subscripts == (":",) else sizes
                self._grid = [n for n in dims if n != 1]
                fields = tuple(step.name for step in self._rest if isinstance(step, Field))
                if len(fields) == len(self._rest):
                    self._shortcut = container.shortcut(fields)
            if self._above[-1] in above:
                raise self._value.origin.error("refers to itself. Save it anew, without the loop.")
        self._count = len(self._picked)
        self._ends: array[int] | None = None
        self._latest: tuple[int, _Elements] | None = None
        if any(map(picks_many, self._rest)):
            self._ends = array("q", itertools.accumulate(map(self._length, range(self._count))))

    def __len__(self) -> int:
        return self._ends[-1] if self._ends else self._count

    def __getitem__(self, position: int) -> Array:
        position = range(len(self))[position]
        if self._ends is not None:
            index, within = self._locate(position)
            return self._inner(index)[within]
        if self._shortcut:
            index = self._picked[position]
            index_text = f"{{{index + 1}}}" if self._braces else f"({index + 1})"
            origin = self._value.origin.at(self._value.origin.label + index_text + self._suffix)
            with origin:
                if found := self._shortcut.array(index, origin):
                    return found
        element = self._element(position)
        try:
            return self._walker.follow(element, self._rest).array()
        except InputError:
            self._refuse_mixture(element)
            raise

    def plain_values(self, position: int) -> "Values | None":
        return self._shortcut.values(self._picked[position]) if self._shortcut else None

    def identity(self, position: int) -> str | None:
        """The 1-based subscripts, slowest first. Elements of one vector need none to line up."""
        if self._ends is None and len(self._grid) < 2:
            return None
        return ", ".join(str(n + 1) for n in self._subscripts(position))

    def _subscripts(self, position: int) -> list[int]:
        index, within = self._locate(position)
        subscripts = [int(n) for n in np.unravel_index(index, self._grid[::-1] or 1)]
        if self._ends is not None:
            with suppress(InputError):  # Reading that position raises it.
                subscripts += self._inner(index)._subscripts(within)
        return subscripts

    def _locate(self, position: int) -> tuple[int, int]:
        """The element that holds an array, and the array's position within that."""
        if self._ends is None:
            return position, 0
        index = bisect.bisect_right(self._ends, position)
        return index, position - (self._ends[index - 1] if index else 0)

    def _element(self, number: int) -> MatValue:
        step = Index.of_element(self._braces, self._picked[number])
        return self._walker.follow(self._value, (step,))

    def _inner(self, index: int) -> "_Elements":
        if self._latest is None or self._latest[0] != index:
            inner = _Elements(self._walker, self._element(index), self._rest, self._above)
            self._latest = index, inner
        return self._latest[1]

    def _length(self, index: int) -> int:
        try:
            return len(self._inner(index))
        except InputError:  # It takes one position, where its error is raised again.
            return 1

    @functools.cached_property
    def _first(self) -> MatValue:
        return self._element(0)

    def _refuse_mixture(self, element: MatValue) -> None:
        """The path is not at fault if this cell is of another kind than the first."""
        try:
            first = self._first
        except InputError:
            return
        found, expected = kind(element.node), kind(first.node)
        if found == expected or is_blank(first.node) or isinstance(element.node, Opaque):
            return
        cell = self._value.origin.label
        raise element.origin.error(
            f"is {'empty' if is_blank(element.node) else f'of class {found}'}, but "
            f"{first.origin.label} is of class {expected}: a mixed-type cell cannot be one "
            "feature. Set `on_error: skip`, or keep one class in MATLAB: "
            f"x = {cell}(cellfun(@(v) isa(v, '{expected}'), {cell}));"
        )


class MatSource(Source):
    is_column_major = True

    def __init__(self, file: str, workspace: Workspace) -> None:
        self.format = f"MATLAB {workspace.version}"
        self._origin, self._workspace, self._walker = ArrayOrigin(file), workspace, _Walker()
        self._variables: dict[str, MatValue] = {}
        self._objects = Objects(workspace, self._origin)

    def select(self, path: str | None) -> Selection:
        if path is None:
            raise self._origin.missing("variable", None, self._names())
        name, steps = parse(path, self._origin.file)
        if "*" in name:
            name = only_match(name, self._names(), "variable", self._origin)
        if name not in self._variables:
            self._variables[name] = self._variable(name)
        if not any(map(picks_many, steps)):
            return single(self._walker.follow(self._variables[name], steps).array())
        selection = _Elements(self._walker, self._variables[name], steps, ())
        selection.divisible = not self._workspace.is_compressed(name)
        return selection

    def outline(self) -> Iterator[Entry]:
        for name in self._names():
            try:
                with self._origin.at(name):
                    yield from outline(self._variable(name), name, name)
            except InputError as error:
                yield Entry.unread(name, f"cannot be read: {error}")

    def warnings(self) -> Iterator[str]:
        for name in self._workspace.unchecked():
            yield (
                f"{self._origin.at(name)} has all its bytes, but its compressed data ends without "
                "a checksum, so a damaged value could not be noticed."
            )

    def close(self) -> None:
        self._workspace.close()

    def _names(self) -> list[str]:
        with self._origin:
            return self._workspace.names()

    def _variable(self, name: str) -> MatValue:
        origin = self._origin.at(name)
        with origin:
            node = self._workspace.variable(name)
            node = node and self._objects.resolve(node, origin)
        if node is None:
            raise self._origin.missing("variable", name, self._names())
        return MatValue(node, origin, self._objects)
