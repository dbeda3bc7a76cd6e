"""Summaries over the training split, as one tf.Transform analyzer for each pass.

An analyzer for each step would be simpler, but each adds a dozen transforms to the Beam job.
"""

import pickle
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, TypeVar

import apache_beam as beam
import numpy as np
import tensorflow as tf
import tensorflow_transform as tft
from apache_beam.transforms.window import GlobalWindows

from arrayfeed.errors import UsageError
from arrayfeed.schema import Values
from arrayfeed_transforms.arrays.libraries import Operand
from arrayfeed_transforms.chains import Waiting
from arrayfeed_transforms.lazy import Tensor
from arrayfeed_transforms.recipe import StepId
from arrayfeed_transforms.summaries import Summarizer, Summary

NO_VALUES = "A fitted step found no values in the split `train`. Give that split some samples."
_Key = TypeVar("_Key")


def analyze(waiting: Waiting) -> dict[StepId, Operand]:
    """Each step's result: an array, or until the pass has run a tensor that depends on the pass."""
    kinds, inputs = zip(*waiting.values(), strict=True)
    with tf.name_scope("summaries"):
        (pickled,) = tft.experimental.ptransform_analyzer(
            [tf.identity(values) for values in inputs], _Summarize(kinds), [tf.string], [[1]]
        )
        if (known := tf.get_static_value(pickled)) is None:
            results = list(_stand_ins(waiting, pickled))
        else:
            results = pickle.loads(known[0])
    return dict(zip(waiting, results, strict=True))


def _stand_ins(waiting: Waiting, pending: Tensor) -> Iterator[Tensor]:
    """They are computed in earlier passes too, if a preprocessing_fn looks one up in a table."""
    one = tf.minimum(tf.strings.length(pending)[0], 0) + 1
    of_one_group = cache(lambda dtype, *rows: tf.zeros([*rows, one], dtype))
    for kind, values in waiting.values():
        *rows, _ = kind.result_shape
        dtype = tf.float64 if rows else values.dtype  # Only labels have no rows.
        if rows and values.shape[1] != 1:
            yield tf.zeros([*rows, one * tf.shape(values)[1]], dtype)
        else:
            yield of_one_group(dtype, *rows)


def merge_summaries(parts: Iterable[dict[_Key, Any]]) -> dict[_Key, Any]:
    """None stands for a summary of no values."""
    total: dict[_Key, Any] = {}
    for key, summary in (item for part in parts for item in part.items()):
        earlier = total.get(key)
        total[key] = earlier.merge(summary) if earlier and summary else earlier or summary
    return total


class SummarizeBundle(beam.DoFn):
    """Reduces before the combiner, which a runner is free to put wholly behind a shuffle."""

    def summaries(self, element: Any) -> dict[Any, Summary]:
        raise NotImplementedError

    def start_bundle(self) -> None:
        self._total: dict[Any, Summary] = {}

    def process(self, element: Any) -> None:
        self._total = merge_summaries([self._total, self.summaries(element)])

    def finish_bundle(self) -> Iterator[Any]:
        total, self._total = self._total, {}
        yield GlobalWindows.windowed_value(total)


class _SummarizeInputs(SummarizeBundle):
    def __init__(self, kinds: tuple[Summarizer, ...]) -> None:
        self._kinds = kinds

    def summaries(self, element: Any) -> dict[int, Summary]:
        return {n: self._kinds[n].of(values) for n, values in enumerate(element) if values.size}


class _Summarize(beam.PTransform):
    def __init__(self, kinds: tuple[Summarizer, ...]) -> None:
        super().__init__()
        self._kinds = kinds

    def expand(self, batches: Any) -> Any:
        return (
            batches
            | "Summarize" >> beam.ParDo(_SummarizeInputs(self._kinds)).with_output_types(Any)
            | "Merge" >> beam.CombineGlobally(merge_summaries).with_output_types(Any)
            | "Finish" >> beam.Map(_finish, len(self._kinds)).with_output_types(Any),
        )


def _finish(totals: dict[int, Summary], count: int) -> Values:
    if len(totals) < count:
        raise UsageError(NO_VALUES)
    return np.array([pickle.dumps([totals[n].result() for n in range(count)])], object)
