"""Analyzes every fold of a cross-validation in one pass over the training samples.

Summaries merge, so each fold's `val` is summarized once, and a fold's `train` is all the others.
That serves every step whose input is the same in all folds, which is one that follows no fit.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any, NoReturn

import apache_beam as beam
import numpy as np
import tensorflow as tf
from apache_beam.transforms.window import GlobalWindows

from arrayfeed.errors import UsageError
from arrayfeed.schema import Batch
from arrayfeed_transforms.chains import Chains
from arrayfeed_transforms.fit.preprocess import Analyzed
from arrayfeed_transforms.lazy import Tensor
from arrayfeed_transforms.recipe import Recipe, StepId
from arrayfeed_transforms.summaries import Summary
from arrayfeed_transforms.tensor_batch import encode_samples, make_batch

ReadFolds = Callable[[int], Iterable[tuple[int, Batch]]]
"""For a batch's number: each fold that has some of its samples in `val`, and those samples."""

_Summaries = dict[tuple[StepId, int], Any]
"""By step and fold."""


class AnalyzeFolds(beam.PTransform):
    """From batch numbers to one element: a pickled list with what is `Analyzed` for each fold."""

    def __init__(self, recipe: Recipe, read: ReadFolds, folds: int) -> None:
        super().__init__()
        self._recipe, self._read, self._folds = recipe, read, folds

    def expand(self, numbers: Any) -> Any:
        summarize = beam.ParDo(_SummarizeFolds(self._recipe, self._read))
        return (
            numbers
            | "Summarize" >> summarize.with_output_types(Any)
            | "Merge" >> beam.CombineGlobally(_merge).with_output_types(Any)
            | "LeaveOneOut" >> beam.Map(_leave_one_out, self._folds)
        )


class _SummarizeFolds(beam.DoFn):
    def __init__(self, recipe: Recipe, read: ReadFolds) -> None:
        self._recipe, self._read = recipe, read
        self._total: _Summaries = {}

    def start_bundle(self) -> None:
        self._total = {}

    def process(self, number: int) -> None:
        for fold, batch in self._read(number):
            found = {(place, fold): own for place, own in _summaries(self._recipe, batch)}
            self._total = _merge([self._total, found])

    def finish_bundle(self) -> Iterator[Any]:
        total, self._total = self._total, {}
        yield GlobalWindows.windowed_value(total)


class _Asked(Exception):
    """Stops a step's `fit` where it asks for a summary, with what it asked for."""


def _ask(kind: type[Summary], values: Tensor) -> NoReturn:
    raise _Asked(kind, values)


def _summaries(recipe: Recipe, batch: Batch) -> Iterator[tuple[StepId, Summary]]:
    raw = {}
    for name, samples in batch.items():
        kind = recipe.features[name].raw
        values, sizes = encode_samples(samples, kind)
        tensor = tf.convert_to_tensor(values, tf.string if kind.is_text else None)
        raw[name] = make_batch(tensor, None if sizes is None else tf.constant(sizes), kind)
    chains = Chains(recipe, raw, {})
    for place in (place for place in recipe.fit_places if not recipe.follows_a_fit(place)):
        try:
            recipe.link(place).step.fit(chains.input(place), _ask)
        except _Asked as asked:
            summary, values = asked.args
            if (values := np.asarray(values)).size:
                yield place, summary.of(values)


def _merge(parts: Iterable[_Summaries]) -> _Summaries:
    total: _Summaries = {}
    for key, summary in (item for part in parts for item in part.items()):
        total[key] = total[key].merge(summary) if key in total else summary
    return total


def _leave_one_out(summaries: _Summaries, folds: int) -> bytes:
    analyzed: list[Analyzed] = []
    places = {place for place, _ in summaries}
    for fold in range(folds):
        results = {}
        for place in places:
            keys = [(place, other) for other in range(folds) if other != fold]
            if not (parts := [summaries[key] for key in keys if key in summaries]):
                raise UsageError(
                    f"Feature {place[0]!r} has no values in the `train` of fold {fold}, so its "
                    "steps cannot be fitted. Use fewer folds."
                )
            results[place] = reduce(lambda a, b: a.merge(b), parts).result()
        analyzed.append(results)
    return pickle.dumps(analyzed)
