"""The assignment: a small description from which any worker finds any sample's split."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from arrayfeed import seeded
from arrayfeed.config.model import Config
from arrayfeed.config.split import BY_FILE, Split
from arrayfeed.errors import UsageError
from arrayfeed.inputs.catalog import Catalog
from arrayfeed.samples.spans import numbers_in
from arrayfeed.samples.table import Table
from arrayfeed.schema import Values
from arrayfeed.splits.groups import assign_groups
from arrayfeed.splits.keys import DROPPED, Keys
from arrayfeed.splits.rules import rule_named
from arrayfeed.splits.rules.base import Rule
from arrayfeed.splits.selector import MAX_CLASSES
from arrayfeed.splits.shares import apportion_classes, balance

_AT_ONCE = 2**18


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
        kept = codes != DROPPED
        for start, stop in self.straddling.tolist():
            kept &= (positions < start) | (positions >= stop)
        splits = np.full(len(positions), DROPPED)
        splits[kept] = self.rule.place_samples(positions[kept], codes[kept], ranks[kept])
        return splits

    @property
    def kept(self) -> int:
        return int(self.rule.keys.counts.sum()) - self.straddlers


def settle_split(config: Config, catalog: Catalog) -> Split:
    """The config's split, with a choice that cannot leak where overlapping windows need one."""
    split = config.split
    if not config.windows_overlap or len(split.shares) < 2 or split.group_by:
        return split
    if split.method == "ordered":
        return split
    divided = split.carve.from_ if split.carve else None
    found = zip(catalog.file_sets, catalog.infos, strict=True)
    sizes = np.array([own[0].count for file_set, own in found if own and file_set.split == divided])
    if _whole_files_suffice(sizes, list(split.shares.values())):
        return split.model_copy(update={"group_by": BY_FILE})
    if split.stratify_by:
        raise UsageError(
            f"This split would leak: the windows overlap, so `stratify_by` can only choose among "
            f"whole files, and these {len(sizes)} cannot come near the fractions. Drop "
            "`stratify_by`, or ask for `group_by: file` all the same."
        )
    return split.model_copy(update={"method": "ordered"})


def _whole_files_suffice(sizes: Values, shares: list[float]) -> bool:
    """Whether the least share is a file or more, and each split is within half of its share."""
    if len(sizes) < max(len(shares), round(1 / min(shares))):
        return False
    reached = np.bincount(balance(sizes[:, np.newaxis], shares), sizes) / sizes.sum()
    return bool(np.all(abs(reached / shares - 1) <= 0.5))


def assign(config: Config, split: Split, catalog: Catalog, table: Table, keys: Keys) -> Assignment:
    if not keys.keys:
        raise UsageError(
            f"`where` keeps none of the {len(table):,} samples. Check its bounds and values "
            f"against the raw values of {', '.join(config.where)}, before any steps."
        )
    _check_classes(split, keys)
    by_group = bool(split.group_feature or split.group_by == BY_FILE)
    if config.split.group_by:
        _check_given_groups(split, keys)
    counts = _counts(split, keys, config.seed, table, by_group)
    # Where `counts` gives all of each key to one split, there is nothing left to choose.
    kind = rule_named("ordered" if by_group or len(split.shares) < 2 else split.method)
    rule = kind(table, keys, counts, list(split.shares.values()), config.seed)
    result = Assignment(split.all_names, rule)
    totals = counts.sum(axis=0) if rule.meets_counts else _reached(result)
    if config.windows_overlap and not by_group:
        straddling = _straddling(result, catalog)
        lost = result.splits_of(np.unique(numbers_in(straddling)))
        lost = lost[lost != DROPPED]
        totals = totals - np.bincount(lost, minlength=len(totals))
        result = replace(result, straddling=straddling, straddlers=len(lost))
    _check_none_empty(result, totals, split)
    return result


