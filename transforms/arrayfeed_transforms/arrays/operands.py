"""Operations that the Array API lacks, made of those that it has.

A length is a number, or a tensor if only the running function knows it.
"""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

from arrayfeed.schema import Values
from arrayfeed_transforms.arrays.libraries import (
    Operand,
    arange,
    astype,
    constant,
    dtype_of,
    is_complex,
    known_shape,
    length_of,
    library,
    namespace,
    zeros,
)
from arrayfeed_transforms.lazy import np, tf

_NEAR_ZERO = 0.05
_WORTH_REPEATING = 8
"""In samples."""


def lengths_of(values: Operand, start: int = 0, stop: int | None = None) -> list[Any]:
    return [length_of(values, axis) for axis in range(len(values.shape))[start:stop]]


def at_least(length: Any, least: int) -> Any:
    return tf.maximum(length, least) if library(length) == "tensorflow" else max(length, least)


def reshape(values: Operand, shape: Sequence[Any]) -> Operand:
    return namespace(values).reshape(values, tuple(shape))


def reshape_end(values: Operand, count: int, lengths: Sequence[Any]) -> Operand:
    """With these lengths in place of the last `count` axes."""
    return reshape(values, [*lengths_of(values, stop=len(values.shape) - count), *lengths])


def maximum(values: Operand, floor: float) -> Operand:
    """NaN stays NaN."""
    return namespace(values).maximum(values, constant(floor, values))


def minimum(values: Operand, ceiling: Any) -> Operand:
    return namespace(values).minimum(values, constant(ceiling, values))


def where(condition: Operand, values: Operand, other: Any) -> Operand:
    return namespace(values).where(condition, values, constant(other, values))


def log1p(values: Operand) -> Operand:
    xp = namespace(values)
    if not _may_be_exported(values):
        return xp.log1p(values)
    return _near_zero(values, [1, -1 / 2, 1 / 3, -1 / 4, 1 / 5, -1 / 6], xp.log(1 + values))


def expm1(values: Operand) -> Operand:
    xp = namespace(values)
    if not _may_be_exported(values):
        return xp.expm1(values)
    return _near_zero(values, [1, 1 / 2, 1 / 6, 1 / 24, 1 / 120], xp.exp(values) - 1)


def _may_be_exported(values: Operand) -> bool:
    """ONNX and LiteRT have neither function, and converters' forms of them lose small values."""
    if library(values) == "torch":
        return bool(sys.modules["torch"].compiler.is_compiling())
    return library(values) == "tensorflow" and dtype_of(values) == "float32"


def _near_zero(values: Operand, terms: Sequence[float], elsewhere: Operand) -> Operand:
    """There, the power series with these factors for x, x² and so on."""
    small = minimum(maximum(values, -_NEAR_ZERO), _NEAR_ZERO)
    series = functools.reduce(lambda total, term: (total + term) * small, reversed(terms), 0)
    return where(abs(values) < _NEAR_ZERO, series, elsewhere)


def to_complex(values: Operand) -> Operand:
    if is_complex(values):
        return values
    return astype(values, "complex64" if dtype_of(values) == "float32" else "complex128")


def move_axes(values: Operand, sources: Sequence[int], targets: Sequence[int]) -> Operand:
    """np.moveaxis, for axes that count from the end."""
    moved = dict(zip(targets, sources, strict=True))
    axes = range(-len(values.shape), 0)
    others = (axis for axis in axes if axis not in sources)
    order = [len(axes) + (moved[axis] if axis in moved else next(others)) for axis in axes]
    if order == sorted(order):
        return values
    return namespace(values).permute_dims(values, tuple(order))


def along(axis: int, function: Callable[[Operand], Operand], values: Operand) -> Operand:
    """Applies a function of the last axis to another one, which counts from the end."""
    return move_axes(function(move_axes(values, [axis], [-1])), [-1], [axis])


def cut(values: Operand, axis: int, start: Any, stop: Any) -> Operand:
    return values[(..., slice(start, stop), *[slice(None)] * (-1 - axis))]


def pad(values: Operand, axis: int, before: Any, after: Any) -> Operand:
    """With so many zeros at each end of an axis, which counts from the end."""

    def margin(count: Any) -> list[Operand]:
        if type(count) is int and not count:
            return []
        lengths = lengths_of(values)
        lengths[axis] = count
        return [zeros(lengths, values)]

    parts = [*margin(before), values, *margin(after)]
    return namespace(values).concat(parts, axis=axis) if parts[1:] else values


