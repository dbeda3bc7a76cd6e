"""A batch of one feature inside a TensorFlow graph, and the arrays that it is made from.

The graph's ports have bool as uint8 and a complex number as a pair, and give float32, int64 or
strings. `decode_batch` and `encode_batch` lead to the true types, and back.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from arrayfeed.schema import FITTED, FeatureType, Samples, Shape, Values
from arrayfeed_transforms import ragged
from arrayfeed_transforms.arrays.libraries import as_pairs, astype
from arrayfeed_transforms.lazy import Tensor, np, tf
from arrayfeed_transforms.stacks import OnStack

_WIRE_DTYPES = {"bool": "uint8", "complex64": "float32", "complex128": "float64"}


@dataclass(frozen=True, eq=False)
class TensorBatch:
    values: Tensor
    """`[batch, *shape]`, or if it `varies` all samples' values in one vector, in C order."""
    shape: Shape
    sizes: Tensor | None = None
    """If the samples may differ in shape, each one's own: int64 `[batch, rank]`."""
    is_complex: bool = False
    """Whether the last axis, which `shape` and `sizes` include, is a (real, imaginary) pair."""

    @classmethod
    def from_ragged(cls, tensor: Tensor) -> Self:
        """Each sample of `tensor` must be rectangular."""
        rows = tensor.nrows(tf.int64)
        owners, lengths = tf.range(rows), []
        for level in tensor.with_row_splits_dtype(tf.int64).nested_row_lengths():
            length = tf.maximum(tf.math.unsorted_segment_max(level, owners, rows), 0)
            message = "Each sample of a ragged feature must be rectangular."
            check = tf.debugging.assert_equal(level, tf.gather(length, owners), message)
            with tf.control_dependencies([check]):
                lengths.append(tf.identity(length))
            owners = tf.repeat(owners, level)
        inner = _known_or_fitted(tensor.flat_values.shape[1:])
        lengths += [
            tf.fill([rows], tf.shape(tensor.flat_values, tf.int64)[1 + axis])
            for axis in range(len(inner))
        ]
        shape = (None,) * tensor.ragged_rank + inner
        return cls(tf.reshape(tensor.flat_values, [-1]), shape, tf.stack(lengths, axis=1))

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

    def map(
        self, function: OnStack, shape: Shape, *, apart: bool
    ) -> tuple["TensorBatch", list[Tensor]]:
        """As `Stacks.map`. Samples that are not kept `apart` run as one stack, which is quicker.

        The function then must not look along an axis that varies, nor along one before it.
        """
        if self.sizes is None:
            values, *others = function(self.values, None)
            return _dense(values, shape), others
        if apart:
            return self._map_apart(function, shape)
        values, *others = function(*ragged.merged(self.values, self.sizes, self.shape))
        depth = ragged.varying_depth(self.shape)
        inner = tf.tile(tf.shape(values, tf.int64)[None, 1 + depth :], [self.rows, 1])
        sizes = tf.concat([self.sizes[:, :depth], inner], axis=1)
        return _varying(tf.reshape(values, [-1]), sizes, _settled(shape, values.shape)), others

    def _map_apart(self, function: OnStack, shape: Shape) -> tuple["TensorBatch", list[Tensor]]:
        settled = shape

        def flat(stack: Tensor, rows: Tensor | None) -> list[Tensor]:
            nonlocal settled
            values, *others = function(stack, rows)
            settled, lengths = _settled(shape, values.shape), tf.shape(values, tf.int64)
            if None not in shape:
                return [_dense(values, shape).values, *others]
            return [tf.reshape(values, [-1]), *others, tf.tile(lengths[None, 1:], [lengths[0], 1])]

        order = ragged.by_shape(self.sizes)
        values, *others = ragged.over_runs(flat, self.values, self.sizes, self.shape, order)
        back = tf.math.invert_permutation(order)
        if None not in shape:
            return _dense(tf.gather(values, back), settled), others
        return _varying(*ragged.reordered(values, others.pop(), back), settled), others

    def collect(self, function: OnStack, *, apart: bool) -> list[Tensor]:
        """As `Stacks.collect`."""
        if self.sizes is None:
            return function(self.values, None)
        if not apart:
            return function(*ragged.merged(self.values, self.sizes, self.shape))
        order = ragged.by_shape(self.sizes)
        return ragged.over_runs(function, self.values, self.sizes, self.shape, order)

    def each(self, function: Callable[..., Tensor], *others: Self) -> Self:
        """As `Stacks.each`."""
        return replace(self, values=function(self.values, *(other.values for other in others)))

    def stacked(self) -> Tensor:
        """For samples of one shape."""
        if self.sizes is None:
            return self.values
        return tf.reshape(self.values, [self.rows, *self._longest()])

    def flattened(self) -> Self:
        """In the form for shapes that vary."""
        if self.sizes is not None:
            return self
        lengths = tf.shape(self.values, tf.int64)
        sizes = tf.tile(lengths[None, 1:], [lengths[0], 1])
        return replace(self, values=tf.reshape(self.values, [-1]), sizes=sizes)

    def _longest(self) -> list[Tensor]:
        return [
            tf.maximum(tf.reduce_max(self.lengths(axis)), 0) if n in (None, FITTED) else n
            for axis, n in enumerate(self.shape)
        ]

    def to_ragged(self) -> Tensor:
        """A varying shape as a RaggedTensor, ragged up to the last axis that varies."""
        depth = ragged.varying_depth(self.shape)
        repeats = tf.math.cumprod(self.sizes, axis=1, exclusive=True)
        levels = [tf.repeat(self.lengths(axis), repeats[:, axis]) for axis in range(depth)]
        values = tf.reshape(self.values, [tf.reduce_sum(levels[-1]), *self._longest()[depth:]])
        return tf.RaggedTensor.from_nested_row_lengths(values, levels, validate=False)


