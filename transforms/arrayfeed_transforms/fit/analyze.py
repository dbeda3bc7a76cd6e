"""The PTransform that has tf.Transform analyze training batches, and export the graph."""

from collections.abc import Callable
from functools import partial
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform.beam as tft_beam
from tensorflow_metadata.proto.v0.schema_pb2 import TensorRepresentation
from tensorflow_transform import get_analyze_input_columns
from tfx_bsl.tfxio.tensor_adapter import TensorAdapter, TensorAdapterConfig

from arrayfeed.schema import Batch, FeatureType, Values
from arrayfeed_transforms import Recipe
from arrayfeed_transforms.chains import Analyzed
from arrayfeed_transforms.fit.preprocess import preprocess
from arrayfeed_transforms.fit.tft_internals import (
    LazyRecordBatch,
    SkipMeasuring,
    analyzers_are_pending,
)
from arrayfeed_transforms.tensor_batch import encode_samples, varying_keys, wire_type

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
        fed = {name: recipe.features[name].raw for name in recipe.fit_features}
        if recipe.function:  # tft.scale_to_gaussian, for one, fails on a batch without rows.
            numbers |= "DropEmpty" >> beam.Filter(_has_rows, self._read)
        batches = numbers | "Describe" >> beam.Map(
            _describe_batch, self._read, fed
        ).with_output_types(Any)
        inputs = _adapter_config(fed, _input_specs(recipe))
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
    types = {name: recipe.features[name].raw for name in recipe.graph_features}
    return dict(TensorAdapter(_adapter_config(types)).TypeSpecs())


def _describe_batch(number: int, read: Read, types: dict[str, FeatureType]) -> Any:
    return LazyRecordBatch(partial(_read_as_arrow, number, read, types))


def _has_rows(number: int, read: Read) -> bool:
    return any(len(samples) for samples in read(number).values())


def _read_as_arrow(number: int, read: Read, types: dict[str, FeatureType]) -> Any:
    batch, columns = read(number), []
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
