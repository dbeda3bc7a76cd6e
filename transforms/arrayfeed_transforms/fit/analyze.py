"""The PTransform that has tf.Transform analyze training batches, and export the graph."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform.beam as tft_beam
from tensorflow_metadata.proto.v0.schema_pb2 import TensorRepresentation
from tensorflow_transform import get_analyze_input_columns
from tfx_bsl.tfxio.tensor_adapter import TensorAdapter, TensorAdapterConfig

from arrayfeed.encoding import ExampleField, example_fields
from arrayfeed.schema import TEXT, Batch, FeatureType, Samples, Values
from arrayfeed_transforms import Recipe
from arrayfeed_transforms.chains import Analyzed
from arrayfeed_transforms.fit.preprocess import preprocess
from arrayfeed_transforms.fit.tft_internals import (
    LazyRecordBatch,
    SkipMeasuring,
    analyzers_are_pending,
)
from arrayfeed_transforms.tensor_batch import encode_samples, wire_type

Read = Callable[[int], Batch]

# Arrow looks for pandas at its first conversion, and only then. A local run hides that while it
# imports this module, so no worker spends a fifth of a second on it.
pa.array(np.zeros(1))


class _Input(NamedTuple):
    """A raw feature as the graph takes it."""

    kind: FeatureType
    fields: list[ExampleField]
    is_bytes: bool

    @classmethod
    def of(cls, recipe: Recipe, name: str) -> "_Input":
        kind, encoding = recipe.features[name].raw, recipe.input_encoding(name)
        return cls(kind, example_fields(name, kind, encoding), encoding == "bytes")


class FitGraph(beam.PTransform):
    """Fits a recipe on numbered batches, and writes tf.Transform's folders into `output_dir`.

    The input is a PCollection of batch numbers, which may be empty if nothing is fitted.

    Args:
        recipe: What to fit.
        read: Gives the raw training samples that the fit needs, for a number. It is pickled
            with every number, so it must be small, and it is called once for each pass. A batch
            of a few MB is best: each costs a TensorFlow call, and several float64 copies.
        temp_dir: Where tf.Transform keeps the graphs of its passes. Every worker must reach it.
        output_dir: Receives transform_fn/ and transformed_metadata/.
        known: What is analyzed already.
    """

    def __init__(
        self,
        recipe: Recipe,
        read: Read,
        temp_dir: str,
        output_dir: str,
        known: Analyzed | None = None,
    ) -> None:
        super().__init__()
        self._recipe, self._read, self._known = recipe, read, known or {}
        self._temp_dir, self._output_dir = temp_dir, output_dir

    def expand(self, numbers: Any) -> Any:
        recipe = self._recipe
        fed = {name: _Input.of(recipe, name) for name in recipe.left_to_read(self._known)}
        if recipe.function:  # tft.scale_to_gaussian, for one, fails on a batch without rows.
            numbers |= "DropEmpty" >> beam.Filter(_has_rows, self._read)
        batches = numbers | "Describe" >> beam.Map(
            _describe_batch, self._read, fed
        ).with_output_types(Any)
        inputs = _adapter_config(fed.values(), _input_specs(recipe))
        with tft_beam.Context(temp_dir=self._temp_dir, force_tf_compat_v1=False):
            analysis = tft_beam.AnalyzeDataset(partial(preprocess, recipe, self._known))
            graph = (batches, inputs) | analysis
        numbers.pipeline.visit(SkipMeasuring(batches))
        return graph | tft_beam.WriteTransformFn(self._output_dir)


def has_analyzers(recipe: Recipe, known: Analyzed) -> bool:
    """Whether fitting has to read any sample. For a preprocessing_fn, only tracing it can tell."""
    if len(known) < len(recipe.fitted_steps):
        return True
    if not recipe.function:
        return False
    pending = []

    def traced(inputs: dict[str, Any]) -> Any:
        outputs = preprocess(recipe, known, inputs)
        pending.append(analyzers_are_pending())
        return outputs

    get_analyze_input_columns(traced, _input_specs(recipe), force_tf_compat_v1=False)
    return any(pending)


def _input_specs(recipe: Recipe) -> dict[str, tf.TypeSpec]:
    inputs = (_Input.of(recipe, name) for name in recipe.features)
    return dict(TensorAdapter(_adapter_config(inputs)).TypeSpecs())


def _describe_batch(number: int, read: Read, inputs: dict[str, _Input]) -> Any:
    return LazyRecordBatch(partial(_read_as_arrow, number, read, inputs))


def _has_rows(number: int, read: Read) -> bool:
    return any(len(samples) for samples in read(number).values())


def _read_as_arrow(number: int, read: Read, inputs: dict[str, _Input]) -> Any:
    batch = read(number)
    columns = [column for name, fed in inputs.items() for column in _columns(batch[name], fed)]
    return pa.RecordBatch.from_arrays(columns, schema=_adapter_config(inputs.values()).arrow_schema)


def _columns(samples: Samples, fed: _Input) -> Iterator[Any]:
    """One for each of the feature's fields."""
    values, sizes = encode_samples(samples, fed.kind)
    rows, rank = len(samples), len(fed.kind.shape)
    counts = np.full(rows, wire_type(fed.kind).size) if sizes is None else sizes.prod(axis=1)
    flat, dtype = values.ravel(), fed.fields[0].dtype
    if fed.is_bytes:
        buffers = [None, *map(pa.py_buffer, (_offsets(counts * flat.itemsize), flat))]
        yield _lists(pa.Array.from_buffers(pa.large_binary(), rows, buffers), np.ones(rows, int))
    else:
        yield _lists(
            pa.array(flat if dtype == TEXT else np.asarray(flat, dtype), _arrow_type(dtype)), counts
        )
    if sizes is not None and fed.fields[1:]:
        yield _lists(pa.array(sizes[:, :rank].ravel()), np.full(rows, rank))


def _offsets(lengths: Values) -> Values:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def _lists(flat: Any, lengths: Values) -> Any:
    return pa.LargeListArray.from_arrays(_offsets(lengths), flat)


def _arrow_type(dtype: str) -> Any:
    return pa.large_binary() if dtype == TEXT else pa.from_numpy_dtype(np.dtype(dtype))


def _adapter_config(
    inputs: Iterable[_Input], all_specs: dict[str, tf.TypeSpec] | None = None
) -> TensorAdapterConfig:
    """How the features' Arrow columns become tensors. `all_specs` are the graph's inputs."""
    fields = [field for fed in inputs for field in fed.fields]
    columns = [(field.key, pa.large_list(_arrow_type(field.dtype))) for field in fields]
    tensors = {field.key: TensorRepresentation(**field.representation()) for field in fields}
    return TensorAdapterConfig(pa.schema(columns), tensors, all_specs)
