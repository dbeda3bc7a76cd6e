"""`dtype`: casts that may round to a narrower float, and may lose nothing else."""

import numpy as np

from arrayfeed.errors import SampleError, UsageError
from arrayfeed.schema import Samples, Values
from arrayfeed_transforms.arrays.libraries import (
    Operand,
    astype,
    checked,
    dtype_of,
    is_complex,
    is_float,
    namespace,
    widened,
)
from arrayfeed_transforms.lazy import Tensor


def cast_samples(name: str, samples: Samples, dtype: str, remedy: str) -> Samples:
    """Raises SampleError for an overflow or a lost fraction."""
    if not isinstance(samples, list):
        return _cast(name, samples, dtype, remedy, 0)
    return [_cast(name, s[None], dtype, remedy, row)[0, ...] for row, s in enumerate(samples)]


def _cast(name: str, values: Values, dtype: str, remedy: str, first_row: int) -> Values:
    if values.dtype == object or values.dtype == dtype:
        return values
    with np.errstate(all="ignore"):
        result = values.astype(dtype)
        lost = _lost(values, result)
    if lost is None or not lost.any():
        return result
    place = np.unravel_index(lost.argmax(), lost.shape)
    value = values[place]
    if not np.isfinite(value):
        harm = f"has no equal in {dtype}"
    elif result.dtype.kind in "biu" and value != np.floor(value):
        harm = f"would lose its fraction as {dtype}"
    else:
        harm = f"is outside the range of {dtype}"
    raise SampleError(name, first_row + int(place[0]), f"the value {value!s} {harm}. {remedy}")


def _lost(values: Values, result: Values) -> "Values | None":
    if np.can_cast(values.dtype, result.dtype):
        return None
    if result.dtype.kind in "fc":
        finite = np.isfinite(result)
        return None if finite.all() else np.asarray(~finite & np.isfinite(values))
    lost: Values = result != values
    if values.dtype.kind == "f" and result.dtype.kind != "b":
        # On ARM 2.0**63 saturates to the largest int64, which compares equal as a float.
        lost |= values >= np.float64(np.iinfo(result.dtype).max + 1)
    return lost


def cast_tensor(name: str, values: Operand, dtype: str, unchecked: Tensor | None = None) -> Operand:
    """The same cast in any library, traced or not. A loss is an error, unless it is `unchecked`."""
    source, result, xp = dtype_of(values), astype(values, dtype), namespace(values)
    target = dtype_of(result)
    if source == target or np.can_cast(source.replace("bfloat16", "float32"), target):
        return result
    if is_float(result) or is_complex(result):
        lost = ~xp.isfinite(result) & xp.isfinite(widened(values))
    else:
        lost = widened(result) != widened(values)
    error = UsageError(f"Feature {name!r} has a value that {dtype} cannot hold.")
    return checked(result, lost if unchecked is None else lost & ~unchecked, lost, lambda *_: error)
