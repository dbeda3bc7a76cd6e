"""From the types that files store to the types that features have."""

import functools
import operator
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from arrayfeed.schema import NUMERIC_DTYPES, TEXT, Values, canonical
from arrayfeed.sources.faults import ArrayOrigin

DType: TypeAlias = "np.dtype[Any]"

TEXT_BYTES = 256
"""The memory that a text of unknown length is taken to need, in sizing slabs."""

# `dtype.name` is computed in Python on each call, which shows when every cell asks for it.
_NAMES = {(np.dtype(name).kind, np.dtype(name).itemsize): name for name in NUMERIC_DTYPES}
_REMEDIES = {
    "m": 'Save it as numbers, such as x.astype("timedelta64[ns]").astype("int64").',
    "f": 'Save it as x.astype("float64").',
    "c": 'Save it as x.astype("complex128").',
}


def feature_dtype(stored: DType, origin: ArrayOrigin) -> str:
    """The name in `schema` for values stored as `stored`. An object array must hold text.

    NumPy's dates become text too, in ISO 8601.
    """
    if stored.kind in "SUOTM":
        return TEXT
    if name := _NAMES.get((stored.kind, stored.itemsize)):
        return name
    remedy = _REMEDIES.get(stored.kind, "Save it as numbers or text.")
    raise origin.error(f"has the type {stored}, which a record cannot hold. {remedy}")


def decode(stored: Values, dtype: str, origin: ArrayOrigin) -> Values:
    """Stored values as `dtype`, in native byte order."""
    if dtype != TEXT:
        return canonical(stored).astype(dtype, copy=False)
    if stored.dtype.kind == "M":
        return np.array(np.datetime_as_string(canonical(stored)), object)
    if stored.dtype.kind == "U":
        points = np.frombuffer(stored.tobytes(), stored.dtype.str[0] + "u4")
        if points.max(initial=0) > 0x10FFFF:
            raise origin.error("holds text with a character beyond Unicode. Save it anew.")
    texts = [as_text(item, origin) for item in stored.ravel().tolist()]
    return np.array(texts, dtype=object).reshape(stored.shape)


def as_text(item: str | bytes, origin: ArrayOrigin) -> str:
    try:
        return (item.encode() if isinstance(item, str) else item).decode()
    except UnicodeError:
        raise origin.error(
            f"holds {item[:40]!r}, which is not UTF-8 text. "
            "Save text as UTF-8, and other bytes as a uint8 array."
        ) from None


def leaf_fields(record: DType, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """The names that lead to each plain field of a structured type; just `()` for a plain type."""
    if record.base.names is None:
        yield above
    for name in record.base.names or ():
        yield from leaf_fields(record.base[name], (*above, name))


def find_field(record: DType, path: str | None, origin: ArrayOrigin) -> tuple[str, ...]:
    """The field that `path` names, with `.` or `/` between nested names."""
    fields = list(leaf_fields(record))
    for field in fields:
        if (path or "") in (".".join(field), "/".join(field)):
            return field
    if fields == [()]:
        raise origin.error(
            f"is a plain array, with no field {path!r}. Leave that out of `path`. "
            "To name a feature's own file, use its `input`."
        )
    raise origin.missing("field", path or None, (".".join(field) for field in fields))


def field_of(records: Any, field: tuple[str, ...]) -> Any:
    return functools.reduce(operator.getitem, field, records)


def field_type(record: DType, field: tuple[str, ...]) -> tuple[DType, tuple[int, ...]]:
    """A field's plain type, and the axes that it adds after those of the records."""
    shape = record.shape
    for name in field:
        record = record.base[name]
        shape += record.shape
    return record.base, shape
