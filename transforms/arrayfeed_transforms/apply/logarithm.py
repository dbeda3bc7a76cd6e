"""A float64 logarithm of plain arithmetic, which XLA vectorizes. Its own does not."""

import copy
import math
from typing import Any

import numpy as np

from arrayfeed_transforms.lazy import Tensor, tf

_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_FRACTION_BITS, _TERMS = 52, 11


def with_own_logarithm(definition: Any) -> Any:
    """A copy of a GraphDef in which `logarithm` stands for each Log of float64."""
    function = tf.function(logarithm, autograph=False)
    traced = function.get_concrete_function(tf.TensorSpec(None, tf.float64)).function_def
    changed = copy.deepcopy(definition)
    changed.library.function.append(traced)
    for node in changed.node:
        if node.op == "Log" and node.attr["T"].type == tf.float64.as_datatype_enum:
            node.op = traced.signature.name
            node.attr.clear()
    return changed


def logarithm(values: Tensor) -> Tensor:
    """Within a few units of float64's last place. TensorFlow takes subnormal numbers for 0.

    A value is m * 2**e, with m between the roots of 1/2 and 2, and log(m) is twice the inverse
    hyperbolic tangent of (m - 1) / (m + 1), whose series is short there.
    """
    bits = tf.bitcast(values, tf.int64)
    exponent = tf.bitwise.right_shift(bits - _ROOT_HALF_BITS, _FRACTION_BITS)
    mantissa = tf.bitcast(bits - tf.bitwise.left_shift(exponent, _FRACTION_BITS), tf.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    square, series = ratio * ratio, 0
    for term in reversed(range(_TERMS)):
        series = series * square + 2 / (2 * term + 1)
    # Through int32, since only AVX-512 converts several int64 at once.
    result = tf.cast(tf.cast(exponent, tf.int32), tf.float64) * math.log(2) + ratio * series
    others = tf.where(values == 0, np.float64(-np.inf), tf.where(values > 0, values, np.nan))
    return tf.where((values > 0) & (values < np.inf), result, others)
