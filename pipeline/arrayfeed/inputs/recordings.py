"""Where each sample lies: it is a box of a recording.

Samples, recordings and places are each numbered from 0 through the whole input. A recording's
places are numbered in row order, and one that is too short for a window has none.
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
    """Some samples. All but `recordings` and `first_places` have a column for each window axis."""

    recordings: Values
    first_places: Values
    lengths: Values
    """Of each sample's recording."""
    starts: Values
    """Of each sample within its recording. With `pad`, it may start or end outside."""


def windows_along(window: Window | None, lengths: Values) -> Values:
    """How many windows fit each axis of recordings of these lengths. Events are not known here."""
    if window is None or window.at:
        return lengths
    needed = np.ones(window.rank, np.int64) if window.pad else np.array(window.sizes)
    counts: Values = np.maximum(0, (lengths - needed) // window.strides + 1)
    return counts


def usable_places(window: Window | None, lengths: Values) -> Values:
    places: Values = lengths.prod(axis=1) * windows_along(window, lengths).all(axis=1)
    return places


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

    It has their number, the samples of each, and each one's length along the window's axes.
    A last row of zeros stands for the end.
    """

    @cached_property
    def _each(self) -> dict[Unit, Values]:
        """By row, how many of a unit one recording has."""
        places = usable_places(self.window, self.rows[:, 2:])
        ones = np.broadcast_to(np.int64(1), len(places))
        return {"sample": self.rows[:, 1], "recording": ones, "place": places}

    @cached_property
    def firsts(self) -> dict[Unit, Values]:
        """By row, the number of its first sample, recording and place."""
        totals = {unit: self.rows[:, 0] * each for unit, each in self._each.items()}
        return {unit: np.cumsum(total) - total for unit, total in totals.items()}

    def convert(self, numbers: Values, unit: Unit, wanted: Unit) -> Values:
        """The first of `wanted` in the recording that has each numbered `unit`."""
        rows, recordings, _ = self._find(numbers, unit)
        firsts: Values = self.firsts[wanted][rows] + recordings * self._each[wanted][rows]
        return firsts

    def locate(self, indexes: Values, starts: "Values | None" = None) -> Located:
        """`starts` are those of windows at events. Others follow from the stride."""
        rows, recordings, rest = self._find(indexes, "sample")
        lengths = self.rows[rows, 2:]
        if starts is None:
            grid, starts = windows_along(self.window, lengths), np.empty_like(lengths)
            for axis in reversed(range(1, lengths.shape[1])):
                rest, starts[:, axis] = np.divmod(rest, grid[:, axis])
            starts[:, 0] = rest
            if self.window:
                starts = starts * self.window.strides + self.window.shifts
        places = self.firsts["place"][rows] + recordings * self._each["place"][rows]
        return Located(self.firsts["recording"][rows] + recordings, places, lengths, starts)

    def needed(self, ranges: Values, unit: Unit) -> Values:
        """For each range of samples, a range of `unit` that has all that they are made of."""
        if unit == "sample":
            return ranges
        ends = self.locate(ranges[:, 0]), self.locate(ranges[:, 1] - 1)
        if unit == "recording":
            return np.stack([ends[0].recordings, ends[1].recordings + 1], axis=1)
        assert self.window
        if self.window.at:  # An event may be anywhere in its recording.
            rows = 0 * ranges[:, 0], ends[1].lengths[:, 0]
        else:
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
        longest = int(self.rows[:, 1].max())
        if self.window.at:
            return longest
        per_row = windows_along(self.window, self.rows[:, 2:])[:, 1:].prod(axis=1).max()
        return min(longest, (self.window.sizes[0] // self.window.strides[0] + 1) * int(per_row))

    def _find(self, numbers: Values, unit: Unit) -> tuple[Values, Values, Values]:
        """The row, the recording within that, and the number within that."""
        rows = np.searchsorted(self.firsts[unit], numbers, "right") - 1
        each = np.maximum(1, self._each[unit][rows])
        return rows, *np.divmod(numbers - self.firsts[unit][rows], each)
