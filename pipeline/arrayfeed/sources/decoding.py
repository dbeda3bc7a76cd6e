"""From an array's stored values to those that its author meant: `decode`, `missing` and times."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Literal

import numpy as np

from arrayfeed.errors import UsageError
from arrayfeed.schema import Values
from arrayfeed.sources.base import Array, Description, Selection, Wanted
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.mapped import MappedArray
from arrayfeed.sources.packing import CfPacking, as_held
from arrayfeed.sources.units import UNCHANGED, TimeScale

_NO_TIME = np.int64(-(2**63))
"""NumPy's NaT, which xarray writes without saying so."""


@dataclass(frozen=True, slots=True)
class Decoding:
    decode: bool | Literal["cf"] | None = None
    missing: tuple[float, ...] = ()
    time: TimeScale | None = None
    """The scale on which all times are to come out."""
    dtype: str | None = None
    """The type that the arrays are to have, where their attributes would give them several."""
    wanted: Wanted = "either"

    def apply(self, array: Array, file: str) -> Array:
        array = array.typed(self.wanted)
        origin, stored_dtype = ArrayOrigin(file, array.label), array.dtype
        for packing in array.packings if self.decode is not False else ():
            if packing.is_ambiguous and self.decode is None:
                raise UsageError(
                    f"{origin} has the attribute {packing.coding}, and its file follows no "
                    "convention that says what that means. For stored × scale_factor + add_offset, "
                    "as in NetCDF, give the feature `decode: true`. For anything else, give it "
                    "`decode: false` and a step such as `divide`."
                )
            if self.decode != "cf" or isinstance(packing, CfPacking):
                array = packing.decoded(array, self.missing)
                array.is_decoded = packing.changes_values
        if self.missing and not array.untyped:
            array = self._with_missing(array, origin, stored_dtype)
        if self.decode is not False and array.descriptions and is_number(array.dtype):
            said = array.descriptions[0]()
            if scale := TimeScale.of(said.units, said.calendar):
                return self._as_time(array, origin, said, scale)
        if self.dtype and self._widens(array):
            return MappedArray(array, self.dtype, partial(np.asarray, dtype=self.dtype))
        return array

    def _widens(self, array: Array) -> bool:
        may_differ = array.is_inferred or (
            self.decode is not False and (array.packings or self.decode)
        )
        if not (may_differ and is_number(array.dtype)):
            return False
        wider = str(self.dtype)
        # Values that were packed into 16 bits lose nothing in float32.
        is_coarse = any(
            getattr(packing, "dtype", "").endswith(("int8", "int16")) for packing in array.packings
        )
        fits = np.can_cast(array.dtype, wider) or (is_coarse and wider == "float32")
        return wider != array.dtype and "float" in wider and fits

    def _with_missing(self, array: Array, origin: ArrayOrigin, stored_dtype: str) -> Array:
        if not is_number(array.dtype):
            raise UsageError(
                f"{origin} is {array.dtype}, and `missing` makes real numbers NaN. To leave out "
                "samples by a label, use `where`."
            )
        if array.is_decoded:  # Its packing has seen to them.
            return array
        for value in self.missing:
            if as_held(value, np.dtype(stored_dtype)) is None:
                raise UsageError(
                    f"{origin} is {stored_dtype}, which cannot hold {value}. In `missing`, name "
                    "the marker as the file has it."
                )
        return CfPacking(origin, array.dtype, {}).decoded(array, self.missing)

    def _as_time(
        self, array: Array, origin: ArrayOrigin, said: Description, scale: TimeScale
    ) -> Array:
        """Times that cannot be converted keep their units, and comparing those refuses them."""
        if self.time and (conversion := scale.conversion(self.time)):
            scale, said = (
                self.time,
                replace(said, units=self.time.units, calendar=self.time.calendar),
            )
        else:
            conversion = UNCHANGED
        is_exact = scale.is_finer_than_floats and "int" in array.dtype
        dtype = self.dtype or ("int64" if is_exact else "float64")
        times = MappedArray(array, dtype, _converter(origin, *conversion, dtype))
        times.descriptions, times.is_decoded = (lambda: said,), True
        return times


def is_number(dtype: str) -> bool:
    return dtype.startswith(("int", "uint", "float"))


def _converter(
    origin: ArrayOrigin, factor: Fraction, offset: Fraction, dtype: str
) -> Callable[[Values], Values]:
    def convert(values: Values) -> Values:
        times: Values = values.astype(np.float64)
        times = times * factor.numerator / factor.denominator + float(offset)
        is_none = values == _NO_TIME
        is_whole = factor.denominator == offset.denominator == 1 and values.dtype.kind != "f"
        if is_whole and dtype != "float64" and (is_none | (abs(times) < 2**63)).all():
            times = values.astype(np.int64) * int(factor) + int(offset)
        times = np.where(is_none, _NO_TIME if times.dtype == np.int64 else np.nan, times)
        with np.errstate(invalid="ignore"):
            result: Values = np.asarray(times).astype(dtype)
        if not np.array_equal(result, times, equal_nan=True):
            raise origin.error(
                f"has times that {dtype} cannot hold on the scale of the other files. Build one "
                "dataset from all the files, or save them with the same `units`."
            )
        return result

    return convert


class DecodedSelection(Selection):
    def __init__(self, stored: Selection, decoding: Decoding, file: str) -> None:
        self._stored, self._decoding, self._file = stored, decoding, file
        self.many, self.listed, self.needs_axis = stored.many, stored.listed, stored.needs_axis
        self.divisible, self.memo = stored.divisible, stored.memo

    def __len__(self) -> int:
        return len(self._stored)

    def __getitem__(self, position: int) -> Array:
        return self._decoding.apply(self._stored[position], self._file)

    def plain_values(self, position: int) -> "Values | None":
        return None if self._decoding.missing else self._stored.plain_values(position)

    def identity(self, position: int) -> str | None:
        return self._stored.identity(position)
