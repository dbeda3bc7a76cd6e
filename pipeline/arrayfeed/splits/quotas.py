"""How many samples with each key go to each split."""

from functools import cache, partial
from typing import Any

import numpy as np

from arrayfeed import seeded
from arrayfeed.config.split import Split
from arrayfeed.errors import UsageError
from arrayfeed.samples.table import Table
from arrayfeed.samples.timeline import Timeline
from arrayfeed.schema import Values
from arrayfeed.splits.division import Division
from arrayfeed.splits.groups import GroupNames, assign_groups
from arrayfeed.splits.keys import UNMASKED, Keys
from arrayfeed.splits.ledger import LedgerEntry
from arrayfeed.splits.ruler import Ruler
from arrayfeed.splits.shares import apportion_classes, top_up, with_rest


def quotas(
    division: Division,
    keys: Keys,
    table: Table,
    timeline: Timeline | None,
    seed: int,
    prior: LedgerEntry,
    *,
    trial: bool,
) -> Values:
    """A row for each key, and a column for each split. Under `counts`, a row may leave some."""
    split, names = division.split, division.split.all_names
    counts = np.zeros((len(keys.keys), len(names)), np.int64)
    divided: dict[object, list[int]] = {}
    for code, key in enumerate(keys.keys):
        if key.given is None or (split.carve and key.given == split.carve.from_):
            divided.setdefault(key.group if split.within else None, []).append(code)
        elif key.given != UNMASKED:
            counts[code, names.index(key.given)] = keys.counts[code]
    group_names = GroupNames(division, table)
    if split.group_by and divided:
        if timeline:
            divided[None].sort(key=_first_times(keys, table, timeline).item)
        sizes = {keys.keys[code]: int(keys.counts[code]) for code in divided[None]}
        chosen = assign_groups(split, sizes, seed, group_names, prior, trial=trial)
        for code in divided[None]:
            if name := chosen[keys.keys[code].group]:
                counts[code, names.index(name)] = keys.counts[code]
        return counts
    columns, share_out = [names.index(name) for name in split.shares], cache(partial(_parts, split))
    for group, codes in divided.items():
        # The order decides which classes get a leftover sample, so it must not be the input's.
        codes.sort(key=lambda code: seeded.key(seed, "class", keys.keys[code].label))
        due = tuple(keys.counts[codes].tolist())
        if split.counts and not trial and sum(due) < (wanted := sum(split.counts.values())):
            place = group_names.of(group) if split.within else "the input"
            raise UsageError(
                f"`counts` asks for {wanted:,} samples, and {place} has {sum(due):,}. Lower them."
            )
        if prior.has_samples and not split.within:
            sizes = {keys.keys[code].label: int(keys.counts[code]) for code in codes}
            counts[np.ix_(codes, columns)] = _topped_up(split, sizes, prior)
        else:
            counts[np.ix_(codes, columns)] = share_out(due)
    return counts


def _first_times(keys: Keys, table: Table, timeline: Timeline) -> Values:
    """By key."""
    firsts = np.full(len(keys.keys), np.inf)
    for positions, codes in keys.in_runs(table):
        np.minimum.at(firsts, codes, Ruler(timeline).ends(table, positions).first)
    return firsts


def _topped_up(split: Split, sizes: dict[Any, int], prior: LedgerEntry) -> Values:
    """`sizes` are by class. A class without new samples still counts towards the totals."""
    held = prior.held(split)
    labels = list(dict.fromkeys([*sizes, *(label for counts in held for label in counts)]))
    before = np.array([[counts[label] for counts in held] for label in labels])
    added = np.array([sizes.get(label, 0) for label in labels])
    return top_up(before, added, list(split.shares.values()))[: len(sizes)]


def _parts(split: Split, sizes: tuple[int, ...]) -> Values:
    counts = split.counts
    shares = with_rest(list(counts.values()), sum(sizes)) if counts else list(split.shares.values())
    return apportion_classes(np.array(sizes), shares)[:, : len(split.shares)]
