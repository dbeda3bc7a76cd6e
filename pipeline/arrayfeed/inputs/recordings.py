"""Where each sample lies: it is a box of a recording.

Samples, recordings and places are each numbered from 0 through the whole input. A recording's
places are numbered in row order, and an array that is too short for a window has none.

Gaps in time and the config's `recordings` cut a recording into *parts*, which are then recordings
like any other.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from arrayfeed.config.window import Window
from arrayfeed.schema import Values

Unit = Literal["sample", "recording", "place"]
"""What a column has one value for."""


class Located(NamedTuple):
    """Some samples. `lengths` and `starts` have a column for each window axis."""

    recordings: Values
    first_places: Values
    offsets: Values
    """Where each sample's recording begins, if it is a part of a longer one."""
    lengths: Values
    """Of each sample's recording."""
    starts: Values
    """Of each sample within its recording. With `pad`, it may start or end outside."""

    def only(self, rows: Values) -> "Located":
        return Located(*(part[rows] for part in self))


def windows_along(window: Window | None, lengths: Values) -> Values:
    """How many windows fit each axis of recordings of these lengths. Events are not known here."""
    if window is None or window.at:
        return lengths
    needed = np.ones(window.rank, np.int64) if window.pad else np.array(window.sizes)
    counts: Values = np.maximum(0, (lengths - needed) // window.strides + 1)
    if any(window.may_add_window):
        ends = (counts - 1) * window.strides + window.shifts + window.sizes
        counts += (counts > 0) & (ends < lengths) & window.may_add_window
    return counts


def places_in_windows(window: Window, rows: Values) -> int:
    """How many places of these rows are in a window of the grid, not counting what `pad` adds."""
    counts, steps = windows_along(window, rows["lengths"]), np.minimum(window.strides, window.sizes)
    along = np.minimum(rows["lengths"], ((counts - 1) * steps + window.sizes) * (counts > 0))
    return int(rows["count"] @ along.prod(axis=1))


def usable_places(window: Window | None, lengths: Values) -> Values:
    places: Values = lengths.prod(axis=1) * windows_along(window, lengths).all(axis=1)
    return places


def rows_of(window: Window | None, counts: Values, lengths: Values) -> Values:
    """Rows of `Recordings`, each for a count of recordings that have the same lengths."""
    fields = [(name, np.int64) for name in ("count", "samples", "places", "part", "offset", "span")]
    rows: Values = np.zeros(len(counts), [*fields, ("lengths", np.int64, lengths.shape[1:])])
    rows["count"], rows["lengths"], rows["span"] = counts, lengths, 1
    rows["samples"] = windows_along(window, lengths).prod(axis=1)
    rows["places"] = usable_places(window, lengths)
    return rows


def in_parts(window: Window | None, row: Values, starts: Values) -> Values:
    """The rows for one row's recordings, cut before each of `starts` on their first axis."""
    lengths = np.tile(row["lengths"], (len(starts), 1))
    lengths[:, 0] = np.diff(starts, append=row["lengths"][0])
    parts = rows_of(window, np.ones(len(starts), np.int64), lengths)
    parts["part"], parts["offset"] = np.arange(len(starts)), starts
    parts["places"] = lengths.prod(axis=1) if row["places"] else 0
    if window and window.at:  # Events may come in any order, so the first part counts them all.
        parts["samples"] = 0
        parts["samples"][0], parts["span"][0] = row["samples"], len(starts)
    return np.tile(parts, int(row["count"]))


def samples_in(rows: Values) -> int:
    return int(rows["count"] @ rows["samples"])


def padded(places: Values, lengths: Values, pad: str | None) -> Values:
    """The places that stand in for those outside. Under `zero`, the caller clears them."""
    if pad != "reflect":
        return np.clip(places, 0, lengths - 1)
    period = np.maximum(1, 2 * (lengths - 1))
    nearest: Values = np.minimum(places % period, -places % period)
    return nearest


def covered(window: Window, located: Located) -> tuple[Values, Values]:
    """On each axis, the start and stop of the places whose values a window holds."""
    first, last, lengths = located.starts, located.starts + window.sizes - 1, located.lengths
    if not window.pad:
        return first.copy(), last + 1
    ends = padded(first, lengths, window.pad), padded(last, lengths, window.pad)
    low, high = np.minimum(*ends), np.maximum(*ends)
    if window.pad == "reflect":  # The window may turn round at either edge.
        period, edge = np.maximum(1, 2 * (lengths - 1)), lengths - 1
        low = np.where(last // period > (first - 1) // period, 0, low)
        high = np.where((last - edge) // period > (first - 1 - edge) // period, edge, high)
    return low, high + 1


@dataclass(frozen=True)
class Recordings:
    window: Window | None
    rows: Values
    """A row for consecutive recordings that are alike, such as the trials of one array.

    It has their `count`, the `samples` and `places` of each, and each one's `lengths` along the
    window's axes. A part has a row of its own, with its number as `part` and its first place as
    `offset`. A row's samples lie in `span` recordings, which is 1 except for events among parts.
    A last row with a count of 0 stands for the end.
    """
    parts_share_labels: bool = False
    """A label belongs to all the parts of a recording, so a split must keep those together."""

    @cached_property
    def _each(self) -> dict[Unit, Values]:
        """By row, how many of a unit one recording has."""
        ones = np.broadcast_to(np.int64(1), len(self.rows))
        return {"sample": self.rows["samples"], "recording": ones, "place": self.rows["places"]}

    @cached_property
    def firsts(self) -> dict[Unit, Values]:
        """By row, the number of its first sample, recording and place."""
        totals = {unit: self.rows["count"] * each for unit, each in self._each.items()}
        return {unit: np.cumsum(total) - total for unit, total in totals.items()}

    def convert(self, numbers: Values, unit: Unit, wanted: Unit) -> Values:
        """The first of `wanted` in the recording that has each numbered `unit`."""
        rows, recordings, _ = self._find(numbers, unit)
        firsts: Values = self.firsts[wanted][rows] + recordings * self._each[wanted][rows]
        return firsts

    @cached_property
    def has_events_among_parts(self) -> bool:
        """Then only an event's place tells its recording, and a sample's index does not."""
        return bool((self.rows["span"] > 1).any())

    def uncut(self, recordings: Values) -> Values:
        """For each recording, the first part of the one that it was cut from."""
        firsts: Values = recordings - self.rows["part"][self._find(recordings, "recording")[0]]
        return firsts

    def locate(self, indexes: Values, starts: "Values | None" = None) -> Located:
        """`starts` are those of windows at events, in the uncut array. Others follow the stride."""
        rows, recordings, rest = self._find(indexes, "sample")
        if starts is None:
            starts = self._grid_starts(self.rows["lengths"][rows], rest)
        elif self.has_events_among_parts:
            rows, starts = self._parts_with(rows, starts[:, 0]), starts.copy()
            starts[:, 0] -= self.rows["offset"][rows]
        return Located(
            recordings=self.firsts["recording"][rows] + recordings,
            first_places=self.firsts["place"][rows] + recordings * self.rows["places"][rows],
            offsets=self.rows["offset"][rows],
            lengths=self.rows["lengths"][rows],
            starts=starts,
        )

    def _grid_starts(self, lengths: Values, numbers: Values) -> Values:
        grid, starts = windows_along(self.window, lengths), np.empty_like(lengths)
        for axis in reversed(range(1, lengths.shape[1])):
            numbers, starts[:, axis] = np.divmod(numbers, grid[:, axis])
        starts[:, 0] = numbers
        return starts * self.window.strides + self.window.shifts if self.window else starts

    def _parts_with(self, rows: Values, starts: Values) -> Values:
        """The row of the part that holds each event, or is nearest to it."""
        assert self.window
        firsts, spans = self.firsts["place"], self.rows["span"][rows]
        events = (starts - self.window.shifts[0]) * self.rows["lengths"][rows, 1:].prod(axis=1)
        places = np.clip(firsts[rows] + events, firsts[rows], firsts[rows + spans] - 1)
        return np.where(spans > 1, self._find(places, "place")[0], rows)

    def needed(self, ranges: Values, unit: Unit) -> Values:
        """For each range of samples, a range of `unit` that has all that they are made of."""
        if unit == "sample":
            return ranges
        ends = self.locate(ranges[:, 0]), self.locate(ranges[:, 1] - 1)
        spans = self.rows["span"][self._find(ranges[:, 1] - 1, "sample")[0]]
        recordings = np.stack([ends[0].recordings, ends[1].recordings + spans], axis=1)
        if unit == "recording":
            return recordings
        assert self.window
        if self.window.at:  # An event may be anywhere in its recording.
            return self.convert(recordings, "recording", "place")
        rows = covered(self.window, ends[0])[0][:, 0], covered(self.window, ends[1])[1][:, 0]
        places = [
            end.first_places + row * end.lengths[:, 1:].prod(axis=1)
            for end, row in zip(ends, rows, strict=True)
        ]
        return np.stack(places, axis=1)

    @property
    def reach(self) -> int:
        """Windows whose indexes are further apart than this share no value."""
        assert self.window
        longest = int(self.rows["samples"].max())
        if self.window.at:
            return longest
        per_row = windows_along(self.window, self.rows["lengths"])[:, 1:].prod(axis=1).max()
        mirrors = self.window.pad == "reflect" and self.window.may_add_window[0]
        rows = self.window.sizes[0] // self.window.strides[0] + 1 + mirrors
        return min(longest, rows * int(per_row))

    def _find(self, numbers: Values, unit: Unit) -> tuple[Values, Values, Values]:
        """The row, the recording within that, and the number within that."""
        rows = np.searchsorted(self.firsts[unit], numbers, "right") - 1
        each = np.maximum(1, self._each[unit][rows])
        return rows, *np.divmod(numbers - self.firsts[unit][rows], each)
