"""The assignment: a small description from which any worker finds any sample's split."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from arrayfeed.config.model import Config
from arrayfeed.config.split import END, Split
from arrayfeed.errors import UsageError
from arrayfeed.inputs.catalog import NothingLeftError
from arrayfeed.samples.spans import is_within
from arrayfeed.samples.table import Table
from arrayfeed.samples.timeline import Timeline
from arrayfeed.schema import Values
from arrayfeed.splits.division import Division
from arrayfeed.splits.keys import DROPPED, UNMASKED, Keys
from arrayfeed.splits.ledger import LedgerEntry
from arrayfeed.splits.quotas import quotas
from arrayfeed.splits.ruler import Ruler
from arrayfeed.splits.rules import rule_named
from arrayfeed.splits.rules.base import Rule
from arrayfeed.splits.rules.borders import Borders
from arrayfeed.splits.selector import MAX_CLASSES
from arrayfeed.storage.ranges import merge_nearby

_MAX_ROUNDS = 100


@dataclass(frozen=True)
class Assignment:
    names: tuple[str, ...]
    rule: Rule
    straddling: Values = field(default_factory=lambda: np.empty((0, 2), np.int64))
    """Ranges of positions that are dropped since they overlap a window of an earlier split."""
    straddlers: int = 0
    timeline: Timeline | None = None
    """Set if the splits follow time."""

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
        if kept.any():
            splits[kept] = self.rule.place_samples(positions[kept], codes[kept], ranks[kept])
        return np.where(splits < len(self.names), splits, DROPPED)

    @property
    def kept(self) -> int:
        return int(self.rule.counts.sum()) - self.straddlers

    @property
    def left_over(self) -> int:
        """The samples that `counts` or `until` has no use for."""
        return int(self.rule.keys.counts.sum() - self.rule.counts.sum())


def assign(
    config: Config,
    division: Division,
    table: Table,
    keys: Keys,
    timeline: Timeline | None,
    *,
    trial: bool = False,
    prior: LedgerEntry,
) -> Assignment:
    """The samples join the `prior` ones, if there are any."""
    split = division.split
    check_some_kept(config, table, keys)
    if not prior.has_samples:
        _check_classes(split, keys)
    if config.split.group_by:
        _check_given_groups(split, keys, prior)
    counts = quotas(division, keys, table, timeline, config.seed, prior, trial=trial)
    result, counts = as_counted(division, table, keys, timeline, counts, config.seed)
    if not prior.has_samples:
        totals = counts.sum(axis=0) if result.rule.meets_counts else reached(result)
        _check_none_empty(result, totals, split)
    return result


def check_some_kept(config: Config, table: Table, keys: Keys) -> None:
    if not keys.keys:
        raise NothingLeftError(
            f"`where` keeps none of the {len(table):,} samples. Check its bounds and values "
            f"against the raw values of {', '.join(config.where)}, before any steps."
        )


def as_counted(
    division: Division,
    table: Table,
    keys: Keys,
    timeline: Timeline | None,
    counts: Values,
    seed: int,
) -> tuple[Assignment, Values]:
    """From what is due to each split, by key. Also gives what each of them keeps."""
    split, window = division.split, table.recordings.window
    fields = table, keys, counts, list(split.shares.values()), seed
    # Where `counts` gives all of each key to one split, there is nothing left to choose.
    decided = split.group_by or (len(split.shares) < 2 and not (split.counts or split.until))
    needs_ruler = timeline or split.until or split.context or (window and window.at)
    rule: Rule
    if division.is_ordered and needs_ruler and not decided:
        ruler = Ruler(timeline, restarts=bool(split.until))
        rule = Borders(*fields, ruler, split.context or 0)
        rule = rule.at(_stated_borders(split, timeline)) if split.until else rule.for_counts(counts)
    else:
        rule = rule_named("ordered" if decided else split.method)(*fields)
    result = Assignment(split.all_names, rule, timeline=timeline)
    may_straddle = window and not decided and (division.overlap or isinstance(rule, Borders))
    if may_straddle and not split.allow_overlap:
        return _without_straddlers(result, counts if split.counts else None)
    return result, rule.counts


def _stated_borders(split: Split, timeline: Timeline | None) -> Values:
    stated = list((split.until or {}).values())
    borders = np.array(
        [
            np.inf if border == END else timeline.parse(str(border)) if timeline else border
            for border in stated
        ]
    )
    if (np.diff(borders) <= 0).any():
        raise UsageError(f"The times of `split.until` must rise, and are {stated}.")
    return borders


def _without_straddlers(planned: Assignment, wanted: "Values | None") -> tuple[Assignment, Values]:
    """Also gives what each split keeps, by key. Left-over samples make up the `wanted` counts."""
    whole, due = planned, planned.rule.counts if wanted is None else wanted
    for _ in range(_MAX_ROUNDS):
        rule = whole.rule
        lost, ranges = np.zeros_like(rule.counts), [planned.straddling]
        for positions in filter(len, rule.straddlers(whole.splits_of)):
            np.add.at(lost, (rule.keys.lookup(positions)[0], whole.splits_of(positions)), 1)
            ranges.append(merge_nearby(positions, positions + 1, 0)[0])
        if wanted is None or not planned.left_over:
            break
        ends = np.minimum(np.cumsum(wanted + lost, axis=1), rule.keys.counts[:, np.newaxis])
        raised = np.diff(ends, prepend=0)
        if np.array_equal(raised, due):
            break
        whole, due = replace(planned, rule=rule.for_counts(raised)), raised
    straddling = np.concatenate(ranges)
    result = replace(planned, rule=rule, straddling=straddling, straddlers=int(lost.sum()))
    return result, rule.counts - lost


def _check_classes(split: Split, keys: Keys) -> None:
    labels, total = {key.label for key in keys.keys}, keys.counts.sum()
    parts = (part for label in labels for part in (label if isinstance(label, tuple) else [label]))
    fractional = any(isinstance(part, float) and not part.is_integer() for part in parts)
    if len(labels) > MAX_CLASSES or (fractional and len(labels) > max(2, total / 3)):
        raise UsageError(
            f"`stratify_by: {', '.join(split.label_features)}` finds {len(labels):,} different "
            f"values among {total:,} samples: these are measurements, not classes. Drop it."
        )


def _check_given_groups(split: Split, keys: Keys, prior: LedgerEntry) -> None:
    carved = dict.fromkeys(split.carve.parts, split.carve.from_) if split.carve else {}
    known = prior.groups if split.given else {}
    seen: dict[Any, str | None] = {group: carved.get(name, name) for group, name in known.items()}
    for key in keys.keys:
        if key.given != UNMASKED and seen.setdefault(key.group, key.given) != key.given:
            raise UsageError(
                f"The given splits leak: group {key.group!r} of `group_by: {split.group_by}` is in "
                f"both {seen[key.group]} and {key.given}. Mend the data, or drop `group_by`."
            )


def reached(assignment: Assignment) -> Values:
    """Each split's samples, counted only until every split is known to have some."""
    totals = np.zeros(len(assignment.names), np.int64)
    for positions in assignment.table.stretches():
        splits = assignment.splits_of(positions)
        totals += np.bincount(splits[splits != DROPPED], minlength=len(totals))
        if totals.all():
            break
    return totals


