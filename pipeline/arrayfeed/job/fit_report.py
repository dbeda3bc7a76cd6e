"""What the driver must know about the fitted graph. Only a worker has TensorFlow to find out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from arrayfeed.errors import UsageError
from arrayfeed.schema import FeatureType
from arrayfeed.stages.graph import FittedGraph
from arrayfeed.stats.document import Fitted
from arrayfeed.text import some_of
from arrayfeed_transforms.apply import Graph


@dataclass(frozen=True, kw_only=True)
class FitReport:
    types: dict[str, FeatureType]
    """Of the transformed features."""
    constants: Fitted
    warnings: Sequence[str]
    fold_constants: Sequence[Fitted]
    alike_in_folds: tuple[str, ...]
    """The transformed features whose steps have the same constants in every fold."""

    @classmethod
    def of(cls, fitted: FittedGraph, folds: int) -> Self:
        """Raises UsageError if the graph, or that of a fold, cannot serve this run."""
        graph, by_fold = fitted.load(), []
        graph.check_complete()
        for fold in range(folds):
            of_fold = fitted.of_fold(fold).load()
            _check_same_classes(graph, of_fold, fold)
            by_fold.append(of_fold.fitted)
        alike = [
            name
            for name, output in graph.outputs.items()
            if by_fold
            and output.feature is not None
            and all(
                _are_equal(graph.fitted.get(source, []), constants.get(source, []))
                for constants in by_fold
                for source in graph.sources([name])
            )
        ]
        return cls(
            types=dict(graph.types),
            constants=graph.fitted,
            warnings=graph.warnings,
            fold_constants=by_fold,
            alike_in_folds=tuple(alike),
        )


def _are_equal(first: list[dict[str, Any]], second: list[dict[str, Any]]) -> bool:
    pairs = zip(first, second, strict=True)
    return all(np.array_equal(one[key], other[key]) for one, other in pairs for key in one)


def _check_same_classes(whole: Graph, of_fold: Graph, fold: int) -> None:
    """A label that a fold's `train` lacks is in its `val`, where it would fail during training."""
    for name, steps in whole.fitted.items():
        for ours, theirs in zip(steps, of_fold.fitted[name], strict=True):
            if ours["step"] == "vocabulary" and len(ours["values"]) > len(theirs["values"]):
                missing = list(map(repr, np.setdiff1d(ours["values"], theirs["values"]).tolist()))
                raise UsageError(
                    f"The `train` of fold {fold} lacks the labels {some_of(missing, 5)} "
                    f"of feature {name!r}, which its `val` has. List every label with "
                    "`vocabulary: [...]`, or spread them over the folds with `stratify_by`."
                )
    for name, kind in whole.types.items():
        if of_fold.types.get(name) != kind:
            raise UsageError(
                f"Feature {name!r} is {kind}, but {of_fold.types.get(name)} in fold {fold}. "
                "Give its size outright, as in `one_hot: 10`."
            )
