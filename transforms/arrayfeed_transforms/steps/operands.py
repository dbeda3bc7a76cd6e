"""Operations that take NumPy arrays and tensors alike, so that each inverse is written once."""

from collections.abc import Callable
from typing import Any, TypeAlias

from arrayfeed_transforms.lazy import np, tf
from arrayfeed_transforms.steps.base import StepError

Operand: TypeAlias = Any
"""Stacked samples, as a NumPy array or a dense tensor."""


def is_array(values: Operand) -> bool:
    return isinstance(values, np.ndarray | np.generic)


def library(values: Operand) -> Any:
    """NumPy, or TensorFlow's functions of the same names."""
    return np if is_array(values) else tf.experimental.numpy


def widened(values: Operand, is_complex: bool = False) -> Operand:
    if is_array(values):
        return values.astype(np.result_type(values.dtype, np.float64), copy=False)
    return tf.cast(values, tf.complex128 if is_complex else tf.float64)


def as_complex(real: Operand, imaginary: Operand) -> Operand:
    if not is_array(real):
        return tf.complex(real, imaginary)
    return np.stack([real, imaginary], axis=-1).view(np.complex128)[..., 0]


def checked(values: Operand, wrong: Operand, problem: Callable[[str], str]) -> Operand:
    """The values, unless some are `wrong`. `problem` is given one of those, in words."""
    if is_array(values):
        if wrong.any():
            raise StepError(problem(f"{values[wrong][0]:g}"))
        return values
    check = tf.debugging.Assert(~tf.reduce_any(wrong), [f"A step {problem('another value')}."])
    with tf.control_dependencies([check]):
        return tf.identity(values)