def _settled(shape: Shape, found: Sequence[int | None]) -> Shape:
    """With the fitted lengths that a stack of the shape `found` shows."""
    pairs = zip(shape, found[1:], strict=True)
    return tuple((length or FITTED) if n == FITTED else n for n, length in pairs)


def _dense(values: Tensor, shape: Shape) -> TensorBatch:
    values.set_shape([None, *(None if n == FITTED else n for n in shape)])
    return TensorBatch(values, _settled(shape, values.shape))


def _varying(values: Tensor, sizes: Tensor, shape: Shape) -> TensorBatch:
    values.set_shape([None])
    sizes.set_shape([None, len(shape)])
    return TensorBatch(values, shape, sizes)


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
    values, sizes = plain.values, plain.sizes
    if values.dtype == tf.bool:  # The cast copies each byte, and True may be any byte but 0.
        return replace(plain, values=tf.minimum(tf.cast(values, tf.uint8), 1))
    if not values.dtype.is_complex:
        return plain
    pairs = as_pairs(values)
    if sizes is not None:
        pairs, sizes = tf.reshape(pairs, [-1]), tf.pad(sizes, [[0, 0], [0, 1]], constant_values=2)
    return TensorBatch(pairs, (*plain.shape, 2), sizes, is_complex=True)


def decode_batch(batch: TensorBatch, dtype: str) -> TensorBatch:
    """The reverse of `encode_batch`, with values of the type `dtype`."""
    values, shape, sizes = batch.values, batch.shape, batch.sizes
    if batch.is_complex:
        if sizes is not None:
            values, sizes = tf.reshape(values, [-1, 2]), sizes[:, :-1]
        values, shape = tf.complex(*tf.unstack(values, 2, axis=-1)), shape[:-1]
    return TensorBatch(astype(values, dtype), shape, sizes)


def narrow(batch: TensorBatch) -> TensorBatch:
    """Encoded, in one of the three types that the graph can give."""
    batch = encode_batch(batch)
    if (dtype := batch.values.dtype) == tf.string:
        return batch
    return batch.each(lambda values: astype(values, "float32" if dtype.is_floating else "int64"))
