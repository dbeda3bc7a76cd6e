"""A batch of one feature inside a TensorFlow graph, whether its shape is fixed or varies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from arrayfeed.schema import Shape
from arrayfeed_transforms.lazy import Tensor, tf

FITTED = -1
"""Stands in a shape for a length that is fixed, but unknown until fitting ends."""


@dataclass(frozen=True, eq=False)
class TensorBatch:
    values: Tensor
    """`[batch, *shape]`, or if the shape varies all samples' values in one vector, in C order."""
    shape: Shape
    sizes: Tensor | None = None
    """If the shape varies, each sample's own: int64 `[batch, rank]`."""
    is_complex: bool = False
    """Whether the last axis, which `shape` and `sizes` include, is a (real, imaginary) pair."""
    classes: Tensor | None = None
    """If the values are a vocabulary's ids, its length."""

    @classmethod
    def from_ragged(cls, ragged: Tensor) -> Self:
        """Each sample of `ragged` must be rectangular."""
        rows = ragged.nrows(tf.int64)
        owners, lengths = tf.range(rows), []
        for level in ragged.with_row_splits_dtype(tf.int64).nested_row_lengths():
            length = tf.maximum(tf.math.unsorted_segment_max(level, owners, rows), 0)
            message = "Each sample of a ragged feature must be rectangular."
            check = tf.debugging.assert_equal(level, tf.gather(length, owners), message)
            with tf.control_dependencies([check]):
                lengths.append(tf.identity(length))
            owners = tf.repeat(owners, level)
        inner = _known_or_fitted(ragged.flat_values.shape[1:])
        lengths += [
            tf.fill([rows], tf.shape(ragged.flat_values, tf.int64)[1 + axis])
            for axis in range(len(inner))
        ]
        shape = (None,) * ragged.ragged_rank + inner
        return cls(tf.reshape(ragged.flat_values, [-1]), shape, tf.stack(lengths, axis=1))

    @classmethod
    def from_dense(cls, values: Tensor) -> Self:
        return cls(values, _known_or_fitted(values.shape[1:]))

    @property
    def varies(self) -> bool:
        return self.sizes is not None

    @property
    def rows(self) -> Tensor:
        return tf.shape(self.sizes if self.varies else self.values, tf.int64)[0]

    def lengths(self, axis: int) -> Tensor:
        """Each sample's length along an axis of a varying shape."""
        return tf.gather(self.sizes, axis % len(self.shape), axis=1)

    def counts(self) -> Tensor:
        """The number of values in each sample of a varying shape."""
        return tf.reduce_prod(self.sizes, axis=1)

    def owners(self) -> Tensor:
        """For each value of a varying shape, the row of its sample."""
        return tf.repeat(tf.range(self.rows), self.counts())

    def places(self, owners: Tensor) -> Tensor:
        """For each value of a varying shape, its place within its sample."""
        starts = tf.cumsum(self.counts(), exclusive=True)
        return tf.range(tf.size(owners, tf.int64)) - tf.gather(starts, owners)

    def real(self) -> Tensor:
        """The values in float64, in which all arithmetic is done."""
        return tf.cast(self.values, tf.float64)

    def with_values(self, values: Tensor) -> Self:
        """Other values in the same places."""
        values = tf.reshape(values, [-1]) if self.varies else values
        values.set_shape(self.values.shape)
        return replace(self, values=values, classes=None)

    def vectors(self) -> Tensor:
        """The values with the last axis, which must be fixed, as the tensor's last axis."""
        if not self.varies:
            return self.values
        length = self.shape[-1]
        if length == FITTED:
            length = tf.maximum(tf.reduce_max(self.lengths(-1)), 1)
        return tf.reshape(self.values, [-1, length])

    def with_last_axis(self, values: Tensor, length: Tensor) -> "TensorBatch":
        """Values that have a new last axis."""
        known = tf.get_static_value(length)
        shape = (*self.shape, FITTED if known is None else int(known))
        if not self.varies:
            return TensorBatch(values, shape)
        added = tf.fill([self.rows, 1], tf.cast(length, tf.int64))
        return TensorBatch(tf.reshape(values, [-1]), shape, tf.concat([self.sizes, added], axis=1))

    def without_last_axis(self, values: Tensor) -> "TensorBatch":
        """One value for each of `vectors`."""
        sizes = None if self.sizes is None else self.sizes[:, :-1]
        return TensorBatch(values, self.shape[:-1], sizes)

    def to_ragged(self) -> Tensor:
        """A varying shape as a RaggedTensor, ragged up to the last axis that varies."""
        depth = max(axis for axis, n in enumerate(self.shape) if n is None) + 1
        repeats = tf.math.cumprod(self.sizes, axis=1, exclusive=True)
        levels = [tf.repeat(self.lengths(axis), repeats[:, axis]) for axis in range(depth)]
        inner = [
            tf.maximum(tf.reduce_max(self.lengths(axis)), 0) if n == FITTED else n
            for axis, n in enumerate(self.shape[depth:], depth)
        ]
        values = tf.reshape(self.values, [tf.reduce_sum(levels[-1]), *inner])
        return tf.RaggedTensor.from_nested_row_lengths(values, levels, validate=False)


def _known_or_fitted(lengths: Sequence[int | None]) -> Shape:
    return tuple(FITTED if n is None else n for n in lengths)
