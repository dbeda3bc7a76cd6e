"""Operations that take NumPy arrays and tensors alike, so that each inverse is written once."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from arrayfeed.schema import Values
from arrayfeed_transforms.lazy import np, tf
from arrayfeed_transforms.steps.base import StepError

Operand: TypeAlias = Any
"""Stacked samples, as a NumPy array or a dense tensor."""
_MAX_CONTAINED = 2**14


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


def to_complex(values: Operand) -> Operand:
    return (
        values.astype(np.complex128, copy=False)
        if is_array(values)
        else tf.cast(values, tf.complex128)
    )


def length_of(values: Operand, axis: int = -1) -> Any:
    """A number, or a tensor if only the running graph knows it."""
    length = values.shape[axis]
    return tf.shape(values)[axis] if length is None else length


def as_constant(values: Operand) -> Operand:
    """A large array as a tensor that a graph refers to, and does not contain.

    Saving and loading make dozens of copies of all that a graph contains.
    """
    if not is_array(values) or values.size <= _MAX_CONTAINED:
        return values
    with tf.init_scope():
        return tf.constant(values)


def move_axes(values: Operand, sources: Sequence[int], targets: Sequence[int]) -> Operand:
    """np.moveaxis, for axes that count from the end. A tensor keeps the lengths that are known."""
    moved = dict(zip(targets, sources, strict=True))
    axes = range(-len(values.shape), 0)
    others = (axis for axis in axes if axis not in sources)
    order = [len(axes) + (moved[axis] if axis in moved else next(others)) for axis in axes]
    if order == sorted(order):
        return values
    return values.transpose(order) if is_array(values) else tf.transpose(values, order)


def along(axis: int, function: Callable[[Operand], Operand], values: Operand) -> Operand:
    """Applies a function of the last axis to another one, which counts from the end."""
    return move_axes(function(move_axes(values, [axis], [-1])), [-1], [axis])


def fourier(name: str, lines: Operand, length: int | None = None) -> Operand:
    """`fft`, `ifft`, `rfft`, or `irfft` to a length, along the last axis."""
    if is_array(lines):
        return getattr(np.fft, name)(lines, length)
    return getattr(tf.signal, name)(lines, *([[length]] if length else []))


def roll(lines: Operand, shift: Any) -> Operand:
    """Along the last axis, by less than its length."""
    return library(lines).concatenate([lines[..., -shift:], lines[..., :-shift]], axis=-1)


def times_power(values: Operand, base: Any, power: float) -> Operand:
    if isinstance(base, int):
        return values * base**power
    return values * tf.cast(tf.cast(base, tf.float64) ** power, values.dtype)


def repeated(row: Values, count: Any, like: Operand) -> Operand:
    return np.tile(row, (count, 1)) if is_array(like) else tf.tile(row[np.newaxis], [count, 1])


def pad_end(lines: Operand, count: int) -> Operand:
    paddings = [(0, 0)] * (len(lines.shape) - 1) + [(0, count)]
    return np.pad(lines, paddings) if is_array(lines) else tf.pad(lines, paddings)


def overlap_add(frames: Operand, hop: int) -> Operand:
    """The sum of `[..., frame, place]`, with each frame `hop` places after the one before it."""
    if not is_array(frames):
        return tf.signal.overlap_and_add(frames, hop)
    *others, count, size = frames.shape
    total = np.zeros((*others, (count - 1) * hop + size), frames.dtype)
    for place in range(size):
        total[..., place : place + count * hop : hop] += frames[..., place]
    return total
