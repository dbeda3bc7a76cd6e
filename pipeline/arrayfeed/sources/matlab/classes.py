"""What the properties of MATLAB's strings, categories, times and tables mean."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from arrayfeed.schema import Values
from arrayfeed.sources.base import Array, Description
from arrayfeed.sources.boxes import Box, BoxedArray
from arrayfeed.sources.faults import ArrayOrigin, Damage
from arrayfeed.sources.mapped import CategoryArray, MappedArray
from arrayfeed.sources.matlab.strings import StringArray, string_dims
from arrayfeed.sources.matlab.tree import Cell, Matrix, MatTable, Node, Opaque, Struct
from arrayfeed.sources.units import EPOCH


def small_array(node: Node | None, origin: ArrayOrigin) -> Values:
    return _matrix(node).open(origin).read()


def _matrix(node: Node | None) -> Matrix:
    if not isinstance(node, Matrix):
        raise Damage("an object lacks one of its arrays")
    return node


@dataclass(frozen=True)
class Properties:
    """Of an object, or of a struct within it."""

    find: Callable[[str], Node | None]
    origin: ArrayOrigin
    object_id: int

    def within(self, name: str) -> "Properties":
        found = self.find(name)
        find = found.only_field if isinstance(found, Struct) else lambda _: None
        return Properties(find, self.origin, self.object_id)

    def number(self, name: str) -> float:
        """NaN if there is none."""
        return _only_number(self.find(name), self.origin)

    def texts(self, name: str) -> list[str]:
        cell = self.find(name)
        items = map(cell.item, range(cell.count)) if isinstance(cell, Cell) else ()
        return ["".join(map(str, small_array(item, self.origin).flat)) for item in items]

    def names(self, *versions: tuple[str, str]) -> list[str] | None:
        """Each version of MATLAB that allowed more in a name added a list, and a flag to use it."""
        return next((self.texts(name) for flag, name in versions if self.number(flag) == 1), None)


def _only_number(node: Node | None, origin: ArrayOrigin) -> float:
    values = small_array(node, origin) if isinstance(node, Matrix) else np.empty(0)
    return float(values.item()) if values.size == 1 and values.dtype.kind in "biuf" else np.nan


def _string(properties: Properties) -> Node:
    words = _matrix(properties.find("any"))
    dims = string_dims(words.open(properties.origin))
    return Matrix("string", dims, lambda at: StringArray(at, words.open(at), dims))


def _categorical(properties: Properties) -> Node:
    codes = _matrix(properties.find("codes"))

    def open_names(at: ArrayOrigin) -> Array:
        return CategoryArray(at, codes.open(at), properties.texts("categoryNames"), first=1)

    return Matrix("categorical", codes.dims, open_names)


def _times(matlab_class: str, name: str, properties: Properties) -> Node:
    """Milliseconds, for a datetime since 1970 in UTC. An imaginary part adds to their precision."""
    zone, stored = properties.find("tz"), _matrix(properties.find(name))
    if zone and "UTCLeapSeconds" in small_array(zone, properties.origin).ravel().tolist():
        return Opaque("datetime with leap seconds")

    def seconds(millis: Values) -> Values:
        return np.asarray((millis.real.astype(np.float64) + millis.imag) / 1000)

    def open_times(at: ArrayOrigin) -> Array:
        times = MappedArray(stored.open(at), "float64", seconds)
        if matlab_class == "datetime":
            times.descriptions = (partial(Description, EPOCH.units, EPOCH.calendar),)
        return times

    return Matrix(matlab_class, stored.dims, open_times)


def _table(properties: Properties) -> Node:
    more = properties.within("props")
    names = more.names(
        ("useVariableNames2048", "VariableNames2048"),
        ("useVariableNamesOriginal", "VariableNamesOriginal"),
    )
    rows = properties.find("rownames")
    labels: dict[str, Node] = {"Row": rows} if isinstance(rows, Cell) and rows.count else {}
    return _columns(
        "table",
        properties,
        names or properties.texts("varnames"),
        properties.number("nrows"),
        labels,
    )


def _timetable(outer: Properties) -> Node:
    inner = outer.within("any")
    names = inner.names(("useVarNames2048", "varNames2048"), ("useVarNamesOrig", "varNamesOrig"))
    axes = inner.names(("useDimNames2048", "dimNames2048"), ("useDimNamesOrig", "dimNamesOrig"))
    count, times = inner.number("numRows"), inner.find("rowTimes")
    if isinstance(times, Struct) and count >= 0:
        times = _regular_times(inner.within("rowTimes"), int(count))
    labels = {(axes or inner.texts("dimNames") or ["Time"])[0]: times} if times else {}
    return _columns("timetable", inner, names or inner.texts("varNames"), count, labels)


def _columns(
    matlab_class: str,
    properties: Properties,
    names: list[str],
    rows: float,
    labels: dict[str, Node],
) -> Node:
    data = properties.find("data")
    if not isinstance(data, Cell) or data.count != len(names) or not 0 <= rows < 2**53:
        return Opaque(f"{matlab_class} in a layout that is not known")
    return MatTable(matlab_class, int(rows), names, data, labels, properties.object_id)


def _regular_times(properties: Properties, count: int) -> Node:
    """A timetable may hold no more than its first time, and a step or a rate."""
    first, by_rate = _matrix(properties.find("origin")), properties.number("specifiedAsRate") == 1
    start, step, rate = (
        properties.number("origin"),
        properties.number("stepSize"),
        properties.number("sampleRate"),
    )
    if not by_rate and np.isnan(step):
        return Opaque("calendarDuration")

    def time_of(rows: Values) -> Values:
        return start + (rows / rate if by_rate else rows * step)

    return Matrix(
        first.matlab_class, (count, 1), lambda at: MappedArray(_Rows(at, count), "float64", time_of)
    )


class _Rows(BoxedArray):
    """A column with the number of each row."""

    def __init__(self, origin: ArrayOrigin, count: int) -> None:
        super().__init__(origin, "int64", (count, 1), 8, flipped=0)

    def _read_box(self, box: Box) -> Values:
        return np.arange(box[0].start, box[0].stop)[:, np.newaxis]


CLASSES: dict[str, Callable[[Properties], Node]] = {
    "string": _string,
    "categorical": _categorical,
    "datetime": partial(_times, "datetime", "data"),
    "duration": partial(_times, "duration", "millis"),
    "table": _table,
    "timetable": _timetable,
}
