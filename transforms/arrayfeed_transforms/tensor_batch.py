"""A batch of one feature inside a TensorFlow graph, and the arrays that it is made from.

The steps see bool as uint8 and a complex number as a pair, and give float32, int64 or strings.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from arrayfeed.schema import FeatureType, Samples, Shape, Values
from arrayfeed_transforms.lazy import Tensor, np, tf

_WIRE_DTYPES = {"bool": "uint8", "complex64": "float32", "complex128": "float64"}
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
    unpaired: "TensorBatch | None" = field(default=None, init=False)
    """The complex tensor that the pairs were made from. Making them costs more than an FFT, and
    the graph skips that if the next step takes this instead. `replace` does not carry it over."""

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


def wire_type(kind: FeatureType) -> FeatureType:
    """Bool as uint8, and complex as a trailing pair."""
    shape: Shape = (*kind.shape, 2) if kind.is_complex else kind.shape
    return FeatureType(_WIRE_DTYPES.get(kind.dtype, kind.dtype), shape)


def make_batch(values: Tensor, sizes: Tensor | None, kind: FeatureType) -> TensorBatch:
    """From tensors that are already in the graph's encoding."""
    return TensorBatch(values, wire_type(kind).shape, sizes, kind.is_complex)


def encode_samples(samples: Samples, kind: FeatureType) -> "tuple[Values, Values | None]":
    """The values and sizes of a TensorBatch, as arrays."""
    wire = wire_type(kind)
    if not kind.varies:
        values = np.ascontiguousarray(samples, kind.numpy_dtype)
        shape = (len(samples), *(n or 0 for n in wire.shape))
        return (values if kind.is_text else values.view(wire.dtype)).reshape(shape), None
    sizes = np.full((len(samples), len(wire.shape)), 2, np.int64)
    if not len(samples):
        return np.empty(0, wire.numpy_dtype), sizes
    sizes[:, : len(kind.shape)] = [sample.shape for sample in samples]
    values = np.concatenate([sample.ravel() for sample in samples], dtype=kind.numpy_dtype)
    return (values if kind.is_text else values.view(wire.dtype)), sizes


def decode_samples(values: Values, sizes: "Values | None", kind: FeatureType) -> Samples:
    """Samples of the type `kind` from the values and sizes of a TensorBatch that left the graph."""
    if kind.is_text:
        values = decode_text(values)
    elif kind.is_complex:
        values = values.view(kind.dtype)
        values, sizes = (values[..., 0], None) if sizes is None else (values, sizes[:, :-1])
    else:
        values = values.astype(kind.dtype, copy=False)
    if sizes is None:
        return values
    parts = np.split(values, np.cumsum(sizes.prod(axis=1)))[:-1]
    return [part.reshape(shape) for part, shape in zip(parts, sizes.tolist(), strict=True)]


def decode_text(values: Values) -> Values:
    return np.array([value.decode() for value in values.flat], object).reshape(values.shape)


def encode_batch(plain: TensorBatch) -> TensorBatch:
    """From a TensorBatch whose values may be complex or bool tensors."""
    values = plain.values
    if values.dtype.is_complex:
        pairs = tf.stack([tf.math.real(values), tf.math.imag(values)], axis=-1)
        batch = replace(plain.with_last_axis(pairs, tf.constant(2)), is_complex=True)
        object.__setattr__(batch, "unpaired", plain)
        return batch
    if values.dtype == tf.bool:  # The cast copies each byte, and True may be any byte but 0.
        return plain.with_values(tf.minimum(tf.cast(values, tf.uint8), 1))
    return plain


def decode_batch(batch: TensorBatch, dtype: str) -> TensorBatch:
    """The reverse of `encode_batch`, with values of the type `dtype`."""
    if batch.unpaired:
        batch = batch.unpaired
    elif batch.is_complex:
        real, imaginary = tf.unstack(batch.vectors(), 2, axis=-1)
        batch = batch.without_last_axis(tf.complex(real, imaginary))
    return batch.with_values(tf.cast(batch.values, dtype))


def narrow(batch: TensorBatch) -> TensorBatch:
    """In one of the three types that the graph can give."""
    dtype = batch.values.dtype
    if dtype == tf.string:
        return batch
    return batch.with_values(tf.cast(batch.values, tf.float32 if dtype.is_floating else tf.int64))
