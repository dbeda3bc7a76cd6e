"""The split of each group."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from arrayfeed import seeded
from arrayfeed.config.spelling import Named
from arrayfeed.config.split import BY_FILE, BY_RECORDING, TRAIN, Split
from arrayfeed.errors import UsageError
from arrayfeed.inputs.files import InputFile, endings
from arrayfeed.samples.table import Table
from arrayfeed.schema import Values
from arrayfeed.splits.division import Division
from arrayfeed.splits.keys import Key
from arrayfeed.splits.ledger import LedgerEntry
from arrayfeed.splits.rules import rule_named
from arrayfeed.splits.shares import by_main_class, with_rest
from arrayfeed.text import counted


class GroupNames:
    """A file goes by its path below the input's fixed folder, and its third recording by FILE#2."""

    def __init__(self, division: Division, table: Table) -> None:
        self._division, self._table = division, table

    def of(self, group: Any) -> str:
        if self._division.unit == BY_RECORDING:
            file, number = self._recording(group)
            return f"{file.name}#{number}"
        is_file = self._division.unit == BY_FILE
        return self._file_names[group] if is_file else f"{group}".removesuffix(".0")

    def spellings(self, group: Any) -> Iterable[object]:
        """What a config may call it."""
        if feature := self._division.feature:
            return np.array([group], self._table.raw[feature].numpy_dtype)
        if self._division.unit == BY_FILE:
            return endings(group)
        file, number = self._recording(group)
        alone = [number] * (len(self._table.file_sets) == 1)
        return [*(f"{name}#{number}" for name in endings(file.path)), *alone]

    @cached_property
    def _file_names(self) -> dict[str, str]:
        return {
            file_set.files[0].path: file_set.files[0].name for file_set in self._table.file_sets
        }

    def _recording(self, group: int) -> tuple[InputFile, int]:
        firsts = self._table.first_recordings
        file_set = int(np.searchsorted(firsts, group, "right")) - 1
        return self._table.file_sets[file_set].files[0], group - int(firsts[file_set])


def assign_groups(
    split: Split,
    counts: Mapping[Key, int],
    seed: int,
    names: GroupNames,
    prior: LedgerEntry,
    *,
    trial: bool,
) -> Mapping[Any, str | None]:
    """None is for the groups that `counts` leaves out. A `prior` group keeps its split."""
    groups: dict[Any, Counter[Any]] = defaultdict(Counter)
    for key, count in counts.items():
        groups[key.group][key.label] += count
    if split.groups:
        return _as_named(split, list(groups), names, has_all=not prior.has_samples)
    splits, known, held = [*split.shares, None], dict[Any, str | None](), []
    if prior.has_samples:
        known = {group: prior.groups[group] for group in groups if group in prior.groups}
        held = prior.held(split)
        for group, name in known.items():
            held[splits.index(name)] += groups.pop(group)
    elif len(groups) < len(split.shares):
        raise UsageError(
            f"`group_by: {split.group_by}` finds {counted(len(groups), 'group')} "
            f"({', '.join(map(names.of, groups))}), too few for {len(split.shares)} splits: one "
            "would be empty. Group by something finer, or ask for fewer splits."
        )
    if not groups:
        return known
    hashes = np.array([seeded.key(seed, "group", names.of(group)) for group in groups], np.uint64)
    members, shares = list(groups.values()), list(split.shares.values())
    if split.counts:
        chosen = _as_counted(split, members, hashes, trial)
    else:
        chosen = rule_named(split.method).place_groups(members, hashes, shares, held)
    return known | {group: splits[n] for group, n in zip(groups, chosen.tolist(), strict=True)}


def _as_counted(split: Split, groups: list[Counter[Any]], hashes: Values, trial: bool) -> Values:
    counts = list((split.counts or {}).values())
    if len(groups) < sum(counts) and not trial:
        raise UsageError(
            f"With `group_by`, `counts` counts groups. It asks for {sum(counts):,}, and "
            f"`group_by: {split.group_by}` finds {len(groups):,}. Lower them, or use `fractions`."
        )
    order = np.arange(len(groups)) if split.method == "ordered" else hashes.argsort(kind="stable")
    chosen = by_main_class([groups[number] for number in order], with_rest(counts, len(groups)))
    return chosen[np.argsort(order)]


def _as_named(split: Split, groups: list[Any], names: GroupNames, has_all: bool) -> dict[Any, str]:
    chosen: dict[Any, str] = {}
    for name, listed in (split.groups or {}).items():
        meant = _find(Named(listed), groups, names)
        for value in listed:
            found = meant.get(value, [])
            if has_all and not found:
                known = ", ".join(map(names.of, groups[:12])) + (", ..." if groups[12:] else "")
                raise UsageError(
                    f"`groups` puts {value!r} in {name}, but `group_by: {split.group_by}` has no "
                    f"such group. The groups are {known}."
                )
            for group in found:
                if chosen.setdefault(group, name) != name:
                    raise UsageError(
                        f"`groups` puts {names.of(group)} in both {chosen[group]} and {name}. "
                        "A group is in one split."
                    )
    return {group: chosen.get(group, TRAIN) for group in groups}


def _find(named: Named, groups: list[Any], names: GroupNames) -> dict[object, list[Any]]:
    """The groups that each listed value means."""
    found = defaultdict(list)
    for group in groups:
        for name in names.spellings(group):
            for value in named.meaning(name):
                found[value].append(group)
    return found
