"""The assignment: a small description from which any worker finds any sample's split."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from arrayfeed.config.model import Config
from arrayfeed.config.split import Split
from arrayfeed.errors import UsageError
from arrayfeed.inputs.catalog import NothingLeftError
from arrayfeed.samples.spans import is_within
from arrayfeed.samples.table import Table
from arrayfeed.schema import Values
from arrayfeed.splits.division import Division
from arrayfeed.splits.keys import DROPPED, Keys
from arrayfeed.splits.ledger import Placed
from arrayfeed.splits.overlap import straddlers
from arrayfeed.splits.quotas import quotas
from arrayfeed.splits.rules import rule_named
from arrayfeed.splits.rules.base import Rule
from arrayfeed.splits.selector import MAX_CLASSES
from arrayfeed.storage.ranges import merge_nearby

_AT_ONCE = 2**18
_MAX_ROUNDS = 100


@dataclass(frozen=True)
class Assignment:
    names: tuple[str, ...]
    rule: Rule
    straddling: Values = field(default_factory=lambda: np.empty((0, 2), np.int64))
    """Ranges of positions that are dropped since they overlap a window of an earlier split."""
    straddlers: int = 0

    @property
    def table(self) -> Table:
        return self.rule.table

    def splits_of(self, positions: Values) -> Values:
        """For each of the ascending positions, a number among `names`, or DROPPED."""
        if not len(positions):
            return positions
        codes, ranks = self.rule.keys.lookup(positions)
        kept = (codes != DROPPED) & ~is_within(self.straddling, positions)
        splits = np.full(len(positions), DROPPED)
        splits[kept] = self.rule.place_samples(positions[kept], codes[kept], ranks[kept])
        return np.where(splits < len(self.names), splits, DROPPED)

    @property
    def kept(self) -> int:
        return int(self.rule.counts.sum()) - self.straddlers

    @property
    def left_over(self) -> int:
        """The samples that `counts` has no use for."""
        return int(self.rule.keys.counts.sum() - self.rule.counts.sum())


def assign(
    config: Config,
    division: Division,
    table: Table,
    keys: Keys,
    *,
    trial: bool = False,
    earlier: Placed | None = None,
) -> Assignment:
    """The samples join the `earlier` ones, if they are appended."""
    split = division.split
    if not keys.keys:
        raise NothingLeftError(
            f"`where` keeps none of the {len(table):,} samples. Check its bounds and values "
            f"against the raw values of {', '.join(config.where)}, before any steps."
        )
    if not earlier:
        _check_classes(split, keys)
    if config.split.group_by:
        _check_given_groups(split, keys, earlier)
    counts = quotas(division, keys, table, config.seed, earlier, trial=trial)
    result, counts = as_counted(division, table, keys, counts, config.seed)
    if not earlier:
        totals = counts.sum(axis=0) if result.rule.meets_counts else reached(result)
        _check_none_empty(result, totals, split)
    return result


def as_counted(
    division: Division, table: Table, keys: Keys, counts: Values, seed: int
) -> tuple[Assignment, Values]:
    """From what is due to each split, by key. Also gives what each of them keeps."""
    split = division.split
    # Where `counts` gives all of each key to one split, there is nothing left to choose.
    decided = split.group_by or (len(split.shares) < 2 and not split.counts)
    kind = rule_named("ordered" if decided else split.method)
    result = Assignment(
        split.all_names, kind(table, keys, counts, list(split.shares.values()), seed)
    )
    return _without_straddlers(result) if division.drops_straddlers else (result, counts)


def placed(division: Division, assignment: Assignment, earlier: Placed | None) -> Placed:
    """For the ledger: these samples together with the earlier ones."""
    earlier, counts = earlier or Placed(), assignment.rule.counts
    groups = dict(earlier.groups)
    classes = {name: Counter(earlier.classes.get(name, ())) for name in assignment.names}
    for code, number in zip(*(own.tolist() for own in np.nonzero(counts)), strict=True):
        key, name = assignment.rule.keys.keys[code], assignment.names[number]
        classes[name][key.label] += int(counts[code, number])
        if division.feature:
            groups[key.group] = name
    methods = tuple(dict.fromkeys([*earlier.methods, str(division)]))
    left_over = earlier.left_over + assignment.left_over
    return Placed(division.choice, groups, classes, left_over, methods)


def _without_straddlers(planned: Assignment) -> tuple[Assignment, Values]:
    """Also gives what each split keeps, by key. Left-over samples make up for those it loses."""
    wanted = counts = planned.rule.counts
    for _ in range(_MAX_ROUNDS):
        whole = replace(planned, rule=replace(planned.rule, counts=counts))
        lost, ranges = np.zeros_like(counts), [planned.straddling]
        for positions in filter(len, straddlers(whole.table, whole.splits_of)):
            np.add.at(lost, (whole.rule.keys.lookup(positions)[0], whole.splits_of(positions)), 1)
            ranges.append(merge_nearby(positions, positions + 1, 0)[0])
        ends = np.cumsum(wanted + lost * bool(planned.left_over), axis=1)
        counts = np.diff(np.minimum(ends, whole.rule.keys.counts[:, np.newaxis]), prepend=0)
        if np.array_equal(counts, whole.rule.counts):
            break
    result = replace(whole, straddling=np.concatenate(ranges), straddlers=int(lost.sum()))
    return result, whole.rule.counts - lost


def _check_classes(split: Split, keys: Keys) -> None:
    labels, total = {key.label for key in keys.keys}, keys.counts.sum()
    parts = (part for label in labels for part in (label if isinstance(label, tuple) else [label]))
    fractional = any(isinstance(part, float) and not part.is_integer() for part in parts)
    if len(labels) > MAX_CLASSES or (fractional and len(labels) > max(2, total / 3)):
        raise UsageError(
            f"`stratify_by: {', '.join(split.label_features)}` finds {len(labels):,} different "
            f"values among {total:,} samples: these are measurements, not classes. Drop it."
        )


def _check_given_groups(split: Split, keys: Keys, earlier: Placed | None) -> None:
    carved = dict.fromkeys(split.carve.parts, split.carve.from_) if split.carve else {}
    known = earlier.groups if earlier and split.names else {}
    seen: dict[Any, str | None] = {group: carved.get(name, name) for group, name in known.items()}
    for key in keys.keys:
        if seen.setdefault(key.group, key.given) != key.given:
            raise UsageError(
                f"The given splits leak: group {key.group!r} of `group_by: {split.group_by}` is in "
                f"both {seen[key.group]} and {key.given}. Mend the data, or drop `group_by`."
            )


def reached(assignment: Assignment) -> Values:
    """Each split's samples, counted only until every split is known to have some."""
    totals = np.zeros(len(assignment.names), np.int64)
    for start in range(0, len(assignment.table), _AT_ONCE):
        stop = min(start + _AT_ONCE, len(assignment.table))
        splits = assignment.splits_of(np.arange(start, stop))
        totals += np.bincount(splits[splits != DROPPED], minlength=len(totals))
        if totals.all():
            break
    return totals


def _check_none_empty(assignment: Assignment, totals: Values, split: Split) -> None:
    for name, total in zip(assignment.names, totals.tolist(), strict=True):
        if total > 0:
            continue
        if name in (split.names or ()) and name not in split.shares:
            advice = "Its files have no samples, or `where` or `--sample` keeps none of them."
        elif split.method == "stable" and split.group_by:
            advice = (
                "`stable` places each group by a hash of its name, which for a file leaves out the "
                "input's fixed folder, and too few names differ. Use one glob, or `method: exact`."
            )
        elif split.groups:
            advice = "`groups` leaves it no group."
        elif len(assignment.straddling):
            advice = "Its windows all overlap the split before. Raise its fraction."
        else:
            advice = "Raise its fraction or, in a trial, --sample; or drop the split."
        raise UsageError(
            f"Split {name!r} would be empty (samples in all: {assignment.kept:,}). {advice}"
        )
