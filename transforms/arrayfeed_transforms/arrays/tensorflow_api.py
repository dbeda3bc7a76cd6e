"""The part of the Array API that the steps use, for TensorFlow, which has no such namespace."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf

_MAX_CONTAINED = 2**14

abs, sqrt, floor, cos, sin, atan2 = tf.abs, tf.sqrt, tf.floor, tf.cos, tf.sin, tf.atan2
real, imag, isnan = tf.math.real, tf.math.imag, tf.math.is_nan
exp, expm1, log, log1p = tf.exp, tf.math.expm1, tf.math.log, tf.math.log1p
maximum, minimum = tf.maximum, tf.minimum
any, sum, min, max = tf.reduce_any, tf.reduce_sum, tf.reduce_min, tf.reduce_max
argmax, sort, cumulative_sum = tf.argmax, tf.sort, tf.cumsum
concat, stack, permute_dims, take, zeros = tf.concat, tf.stack, tf.transpose, tf.gather, tf.zeros
fft = SimpleNamespace(
    fft=tf.signal.fft,
    ifft=tf.signal.ifft,
    rfft=tf.signal.rfft,
    irfft=lambda lines, n: tf.signal.irfft(lines, [n]),
)


def asarray(values: Any, dtype: Any = None) -> tf.Tensor:
    """A graph refers to a large array. Saving and loading copy all that it contains many times."""
    if tf.is_tensor(values):
        return values if dtype is None else astype(values, dtype)
    values = np.asarray(values, dtype and tf.as_dtype(dtype).as_numpy_dtype)
    dtype = tf.string if values.dtype == object else None
    if values.size <= _MAX_CONTAINED:
        return tf.constant(values, dtype)
    with tf.init_scope():
        return tf.constant(values, dtype)


def astype(values: tf.Tensor, dtype: Any, copy: bool = False) -> tf.Tensor:
    source, target = values.dtype, tf.as_dtype(dtype)
    if source == tf.float64 and target == tf.float16:
        return tf.cast(_round_to_odd(values), target)
    if target.is_complex and not source.is_complex:
        return tf.cast(tf.cast(values, target.real_dtype), target)
    return values if source == target else tf.cast(values, target)


def _round_to_odd(values: tf.Tensor) -> tf.Tensor:
    """float64 to a float32 that rounds to the float16 NumPy gives. tf.cast would round twice."""
    narrow = tf.cast(values, tf.float32)
    back = tf.cast(narrow, tf.float64)
    bits = tf.bitcast(narrow, tf.int32) - tf.cast(tf.abs(back) > tf.abs(values), tf.int32)
    odd = tf.bitcast(tf.bitwise.bitwise_or(bits, 1), tf.float32)
    return tf.where(tf.not_equal(back, values) & tf.math.is_finite(narrow), odd, narrow)


def arange(stop: Any) -> tf.Tensor:
    return tf.range(stop, dtype=tf.int64)


def isfinite(values: tf.Tensor) -> tf.Tensor:
    if values.dtype.is_complex:
        return tf.math.is_finite(real(values)) & tf.math.is_finite(imag(values))
    return tf.math.is_finite(values)


def reshape(values: tf.Tensor, shape: Sequence[Any]) -> tf.Tensor:
    return tf.reshape(values, list(shape) or tf.zeros([0], tf.int32))


def pairs_behind(values: tf.Tensor) -> tf.Tensor | None:
    """Those that a graph has just made these complex numbers of. Using them is thrice as quick."""
    if not tf.is_symbolic_tensor(values):
        return None
    node = values.op
    if node.type == "Cast" and values.dtype == tf.complex128:
        node = node.inputs[0].op
    if node.type != "Complex" or (split := node.inputs[0].op).type != "Unpack":
        return None
    is_whole = [part.ref() for part in node.inputs] == [part.ref() for part in split.outputs]
    if not is_whole or split.get_attr("axis") != -1:
        return None
    return tf.cast(split.inputs[0], values.dtype.real_dtype)


def canonical(values: tf.Tensor) -> tf.Tensor:
    """Bools from outside, whose True may be any byte but 0. A cast would copy that byte."""
    return tf.cast(values, tf.int32) > 0


def where(condition: tf.Tensor, first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """tf2onnx multiplies by the condition, which keeps a NaN, unless that is a test for NaN.

    Only models that are to be converted compute in float32.
    """
    if first.dtype == tf.float32:
        condition = isnan(tf.where(condition, np.float32("nan"), 0))
    return tf.where(condition, first, second)
