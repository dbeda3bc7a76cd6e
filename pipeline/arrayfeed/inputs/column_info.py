"""What one file's metadata says about one column."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from arrayfeed.errors import InputError, UsageError
from arrayfeed.inputs.columns import Column
from arrayfeed.schema import FeatureType, Values, format_shape
from arrayfeed.sources.base import Array, Selection
from arrayfeed.sources.extents import Constant, Packed
from arrayfeed.text import counted

_VOTERS = 9
_MAX_WARNINGS = 5
_SMALL_BYTES = 4 * 2**20
"""An array up to this size is cheap to decode again, so tasks may divide it at any sample."""


@dataclass(frozen=True, slots=True)
class ColumnInfo:
    count: int
    """How many samples it gives."""
    type: FeatureType | None = None
    """The type of one place of the first array. None if all arrays are untyped and empty."""
    label: str = ""
    """The first array's name in the file."""
    extent: Packed | Constant | None = None
    """Where it can be read without a scan."""
    axis: int | None = None
    """None if each array is one sample."""
    lengths: "Values | None" = None
    """The places in each recording, if `axis` is set."""
    grain: int = 1
    """A scan is best cut at multiples of this many samples."""
    warnings: tuple[str, ...] = ()
    """Those about its recordings. An array that is one sample gives its own when it is decoded."""


def add_warnings(kept: list[str], new: Iterable[str]) -> None:
    """Only a few are kept, so that their number does not grow with the input."""
    for warning in new:
        if warning not in kept and len(kept) <= _MAX_WARNINGS:
            kept.append(warning if len(kept) < _MAX_WARNINGS else "More arrays have such warnings.")


def array_name(path: str, label: str) -> str:
    return f"{path}, {label}" if label else path


def place_shape(array: Array, axis: int | None, path: str) -> tuple[int, ...]:
    """The shape of one place along `axis`; without an axis, of the array."""
    if axis is None or (array.text_row and axis == 0):
        return array.shape
    if not -len(array.shape) <= axis < len(array.shape):
        raise InputError(
            f"{array_name(path, array.label)} has shape {format_shape(array.shape)}, so it has no "
            f"`sample_axis: {axis}`. Axes count from 0:\n{_choices(array)}"
        )
    axis %= len(array.shape)
    return array.shape[:axis] + array.shape[axis + 1 :]


def describe_column(
    selection: Selection, column: Column, path: str, *, lenient: bool, trial: bool
) -> ColumnInfo:
    """`lenient` leaves bad cells for the scan to skip. A `trial` forgoes whole-file checksums."""
    first = _first_typed(selection, lenient)
    axis = _axis(selection, column, first, path)
    count, lengths, warnings = len(selection), None, list[str]()
    if axis is not None:
        lengths = np.empty(len(selection), np.int64)
        for position in range(len(selection)):
            lengths[position] = _length(array := selection[position], axis, path)
            if lengths[position]:
                add_warnings(warnings, array.warnings(axis))
        count = int(column.samples_in(lengths).sum())
    if first is None or not count:
        return ColumnInfo(count, axis=axis, lengths=lengths)
    type_ = FeatureType(first.dtype, place_shape(first, axis, path))
    extent = None if selection.many else _packed(first, axis, path, trial)
    grain = 1
    if extent is None and count * type_.nbytes > _SMALL_BYTES and axis is not None:
        places = first.grain(axis % len(first.shape)) if first.shape else 1
        grain = math.ceil(places / column.window_step)
    grain = grain if selection.divisible else count
    return ColumnInfo(count, type_, first.label, extent, axis, lengths, grain, tuple(warnings))


def _first_typed(selection: Selection, lenient: bool) -> Array | None:
    """The array whose type all must have: the first, or under `skip` the usual one among a few."""
    found: list[Array] = []
    failure = None
    for position in range(len(selection)):
        try:
            array = selection[position]
        except InputError as error:
            if not lenient:
                raise
            failure = failure or error
            continue
        if not array.untyped:
            found.append(array)
        if len(found) == (_VOTERS if lenient else 1):
            break
    if failure and not found:
        raise failure
    kinds = [(array.dtype, len(array.shape)) for array in found]
    return found[kinds.index(max(kinds, key=kinds.count))] if found else None


def _axis(selection: Selection, column: Column, first: Array | None, path: str) -> int | None:
    if isinstance(column.axis, int) and selection.listed and not column.window:
        if column.axis != 0:
            raise UsageError(
                f"Feature {column.name!r} is a list of arrays that vary in shape, so only "
                "`sample_axis: 0`, the list itself, can count its samples."
            )
        return None
    if isinstance(column.axis, int):
        return column.axis
    if column.window:
        raise UsageError(
            f"`window` runs along `sample_axis`, and feature {column.name!r} has none. Give it "
            "the time axis or, for one value per file, use `from`."
        )
    if column.axis is None and not selection.many and first is not None:
        raise UsageError(
            f"Feature {column.name!r} needs `sample_axis`: a wrong guess would train on nonsense. "
            f"{array_name(path, first.label)} is {first.dtype} {format_shape(first.shape)}:\n"
            + _choices(first)
        )
    return None


def _choices(array: Array) -> str:
    shape = array.shape
    lines = [
        f"  sample_axis: {axis:<4}  gives {counted(count, 'sample')} of "
        f"{format_shape(shape[:axis] + shape[axis + 1 :])}"
        for axis, count in enumerate(shape)
    ]
    return "\n".join([*lines, f"  sample_axis: none  gives 1 sample of {format_shape(shape)}"])


def _length(array: Array, axis: int, path: str) -> int:
    if array.untyped or (0 in array.shape and not -len(array.shape) <= axis < len(array.shape)):
        return 0
    place_shape(array, axis, path)
    return array.shape[axis] if array.shape else 1


def _packed(array: Array, axis: int | None, path: str, trial: bool) -> Packed | None:
    flat = array.flat()
    if flat is None or (flat.checksummed and not trial):
        return None
    if axis is not None:
        axis %= len(array.shape)
        slower = array.shape[:axis] if flat.order == "C" else array.shape[axis + 1 :]
        if math.prod(slower) != 1:
            return None
    return Packed(flat.path, flat.offset, flat.dtype, place_shape(array, axis, path), flat.order)
