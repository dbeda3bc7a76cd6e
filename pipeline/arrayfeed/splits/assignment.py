"""The assignment: a small description from which any worker finds any sample's split."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from arrayfeed import seeded
from arrayfeed.config.model import Config
from arrayfeed.config.split import BY_FILE, Split
from arrayfeed.errors import UsageError
from arrayfeed.inputs.survey import Survey
from arrayfeed.samples.table import Table, positions_in
from arrayfeed.schema import Values
from arrayfeed.splits.groups import assign_groups
from arrayfeed.splits.keys import DROPPED, Keys
from arrayfeed.splits.selector import MAX_CLASSES
from arrayfeed.splits.shares import apportion_classes, balance

_AT_ONCE = 2**18


@dataclass(frozen=True)
class Assignment:
    """Each key's samples are put in an order, and the splits take consecutive runs of that."""

    names: tuple[str, ...]
    table: Table
    keys: Keys
    counts: Values
    """Samples by key and split. Under `hashed` only an estimate."""
    order: Literal["input", "random", "hashed"]
    seeds: Values
    """By key for `random`, and by unit for `hashed`."""
    shares: Sequence[float]
    straddling: Values = field(default_factory=lambda: np.empty((0, 2), np.int64))
    """Runs of positions that are dropped since they overlap a window of an earlier split."""
    straddlers: int = 0

    def splits_of(self, positions: Values) -> Values:
        """For each of the ascending positions, a number among `names`, or DROPPED."""
        if not len(positions):
            return positions
        codes, ranks = self.keys.lookup(positions)
        kept = codes != DROPPED
        for start, stop in self.straddling.tolist():
            kept &= (positions < start) | (positions >= stop)
        splits = np.full(len(positions), DROPPED)
        splits[kept] = self._choose(positions[kept], codes[kept], ranks[kept])
        return splits

    def _choose(self, positions: Values, codes: Values, ranks: Values) -> Values:
        if self.order == "hashed":
            units, places = self.table.locate(positions)
            chance = seeded.uniform(places, self.seeds[units])
            return np.searchsorted(np.cumsum(self.shares)[:-1], chance, "right")
        if self.order == "random":
            ranks = seeded.permute(ranks, self.keys.counts[codes], self.seeds[codes])
        splits: Values = (ranks[:, None] >= np.cumsum(self.counts[codes], axis=1)).sum(axis=1)
        return splits

    @property
    def kept(self) -> int:
        return int(self.keys.counts.sum()) - self.straddlers


def settle_split(config: Config, survey: Survey) -> Split:
    """The config's split, with a choice that cannot leak where overlapping windows need one."""
    split = config.split
    if not config.windows_overlap or len(split.shares) < 2 or split.group_by:
        return split
    if split.method == "ordered":
        return split
    divided = split.carve.from_ if split.carve else None
    found = zip(survey.units, survey.parts, strict=True)
    sizes = np.array([parts[0].count for unit, parts in found if parts and unit.split == divided])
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
    """The smallest share comes to a file, and no split would be off its share by half."""
    if len(sizes) < max(len(shares), round(1 / min(shares))):
        return False
    reached = np.bincount(balance(sizes[:, np.newaxis], shares), sizes) / sizes.sum()
    return bool(np.all(abs(reached / shares - 1) <= 0.5))


def assign(config: Config, split: Split, survey: Survey, table: Table, keys: Keys) -> Assignment:
    if not keys.keys:
        raise UsageError(
            f"`where` keeps none of the {len(table):,} samples. Check its bounds and values "
            f"against the raw values of {', '.join(config.where)}, before any steps."
        )
    _check_classes(split, keys)
    by_group = bool(split.group_feature or split.group_by == BY_FILE)
    if config.split.group_by:
        _check_given_groups(split, keys)
    counts = _counts(split, keys, config.seed, survey, by_group)
    order: Literal["input", "random", "hashed"] = "random"
    seeds = [seeded.key(config.seed, "split", key.given, key.label) for key in keys.keys]
    if by_group or split.method == "ordered" or len(split.shares) < 2:
        order = "input"
    elif split.method == "stable":
        order = "hashed"
        seeds = [seeded.key(config.seed, "stable", unit.files[0].name) for unit in survey.units]
    shares = list(split.shares.values())
    result = Assignment(
        split.all_names, table, keys, counts, order, np.array(seeds, np.uint64), shares
    )
    totals = _reached(result) if order == "hashed" else counts.sum(axis=0)
    if config.windows_overlap and not by_group:
        straddling = _straddling(result, survey)
        lost = result.splits_of(np.unique(positions_in(straddling)))
        lost = lost[lost != DROPPED]
        totals = totals - np.bincount(lost, minlength=len(totals))
        result = replace(result, straddling=straddling, straddlers=len(lost))
    _check_none_empty(result, totals, split)
    return result


def _counts(split: Split, keys: Keys, seed: int, survey: Survey, by_group: bool) -> Values:
    names = split.all_names
    counts = np.zeros((len(keys.keys), len(names)), np.int64)
    divided = []
    for code, key in enumerate(keys.keys):
        if key.given is None or (split.carve and key.given == split.carve.from_):
            divided.append(code)
        else:
            counts[code, names.index(key.given)] = keys.counts[code]
    if divided and by_group:
        file_names = {unit.files[0].path: unit.files[0].name for unit in survey.units}

        def name_of(group: Any) -> str:
            return file_names[group] if split.group_by == BY_FILE else f"{group}".removesuffix(".0")

        sizes = {keys.keys[code]: int(keys.counts[code]) for code in divided}
        chosen = assign_groups(split, sizes, seed, name_of)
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
    """Counts for as much of the input as it takes to meet every split."""
    totals = np.zeros(len(assignment.names), np.int64)
    for start in range(0, len(assignment.table), _AT_ONCE):
        splits = assignment.splits_of(
            np.arange(start, min(start + _AT_ONCE, len(assignment.table)))
        )
        totals += np.bincount(splits[splits != DROPPED], minlength=len(totals))
        if totals.all():
            break
    return totals


def _straddling(assignment: Assignment, survey: Survey) -> Values:
    """After each split's last window, the windows of the same array that share places with it."""
    table, runs = assignment.table, []
    number, column = next((n, c) for n, c in enumerate(survey.columns) if c.window)
    assert column.window
    for code, ends in enumerate(np.cumsum(assignment.counts, axis=1).tolist()):
        for end in sorted(set(ends) - {0, ends[-1]}):
            last = assignment.keys.position_of(code, end - 1)
            nearby = np.arange(last, min(last + 1 + column.window.reach, len(table)))
            units, places = table.locate(nearby)
            lengths = survey.parts[units[0]][number].lengths
            assert lengths is not None
            array_ends = np.cumsum([column.samples_in(length) for length in lengths.tolist()])
            arrays = np.searchsorted(array_ends, places, "right")
            near = places - places[0] <= column.window.reach
            overlapping = (units == units[0]) & (arrays == arrays[0]) & near
            runs.append((last + 1, last + int(overlapping.sum())))
    return np.array(runs, np.int64).reshape(-1, 2)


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
