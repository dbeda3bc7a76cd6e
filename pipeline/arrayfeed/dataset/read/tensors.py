"""From decoded samples to the tensors that `load` yields.

A varying feature crosses into tf.data as each sample's bytes and shape, which rebatch like any
other tensors. It then becomes a TensorBatch, which the steps take, and last a padded or
ragged batch.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from arrayfeed.dataset.read.options import ElementSpec, shape_key
from arrayfeed.schema import Batch, FeatureType, Samples
from arrayfeed_transforms.ragged import varying_depth
from arrayfeed_transforms.tensor_batch import TensorBatch

Tensors = dict[str, Any]
"""A tensor for each fixed feature, and a pair of them for each varying one."""


def chunk_signature(types: Mapping[str, FeatureType]) -> Tensors:
    return {
        name: (tf.TensorSpec([None], tf.string), tf.TensorSpec([None, len(kind.shape)], tf.int64))
        if kind.varies
        else tf.TensorSpec([None, *kind.shape], kind.dtype)
        for name, kind in types.items()
    }


def as_chunk(batch: Batch, types: Mapping[str, FeatureType]) -> Tensors:
    return {name: _column(batch[name], kind) for name, kind in types.items()}


def _column(samples: Samples, kind: FeatureType) -> Any:
    if not kind.varies:
        return samples
    contents = np.array([sample.tobytes() for sample in samples], object)
    shapes = np.array([sample.shape for sample in samples], np.int64)
    return contents, shapes.reshape(len(samples), len(kind.shape))


def as_batches(chunk: Tensors, types: Mapping[str, FeatureType]) -> dict[str, TensorBatch]:
    return {
        name: TensorBatch(_values(chunk[name][0], kind.dtype), kind.shape, chunk[name][1])
        if kind.varies
        else TensorBatch(chunk[name], kind.shape)
        for name, kind in types.items()
    }


def _values(contents: tf.Tensor, dtype: str) -> tf.Tensor:
    joined = tf.strings.reduce_join(contents)
    if dtype in ("uint32", "uint64"):  # decode_raw knows neither.
        return tf.bitcast(tf.io.decode_raw(joined, dtype.removeprefix("u")), dtype)
    return tf.io.decode_raw(joined, dtype)


def arrange(
    batches: Mapping[str, TensorBatch], element: ElementSpec, ragged: bool, rows: int | None
) -> Any:
    """One element of the dataset. `rows` is the size of every batch, if they have one size."""
    ready = {}
    for name, kind in element.types.items():
        if not kind.varies:
            ready[name] = tf.ensure_shape(batches[name].values, [rows, *kind.shape])
            continue
        shapes = tf.ensure_shape(batches[name].sizes, [rows, len(kind.shape)])
        batch = _ragged(batches[name].values, shapes, kind)
        ready[name] = batch if ragged else _padded(batch, shapes, kind)
        ready[shape_key(name)] = shapes
    return element.arranged(ready)


def _ragged(values: tf.Tensor, shapes: tf.Tensor, kind: FeatureType) -> tf.RaggedTensor:
    """Built from the last varying axis outwards; the axes after that one stay dense."""
    depth = varying_depth(kind.shape)

    def rows_above(axis: int) -> tf.Tensor:
        return tf.reduce_prod(shapes[:, :axis], axis=1)

    batch = tf.reshape(values, [tf.reduce_sum(rows_above(depth)), *kind.shape[depth:]])
    for axis in reversed(range(depth)):
        if kind.shape[axis] is None:
            lengths = tf.repeat(shapes[:, axis], rows_above(axis)) if axis else shapes[:, 0]
            batch = tf.RaggedTensor.from_row_lengths(batch, lengths, validate=False)
        else:
            rows = tf.reduce_sum(rows_above(axis))
            length = tf.constant(kind.shape[axis], tf.int64)
            batch = tf.RaggedTensor.from_uniform_row_length(batch, length, rows, validate=False)
    return batch


def _padded(batch: tf.RaggedTensor, shapes: tf.Tensor, kind: FeatureType) -> tf.Tensor:
    bounds = tf.concat([tf.shape(shapes, tf.int64)[:1], tf.reduce_max(shapes, axis=0)], axis=0)
    return tf.ensure_shape(batch.to_tensor(shape=bounds), [shapes.shape[0], *kind.shape])