def _check_none_empty(assignment: Assignment, totals: Values, split: Split) -> None:
    for name, total in zip(assignment.names, totals.tolist(), strict=True):
        if total > 0:
            continue
        if name in (split.masks or ()) and name not in split.shares:
            advice = "Its mask is true for no sample that `where` and `--sample` keep."
        elif name in split.given and name not in split.shares:
            advice = "Its files have no samples, or `where` or `--sample` keeps none of them."
        elif split.method == "stable" and split.group_by:
            advice = (
                "`stable` places each group by a hash of its name, which for a file leaves out the "
                "input's fixed folder, and too few names differ. Use one glob, or `method: exact`."
            )
        elif split.groups:
            advice = "`groups` leaves it no group."
        elif split.until:
            advice = (
                "No whole sample lies between its borders. In `until`, a whole number is a place "
                "of each recording, which a gap in time ends. A time is a date, or a number in "
                'quotes like "2020".'
            )
        elif len(assignment.straddling):
            advice = "Its windows all overlap the split before. Raise its fraction."
        elif isinstance(assignment.rule, Borders):
            advice = "Samples that end together stay together. Raise its fraction, or drop it."
        else:
            advice = "Raise its fraction or, in a trial, --sample; or drop the split."
        raise UsageError(
            f"Split {name!r} would be empty (samples in all: {assignment.kept:,}). {advice}"
        )
