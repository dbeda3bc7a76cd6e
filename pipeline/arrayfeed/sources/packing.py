"""`decode`: the attributes by which NetCDF and its relatives pack values and mark missing ones.

The rules and the resulting types are netCDF4-python's. It cannot be called for this, since it
decodes only the files that it has opened itself.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from arrayfeed.schema import NETCDF_FILL, Values
from arrayfeed.sources.base import Array, Selection
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.mapped import MappedArray

SCALING = ("scale_factor", "add_offset", "_Unsigned")
_MARKERS = ("_FillValue", "missing_value")
_BOUNDS = ("valid_range", "valid_min", "valid_max")
ATTRIBUTES = (*SCALING, *_MARKERS, *_BOUNDS)

DEFAULT_FILLS = {
    **{f"int{bits}": 1 - 2 ** (bits - 1) for bits in (16, 32)},
    **{f"uint{bits}": 2**bits - 1 for bits in (16, 32)},
    "int64": 2 - 2**63,
    "uint64": 2**64 - 2,
    **dict.fromkeys(("float32", "float64"), NETCDF_FILL),
}
"""What NetCDF stores where nothing was written, unless `_FillValue` is set. Bytes have none."""


@dataclass(frozen=True)
class Packing:
    origin: ArrayOrigin
    dtype: str
    """As stored."""
    attributes: Mapping[str, Values]
    """Each is a vector: of numbers, unless its writer gave it as text."""
    has_default_fill: bool

    @classmethod
    def of(
        cls, origin: ArrayOrigin, dtype: str, attributes: Mapping[str, Any], has_default_fill: bool
    ) -> Self | None:
        if not dtype.startswith(("int", "uint", "float")):
            return None
        found = {name: _vector(attributes[name]) for name in ATTRIBUTES if name in attributes}
        if "_Unsigned" in found and not (
            dtype.startswith("int") and found["_Unsigned"].tolist() in (["true"], ["True"])
        ):
            del found["_Unsigned"]
        fills = has_default_fill and "_FillValue" not in found and dtype in DEFAULT_FILLS
        return cls(origin, dtype, found, fills) if found or fills else None

    @property
    def changing(self) -> list[str]:
        """The attributes that make a difference. A float needs no help to be NaN."""
        idle = {"scale_factor": [1], "add_offset": [0]}
        return [
            name
            for name, value in self.attributes.items()
            if value.tolist() != idle.get(name) and (value == value).any()
        ]

    @property
    def scaling(self) -> str:
        """Equal for arrays whose stored values mean the same."""
        names = (name for name in self.changing if name in SCALING)
        return ", ".join(f"{name} {' '.join(map(str, self.attributes[name]))}" for name in names)

    def decoded(self, stored: Array) -> Array:
        with self.origin:
            decoder = _Decoder(self)
        array = MappedArray(stored, decoder.dtype.name, decoder)
        array.notes = tuple(decoder.notes)
        return array


def _vector(value: Any) -> Values:
    values: Values = np.ravel(value)
    if values.dtype.kind in "iuf":
        return values.astype(values.dtype.newbyteorder("="))
    texts = [one.decode(errors="replace") if isinstance(one, bytes) else str(one) for one in values]
    try:
        return np.array(texts, np.float64)
    except ValueError:
        return np.array(texts, str)


class _Decoder:
    def __init__(self, packing: Packing) -> None:
        self._packing, self._origin, attributes = packing, packing.origin, packing.attributes
        self._stored = np.dtype(packing.dtype)
        self._plain = np.dtype("u" * ("_Unsigned" in attributes) + packing.dtype)
        self.notes: list[str] = []
        self._scale, self._offset = self._factor("scale_factor"), self._factor("add_offset")
        self._markers = [value for name in _MARKERS for value in self._as_stored(name)]
        both = self._as_stored("valid_range")
        self._low = both[:1] if len(both) == 2 else self._as_stored("valid_min")[:1]
        self._high = both[1:] if len(both) == 2 else self._as_stored("valid_max")[:1]
        self.dtype = self._result_type()
        if packing.has_default_fill:
            self._markers.append(self._stored.type(DEFAULT_FILLS[packing.dtype]).view(self._plain))

    def __call__(self, stored: Values) -> Values:
        plain = stored.view(self._plain)
        missing = np.zeros(plain.shape, bool)
        for test, limits in (
            (np.equal, self._markers),
            (np.less, self._low),
            (np.greater, self._high),
        ):
            for limit in limits:
                missing |= test(plain, limit)
        if self.dtype.kind != "f":
            if missing.any():
                raise self._origin.error(
                    f"holds {plain[missing][0]}, which NetCDF stores where nothing was written, "
                    "and it is an integer with no attribute that calls for NaN. Give the variable "
                    "a `_FillValue`, or the feature `decode: false` to keep that value."
                )
            return plain
        values = np.where(missing, np.nan, plain.astype(self.dtype))
        if self._plain.kind != "f" and self._plain.itemsize == 8 and (abs(values) >= 2**53).any():
            raise self._origin.error(
                "holds integers from 2**53 on, which a float with its NaN cannot keep apart. "
                "Give the feature `decode: false`."
            )
        if self._scale is not None:
            values *= self._scale
        if self._offset is not None:
            values += self._offset
        return values

    def _result_type(self) -> "np.dtype[Any]":
        """An integer that only the default fill could make NaN stays one, as labels need."""
        factors = [one for one in (self._scale, self._offset) if one is not None]
        changes = set(self._packing.changing) - {"_Unsigned"}
        if len(factors) == 1 and not changes & set(SCALING):
            factors = []
        if not (changes or factors):
            return self._plain
        floats = (one.dtype if one.dtype.kind == "f" else np.float64 for one in factors)
        return np.result_type(self._plain, np.float32, *floats)

    def _factor(self, name: str) -> Any:
        if (value := self._packing.attributes.get(name)) is None:
            return None
        if value.dtype.kind == "U" or len(value) != 1 or not np.isfinite(value[0]):
            raise self._origin.error(
                f"has the {name} {value[:8].tolist()}, which is not one number. Mend that "
                "attribute, or give the feature `decode: false` and apply it as a step."
            )
        return value[0]

    def _as_stored(self, name: str) -> Values:
        """Markers and bounds describe stored values, so one of another type may mean otherwise."""
        nothing = np.empty(0, self._plain)
        if (value := self._packing.attributes.get(name)) is None:
            return nothing
        said = f"{self._origin} has the {name} {', '.join(map(str, value[:8]))}"
        for dtype in () if value.dtype.kind == "U" else (self._stored, self._plain):
            with np.errstate(all="ignore"):
                cast: Values = value.astype(dtype)
            # netCDF4-python ignores a float64 1e20 on float32 values, and so leaves those in.
            if np.array_equal(cast, value, equal_nan=True) or (
                dtype.kind == "f" and name in _MARKERS
            ):
                is_packed = self._packing.scaling and dtype.kind != "f"
                if name in _BOUNDS and is_packed and value.dtype.kind == "f":
                    self.notes.append(
                        f"{said}, as floats. That is applied to the packed integers: if it was "
                        "meant for the decoded values, good ones become NaN."
                    )
                return cast.view(self._plain)
        if (value == value).any():
            self.notes.append(f"{said}, which its type {self._stored} cannot hold: it is ignored.")
        return nothing


class DecodedSelection(Selection):
    def __init__(self, stored: Selection) -> None:
        self._stored = stored
        self.many, self.listed, self.needs_axis = stored.many, stored.listed, stored.needs_axis
        self.divisible, self.memo = stored.divisible, stored.memo

    def __len__(self) -> int:
        return len(self._stored)

    def __getitem__(self, position: int) -> Array:
        array = self._stored[position]
        return array.packings[0].decoded(array) if array.packings else array

    def plain_values(self, position: int) -> "Values | None":
        return self._stored.plain_values(position)

    def identity(self, position: int) -> str | None:
        return self._stored.identity(position)
