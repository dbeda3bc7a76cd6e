"""How features enter and leave the graph. docs/graph.md states this for its other users.

tf.Transform takes neither complex nor bool, and gives only float32, int64 and strings.
"""

from dataclasses import replace

from arrayfeed.schema import FeatureType, Samples, Shape, Values
from arrayfeed_transforms.lazy import Tensor, np, tf
from arrayfeed_transforms.tensor_batch import TensorBatch

_WIRE_DTYPES = {"bool": "uint8", "complex64": "float32", "complex128": "float64"}


def wire_type(kind: FeatureType) -> FeatureType:
    """Bool as uint8, and complex as a trailing pair."""
    shape: Shape = (*kind.shape, 2) if kind.is_complex else kind.shape
    return FeatureType(_WIRE_DTYPES.get(kind.dtype, kind.dtype), shape)


def varying_keys(name: str) -> tuple[str, str]:
    """The graph's keys for the ragged values and the shapes of a feature whose shape varies."""
    return f"{name}/value", f"{name}/shape"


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
        return replace(plain.with_last_axis(pairs, tf.constant(2)), is_complex=True)
    if values.dtype == tf.bool:  # The cast copies each byte, and True may be any byte but 0.
        return plain.with_values(tf.minimum(tf.cast(values, tf.uint8), 1))
    return plain


def decode_batch(batch: TensorBatch, dtype: str) -> TensorBatch:
    """The reverse of `encode_batch`, with values of the type `dtype`."""
    if batch.is_complex:
        real, imaginary = tf.unstack(batch.vectors(), 2, axis=-1)
        plain = batch.without_last_axis(tf.complex(real, imaginary))
        return plain.with_values(tf.cast(plain.values, dtype))
    return batch.with_values(tf.cast(batch.values, dtype))


def narrow(batch: TensorBatch) -> TensorBatch:
    """In one of the three types that the graph can give."""
    dtype = batch.values.dtype
    if dtype == tf.string:
        return batch
    return batch.with_values(tf.cast(batch.values, tf.float32 if dtype.is_floating else tf.int64))
