"""What one file's metadata says about one column."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np

from arrayfeed.dataset.format.meaning import Meaning
from arrayfeed.errors import InputError
from arrayfeed.inputs.axes import Axes, array_name, axes_in, lengths_along, sample_axes
from arrayfeed.inputs.columns import Column
from arrayfeed.inputs.meanings import meanings_of
from arrayfeed.inputs.pairs import Pairs
from arrayfeed.inputs.recordings import usable_places
from arrayfeed.schema import FeatureType, Values
from arrayfeed.sources.base import Array, Selection
from arrayfeed.sources.coverage import Coverage
from arrayfeed.sources.extents import Constant, Held, Packed
from arrayfeed.sources.places import ArrayPlaces

_VOTERS = 9
_MAX_WARNINGS = 5
_SMALL_BYTES = 4 * 2**20
"""An array up to this size is cheap to decode again, so tasks may divide it at any sample."""

IsUnwanted = Callable[[Selection, int], bool]
"""Whether `where` drops an element, which then need not have the column's array."""


@dataclass(frozen=True, slots=True)
class ColumnInfo:
    type: FeatureType | None = None
    """The type of one place of the first array. None if all arrays are untyped and empty."""
    label: str = ""
    """The first array's name in the file."""
    extent: Packed | Constant | Held | None = None
    """Where it can be read without a scan."""
    axes: Axes | None = None
    """None if each array is one place."""
    sizes: "Values | None" = None
    """The places in each array, unless each is one."""
    step: float = 1
    """The places that each further sample adds."""
    grain: int = 1
    """Spans are cut at multiples of this many samples."""
    chunk: int = 1
    """Tasks that start at multiples of this many samples decode nothing twice."""
    warnings: tuple[str, ...] = ()
    """Those about its recordings. An array that is one sample gives its own when it is decoded."""
    many: bool = False
    memo: Any = None
    is_column_major: bool = False
    is_decoded: bool = False
    """Its attributes change the values of the first array."""
    is_inferred: bool = False
    """Its type follows from its values."""
    coverages: dict[int, tuple[Coverage, ...]] | None = None
    """By position, for the arrays that were written only in part: along their sample axes."""


def warnings_of(array: Array, axis: int | None) -> Iterator[str]:
    yield from array.warnings(axis)
    yield from map(str, array.coverages())


def add_warnings(kept: list[str], new: Iterable[str]) -> None:
    """Only a few are kept, so that their number does not grow with the input."""
    for warning in new:
        if warning not in kept and len(kept) <= _MAX_WARNINGS:
            kept.append(warning if len(kept) < _MAX_WARNINGS else "More arrays have such warnings.")


@dataclass
class Measured:
    """A column's arrays in one file. It holds nothing open, as there may be hundreds of columns."""

    column: Column
    path: str
    arrays: int
    info: ColumnInfo
    """As far as the column alone decides it."""
    place_grain: int | None = None
    """Workers can share its places at multiples of this many. None if they cannot share them."""
    dims: "Values | None" = None
    """For each array, its lengths along the sample axes, if there are any."""
    unwanted: list[int] = field(default_factory=list)
    """The arrays among `dims` that are missing or bad, but in elements that `where` drops."""
    meanings: tuple[Meaning, ...] = ()
    """Those of its first array."""

    def __str__(self) -> str:
        path = self.column.path or ""
        where = array_name(self.path, path if isinstance(path, str) else f"[{', '.join(path)}]")
        return f"feature {self.column.name!r} ({where})" if self.column.views else f"`at` ({where})"

    @property
    def count(self) -> int:
        """Of places, in all its arrays."""
        return self.arrays if self.dims is None else int(self.dims.prod(axis=1).sum())


