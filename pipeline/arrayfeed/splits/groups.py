"""The split of each group."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from arrayfeed import seeded
from arrayfeed.config.split import BY_FILE, TRAIN, Split
from arrayfeed.errors import UsageError
from arrayfeed.inputs.files import endings
from arrayfeed.inputs.spelling import Named
from arrayfeed.splits.keys import Key
from arrayfeed.splits.rules import rule_named


def assign_groups(
    split: Split, counts: Mapping[Key, int], seed: int, name_of: Callable[[Any], str], dtype: str
) -> dict[Any, str]:
    """`name_of` gives a group's name, which for a file leaves out the input's fixed prefix.

    `dtype` is NumPy's name for the groups' type in the data.
    """
    groups: dict[Any, Counter[Any]] = defaultdict(Counter)
    for key, count in counts.items():
        groups[key.group][key.label] += count
    if split.groups:
        return _as_named(split, list(groups), name_of, dtype)
    names, shares = list(split.shares), list(split.shares.values())
    if len(groups) < len(names):
        raise UsageError(
            f"`group_by: {split.group_by}` finds {len(groups)} group{'s' * (len(groups) != 1)} "
            f"({', '.join(map(name_of, groups))}), too few for {len(names)} splits: one would be "
            "empty. Group by something finer, or ask for fewer splits."
        )
    hashes = np.array([seeded.key(seed, "group", name_of(group)) for group in groups], np.uint64)
    chosen = rule_named(split.method).place_groups(list(groups.values()), hashes, shares)
    return {group: names[number] for group, number in zip(groups, chosen.tolist(), strict=True)}


def _as_named(
    split: Split, groups: list[Any], name_of: Callable[[Any], str], dtype: str
) -> dict[Any, str]:
    chosen: dict[Any, str] = {}
    for name, listed in (split.groups or {}).items():
        meant = _find(Named(listed), groups, split.group_by == BY_FILE, dtype)
        for value in listed:
            found = meant.get(value)
            if not found:
                known = ", ".join(map(name_of, groups[:12])) + (", ..." if groups[12:] else "")
                raise UsageError(
                    f"`groups` puts {value!r} in {name}, but `group_by: {split.group_by}` has no "
                    f"such group. The groups are {known}."
                )
            for group in found:
                if chosen.setdefault(group, name) != name:
                    raise UsageError(
                        f"`groups` puts {name_of(group)} in both {chosen[group]} and {name}. "
                        "A group is in one split."
                    )
    return {group: chosen.get(group, TRAIN) for group in groups}


def _find(named: Named, groups: list[Any], are_files: bool, dtype: str) -> dict[object, list[Any]]:
    """The groups that each listed value means. A file goes by any ending of its path."""
    found = defaultdict(list)
    for group in groups:
        for name in endings(group) if are_files else np.array([group], dtype):
            for value in named.meaning(name):
                found[value].append(group)
    return found
