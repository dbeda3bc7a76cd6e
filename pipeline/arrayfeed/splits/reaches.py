"""The dates or places that each split covers, if the splits follow one another."""

from collections.abc import Iterator

import numpy as np

from arrayfeed.config.split import BY_RECORDING
from arrayfeed.samples.table import Table
from arrayfeed.splits.assignment import Assignment
from arrayfeed.splits.division import Division
from arrayfeed.splits.keys import DROPPED
from arrayfeed.splits.ledger import Reach
from arrayfeed.splits.ruler import Ruler


def reaches_of(division: Division, assignment: Assignment) -> Iterator[tuple[str, Reach]]:
    split, table, timeline = division.split, assignment.table, assignment.timeline
    if not division.is_ordered or (division.feature and not timeline):
        return
    recordings = table.first_recordings
    restarts = bool(split.until or split.within == BY_RECORDING or recordings[-1] == 1)
    restarts |= bool(split.within and np.diff(recordings).max() == 1)
    for name, ends in _ends(assignment, Ruler(timeline, restarts), split.context or 0).items():
        if name not in split.shares:
            continue
        if timeline:
            yield name, Reach("" if timeline.scale else "times ", *map(timeline.shown, ends))
        elif restarts:
            yield name, Reach("places ", *map(int, ends))
        elif not split.within:
            yield name, Reach("", *(_place_in_words(table, int(end)) for end in ends))


def _ends(assignment: Assignment, ruler: Ruler, context: int) -> dict[str, tuple[float, float]]:
    """Without the context, which lies in the split before."""
    found: dict[str, tuple[float, float]] = {}
    for positions in assignment.table.stretches():
        splits = assignment.splits_of(positions)
        for number in np.unique(splits[splits != DROPPED]).tolist():
            members, name = positions[splits == number], assignment.names[number]
            first, last = ruler.ends(assignment.table, members, context if number else 0)
            low, high = found.get(name, (np.inf, -np.inf))
            found[name] = min(low, float(first.min())), max(high, float(last.max()))
    return found


def _place_in_words(table: Table, place: int) -> str:
    [recording] = table.recordings.convert(np.array([place]), "place", "recording")
    [first] = table.recordings.convert(np.array([place]), "place", "place")
    file_set = int(np.searchsorted(table.first_recordings, recording, "right")) - 1
    start, stop = table.first_recordings[file_set : file_set + 2]
    name = table.file_sets[file_set].files[0].name
    if stop - start > 1:
        name += f"#{recording - start}"
    return f"{name} place {place - first:,}" if table.has_sample_axes else name
