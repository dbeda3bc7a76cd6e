"""Folds: a second division, of the split `train`, by the same rules as the first."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from arrayfeed import seeded
from arrayfeed.config.model import Config
from arrayfeed.config.split import MAX_FOLDS, TRAIN
from arrayfeed.errors import UsageError
from arrayfeed.inputs.catalog import Catalog
from arrayfeed.splits.assignment import Assignment, as_counted, reached
from arrayfeed.splits.division import Division, divide, unit_sizes
from arrayfeed.splits.groups import GroupNames
from arrayfeed.splits.keys import Keys
from arrayfeed.splits.ledger import Placed
from arrayfeed.splits.quotas import quotas
from arrayfeed.text import counted


@dataclass(frozen=True)
class Folded:
    division: Division
    assignment: Assignment
    """Its splits are the folds' `val`. It drops the samples that no fold uses."""
    groups: tuple[str, ...] = ()
    """Under `folds: groups`, the one that each fold leaves out."""


def divide_train(
    config: Config,
    catalog: Catalog,
    first: tuple[Division, Assignment],
    overlap: bool,
    earlier: Placed | None,
) -> Division:
    """`first` is the division into splits. Where that is in stretches, so are the folds."""
    (division, assignment), split = first, config.split
    in_train, groups = assignment.rule.counts[:, assignment.names.index(TRAIN)], Counter[object]()
    for key, size in zip(assignment.rule.keys.keys, in_train.tolist(), strict=True):
        groups[key.group] += size
    sizes = np.array([size for size in groups.values() if size])
    count = split.folds if isinstance(split.folds, int) else len(sizes)
    if split.group_by and not earlier and not 2 <= count <= min(len(sizes), MAX_FOLDS):
        raise UsageError(
            f"`train` has {counted(len(sizes), 'group')} of `group_by: {split.group_by}`, which "
            f"does not suit `folds: {split.folds}`: each of 2 to {MAX_FOLDS:,} folds needs one."
        )
    if "method" in division.choice:
        earlier = Placed(division.choice)
    elif not division.choice and overlap:
        sizes = unit_sizes(config, catalog, TRAIN if split.names else None)
    folded = config.model_copy(update={"split": split.into_folds(count)})
    return divide(folded, catalog, overlap=overlap, earlier=earlier, sizes=sizes)


def assign_folds(
    config: Config, division: Division, train: Assignment, keys: Keys, earlier: Placed | None
) -> Folded:
    """`keys` are those of the training samples."""
    # With the config's seed, `stable` would find only hashes that lie in the share of `train`.
    table, seed, names = train.table, seeded.key(config.seed, "folds"), tuple[str, ...]()
    if config.split.folds == "groups":
        groups = {group: n for n, group in enumerate(dict.fromkeys(k.group for k in keys.keys))}
        counts = np.zeros((len(keys.keys), len(groups)), np.int64)
        counts[np.arange(len(counts)), [groups[key.group] for key in keys.keys]] = keys.counts
        names = tuple(map(GroupNames(division, table).of, groups))
    else:
        counts = quotas(division, keys, table, seed, earlier, trial=False)
    assignment = as_counted(division, table, keys, counts, seed)[0]
    if not earlier and not (totals := reached(assignment)).all():
        raise UsageError(
            f"Fold {totals.argmin()} of `folds: {config.split.folds}` would have no sample in its "
            f"`val` (`train` has {int(keys.counts.sum()):,}, and the folds are {division}). Ask "
            "for fewer folds or, in a trial, a larger --sample."
        )
    return Folded(division, assignment, names)
