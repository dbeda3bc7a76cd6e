"""What a dataset records and says about its split: the ledger's entry, words and warnings."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from arrayfeed.config.split import Split
from arrayfeed.samples.table import Table
from arrayfeed.splits.assignment import Assignment
from arrayfeed.splits.division import Division
from arrayfeed.splits.keys import DROPPED
from arrayfeed.splits.ledger import Placed, Reach
from arrayfeed.splits.overlap import leaking_share
from arrayfeed.splits.ruler import Ruler
from arrayfeed.splits.rules.borders import Borders
from arrayfeed.text import counted


def placed(division: Division, assignment: Assignment, earlier: Placed | None) -> Placed:
    """For the ledger: these samples together with the earlier ones."""
    is_repeated = earlier is not None and earlier.choice == division.choice
    earlier, counts = earlier or Placed(), assignment.rule.counts
    groups = dict(earlier.groups)
    classes = {name: Counter(earlier.classes.get(name, ())) for name in assignment.names}
    for code, number in zip(*(own.tolist() for own in np.nonzero(counts)), strict=True):
        key, name = assignment.rule.keys.keys[code], assignment.names[number]
        classes[name][key.label] += int(counts[code, number])
        if division.feature:
            groups[key.group] = name
    reaches = dict(earlier.reaches)
    # Those of the new samples alone would mislead, where the ledger has none for the old ones.
    for name, reach in _reaches(division, assignment) if reaches or not is_repeated else ():
        reaches[name] = reach.joined(reaches.get(name, reach))
    return Placed(
        choice=division.choice,
        groups=groups,
        classes=classes,
        left_over=earlier.left_over + assignment.left_over,
        methods=earlier.methods if is_repeated else (*earlier.methods, str(division)),
        straddlers=earlier.straddlers + assignment.straddlers,
        reaches=reaches,
    )


def _reaches(division: Division, assignment: Assignment) -> Iterator[tuple[str, Reach]]:
    """What each split covers, without its context, if the splits follow one another."""
    split, rule, table = division.split, assignment.rule, assignment.table
    if not division.is_ordered or split.group_by:
        return
    timeline = rule.ruler.timeline if isinstance(rule, Borders) else None
    restarts = bool(split.until or split.within == "recording" or table.first_recordings[-1] == 1)
    restarts |= bool(split.within) and table.first_recordings[-1] <= len(table.file_sets)
    ruler = Ruler(timeline, restarts)
    lows, highs = np.full(len(assignment.names), np.inf), np.full(len(assignment.names), -np.inf)
    for positions, _ in rule.keys.in_runs(table):
        splits = assignment.splits_of(positions)
        for number in np.unique(splits[splits != DROPPED]).tolist():
            context = split.context if number and split.context else 0
            first, last = ruler.ends(table, positions[splits == number], context)
            lows[number], highs[number] = (
                min(lows[number], first.min()),
                max(highs[number], last.max()),
            )
    for name, low, high in zip(assignment.names, lows.tolist(), highs.tolist(), strict=True):
        if name not in split.shares or low > high:
            continue
        if timeline:
            yield name, Reach("" if timeline.scale else "times ", *map(timeline.shown, (low, high)))
        elif restarts:
            yield name, Reach("places ", int(low), int(high))
        elif not split.within:
            yield (
                name,
                Reach("", _place_in_words(table, int(low)), _place_in_words(table, int(high))),
            )


def _place_in_words(table: Table, place: int) -> str:
    recordings, places = table.recordings, np.array([place])
    [recording], [first] = (
        recordings.convert(places, "place", own) for own in ("recording", "place")
    )
    file_set = int(np.searchsorted(table.first_recordings, recording, "right")) - 1
    start, stop = table.first_recordings[file_set : file_set + 2]
    name = table.file_sets[file_set].files[0].name + f"#{recording - start}" * int(stop - start > 1)
    return f"{name} place {place - first:,}" if table.has_sample_axes else name


def method_in_words(placed: Placed, split: Split) -> str:
    words = ["; in an append, ".join(placed.methods)]
    if placed.straddlers:
        words.append(f"{counted(placed.straddlers, 'window')} dropped that would straddle a border")
    if placed.left_over:
        key = "until" if split.until else "counts"
        words.append(f"{counted(placed.left_over, 'sample')} beyond `{key}` left out")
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