def _counts(split: Split, keys: Keys, seed: int, table: Table, by_group: bool) -> Values:
    names = split.all_names
    counts = np.zeros((len(keys.keys), len(names)), np.int64)
    divided = []
    for code, key in enumerate(keys.keys):
        if key.given is None or (split.carve and key.given == split.carve.from_):
            divided.append(code)
        else:
            counts[code, names.index(key.given)] = keys.counts[code]
    if divided and by_group:
        file_names = {own.files[0].path: own.files[0].name for own in table.file_sets}

        def name_of(group: Any) -> str:
            return file_names[group] if split.group_by == BY_FILE else f"{group}".removesuffix(".0")

        sizes = {keys.keys[code]: int(keys.counts[code]) for code in divided}
        dtype = table.raw[split.group_feature].numpy_dtype if split.group_feature else "object"
        chosen = assign_groups(split, sizes, seed, name_of, dtype)
        for code in divided:
            counts[code, names.index(chosen[keys.keys[code].group])] = keys.counts[code]
    elif divided:
        # The order decides which classes get a leftover sample, so it must not be the input's.
        divided.sort(key=lambda code: seeded.key(seed, "class", keys.keys[code].label))
        parts = apportion_classes(keys.counts[divided], list(split.shares.values()))
        counts[np.ix_(divided, [names.index(name) for name in split.shares])] = parts
    return counts


def _check_classes(split: Split, keys: Keys) -> None:
    labels = {key.label for key in keys.keys}
    fractional = any(isinstance(label, float) and not label.is_integer() for label in labels)
    if len(labels) > MAX_CLASSES or (fractional and len(labels) > max(2, keys.counts.sum() / 3)):
        raise UsageError(
            f"`stratify_by: {split.stratify_by}` finds {len(labels):,} different values among "
            f"{keys.counts.sum():,} samples: these are measurements, not classes. Drop it."
        )


def _check_given_groups(split: Split, keys: Keys) -> None:
    seen: dict[Any, str | None] = {}
    for key in keys.keys:
        if seen.setdefault(key.group, key.given) != key.given:
            raise UsageError(
                f"The given splits leak: group {key.group!r} of `group_by: {split.group_by}` is in "
                f"both {seen[key.group]} and {key.given}. Mend the data, or drop `group_by`."
            )


def _reached(assignment: Assignment) -> Values:
    """Each split's samples, counted only until every split is known to have some."""
    totals = np.zeros(len(assignment.names), np.int64)
    for start in range(0, len(assignment.table), _AT_ONCE):
        stop = min(start + _AT_ONCE, len(assignment.table))
        splits = assignment.splits_of(np.arange(start, stop))
        totals += np.bincount(splits[splits != DROPPED], minlength=len(totals))
        if totals.all():
            break
    return totals


def _straddling(assignment: Assignment, catalog: Catalog) -> Values:
    """The windows that come after a split's last window, and share places with it."""
    table, ranges = assignment.table, []
    column = catalog.columns[0]
    assert column.window
    for code, ends in enumerate(np.cumsum(assignment.rule.counts, axis=1).tolist()):
        for end in sorted(set(ends) - {0, ends[-1]}):
            last = assignment.rule.keys.position_of(code, end - 1)
            nearby = np.arange(last, min(last + 1 + column.window.reach, len(table)))
            file_sets, places = table.locate(nearby)
            lengths = catalog.infos[file_sets[0]][0].lengths
            assert lengths is not None
            recordings = np.searchsorted(np.cumsum(column.samples_in(lengths)), places, "right")
            near = places - places[0] <= column.window.reach
            overlapping = (file_sets == file_sets[0]) & (recordings == recordings[0]) & near
            ranges.append((last + 1, last + int(overlapping.sum())))
    return np.array(ranges, np.int64).reshape(-1, 2)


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


def describe(config: Config, split: Split) -> str:
    """The method in words, for the manifest and the summary."""
    if len(split.all_names) == 1:
        return "one split"
    method = split.method or ("given" if split.names else "exact")
    words: list[str] = ["given" if split.names else "named groups" if split.groups else method]
    if split.carve:
        words.append(f"{' and '.join(split.carve.parts)} carved from {split.carve.from_}")
    if split.group_by:
        words.append(f"by {split.group_by}")
    if split.stratify_by:
        words.append(f"stratified by {split.stratify_by}")
    if config.windows_overlap and method == "ordered" and not split.group_by:
        words.append("in input order, with windows that straddle two splits dropped")
    automatic = " (chosen because the windows overlap)" if split != config.split else ""
    return ", ".join(words) + automatic
