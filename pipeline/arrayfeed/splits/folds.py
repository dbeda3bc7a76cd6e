"""Folds: a second division, of the split `train`, by the same rules as the first."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from arrayfeed import seeded
from arrayfeed.config.model import Config
from arrayfeed.config.split import MAX_FOLDS, TRAIN
from arrayfeed.errors import UsageError
from arrayfeed.samples.table import Table
from arrayfeed.samples.timeline import Timeline
from arrayfeed.splits.assignment import Assignment, as_counted, reached
from arrayfeed.splits.division import Division
from arrayfeed.splits.groups import GroupNames
from arrayfeed.splits.keys import Keys
from arrayfeed.splits.ledger import LedgerEntry
from arrayfeed.splits.quotas import quotas
from arrayfeed.text import counted


@dataclass(frozen=True)
class Folded:
    division: Division
    assignment: Assignment
    """Its splits are the folds' `val`. It drops the samples that no fold uses."""
    groups: tuple[str, ...] = ()
    """Under `folds: groups`, the one that each fold leaves out."""


def count_folds(first: Division, assignment: Assignment, prior: LedgerEntry) -> int:
    """`first` is the division into splits. Where it has groups, each fold needs one."""
    split, groups = first.split, Counter[object]()
    in_train = assignment.rule.counts[:, assignment.names.index(TRAIN)]
    for key, size in zip(assignment.rule.keys.keys, in_train.tolist(), strict=True):
        groups[key.group] += size
    filled = len(+groups)
    count = split.folds if isinstance(split.folds, int) else filled
    needs_groups = split.group_by and not first.chose_recordings
    if needs_groups and not prior.has_samples and not 2 <= count <= min(filled, MAX_FOLDS):
        chosen = f" Those stay whole, since {first.reason}." if first.choice else ""
        raise UsageError(
            f"`train` has {counted(filled, 'group')} of `group_by: {split.group_by}`, which "
            f"does not suit `folds: {split.folds}`: each of 2 to {MAX_FOLDS:,} folds needs one."
            + chosen
        )
    return count


def assign_folds(
    config: Config,
    division: Division,
    table: Table,
    keys: Keys,
    timeline: Timeline | None,
    prior: LedgerEntry,
) -> Folded:
    """`keys` are those of the training samples."""
    # With the config's seed, `stable` would find only hashes that lie in the share of `train`.
    seed, names = seeded.key(config.seed, "folds"), tuple[str, ...]()
    if config.split.folds == "groups":
        groups = {group: n for n, group in enumerate(dict.fromkeys(k.group for k in keys.keys))}
        counts = np.zeros((len(keys.keys), len(groups)), np.int64)
        counts[np.arange(len(counts)), [groups[key.group] for key in keys.keys]] = keys.counts
        names = tuple(map(GroupNames(division, table).of, groups))
    else:
        counts = quotas(division, keys, table, timeline, seed, prior, trial=False)
    assignment = as_counted(division, table, keys, timeline, counts, seed)[0]
    if not prior.has_samples and not (totals := reached(assignment)).all():
        raise UsageError(
            f"Fold {totals.argmin()} of `folds: {config.split.folds}` would have no sample in its "
            f"`val` (`train` has {int(keys.counts.sum()):,}, and the folds are {division}). Ask "
            "for fewer folds or, in a trial, a larger --sample."
        )
    return Folded(division, assignment, names)
