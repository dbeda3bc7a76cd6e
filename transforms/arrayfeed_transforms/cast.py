"""`dtype`: casts that may round to a narrower float, and may lose nothing else."""

import numpy as np

from arrayfeed.errors import SampleError
from arrayfeed.schema import Samples, Values
from arrayfeed_transforms.lazy import Tensor, tf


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


def cast_tensor(name: str, values: Tensor, dtype: str, unchecked: Tensor = False) -> Tensor:
    """The same cast in a graph, where a loss is an InvalidArgumentError, unless `unchecked`."""
    source, target = values.dtype, tf.as_dtype(dtype)
    if source == target:
        return values
    if source == tf.float64 and target == tf.float16:
        result = tf.cast(_round_to_odd(values), target)
    elif target.is_complex and not source.is_complex:
        result = tf.cast(tf.cast(values, target.real_dtype), target)
    else:
        result = tf.cast(values, target)
    if np.can_cast(source.as_numpy_dtype, dtype):
        return result
    if target.is_floating or target.is_complex:
        kept = _is_finite(result) | ~_is_finite(values)
    else:
        kept = tf.equal(tf.cast(result, tf.float64), tf.cast(values, tf.float64))
    message = f"Feature {name!r} has a value that {dtype} cannot hold."
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(kept) | unchecked, [message])]):
        return tf.identity(result)


def _is_finite(values: Tensor) -> Tensor:
    if values.dtype.is_complex:
        return tf.math.is_finite(tf.math.real(values)) & tf.math.is_finite(tf.math.imag(values))
    return tf.math.is_finite(values) if values.dtype.is_floating else tf.constant(True)


def _round_to_odd(values: Tensor) -> Tensor:
    """float64 to a float32 that rounds to the float16 NumPy gives. tf.cast would round twice."""
    narrow = tf.cast(values, tf.float32)
    back = tf.cast(narrow, tf.float64)
    bits = tf.bitcast(narrow, tf.int32) - tf.cast(tf.abs(back) > tf.abs(values), tf.int32)
    odd = tf.bitcast(tf.bitwise.bitwise_or(bits, 1), tf.float32)
    return tf.where(tf.not_equal(back, values) & tf.math.is_finite(narrow), odd, narrow)