def measure(
    selection: Selection,
    column: Column,
    path: str,
    is_unwanted: IsUnwanted,
    pairs: Pairs | None,
    *,
    lenient: bool,
    trial: bool,
) -> Measured:
    """`lenient` leaves bad cells for the scan to skip. A `trial` forgoes whole-file checksums."""
    first = _first_typed(selection, column, lenient, is_unwanted)
    axes = sample_axes(selection, column, first, path)
    info = ColumnInfo(axes=axes, many=selection.many, memo=selection.memo)
    found = Measured(column, path, len(selection), info, 1 if selection.divisible else None)
    if axes:
        _measure_arrays(found, selection, axes, is_unwanted)
    if first is None or not found.count:
        return found
    counting = axes_in(first, axes, column, path)
    places, extent = ArrayPlaces(first, counting), None
    found.meanings = meanings_of(first, column, counting)
    if pairs:
        pairs.add(column, first, counting, array_name(path, first.label))
    alone = not selection.many or (selection.needs_axis and len(selection) == 1)
    if alone and (flat := places.flat()) and (trial or not flat.checksummed):
        extent = Packed(flat.path, flat.offset, flat.dtype, places.shape, flat.order)
    elif selection.divisible:
        found.place_grain = places.grain
    type_ = FeatureType(first.dtype, places.shape)
    found.info = replace(
        found.info,
        type=type_,
        label=first.label,
        extent=extent,
        is_decoded=first.is_decoded,
        is_inferred=first.is_inferred,
    )
    if extent and not axes:  # It is never decoded.
        found.info = replace(found.info, warnings=tuple(warnings_of(first, None)))
    return found


def _measure_arrays(
    found: Measured, selection: Selection, axes: Axes, is_unwanted: IsUnwanted
) -> None:
    found.dims, warnings = np.ones((len(selection), len(axes)), np.int64), list[str]()
    coverages = {}
    for position in range(len(selection)):
        try:
            array = selection[position]
            found.dims[position] = lengths = lengths_along(array, axes, found.column, found.path)
        except InputError:
            if not is_unwanted(selection, position):
                raise
            found.unwanted.append(position)
            continue
        if all(lengths):
            found_axes = axes_in(array, axes, found.column, found.path)
            add_warnings(warnings, warnings_of(array, found_axes[0] if found_axes else None))
            if found_axes and (partial := array.coverages()):
                coverages[position] = tuple(coverage.along(found_axes) for coverage in partial)
    if warnings:
        found.info = replace(found.info, warnings=tuple(warnings), coverages=coverages or None)


def _first_typed(
    selection: Selection, column: Column, lenient: bool, is_unwanted: IsUnwanted
) -> Array | None:
    """The array whose type all must have: the first, or under `skip` the usual one among a few."""
    found: list[Array] = []
    failure = None
    for position in range(len(selection)):
        try:
            array = selection[position]
        except InputError as error:
            if lenient:
                failure = failure or error
            elif not is_unwanted(selection, position):
                raise
            continue
        # A run without trials often has an empty array of labels, of whatever type.
        has_no_labels = column.each and isinstance(column.axes, tuple) and 0 in array.shape
        if not (array.untyped or has_no_labels):
            found.append(array)
        if len(found) == (_VOTERS if lenient else 1):
            break
    if failure and not found:
        raise failure
    kinds = [(array.dtype, len(array.shape)) for array in found]
    return found[kinds.index(max(kinds, key=kinds.count))] if found else None


def describe_column(found: Measured, samples: int) -> ColumnInfo:
    """`samples` are those of the file set."""
    info, sizes = found.info, _sizes(found)
    count = max(1, found.arrays if sizes is None else int(sizes.sum()))
    step = Fraction(count, samples)
    place_bytes, grain, chunk = info.type.nbytes if info.type else 0, 1, 1
    if found.place_grain is None:
        grain = chunk = samples
    elif info.axes and count * place_bytes > _SMALL_BYTES:
        chunk = math.ceil(found.place_grain / step)
        grain = chunk if samples * place_bytes > _SMALL_BYTES else 1
    return replace(info, sizes=sizes, step=float(step), grain=grain, chunk=chunk)


def _sizes(found: Measured) -> "Values | None":
    dims, window = found.dims, found.column.window
    if dims is None or window is None:
        return None if dims is None else dims.prod(axis=1)
    sizes: Values = dims[:, : -window.rank].prod(axis=1)
    sizes *= usable_places(window, dims[:, -window.rank :])
    return sizes
