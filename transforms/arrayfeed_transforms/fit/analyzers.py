"""Runs a summary over the training split, as a tf.Transform analyzer."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import tensorflow_transform as tft
from apache_beam.transforms.window import GlobalWindows

from arrayfeed.errors import UsageError
from arrayfeed.schema import Values
from arrayfeed_transforms.lazy import Tensor
from arrayfeed_transforms.summaries import Summary


def analyze(kind: type[Summary], values: Tensor) -> Tensor:
    (result,) = tft.experimental.ptransform_analyzer(
        [values], _Summarize(kind), [values.dtype], [list(kind.result_shape)], name=kind.__name__
    )
    return result


class _Summarize(beam.PTransform):
    def __init__(self, kind: type[Summary]) -> None:
        super().__init__()
        self._kind = kind

    def expand(self, batches: Any) -> Any:
        return (
            batches
            | "Summarize" >> beam.ParDo(_SummarizeBundle(self._kind)).with_output_types(Any)
            | "Merge" >> beam.CombineGlobally(_merge).with_output_types(Any)
            | "Finish" >> beam.Map(_finish).with_output_types(Any),
        )


class _SummarizeBundle(beam.DoFn):
    """Reduces before the combiner, which a runner is free to put wholly behind a shuffle."""

    def __init__(self, kind: type[Summary]) -> None:
        self._kind = kind
        self._total: Summary | None = None

    def start_bundle(self) -> None:
        self._total = None

    def process(self, inputs: Any) -> None:
        (values,) = inputs
        if values.size:
            self._total = _merge([self._total, self._kind.of(values)])

    def finish_bundle(self) -> Iterator[Any]:
        total, self._total = self._total, None
        if total is not None:
            yield GlobalWindows.windowed_value(total)


def _merge(summaries: Iterable[Any]) -> Any:
    total = None
    for summary in summaries:
        if summary is not None:
            total = summary if total is None else total.merge(summary)
    return total


def _finish(total: Any) -> Values:
    if total is None:
        raise UsageError(
            "A fitted step found no values in the split `train`. Give that split some samples."
        )
    result: Values = total.result()
    return result