def take(table: Operand, places: Operand) -> Operand:
    """The entries of a vector, in the shape of `places`."""
    taken = namespace(table).take(table, reshape(places, [-1]), axis=0)
    return reshape(taken, lengths_of(places))


def roll(lines: Operand, shift: Any) -> Operand:
    """Along the last axis, by less than its length."""
    return namespace(lines).concat([lines[..., -shift:], lines[..., :-shift]], axis=-1)


def times_power(values: Operand, length: Any, power: float) -> Operand:
    if library(length) == "tensorflow":
        return values * constant(astype(length, "float64") ** power, values)
    return values * max(length, 1) ** power


def fourier(name: str, lines: Operand, length: int | None = None) -> Operand:
    """`fft`, `ifft`, `rfft`, or `irfft` to a length, along the last axis."""
    xp = namespace(lines)
    if 0 in known_shape(lines):  # NumPy and PyTorch refuse to transform nothing.
        given = length_of(lines)
        count = length or (given // 2 + 1 if name == "rfft" else given)
        like = xp.real(lines) if name == "irfft" else to_complex(lines)
        return zeros([*lengths_of(lines, stop=-1), count], like)
    return getattr(xp.fft, name)(lines, **({"n": length} if length else {}))


def frames(lines: Operand, size: int, hop: int) -> Operand:
    """`[..., frame, place]`: the whole frames along the last axis, which start `hop` apart."""
    length, block = length_of(lines), math.gcd(size, hop)  # Blocks move faster than values.
    count = at_least((length - size) // hop + 1, 0)
    blocks = reshape_end(lines[..., : length // block * block], 1, [length // block, block])
    places = arange(count, lines)[:, None] * (hop // block) + arange(size // block, lines)
    taken = namespace(lines).take(blocks, reshape(places, [-1]), axis=len(lines.shape) - 1)
    return reshape_end(taken, 2, [count, size])


def overlap_add(frames: Operand, hop: int) -> Operand:
    """The sum of `[..., frame, place]`, with each frame `hop` places after the one before it."""
    count, size = lengths_of(frames, -2)
    parts = -(-size // hop)
    split = reshape_end(pad(frames, -1, 0, parts * hop - size), 1, [parts, hop])
    rows = pad(move_axes(split, [-2], [-3]), -2, 0, parts)
    # Read as rows that are one hop shorter, each row starts one hop later than the one above it.
    width = (count + parts - 1) * hop
    flat = reshape_end(rows, 3, [parts * (width + hop)])[..., : parts * width]
    total = namespace(frames).sum(reshape_end(flat, 1, [parts, width]), axis=-2)
    return total[..., : (count - 1) * hop + size]


def convolve(blocks: Operand, kernel: Values) -> Operand:
    """`[line, block, inner]` with `[reach, inner, outer]`, centred and with zeros beyond."""
    matrices = constant(kernel, blocks)
    if library(blocks) == "tensorflow":  # One node, where a long filter would trace thousands.
        return tf.nn.conv1d(blocks, matrices, 1, "SAME")
    count, padded = length_of(blocks, 1), pad(blocks, -2, len(kernel) // 2, len(kernel) // 2)
    return sum(padded[:, n : n + count] @ matrices[n] for n in range(len(kernel)))


def places_in(labels: Operand, values: Operand) -> Operand:
    """For each value, its place among distinct `labels` of the same type, or -1."""
    flat = reshape(values, [-1])
    if library(values) == "tensorflow":
        # It cannot sort text. tf.unique numbers values as they first appear, and unlike a lookup
        # table it has no state and no file, so the graph can be copied into any model.
        known = constant(labels, values)
        _, numbers = tf.unique(tf.concat([known, flat], axis=0), tf.int64)
        places = numbers[length_of(known) :]
        return reshape(where(places < length_of(known), places, -1), lengths_of(values))
    order = np.argsort(labels)
    known = constant(labels[order], values)
    nearest = minimum(namespace(values).searchsorted(known, flat), len(labels) - 1)
    places = take(constant(order, values, "int64"), nearest)
    return reshape(where(take(known, nearest) == flat, places, -1), lengths_of(values))


def for_each_sample(values: Values, batch: Operand) -> Operand:
    """A constant for a batch. NumPy loops slowly over a few channels, so it gets a whole sample."""
    found = constant(values, batch)
    if library(batch) == "numpy" and 0 < found.ndim < batch.ndim and len(batch) >= _WORTH_REPEATING:
        return np.broadcast_to(found, batch.shape[1:]).copy()
    return found
