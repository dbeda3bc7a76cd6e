"""What a dataset with folds has besides: each fold's samples, counts and statistics."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from arrayfeed import storage
from arrayfeed.dataset.format import manifest as names
from arrayfeed.dataset.format.manifest import FOLD_TAG, NO_FOLD, FoldEntry, Manifest
from arrayfeed.job.fit_report import FitReport
from arrayfeed.splits.account import method_in_words
from arrayfeed.splits.folds import Folded
from arrayfeed.splits.ledger import LedgerEntry
from arrayfeed.stages.work_folder import Written
from arrayfeed.stats.folds import fold_statistics_files
from arrayfeed.stats.statistics import Statistics
from arrayfeed.text import counted


def fold_files(
    fit: FitReport, statistics: Statistics, manifest: Manifest
) -> Iterator[tuple[str, bytes]]:
    for fold, constants in enumerate(fit.fold_constants):
        files = fold_statistics_files(statistics, manifest, fold, constants, fit.alike_in_folds)
        for name, content in files.items():
            yield f"{names.fold_folder(fold)}/{name}", content


def write_tags(
    parts: Sequence[Written], path: str, prior: bytes, folds: int
) -> tuple[Written, list[int]]:
    """Joins the tags of the shards of `train`. Also gives the size of each fold's `val`."""
    counts = np.zeros(NO_FOLD + 1, np.int64)
    with storage.create(path) as file:
        added = storage.each(storage.read_bytes, (part.path for part in parts), path)
        for content in chain([prior], added):
            counts += np.bincount(np.frombuffer(content, FOLD_TAG), minlength=len(counts))
            file.write(content)
    return Written.of(path), counts[:folds].tolist()


def describe_folds(
    folded: Folded, entry: LedgerEntry, sizes: Sequence[int], train: int
) -> dict[str, Any]:
    """The manifest's keys. `sizes` are of each fold's `val`, and `train` of the whole split."""
    groups, used = folded.groups or [None] * len(sizes), sum(sizes)
    reaches = (entry.reaches.get(name) for name in folded.assignment.names)
    entries = (
        FoldEntry(train=used - size, val=size, group=group, covers=str(reach) if reach else None)
        for size, group, reach in zip(sizes, groups, reaches, strict=True)
    )
    method = method_in_words(replace(entry, straddlers=0), folded.division.split)
    if folded.groups:
        method = f"one for each {folded.division.split.group_by}"
    if used < train:
        method += f"; no fold uses {counted(train - used, 'sample')} at their borders"
    return {"folds": tuple(entries), "fold_method": method}
