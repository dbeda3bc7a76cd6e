"""What a dataset records and says about its split: the ledger's entry, words and warnings."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from arrayfeed.config.split import Split
from arrayfeed.splits.assignment import Assignment
from arrayfeed.splits.division import Division
from arrayfeed.splits.ledger import LedgerEntry
from arrayfeed.splits.overlap import leaking_share
from arrayfeed.splits.reaches import reaches_of
from arrayfeed.splits.rules.borders import Borders
from arrayfeed.splits.subjects import subjects_of
from arrayfeed.text import counted


def entered(prior: LedgerEntry, division: Division, assignment: Assignment) -> LedgerEntry:
    """The ledger's entry with these samples added."""
    is_repeated = prior.has_samples and prior.choice == division.choice
    counts = assignment.rule.counts
    subjects = _whole_subjects(division, assignment)
    groups = prior.groups | subjects
    classes = {name: Counter(prior.classes.get(name, ())) for name in assignment.names}
    for code, number in zip(*(axis.tolist() for axis in np.nonzero(counts)), strict=True):
        key, name = assignment.rule.keys.keys[code], assignment.names[number]
        classes[name][key.label] += int(counts[code, number])
        if division.groups_can_grow:
            groups[key.group] = name
    reaches = dict(prior.reaches)
    # Those of the new samples alone would mislead, where the ledger has none for the old ones.
    for name, reach in reaches_of(division, assignment) if reaches or not is_repeated else ():
        reaches[name] = reach.joined(reaches.get(name, reach))
    return LedgerEntry(
        choice=division.choice,
        groups=groups,
        subjects_by=division.subjects_by if subjects else None,
        classes=classes,
        left_over=prior.left_over + assignment.left_over,
        methods=prior.methods if is_repeated else (*prior.methods, str(division)),
        straddlers=prior.straddlers + assignment.straddlers,
        reaches=reaches,
    )


def _whole_subjects(division: Division, assignment: Assignment) -> dict[object, str]:
    """The split of each subject, if none lies in two, as when each has one file so far."""
    if not division.subjects_by:
        return {}
    table, found = assignment.table, dict[object, str]()
    shared_out = [assignment.names.index(name) for name in division.split.shares]
    for positions in table.stretches():
        splits = assignment.splits_of(positions)
        dealt, count = np.isin(splits, shared_out), len(assignment.names)
        pairs = np.unique(table.locate(positions)[0][dealt] * count + splits[dealt])
        subjects = subjects_of(table, pairs // count, division.subjects_by, division.subjects)
        for subject, number in zip(subjects, (pairs % count).tolist(), strict=True):
            if found.setdefault(subject, name := assignment.names[number]) != name:
                return {}
    return found


def method_in_words(entry: LedgerEntry, split: Split) -> str:
    words = ["; in an append, ".join(entry.methods)]
    if entry.straddlers:
        words.append(f"{counted(entry.straddlers, 'window')} dropped that would straddle a border")
    if entry.left_over:
        key = "until" if split.until else "masks" if split.masks else "counts"
        words.append(f"{counted(entry.left_over, 'sample')} beyond `{key}` left out")
    return "; ".join(words)


def split_warnings(
    division: Division, assignment: Assignment, written: Mapping[str, int]
) -> Iterator[str]:
    split = division.split
    may_leak = division.overlap and split.allow_overlap
    if may_leak and (share := leaking_share(assignment.table, assignment.splits_of)):
        yield (
            f"With `allow_overlap`, {100 * share:.3g}% of the samples share values with a "
            "sample of another split. Scores on the held-out splits will look too good."
        )
    if assignment.straddlers:
        cause = "windows that overlap an earlier split are dropped"
    elif isinstance(assignment.rule, Borders):
        cause = "samples that end together stay together"
    else:
        return
    for name, wanted in (split.counts or {}).items() if not split.within else ():
        if written[name] != wanted:
            yield (
                f"Split {name!r} has {counted(written[name], 'sample')} where `counts` asks "
                f"for {wanted:,}, since {cause}."
            )
