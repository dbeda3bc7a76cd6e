"""The attributes by which files pack values, mark missing ones or number categories.

For NetCDF's, the resulting types are netCDF4-python's. It cannot be called for this, since it
decodes only the files that it has opened itself.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from arrayfeed.schema import NETCDF_FILL, Values
from arrayfeed.sources.base import Array, Packing
from arrayfeed.sources.faults import ArrayOrigin, Damage
from arrayfeed.sources.mapped import CategoryArray, MappedArray, ScaledArray

FACTORS = ("scale_factor", "add_offset")
_MARKERS = ("_FillValue", "missing_value")
ATTRIBUTES = (*FACTORS, "_Unsigned", *_MARKERS, "valid_range", "valid_min", "valid_max")

DEFAULT_FILLS = {
    **{f"int{bits}": 1 - 2 ** (bits - 1) for bits in (16, 32)},
    **{f"uint{bits}": 2**bits - 1 for bits in (16, 32)},
    "int64": 2 - 2**63,
    "uint64": 2**64 - 2,
    **dict.fromkeys(("float32", "float64"), NETCDF_FILL),
}
"""What NetCDF stores where nothing was written, unless `_FillValue` is set. Bytes have none."""


@dataclass(frozen=True)
class CfPacking(Packing):
    """The attributes of the CF conventions."""

    origin: ArrayOrigin
    dtype: str
    """As stored."""
    attributes: Mapping[str, Values]
    """Each is a vector: of numbers, unless its writer gave it as text."""
    has_default_fill: bool = False
    is_ambiguous: bool = False

    @classmethod
    def of(
        cls, origin: ArrayOrigin, dtype: str, attributes: Mapping[str, Any], *, is_netcdf: bool
    ) -> Self:
        found = {name: _vector(attributes[name]) for name in ATTRIBUTES if name in attributes}
        if "_Unsigned" in found:
            other_sign = "true" if dtype.startswith("int") else "false"
            if "int" not in dtype or str(found["_Unsigned"][0]).lower() != other_sign:
                del found["_Unsigned"]
        # With the other sign, the default is an ordinary value in the middle of the range.
        fills = is_netcdf and dtype in DEFAULT_FILLS and not {"_FillValue", "_Unsigned"} & {*found}
        return cls(origin, dtype, found, fills)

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
    def changes_values(self) -> bool:  # type: ignore[override]
        return bool(self.changing)

    @property
    def coding(self) -> str:
        names = (name for name in self.changing if name in (*FACTORS, "_Unsigned"))
        return ", ".join(f"{name} {' '.join(map(str, self.attributes[name]))}" for name in names)

    def decoded(self, stored: Array, missing: Sequence[float] = ()) -> Array:
        with self.origin:
            decoder = _Decoder(self, missing)
        if decoder.dtype == self.dtype and not (self.changing or self.has_default_fill or missing):
            return stored  # It can still be read where it lies.
        return MappedArray(stored, decoder.dtype.name, decoder)


@dataclass(frozen=True)
class NwbConversion(Packing):
    """NWB's `data * conversion * channel_conversion + offset`."""

    origin: ArrayOrigin
    conversion: Values
    offset: Values
    by_channel: Array | None

    @classmethod
    def of(cls, origin: ArrayOrigin, attributes: Mapping[str, Any], by_channel: Any) -> Self:
        factors = _vector(attributes["conversion"]), _vector(attributes.get("offset", 0.0))
        return cls(origin, *factors, by_channel)

    @property
    def changes_values(self) -> bool:  # type: ignore[override]
        is_idle = (self.conversion.tolist(), self.offset.tolist()) == ([1], [0])
        return bool(self.by_channel) or not is_idle

    def decoded(self, stored: Array, missing: Sequence[float] = ()) -> Array:
        factors = {"scale_factor": self.conversion, "add_offset": self.offset}
        if not self.by_channel:
            applied = factors if self.changes_values else {}
            return CfPacking(self.origin, stored.dtype, applied).decoded(stored, missing)
        with self.origin:
            if self.by_channel.shape != stored.shape[1:2] or self.offset.dtype.kind == "U":
                raise Damage("its channel_conversion does not have a factor for each channel")
        factors["add_offset"] = np.zeros_like(self.offset)
        scaled = CfPacking(self.origin, stored.dtype, factors).decoded(stored, missing)
        return ScaledArray(scaled, 1, self.by_channel.read(), float(self.offset[0]))


@dataclass(frozen=True)
class CategoryCodes(Packing):
    """Codes whose names are another array, as in AnnData 0.7. Each file numbers its own."""

    origin: ArrayOrigin
    categories: Callable[[], Array]
    numbers_labels = True

    @property
    def coding(self) -> str:
        return f"the categories {self.categories().read().tolist()}"

    def decoded(self, stored: Array, missing: Sequence[float] = ()) -> Array:
        with self.origin:
            names = [str(name) for name in self.categories().read().flat]
            return CategoryArray(self.origin, stored, names, first=0)


