"""The graph's inputs and outputs, which are the tensors that parsing a `tf.train.Example` gives.

So a parsed raw Example goes straight into the graph, and a parsed record equals what comes out.
For a feature that it was not given, TFTransformOutput feeds a stand-in of zeros or empty strings,
and drops the results. Nothing here may fail on that.
"""

import functools
import math
from collections.abc import Container, Mapping
from typing import Any

from arrayfeed.encoding import Encoding, ExampleField, encoding_of, example_fields
from arrayfeed.schema import FeatureType
from arrayfeed_transforms.cast import cast_tensor
from arrayfeed_transforms.lazy import Tensor, tf
from arrayfeed_transforms.tensor_batch import (
    TensorBatch,
    decode_batch,
    encode_batch,
    make_batch,
    wire_type,
)


def enter(
    name: str, kind: FeatureType, encoding: Encoding, inputs: Mapping[str, Tensor]
) -> TensorBatch:
    """Its `checks` come last, since TensorFlow makes an assertion depend on all earlier ones."""
    wire = wire_type(kind)
    parsed, *shapes = (inputs[field.key] for field in example_fields(name, kind, encoding))
    if not kind.varies:
        values = _decoder(wire)(parsed) if encoding == "bytes" else parsed
        return make_batch(tf.cast(values, wire.dtype), None, kind)
    sizes = _sizes(kind, shapes[0] if shapes else None, _lengths(parsed) // _item(kind, encoding))
    # A stand-in may have values though its samples are empty.
    used = slice(tf.reduce_sum(tf.reduce_prod(sizes, axis=1)) * _item(kind, encoding))
    if encoding != "bytes":
        return make_batch(tf.reshape(parsed.flat_values, [-1])[used], sizes, kind)
    content = tf.io.decode_raw(tf.strings.reduce_join(parsed), tf.uint8)
    return make_batch(_as_type(content[used], [-1], wire), sizes, kind)


def _lengths(parsed: Tensor) -> Tensor:
    """Of each sample: the values of a ragged list, or else its bytes."""
    if isinstance(parsed, tf.RaggedTensor):
        return parsed.row_lengths() * math.prod(parsed.flat_values.shape[1:])
    return tf.cast(tf.strings.length(parsed), tf.int64)


def _item(kind: FeatureType, encoding: Encoding) -> int:
    """What one value adds to those lengths."""
    return int(tf.as_dtype(wire_type(kind).dtype).size) if encoding == "bytes" else 1


def _sizes(kind: FeatureType, stored: Tensor | None, counts: Tensor) -> Tensor:
    wire = wire_type(kind)
    if stored is not None:
        return tf.pad(stored, [[0, 0], [0, int(kind.is_complex)]], constant_values=2)
    lengths = counts // max(wire.size, 1)
    return tf.stack([lengths if n is None else 0 * lengths + n for n in wire.shape], axis=1)


@functools.cache
def _decoder(wire: FeatureType) -> Any:
    """Features of one type share it, which spares hundreds of them most of their tracing."""
    decode = tf.function(functools.partial(_fixed_from_bytes, wire=wire), autograph=False)
    return decode.get_concrete_function(tf.TensorSpec([None], tf.string))


def _fixed_from_bytes(strings: Tensor, wire: FeatureType) -> Tensor:
    """Empty strings give NaN in a float, so that a client's empty value is not taken for zeros."""
    rows = tf.io.decode_raw(strings, tf.uint8)
    absent = tf.where(tf.equal(tf.size(rows), 0), [[0, 0], [0, wire.nbytes]], 0)
    rows = tf.pad(rows, absent, constant_values=0xFF if "float" in wire.dtype else 0)
    batch = -1 if wire.size else tf.size(strings)
    return _as_type(tf.ensure_shape(rows, [None, wire.nbytes]), [batch, *wire.shape], wire)


def _as_type(content: Tensor, shape: list[Tensor], wire: FeatureType) -> Tensor:
    dtype = tf.as_dtype(wire.dtype)
    return tf.bitcast(tf.reshape(content, [*shape, dtype.size] if dtype.size > 1 else shape), dtype)


def checks(
    name: str,
    kind: FeatureType,
    encoding: Encoding,
    inputs: Mapping[str, Tensor],
    entered: TensorBatch,
) -> list[Tensor]:
    """For an integer past the raw type, and a varying sample whose values do not fill its axes."""
    parsed = inputs[example_fields(name, kind, encoding)[0].key]
    if encoding == "int64_list" and kind.dtype != "int64":
        return [cast_tensor(name, parsed, kind.dtype)]
    if not kind.varies:
        return []
    fits = tf.reduce_all(_lengths(parsed) == entered.counts() * _item(kind, encoding))
    message = f"Feature {name!r} has a length that does not suit {kind}."
    return [tf.debugging.Assert(fits | _is_stand_in(parsed), [message])]


def has_stand_in(names: Container[str], inputs: Mapping[str, Tensor]) -> Tensor:
    """Whether any of these features looks like one."""
    given = (tensor for key, tensor in inputs.items() if key.removesuffix("/value") in names)
    return tf.reduce_any([_is_stand_in(tensor) for tensor in given])


def _is_stand_in(parsed: Tensor) -> Tensor:
    values = parsed.flat_values if isinstance(parsed, tf.RaggedTensor) else parsed
    return tf.reduce_all(values == tf.zeros([], values.dtype))


def leave(name: str, batch: TensorBatch, kind: FeatureType) -> dict[str, Tensor]:
    """`batch` holds values of the type `kind`, with complex ones as pairs."""
    encoding = encoding_of(kind)
    field, *shape_fields = example_fields(name, kind, encoding)
    outputs = {field.key: _as_bytes(batch) if encoding == "bytes" else _as_list(batch, field)}
    for stored in shape_fields:
        shapes = tf.gather(batch.sizes, list(range(len(kind.shape))), axis=1)
        outputs[stored.key] = tf.ensure_shape(shapes, [None, len(kind.shape)])
    return outputs


def passed_on(name: str, kind: FeatureType, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """For a feature that leaves in the form in which it came."""
    fields = example_fields(name, kind, encoding_of(kind))
    return {field.key: tf.identity(inputs[field.key]) for field in fields}


def with_dtype(
    name: str, batch: TensorBatch, given: str, dtype: str, unchecked: Tensor
) -> TensorBatch:
    plain = decode_batch(batch, given)
    return encode_batch(plain.each(lambda values: cast_tensor(name, values, dtype, unchecked)))


def _as_list(batch: TensorBatch, field: ExampleField) -> Tensor:
    values = tf.identity(tf.cast(batch.values, field.dtype))
    if not field.is_ragged:
        return values
    inner = field.shape[1:]
    lengths = batch.counts() // math.prod(filter(None, inner))
    values = tf.reshape(values, [-1, *inner])
    return tf.RaggedTensor.from_row_lengths(values, lengths, validate=False)


def _as_bytes(batch: TensorBatch) -> Tensor:
    """TensorFlow has no inverse of `decode_raw`, but a serialized tensor ends with its bytes."""
    flat, item_bytes = tf.reshape(batch.values, [-1]), batch.values.dtype.size
    fixed = tf.constant(math.prod(n or 0 for n in batch.shape), tf.int64)
    sizes = item_bytes * (batch.counts() if batch.varies else tf.fill([batch.rows], fixed))
    message = tf.io.serialize_tensor(flat)
    first = tf.cast(tf.strings.length(message), tf.int64) - tf.reduce_sum(sizes)
    strings = tf.strings.substr(message, first + tf.cumsum(sizes, exclusive=True), sizes)
    return tf.ensure_shape(strings, [None])
