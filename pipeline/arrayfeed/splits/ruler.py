"""When each sample begins and ends: as a time, or as a place."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from arrayfeed.errors import SampleError
from arrayfeed.inputs.recordings import covered
from arrayfeed.samples.table import Table
from arrayfeed.samples.timeline import Timeline
from arrayfeed.schema import Values


class Ends(NamedTuple):
    first: Values
    last: Values


@dataclass(frozen=True)
class Ruler:
    """Without a timeline it counts places along the first window axis, through the whole input."""

    timeline: Timeline | None = None
    restarts: bool = False
    """It counts the places of each recording from 0."""

    def ends(self, table: Table, positions: Values, skipped: int = 0) -> Ends:
        """For ascending positions. The first places of each window can be `skipped`."""
        located, window = table.windows(positions), table.recordings.window
        low = high = located.starts
        if window:
            rest = window.model_copy(
                update={"size": (window.sizes[0] - skipped, *window.sizes[1:])}
            )
            starts = located.starts + skipped * (np.arange(window.rank) == 0)
            low, stop = covered(rest, located._replace(starts=starts))
            high = stop - 1
        if self.timeline:
            corners = (low, high) if window else (low,)
            places = (
                _ravelled(corner, located.lengths) + located.first_places for corner in corners
            )
            times = list(map(self.timeline.at, places))
            return _in_order(table, positions, times[0], times[-1])
        if self.restarts and not table.has_sample_axes:  # Each array is a place of its file.
            return Ends(*[table.locate(positions)[1].astype(np.float64)] * 2)
        before = 0.0 if self.restarts else located.first_places.astype(np.float64)
        return Ends(low[:, 0] + before, high[:, 0] + before)


def _ravelled(corners: Values, lengths: Values) -> Values:
    places: Values = corners[:, 0]
    for axis in range(1, corners.shape[1]):
        places = places * lengths[:, axis] + corners[:, axis]
    return places


def _in_order(table: Table, positions: Values, one: Values, other: Values) -> Ends:
    """A file may list its times from the latest to the earliest."""
    with table.naming_samples(positions):
        for row in np.flatnonzero(~np.isfinite(one + other))[:1].tolist():
            raise SampleError(
                table.columns[0].name,
                row,
                "its `time` is missing, and the split follows time. Mend it, or write `time: none` "
                "and state `split.method`.",
            )
    return Ends(np.minimum(one, other), np.maximum(one, other))
