"""Analyzes several training subsets at once, in passes that run before tf.Transform's job.

The subsets are the `train` of each fold, and all of `train` if a step needs a number of passes that
only the data can tell, or is fitted on the places of windows. In the first pass, a step's input is
the same in all folds. Summaries merge, so each fold's `val` is summarized once, and a fold's
`train` is all the others. A step that follows a fit has another input in each fold, so a later pass
summarizes each fold's `train` by itself.
"""

import pickle
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any

import apache_beam as beam
import numpy as np

from arrayfeed.errors import UsageError
from arrayfeed.schema import Batch
from arrayfeed_transforms.chains import Analyzed, Chains
from arrayfeed_transforms.fit.analyzers import NO_VALUES, SummarizeBundle, merge_summaries
from arrayfeed_transforms.recipe import Recipe, StepId
from arrayfeed_transforms.stacks import Stacks

Subset = int | None
"""A fold's number, or None for all of `train`."""
ReadSubsets = Callable[[int, bool], Iterable[tuple[Subset, Batch]]]
"""For a task's number, batches with their subsets. Given False, a fold has those of `val`."""
Known = Callable[[], Mapping[Subset, Analyzed]]

_Summaries = dict[tuple[StepId, Subset], Any]


class AnalyzeSubsets(beam.PTransform):
    """One pass, from task numbers to one element: `known` with the next fits added, pickled.

    `by_val` summarizes each fold's `val`, and merges those.
    """

    def __init__(self, recipe: Recipe, read: ReadSubsets, known: Known, *, by_val: bool) -> None:
        super().__init__()
        self._recipe, self._read, self._known, self._by_val = recipe, read, known, by_val

    def expand(self, numbers: Any) -> Any:
        summarize = beam.ParDo(
            _SummarizeSubsets(self._recipe, self._read, self._known, self._by_val)
        )
        return (
            numbers
            | "Summarize" >> summarize.with_output_types(Any)
            | "Merge" >> beam.CombineGlobally(merge_summaries).with_output_types(Any)
            | "Finish" >> beam.Map(_finish, self._known, self._by_val)
        )


class _SummarizeSubsets(SummarizeBundle):
    def __init__(self, recipe: Recipe, read: ReadSubsets, known: Known, by_val: bool) -> None:
        self._recipe, self._read, self._load, self._by_val = recipe, read, known, by_val
        self._known: Mapping[Subset, Analyzed] = {}

    def setup(self) -> None:
        self._known = self._load()

    def summaries(self, element: int) -> _Summaries:
        found: _Summaries = {}
        for subset, batch in self._read(element, not self._by_val):
            raw = {name: Stacks.of(samples) for name, samples in batch.items()}
            with np.errstate(all="ignore"):
                waiting = Chains(self._recipe, raw, known=self._known[subset]).waiting()
            added = {
                (step_id, subset): summarizer.of(values) if values.size else None
                for step_id, (summarizer, values) in waiting.items()
            }
            found = merge_summaries([found, added])
        return found


def _finish(summaries: _Summaries, load: Known, by_val: bool) -> bytes:
    known = load()
    analyzed = {subset: dict(of_subset) for subset, of_subset in known.items()}
    for subset, results in analyzed.items():
        sources = [subset]
        if subset is not None and by_val:
            sources = [other for other in known if other not in (subset, None)]
        step_ids = {step_id for step_id, source in summaries if source in sources}
        for step_id in step_ids:
            if not (parts := list(filter(None, (summaries.get((step_id, s)) for s in sources)))):
                raise _no_values(step_id[0], subset)
            results[step_id] = reduce(lambda a, b: a.merge(b), parts).result()
    if not summaries:
        raise UsageError(NO_VALUES)
    return pickle.dumps(analyzed)


def _no_values(feature: str, subset: Subset) -> UsageError:
    if subset is None:
        return UsageError(NO_VALUES)
    return UsageError(
        f"Feature {feature!r} has no values in the `train` of fold {subset}, so its steps cannot "
        "be fitted. Use fewer folds."
    )
