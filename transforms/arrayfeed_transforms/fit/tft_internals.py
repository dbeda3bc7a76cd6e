"""All that relies on how tf.Transform works inside. tests/internals fails if that changes."""

import pickle
from collections.abc import Callable
from typing import Any

import apache_beam as beam
import tensorflow as tf
from apache_beam.pipeline import PipelineVisitor
from tensorflow_transform import schema_inference
from tensorflow_transform.analyzer_nodes import TENSOR_REPLACEMENTS


def analyzers_are_pending() -> bool:
    """Whether the graph that is being traced has an analyzer whose result is not known yet."""
    return bool(tf.compat.v1.get_collection(TENSOR_REPLACEMENTS))


def carry_range(source: Any, output: Any) -> None:
    """tf.Transform notes the range of its ids for the schema, but for that very tensor alone."""
    source, output = (getattr(tensor, "flat_values", tensor) for tensor in (source, output))
    if source is None or output is None or output.dtype != tf.int64:
        return
    parts = ("tensor", "min", "max")
    noted = (tf.compat.v1.get_collection(f"tft_schema_override_{part}") for part in parts)
    for tensor, low, high in zip(*noted, strict=True):
        if tensor is source:
            schema_inference.set_tensor_schema_override(output, low, high)


class _Unmeasured:
    """The element type of the PCollections between tf.Transform's graph and its analyzers."""


class _UnmeasuredCoder(beam.coders.Coder):
    def encode(self, value: Any) -> bytes:
        return pickle.dumps(value)

    def decode(self, encoded: bytes) -> Any:
        return pickle.loads(encoded)

    def estimate_size(self, value: Any) -> int:
        return 0


beam.coders.registry.register_coder(_Unmeasured, _UnmeasuredCoder)


class SkipMeasuring(PipelineVisitor):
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
                    output.element_type = _Unmeasured


class LazyRecordBatch:
    """Stands in for an Arrow record batch, and reads its samples only when they are used.

    tf.Transform applies its graph in a DoFn with a side input, once for each pass, and runners
    put a stage boundary before it. What crosses that boundary is this object without its data.
    """

    nbytes = 0
    """Only tf.Transform's telemetry asks, in a stage of its own."""

    def __init__(self, load: Callable[[], Any]) -> None:
        self._load = load
        self._batch: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._load,)

    @property
    def _loaded(self) -> Any:
        # Not a cached_property, whose lock in Python 3.11 would let one thread read at a time.
        if self._batch is None:
            self._batch = self._load()
        return self._batch

    @property
    def num_rows(self) -> int:
        return int(self._loaded.num_rows)

    @property
    def schema(self) -> Any:
        return self._loaded.schema

    def column(self, index: int) -> Any:
        return self._loaded.column(index)
