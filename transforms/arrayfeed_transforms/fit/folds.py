"""Analyzes every fold of a cross-validation at once, in one pass for each fit of a chain.

In the first pass, a step's input is the same in all folds. Summaries merge, so each fold's `val` is
summarized once, and a fold's `train` is all the others. A step that follows a fit has another input
in each fold, so a later pass summarizes each fold's `train` by itself.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import Any

import apache_beam as beam
import numpy as np
import tensorflow as tf

from arrayfeed.errors import UsageError
from arrayfeed.schema import Batch
from arrayfeed_transforms.chains import Analyzed, Chains
from arrayfeed_transforms.fit.analyzers import SummarizeBundle, merge_summaries
from arrayfeed_transforms.recipe import Recipe, StepId
from arrayfeed_transforms.summaries import Summary
from arrayfeed_transforms.tensor_batch import encode_samples, make_batch

ReadFolds = Callable[[int, bool], Iterable[tuple[int, Batch]]]
"""For a batch's number: each fold, with the samples in its `val` or, given True, in its `train`."""

_Summaries = dict[tuple[StepId, int], Any]
"""By step and fold."""


class AnalyzeFolds(beam.PTransform):
    """One pass, from batch numbers to one element: `known` with the next fits added, pickled.

    `known` gives what is `Analyzed` for each fold so far.
    """

    def __init__(
        self, recipe: Recipe, read: ReadFolds, known: Callable[[], Sequence[Analyzed]]
    ) -> None:
        super().__init__()
        self._recipe, self._read, self._known = recipe, read, known

    def expand(self, numbers: Any) -> Any:
        summarize = beam.ParDo(_SummarizeFolds(self._recipe, self._read, self._known))
        return (
            numbers
            | "Summarize" >> summarize.with_output_types(Any)
            | "Merge" >> beam.CombineGlobally(merge_summaries).with_output_types(Any)
            | "Finish" >> beam.Map(_finish, self._known)
        )


class _SummarizeFolds(SummarizeBundle):
    def __init__(
        self, recipe: Recipe, read: ReadFolds, known: Callable[[], Sequence[Analyzed]]
    ) -> None:
        self._recipe, self._read, self._load = recipe, read, known
        self._known: Sequence[Analyzed] = ()

    def setup(self) -> None:
        self._known = self._load()

    def summaries(self, element: int) -> _Summaries:
        return {
            (step_id, fold): summary
            for fold, batch in self._read(element, any(self._known))
            for step_id, summary in _summaries(self._recipe, batch, self._known[fold])
        }


def _summaries(recipe: Recipe, batch: Batch, known: Analyzed) -> Iterator[tuple[StepId, Summary]]:
    raw = {}
    for name, samples in batch.items():
        kind = recipe.features[name].raw
        values, sizes = encode_samples(samples, kind)
        tensor = tf.convert_to_tensor(values, tf.string if kind.is_text else None)
        raw[name] = make_batch(tensor, None if sizes is None else tf.constant(sizes), kind)
    for step_id, (summary, tensor) in Chains(recipe, raw, known=known).waiting().items():
        if (values := np.asarray(tensor)).size:
            yield step_id, summary.of(values)


def _finish(summaries: _Summaries, load: Callable[[], Sequence[Analyzed]]) -> bytes:
    known, step_ids = load(), {step_id for step_id, _ in summaries}
    analyzed = [dict(of_fold) for of_fold in known]
    for fold, results in enumerate(analyzed):
        sources = [fold] if any(known) else [n for n in range(len(known)) if n != fold]
        for step_id in step_ids:
            if not (parts := [summaries[step_id, n] for n in sources if (step_id, n) in summaries]):
                raise UsageError(
                    f"Feature {step_id[0]!r} has no values in the `train` of fold {fold}, so its "
                    "steps cannot be fitted. Use fewer folds."
                )
            results[step_id] = reduce(lambda a, b: a.merge(b), parts).result()
    return pickle.dumps(analyzed)
