"""Dense views of samples whose shapes vary, within a TensorFlow graph, and without any padding.

`values` are all samples' values in one vector, and `sizes` their shapes as `[batch, rank]`.
"""

from typing import Any

from arrayfeed.schema import FITTED, Shape
from arrayfeed_transforms.lazy import Tensor, tf
from arrayfeed_transforms.stacks import OnStack

_RUN_VALUES = 2**17
"""About the most in one run of samples, so that what the steps make of it stays in the cache."""


def varying_depth(shape: Shape) -> int:
    """The number of axes up to the last that varies."""
    return len(shape) - shape[::-1].index(None)


def merged(values: Tensor, sizes: Tensor, shape: Shape) -> tuple[Tensor, Tensor]:
    """One stack of the same rank, with those axes merged into the batch, and each row's sample."""
    depth = varying_depth(shape)
    counts = tf.reduce_prod(sizes[:, :depth], axis=1)
    inner = [_longest(sizes, a) if n == FITTED else n for a, n in enumerate(shape[depth:], depth)]
    stack = tf.reshape(values, [tf.reduce_sum(counts), *[1] * depth, *inner])
    return stack, tf.repeat(tf.range(tf.size(counts, tf.int64)), counts)


def _longest(sizes: Tensor, axis: int) -> Tensor:
    return tf.maximum(tf.reduce_max(sizes[:, axis]), 1)


def by_shape(sizes: Tensor) -> Tensor:
    """An order of the samples in which those of one shape are neighbours."""
    kinds = tf.raw_ops.UniqueV2(x=sizes, axis=[0]).idx
    return tf.cast(tf.argsort(kinds, stable=True), tf.int64)


def reordered(values: Tensor, sizes: Tensor, order: Tensor) -> tuple[Tensor, Tensor]:
    """Gathering moves one value at a time, and where all shapes differ there is no need."""

    def gathered() -> Tensor:
        return tf.raw_ops.RaggedGather(
            params_nested_splits=[_starts(sizes)],
            params_dense_values=values,
            indices=order,
            OUTPUT_RAGGED_RANK=1,
        ).output_dense_values

    is_in_order = tf.reduce_all(order[1:] > order[:-1])
    return tf.cond(is_in_order, lambda: values, gathered), tf.gather(sizes, order)


def _starts(sizes: Tensor) -> Tensor:
    return tf.pad(tf.cumsum(tf.reduce_prod(sizes, axis=1)), [[1, 0]])


def over_runs(
    function: OnStack, values: Tensor, sizes: Tensor, shape: Shape, order: Tensor
) -> list[Tensor]:
    """Loops over runs of samples that have one shape, and joins each result along axis 0."""
    values, sizes = reordered(values, sizes, order)
    starts, rows = _starts(sizes), tf.size(order, tf.int64)
    keys = tf.concat([sizes, starts[:-1, None] // _RUN_VALUES], 1)
    is_first = tf.concat([[True], tf.reduce_any(keys[1:] != keys[:-1], axis=1)], 0)[:rows]
    borders = tf.concat([tf.where(is_first)[:, 0], [rows]], 0)
    count = tf.size(borders) - 1

    def results(first: Tensor, stop: Tensor, lengths: Any) -> list[Tensor]:
        known = [lengths[axis] if n in (None, FITTED) else n for axis, n in enumerate(shape)]
        stack = tf.reshape(values[starts[first] : starts[stop]], [stop - first, *known])
        return function(stack, order[first:stop])

    def one_run(number: Tensor, gathered: list[Any]) -> tuple[Tensor, list[Any]]:
        first, stop = tf.unstack(borders[number : number + 2], 2)
        pairs = zip(gathered, results(first, stop, tf.unstack(sizes[first])), strict=True)
        return number + 1, [array.write(number, result) for array, result in pairs]

    # A run without samples tells the results' types, and is all there is in an empty batch.
    empties = results(rows, rows, tf.maximum(tf.reduce_max(sizes, axis=0), 1))
    gathered = [
        tf.TensorArray(
            empty.dtype, count + 1, infer_shape=False, element_shape=[None, *empty.shape[1:]]
        ).write(count, empty)
        for empty in empties
    ]
    _, gathered = tf.while_loop(lambda number, _: number < count, one_run, [0, gathered])
    return [array.concat() for array in gathered]
