"""The schemas and vocabularies that `tft.TFTransformOutput` looks for, made without TensorFlow."""

import gzip
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from arrayfeed.dataset.format import framing
from arrayfeed.dataset.format.example import INDEX, SPLIT
from arrayfeed.dataset.format.manifest import (
    ASSET_MAP,
    ASSETS,
    RAW_SCHEMA,
    TRANSFORMED_SCHEMA,
    VOCABULARY_PREFIX,
    Manifest,
)
from arrayfeed.encoding import Encoding, ExampleField, encoding_of, example_fields, input_encoding
from arrayfeed.schema import TEXT, FeatureType, format_shape

_TYPES = {"float32": "FLOAT", "int64": "INT", TEXT: "BYTES"}

Vocabularies = Mapping[str, Sequence[Any]]
"""The labels of each feature that has a `vocabulary` step, in the order of their ids."""


def schema_files(manifest: Manifest, vocabularies: Vocabularies, fitted: bytes) -> dict[str, bytes]:
    """One of the two schemas parses the records. The other is of the graph's other side.

    `fitted` is the schema that came with the graph. It has the ranges of a preprocessing_fn's ids.
    """
    fit, stores_raw = manifest.fit or manifest, manifest.stores_raw
    if stores_raw:
        are_samples = not manifest.stretches  # Neither schema parses a stretch.
        inputs = {name: encoding_of(kind) for name, kind in manifest.raw.items()}
        inputs = manifest.encodings if are_samples else inputs
        raw = _schema(manifest, manifest.raw, inputs, is_stored=are_samples)
        encodings = {name: encoding_of(kind) for name, kind in manifest.transformed.items()}
    else:
        was_raw = fit.config.get(
            "store", "transformed"
        ) != "transformed" or "folds" in fit.config.get("split", ())
        inputs = {name: input_encoding(kind, stores_raw=was_raw) for name, kind in fit.raw.items()}
        raw, encodings = _schema(manifest, fit.raw, inputs, is_stored=False), manifest.encodings
    transformed = _schema(manifest, manifest.transformed, encodings, is_stored=not stores_raw)
    described = text_format.Parse(fitted, schema_pb2.Schema(), allow_unknown_extension=True)
    ranges = {one.name: one.int_domain for one in described.feature if one.HasField("int_domain")}
    for name, labels in vocabularies.items() if not manifest.has_function else ():
        if manifest.step_names(name)[-1] == "vocabulary":
            ranges[name] = schema_pb2.IntDomain(min=0, max=len(labels) - 1, is_categorical=True)
    for feature in transformed.feature:
        if feature.type == schema_pb2.INT and feature.name in ranges:
            feature.int_domain.CopyFrom(ranges[feature.name])
    return {
        RAW_SCHEMA: text_format.MessageToString(raw).encode(),
        TRANSFORMED_SCHEMA: text_format.MessageToString(transformed).encode(),
    }


def _schema(
    manifest: Manifest,
    types: Mapping[str, FeatureType],
    encodings: Mapping[str, Encoding],
    *,
    is_stored: bool,
) -> Any:
    schema = schema_pb2.Schema()
    tensors = schema.tensor_representation_group[""].tensor_representation
    for name, kind in types.items():
        fields = example_fields(name, kind, encodings[name])
        values, *_ = (_add_feature(schema, field) for field in fields)
        if description := manifest.description_of(name):
            values.annotation.comment.append(description)
        if encodings[name] == "bytes" or kind.varies or kind.is_complex:
            shape = format_shape(kind.shape)
            values.annotation.tag.extend([f"dtype={kind.dtype}", f"shape={shape}"])
        if encodings[name] == "bytes":
            comment = f"The little-endian bytes of {kind} in C order, for tf.io.decode_raw."
            values.annotation.comment.append(comment)
        for field in fields:
            tensors[field.key].CopyFrom(schema_pb2.TensorRepresentation(**field.representation()))
    if is_stored:  # This stage keeps them out of the feature spec, and so out of a model's inputs.
        for field in (ExampleField(INDEX, "int64", ()), ExampleField(SPLIT, TEXT, ())):
            _add_feature(schema, field).lifecycle_stage = schema_pb2.DEBUG_ONLY
    return schema


def _add_feature(schema: Any, field: ExampleField) -> Any:
    shape = None if field.is_ragged else {"dim": [{"size": length} for length in field.shape]}
    return schema.feature.add(
        name=field.key, type=_TYPES[field.dtype], presence={"min_fraction": 1}, shape=shape
    )


def vocabulary_files(vocabularies: Vocabularies, asset_map: bytes) -> dict[str, bytes]:
    """`asset_map` is the graph's. The names that a preprocessing_fn gave in it are kept."""
    assets = {
        name: file
        for name, file in json.loads(asset_map or "{}").items()
        if not file.startswith(VOCABULARY_PREFIX)
    }
    files = {}
    for number, (name, labels) in enumerate(vocabularies.items()):
        file, texts = f"{VOCABULARY_PREFIX}{number}", [str(label).encode() for label in labels]
        if any(b"\n" in text or b"\r" in text for text in texts):
            file, content = f"{file}.tfrecord.gz", gzip.compress(b"".join(_framed(texts)), mtime=0)
        else:
            content = b"".join(text + b"\n" for text in texts)
        files[f"{ASSETS}/{file}"] = content
        assets.setdefault(name, file)
    return files | ({ASSET_MAP: json.dumps(assets).encode()} if assets else {})


def _framed(payloads: Sequence[bytes]) -> Iterator[bytes]:
    headers = framing.headers(np.array(list(map(len, payloads))))
    footers = framing.checksums(map(memoryview, payloads))
    for header, payload, footer in zip(headers, payloads, footers, strict=True):
        yield header.tobytes() + payload + footer.tobytes()
