"""Fit: tf.Transform analyzes the training samples, and exports the graph."""

import pickle
from collections.abc import Callable
from functools import partial
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform.beam as tft_beam
from apache_beam.pipeline import PipelineVisitor
from tensorflow_metadata.proto.v0.schema_pb2 import TensorRepresentation
from tfx_bsl.tfxio.tensor_adapter import TensorAdapter, TensorAdapterConfig

from arrayfeed.schema import Batch, FeatureType, Values
from arrayfeed_transforms import Recipe
from arrayfeed_transforms.encoding import encode_samples, varying_keys, wire_type
from arrayfeed_transforms.fit.preprocess import preprocess

Read = Callable[[int], Batch]


class FitGraph(beam.PTransform):
    """Fits a recipe on numbered batches, and writes tf.Transform's folders into `output_dir`.

    The input is a PCollection of batch numbers, which may be empty if nothing is fitted.

    Args:
        recipe: What to fit.
        read: Gives the raw training samples of `recipe.fit_features` for a number. It is pickled
            with every number, so it must be small, and it is called once for each pass. A batch
            of a few MB is best: each costs a TensorFlow call, and several float64 copies.
        temp_dir: Where tf.Transform keeps the graphs of its passes. Every worker must reach it.
        output_dir: Receives transform_fn/ and transformed_metadata/.
    """

    def __init__(self, recipe: Recipe, read: Read, temp_dir: str, output_dir: str) -> None:
        super().__init__()
        self._recipe, self._read = recipe, read
        self._temp_dir, self._output_dir = temp_dir, output_dir

    def expand(self, numbers: Any) -> Any:
        recipe = self._recipe
        fed = {name: recipe.features[name].raw for name in recipe.fit_features}
        every = {name: recipe.features[name].raw for name in recipe.graph_features}
        if recipe.function:  # tft.scale_to_gaussian, for one, fails on a batch without rows.
            numbers |= "DropEmpty" >> beam.Filter(_has_rows, self._read)
        batches = numbers | "Describe" >> beam.Map(
            _describe_batch, self._read, fed
        ).with_output_types(Any)
        inputs = _adapter_config(fed, TensorAdapter(_adapter_config(every)).TypeSpecs())
        with tft_beam.Context(temp_dir=self._temp_dir, force_tf_compat_v1=False):
            graph = (batches, inputs) | tft_beam.AnalyzeDataset(partial(preprocess, recipe))
        numbers.pipeline.visit(_SpareTensors(batches))
        return graph | tft_beam.WriteTransformFn(self._output_dir)


class _Tensors:
    """The element type of the PCollections between tf.Transform's graph and its analyzers."""


class _UnmeasuredCoder(beam.coders.Coder):
    def encode(self, value: Any) -> bytes:
        return pickle.dumps(value)

    def decode(self, encoded: bytes) -> Any:
        return pickle.loads(encoded)

    def estimate_size(self, value: Any) -> int:
        return 0


beam.coders.registry.register_coder(_Tensors, _UnmeasuredCoder)


class _SpareTensors(PipelineVisitor):
    """Keeps Beam from pickling float64 batches only to report their size.

    It does so for a sample of the elements of every PCollection, even within a stage. On 100
    batches of 2 million values that took 1.1 s, against 1.5 s for the statistics themselves.
    """

    _LABELS = ("/ApplySavedModel", "/ConvertToNumpy", "/ExtractKeys")

    def __init__(self, batches: Any) -> None:
        self._downstream = {batches}

    def visit_transform(self, transform_node: Any) -> None:
        if self._downstream.intersection(transform_node.inputs):
            for output in transform_node.outputs.values():
                self._downstream.add(output)
                if transform_node.full_label.endswith(self._LABELS):
                    output.element_type = _Tensors


class _LazyRecordBatch:
    """Stands in for an Arrow record batch, and reads its samples only when they are used.

    tf.Transform applies its graph in a DoFn with a side input, once for each pass, and runners
    put a stage boundary before it. What crosses that boundary is this object without its data.
    """

    nbytes = 0
    """Only tf.Transform's telemetry asks, in a stage of its own."""

    def __init__(self, number: int, read: Read, types: dict[str, FeatureType]) -> None:
        self._number, self._read, self._types = number, read, types
        self._batch: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._number, self._read, self._types)

    @property
    def _loaded(self) -> Any:
        # Not a cached_property, whose lock in Python 3.11 would let one thread read at a time.
        if self._batch is None:
            self._batch = _to_arrow(self._read(self._number), self._types)
        return self._batch

    @property
    def num_rows(self) -> int:
        return int(self._loaded.num_rows)

    @property
    def schema(self) -> Any:
        return self._loaded.schema

    def column(self, index: int) -> Any:
        return self._loaded.column(index)


def _describe_batch(number: int, read: Read, types: dict[str, FeatureType]) -> Any:
    return _LazyRecordBatch(number, read, types)


def _has_rows(number: int, read: Read) -> bool:
    return any(len(samples) for samples in read(number).values())


def _to_arrow(batch: Batch, types: dict[str, FeatureType]) -> Any:
    columns = []
    for name, kind in types.items():
        values, sizes = encode_samples(batch[name], kind)
        if sizes is None:
            columns.append(_list_array(values, np.full(len(values), wire_type(kind).size)))
        else:
            columns.append(_list_array(values, sizes.prod(axis=1)))
            columns.append(_list_array(sizes, np.full(len(sizes), sizes.shape[1])))
    return pa.RecordBatch.from_arrays(columns, schema=_adapter_config(types).arrow_schema)


def _list_array(values: Values, lengths: Values) -> Any:
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)
    flat = pa.array(values.ravel(), pa.large_binary() if values.dtype == object else None)
    return pa.LargeListArray.from_arrays(offsets, flat)


def _adapter_config(
    types: dict[str, FeatureType], all_specs: dict[str, tf.TypeSpec] | None = None
) -> TensorAdapterConfig:
    """How the features' Arrow columns become tensors. `all_specs` are the graph's inputs."""
    fields, tensors = [], {}
    for name, kind in types.items():
        wire = wire_type(kind)
        element = pa.large_binary() if wire.is_text else pa.from_numpy_dtype(np.dtype(wire.dtype))
        if kind.varies:
            values, sizes = varying_keys(name)
            fields += [(values, pa.large_list(element)), (sizes, pa.large_list(pa.int64()))]
            tensors[values] = TensorRepresentation(
                ragged_tensor={"feature_path": {"step": [values]}}
            )
            tensors[sizes] = _dense(sizes, (len(wire.shape),))
        else:
            fields.append((name, pa.large_list(element)))
            tensors[name] = _dense(name, wire.shape)
    return TensorAdapterConfig(pa.schema(fields), tensors, all_specs)


def _dense(column: str, shape: tuple[int | None, ...]) -> TensorRepresentation:
    dimensions = [{"size": length} for length in shape]
    return TensorRepresentation(dense_tensor={"column_name": column, "shape": {"dim": dimensions}})
