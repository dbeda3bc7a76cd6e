"""`window.at`: how many events each recording has, and where their windows start."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from arrayfeed.config.window import Window
from arrayfeed.errors import InputError
from arrayfeed.inputs.axes import array_name
from arrayfeed.inputs.column_info import ColumnInfo, IsUnwanted, Measured
from arrayfeed.inputs.columns import Column
from arrayfeed.inputs.recordings import Located
from arrayfeed.schema import TEXT, FeatureType, Values, format_shape
from arrayfeed.sources.base import Array, Selection
from arrayfeed.text import counted


def measure_events(
    selection: Selection,
    column: Column,
    path: str,
    recordings: Values,
    rank: int,
    is_unwanted: IsUnwanted,
) -> Measured:
    """Its `dims` are, for each array of events, the recordings that it covers and their events.

    `recordings` has their number in each array that windows are cut from.
    """
    info = ColumnInfo(FeatureType("int64", (rank,)), memo=selection.memo)
    events, total = Measured(column, path, len(selection), info, 1), int(recordings.sum())
    events.dims = np.zeros((len(selection), 2), np.int64)
    if len(selection) not in (total, len(recordings), 1):
        raise InputError(
            f"{events} is {counted(len(selection), 'array')}, and there are "
            f"{counted(total, 'recording')}. It needs a vector of places for each."
        )
    by_array = recordings if len(selection) == len(recordings) else total
    events.dims[:, 0] = 1 if len(selection) == total else by_array
    for position, rows in enumerate(events.dims[:, 0].tolist()):
        try:
            events.dims[position, 1] = _events_in_each(selection[position], rows, rank, path)
        except InputError:
            if not is_unwanted(selection, position):
                raise
            events.unwanted.append(position)
    return events


def _events_in_each(array: Array, recordings: int, rank: int, path: str) -> int:
    if not math.prod(array.shape):
        return 0
    where = array_name(path, array.label)
    if array.dtype in (TEXT, "bool") or array.dtype.startswith("complex"):
        raise InputError(
            f"{where} is {array.dtype}, and `at` needs the numbers of places. From a mask, "
            "np.flatnonzero or MATLAB's find gives them."
        )
    dims = [n for n in array.shape if n != 1]
    if rank == 1 or dims[-1:] == [rank]:
        dims = dims[:-1] if rank > 1 else dims
        for rows in (dims, dims[:-1]):
            if math.prod(rows) == recordings:
                return math.prod(dims) // recordings
    each = "a vector of places" if rank == 1 else f"a matrix of events × {rank} places"
    raise InputError(
        f"{where} has shape {format_shape(array.shape)}, and `at` needs {each} for each of "
        f"{counted(recordings, 'recording')}: an array for each, or a row for each in one array."
    )


def window_starts(
    events: Values, window: Window, locate: Callable[[Values], Located]
) -> tuple[Values, Iterator[tuple[int, str]]]:
    """For rows of places, where each window starts, and the row and fault of each bad event."""
    assert window.at
    base, sizes = window.at.base, window.sizes
    with np.errstate(invalid="ignore"):
        places = events.astype(np.int64)
    whole = ((places == events) & (places > -(2**62)) & (places < 2**62)).all(axis=1)
    places = np.where(whole[:, np.newaxis], places - base, 0)
    in_array = places + window.shifts
    located = locate(in_array)
    starts, lengths = located.starts, located.lengths
    offsets = in_array - starts
    places = places - offsets
    if window.pad:  # Padding fills in for part of a recording, not for one that is not there.
        fits = (starts + sizes > 0) & (starts < lengths) | (places >= 0) & (places < lengths)
    else:
        fits = (starts >= 0) & (starts + sizes <= lengths)

    def faults() -> Iterator[tuple[int, str]]:
        for row in np.flatnonzero(~(whole & fits.all(axis=1))).tolist():
            event = ", ".join(str(value).removesuffix(".0") for value in events[row])
            if not whole[row]:
                yield row, f"{event} is no whole number. Events are places, not times in seconds."
                continue
            ends = starts[row], starts[row] + sizes - 1, 0 * lengths[row], lengths[row] - 1
            first, last, low, high = (_shown(place + offsets[row] + base) for place in ends)
            remedy = "Check `base` and `offset`" + ("" if window.pad else ", give `pad`")
            fault = (
                f"the window of the event at {event} leaves its recording: it would take places "
                f"{first} to {last}, and the recording has {low} to {high}. {remedy}, or drop "
                "such events with `on_error: skip`."
            )
            yield row, fault

    return in_array, faults()


def _shown(place: Values) -> str:
    return str(place.tolist() if len(place) > 1 else place[0])