def undeclared(packing: CfPacking) -> CfPacking:
    """Outside the conventions a marker is still a marker, but a factor may mean a division."""
    return replace(packing, is_ambiguous=any(name in FACTORS for name in packing.changing))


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
    def __init__(self, packing: CfPacking, missing: Sequence[float]) -> None:
        self._packing, self._origin, attributes = packing, packing.origin, packing.attributes
        self._stored = self._plain = np.dtype(packing.dtype)
        if "_Unsigned" in attributes:
            self._plain = np.dtype(
                f"{'u' if self._stored.kind == 'i' else 'i'}{self._stored.itemsize}"
            )
        self._scale, self._offset = self._factor("scale_factor"), self._factor("add_offset")
        self.dtype = self._result_type(bool(missing))
        marked = [value for name in _MARKERS for value in self._numbers(name)]
        marked += [DEFAULT_FILLS[packing.dtype]] if packing.has_default_fill else []
        held = (*map(self._as_stored, marked), *map(self._named, missing))
        self._markers = [value for value in held if value is not None]
        both = self._numbers("valid_range")
        self._low, self._high = -np.inf, np.inf
        for low in both[:1] if len(both) == 2 else self._numbers("valid_min")[:1]:
            self._bound(low, is_low=True, others=both)
        for high in both[1:] if len(both) == 2 else self._numbers("valid_max")[:1]:
            self._bound(high, is_low=False, others=both)

    def __call__(self, stored: Values) -> Values:
        plain = stored.view(self._plain)
        missing = np.zeros(plain.shape, bool)
        for marker in self._markers:
            missing |= plain == marker
        if (self._low, self._high) != (-np.inf, np.inf):
            missing |= (plain < self._low) | (plain > self._high)
        if self.dtype.kind != "f":
            if missing.any():
                raise self._origin.error(
                    f"holds {plain[missing][0]}, which NetCDF stores where nothing was written, "
                    "and it is an integer with no attribute that calls for NaN. Give the feature "
                    f"`missing: [{plain[missing][0]}]`, or `decode: false` to keep that value."
                )
            return plain
        values = plain.astype(self.dtype)
        values[missing] = np.nan
        if self._plain.kind != "f" and self._plain.itemsize == 8 and (abs(values) >= 2**53).any():
            raise self._origin.error(
                "holds integers from 2**53 on, which a float with its NaN cannot keep apart. "
                "Give the feature `decode: false`, and no `missing`."
            )
        if self._scale is not None:
            values *= self._scale
        if self._offset is not None:
            values += self._offset
        return values

    def _result_type(self, has_missing: bool) -> "np.dtype[Any]":
        """An integer that only the default fill could make NaN stays one, as labels need."""
        factors = [one for one in (self._scale, self._offset) if one is not None]
        changes = set(self._packing.changing) - {"_Unsigned"}
        if len(factors) == 1 and not changes & set(FACTORS):
            factors = []
        if not (changes or factors or has_missing):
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

    def _numbers(self, name: str) -> list[Any]:
        value = self._packing.attributes.get(name)
        return [] if value is None or value.dtype.kind == "U" else value[value == value].tolist()

    def _as_stored(self, value: float) -> Any:
        """None if no stored value can be equal to it."""
        for dtype in (self._stored, self._plain):
            if (held := as_held(value, dtype)) is not None:
                return held.view(self._plain)
        return None

    def _named(self, value: float) -> Any:
        """A user's marker is a stored value or, if it cannot be one, a decoded one."""
        held, scale, offset = self._as_stored(value), *self._factors
        return (
            self._as_stored(np.rint((value - offset) / scale))
            if held is None and self._is_packed
            else held
        )

    @property
    def _factors(self) -> tuple[float, float]:
        scale = 1.0 if self._scale is None else float(self._scale)
        return scale, 0.0 if self._offset is None else float(self._offset)

    @property
    def _is_packed(self) -> bool:
        return self._plain.kind != "f" and self._factors != (1, 0)

    def _bound(self, value: float, *, is_low: bool, others: Sequence[float]) -> None:
        """Bounds describe stored values. Floats on packed integers describe decoded ones."""
        bound, (scale, offset) = self._as_stored(value), self._factors
        if isinstance(value, float) and self._is_packed:
            # Unless no stored value decodes to them: some writers give packed bounds as floats.
            limits, packed = np.iinfo(self._plain), (np.array([value, *others]) - offset) / scale
            is_in_reach = ((packed >= limits.min - 1) & (packed <= limits.max + 1)).all()
            if is_in_reach or bound is None:
                bound, is_low = np.rint(packed[0]), is_low == (scale > 0)
        if is_low:
            self._low = value if bound is None else bound
        else:
            self._high = value if bound is None else bound


def as_held(value: float, dtype: "np.dtype[Any]") -> Any:
    """A number in this type, or None if it cannot hold it. A float64 1e20 marks float32's too."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return dtype.type(value)
    limits = np.iinfo(dtype)
    return dtype.type(value) if limits.min <= value <= limits.max and value == int(value) else None
