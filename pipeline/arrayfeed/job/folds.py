"""What a dataset with folds has besides: each fold's constants, counts and statistics."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np

from arrayfeed import storage
from arrayfeed.dataset.format import manifest as names
from arrayfeed.dataset.format.manifest import FOLD_TAG, NO_FOLD, FoldEntry, Manifest
from arrayfeed.errors import UsageError
from arrayfeed.splits.account import method_in_words
from arrayfeed.splits.folds import Folded
from arrayfeed.splits.ledger import Placed
from arrayfeed.stages.graph import FittedGraph
from arrayfeed.stages.work_folder import Written
from arrayfeed.stats.document import Fitted
from arrayfeed.stats.folds import fold_statistics_files
from arrayfeed.stats.statistics import Statistics
from arrayfeed.text import counted, some_of
from arrayfeed_transforms.apply import Graph


@dataclass(frozen=True)
class FoldFits:
    fitted: Sequence[Fitted]
    """By fold."""
    alike: tuple[str, ...]
    """The transformed features whose steps have the same constants in every fold."""

    @classmethod
    def of(cls, graph: FittedGraph, folds: int) -> Self:
        whole, fitted = graph.load(), []
        for fold in range(folds):
            own = graph.of_fold(fold).load()
            _check_same_classes(whole, own, fold)
            fitted.append(own.fitted)
        alike = [
            name
            for name, output in whole.outputs.items()
            if fitted
            and output.feature is not None
            and all(
                _are_equal(whole.fitted.get(source, []), own.get(source, []))
                for own in fitted
                for source in whole.sources([name])
            )
        ]
        return cls(fitted, tuple(alike))

    def files(self, statistics: Statistics, manifest: Manifest) -> Iterator[tuple[str, bytes]]:
        for fold, fitted in enumerate(self.fitted):
            files = fold_statistics_files(statistics, manifest, fold, fitted, self.alike)
            yield from ((f"{names.fold_folder(fold)}/{n}", own) for n, own in files.items())


def _are_equal(first: list[dict[str, Any]], second: list[dict[str, Any]]) -> bool:
    pairs = zip(first, second, strict=True)
    return all(np.array_equal(one[key], other[key]) for one, other in pairs for key in one)


def _check_same_classes(whole: Graph, own: Graph, fold: int) -> None:
    """A label that a fold's `train` lacks is in its `val`, and would fail in the middle of that."""
    for name, steps in whole.fitted.items():
        for ours, theirs in zip(steps, own.fitted[name], strict=True):
            if ours["step"] == "vocabulary" and len(ours["values"]) > len(theirs["values"]):
                missing = list(map(repr, np.setdiff1d(ours["values"], theirs["values"]).tolist()))
                raise UsageError(
                    f"The `train` of fold {fold} lacks the labels {some_of(missing, 5)} "
                    f"of feature {name!r}, which its `val` has. List every label with "
                    "`vocabulary: [...]`, or spread them over the folds with `stratify_by`."
                )
    for name, kind in whole.types.items():
        if own.types.get(name) != kind:
            raise UsageError(
                f"Feature {name!r} is {kind}, but {own.types.get(name)} in fold {fold}. "
                "Give its size outright, as in `one_hot: 10`."
            )


def write_tags(
    parts: Sequence[Written], path: str, earlier: bytes, folds: int
) -> tuple[Written, list[int]]:
    """Joins the tags of the shards of `train`. Also gives the size of each fold's `val`."""
    counts = np.zeros(NO_FOLD + 1, np.int64)
    with storage.create(path) as file:
        added = storage.each(storage.read_bytes, (part.path for part in parts), path)
        for content in chain([earlier], added):
            counts += np.bincount(np.frombuffer(content, FOLD_TAG), minlength=len(counts))
            file.write(content)
    return Written.of(path), counts[:folds].tolist()


def describe_folds(
    folded: Folded, placed: Placed, sizes: Sequence[int], train: int
) -> dict[str, Any]:
    """The manifest's keys. `sizes` are of each fold's `val`, and `train` of the whole split."""
    groups, used = folded.groups or [None] * len(sizes), sum(sizes)
    reaches = (placed.reaches.get(name) for name in folded.assignment.names)
    entries = (
        FoldEntry(train=used - size, val=size, group=group, covers=str(reach) if reach else None)
        for size, group, reach in zip(sizes, groups, reaches, strict=True)
    )
    unused = f"; no fold uses {counted(train - used, 'sample')} at their borders" * (used < train)
    method = method_in_words(replace(placed, straddlers=0), folded.division.split)
    if folded.groups:
        method = f"one for each {folded.division.split.group_by}"
    return {"folds": tuple(entries), "fold_method": method + unused}
