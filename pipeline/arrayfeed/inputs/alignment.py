"""Finding a file set's recordings, and checking that every column fits them."""

from collections.abc import Sequence

import numpy as np

from arrayfeed.config.window import Window
from arrayfeed.errors import InputError, UsageError
from arrayfeed.inputs.column_info import Measured
from arrayfeed.inputs.recordings import rows_of, samples_in, windows_along
from arrayfeed.schema import Values, format_shape
from arrayfeed.sources.base import Selection
from arrayfeed.text import counted

_ADVICE = "Check each `sample_axis` against the shapes that `arrayfeed inspect` shows."


def recordings_in(found: Sequence[Measured], window: Window | None) -> Values:
    """For each array that samples are cut from, its recordings."""
    return _rows(_lead(found, window))["count"]


def line_up(found: Sequence[Measured], window: Window | None) -> Values:
    """The file set's rows of `Recordings`, before any is cut into parts."""
    lead, events = _lead(found, window), found[-1] if window and window.at else None
    _empty_unwanted(found, lead)
    rows = _rows(lead, events)
    for other in found:
        if other is not lead and not other.column.each:
            (_check_same_recordings if window else _check_count)(lead, other, rows)
    return rows


def check_labels(found: Sequence[Measured], rows: Values) -> None:
    """Whether each feature with `each` fits the rows, once those are cut into parts."""
    lead = _lead(found, found[0].column.window)
    for other in found:
        if other.column.each in ("recording", "window"):
            _check_count(lead, other, rows)


def arrays_of(first: Measured, rows: Values) -> Values:
    """For each row, the position of its array in the first column."""
    return np.searchsorted(np.cumsum(_rows(first)["count"]), np.cumsum(rows["count"]))


def _lead(found: Sequence[Measured], window: Window | None) -> Measured:
    """Windowed columns must be alike. If they are not, the longest is taken for the signal."""
    cut = [one for one in found if not one.column.each]
    if not window:
        return cut[0]
    able = [one for one in cut if len(one.info.axes or ()) >= window.rank]
    if not able:
        raise _lacks_axes(cut[0], window, "")
    return max(able, key=lambda one: one.count) if able[1:] else able[0]


def _rows(lead: Measured, events: Measured | None = None) -> Values:
    if lead.dims is None:
        return rows_of(None, np.array([lead.arrays]), np.ones((1, 1), np.int64))
    window = lead.column.window
    rank = window.rank if window else 1
    rows = rows_of(window, lead.dims[:, :-rank].prod(axis=1), lead.dims[:, -rank:])
    if events is None or events.dims is None or not rows["count"].any():
        return rows
    ours, others = np.cumsum(rows["count"]), np.cumsum(events.dims[:, 0])
    ends = np.union1d(ours, others)
    rows = rows[np.searchsorted(ours, ends)]
    rows["count"] = np.diff(ends, prepend=0)
    rows["samples"] = events.dims[np.searchsorted(others, ends), 1]
    is_empty = ~rows["lengths"].all(axis=1)
    for row in np.flatnonzero((rows["count"] * rows["samples"] > 0) & is_empty)[:1]:
        raise InputError(
            f"{events} has events for recording {ends[row] - 1} (from 0) of {lead}, which is empty."
        )
    return rows


def _empty_unwanted(found: Sequence[Measured], lead: Measured) -> None:
    """An element that lacks an array in one column becomes an empty recording in all of them."""
    unwanted = [position for one in found for position in one.unwanted]
    for one in found if unwanted else ():
        if one.column.unit == "recording":
            continue
        if one.dims is None or len(one.dims) != lead.arrays:
            culprit = next(one for one in found if one.unwanted)
            raise InputError(
                f"{culprit} is missing in elements that `where` drops, and {one} cannot be "
                "matched with the others without them. Give both a `sample_axis`, or neither."
            )
        one.dims[unwanted, :-1], one.dims[unwanted, -1] = 1, 0


def _check_same_recordings(lead: Measured, other: Measured, rows: Values) -> None:
    window = other.column.window
    assert window
    if len(other.info.axes or ()) < window.rank:
        raise _lacks_axes(other, window, " " + _counts(lead, other, rows))
    ours, theirs = _rows(lead), _rows(other)
    if ours["count"].sum() != theirs["count"].sum():
        raise InputError(
            f"{lead} has {counted(ours['count'].sum(), 'recording')} and {other} has "
            f"{theirs['count'].sum():,}. Windows stay within a recording, so every windowed "
            f"feature needs the same ones. {_counts(lead, other, rows)}"
        )
    ends = np.cumsum(ours["count"]), np.cumsum(theirs["count"])
    every = np.setdiff1d(np.concatenate(ends), [0]) if len(ours) + len(theirs) > 2 else ends[0]
    x, y = (
        sizes["lengths"][np.searchsorted(end, every)]
        for sizes, end in zip((ours, theirs), ends, strict=True)
    )
    for i in np.flatnonzero((x != y).any(axis=1))[:1]:
        within = f" in array {np.searchsorted(ends[0], every[i]) + 1:,}" if len(ours) > 1 else ""
        a, b = ("×".join(map(str, side[i])) for side in (x, y))
        raise InputError(
            f"The lengths along `sample_axis` differ ({a} and {b}){within} between {lead} and "
            f"{other}. {_counts(lead, other, rows)}"
        )
    _check_grid(lead, other, lead.dims)


def _lacks_axes(found: Measured, window: Window, counts: str) -> UsageError:
    has = len(found.info.axes) if found.info.axes else "none"
    along = "`sample_axis`" if window.rank == 1 else f"{window.rank} axes of `sample_axis`"
    return UsageError(
        f"`window` runs along {along}, and feature {found.column.name!r} has "
        f"{has}. Give it the axes to cut along or, for a label, use "
        f"`each` or `from`.{counts}"
    )


def _check_count(lead: Measured, other: Measured, rows: Values) -> None:
    """It needs a value for each sample or recording, array by array where it has as many."""
    by_recording = other.column.unit == "recording"
    each = np.ones(len(rows), np.int64) if by_recording else rows["samples"]
    wanted = int(rows["count"] @ each)
    if other.column.each and other.count != wanted:
        raise InputError(
            f"`each: {other.column.each}` needs {counted(wanted, 'value')}. "
            + _counts(lead, other, rows)
        )
    if other.dims is not None and lead.dims is not None and other.info.many:
        _check_each_array(lead, other, rows, each)
    if other.count != wanted:
        hint = (
            _hint(other, rows) or _hint(lead, _rows(other)) or _by_lengths(lead, other) or _ADVICE
        )
        raise InputError(
            f"The sample counts differ ({wanted} and {other.count}) between {lead} and {other}. "
            f"Every feature needs one value per sample. {hint}"
        )
    window = lead.column.window
    if lead.dims is not None and (other.info.axes or ())[1:] and not rows["part"].any():
        before, along = np.hsplit(lead.dims, [len(lead.dims.T) - (window.rank if window else 1)])
        if by_recording or not (window and window.at):
            grid = before if by_recording else np.c_[before, windows_along(window, along)]
            _check_grid(lead, other, grid)


def _check_each_array(lead: Measured, other: Measured, rows: Values, each: Values) -> None:
    assert other.dims is not None
    if len(other.dims) == lead.arrays and lead.info.many:
        ends = np.cumsum(np.r_[0, _rows(lead)["count"]])
        counts = rows["count"] * (rows["part"] == 0)
    elif len(other.dims) == rows["count"].sum() and other.column.each:
        ends, counts = np.arange(len(other.dims) + 1), rows["count"]
    else:
        return
    totals = np.cumsum(np.r_[0, counts]), np.cumsum(np.r_[0, rows["count"] * each])
    x, y = np.diff(np.rint(np.interp(ends, *totals)).astype(np.int64)), other.dims.prod(axis=1)
    for i in np.flatnonzero(x != y)[:1]:
        within = f" in array {i + 1:,}" if len(x) > 1 else ""
        what = (
            f"counts of {other.column.each}s"
            if other.column.each
            else "lengths along `sample_axis`"
        )
        hint = not other.column.each and (
            _hint(other, rows) or _hint(lead, _rows(other)) or _by_lengths(lead, other)
        )
        raise InputError(
            f"The {what} differ ({x[i]} and {y[i]}){within} between {lead} and {other}. "
            f"{hint or _ADVICE}"
        )


def _check_grid(lead: Measured, other: Measured, grid: "Values | None") -> None:
    """Equally many values on several axes may still be transposed."""
    if grid is not None and other.dims is not None and grid.shape == other.dims.shape:
        for i in np.flatnonzero((grid != other.dims).any(axis=1) & grid.all(axis=1))[:1]:
            raise InputError(
                f"Along its `sample_axis`, {other} is {format_shape(other.dims[i].tolist())}, and "
                f"{lead} needs {format_shape(grid[i].tolist())}. List the axes in the same order."
            )


def _counts(lead: Measured, other: Measured, rows: Values) -> str:
    window = lead.column.window
    hint = _without_cover(window, other, rows) or _hint(other, rows, bool(window))
    return (
        f"There are {counted(rows['count'].sum(), 'recording')} and "
        f"{counted(samples_in(rows), 'window' if window else 'sample')} in {lead}, and "
        f"{counted(other.count, 'value')} in {other}. "
        f"{hint or _by_lengths(lead, other) or _ADVICE}"
    )


def _without_cover(window: Window | None, other: Measured, rows: Values) -> str:
    if window and other.column.each == "window" and any(window.may_add_window):
        centred = windows_along(window.model_copy(update={"cover": False}), rows["lengths"])
        if other.count == rows["count"] @ centred.prod(axis=1):
            return "`pad` adds a window to reach a recording's end. Give `window` `cover: false`."
    return ""


def _hint(other: Measured, rows: Values, windowed: bool = False) -> str:
    """What would make a feature fit, if `each` would."""
    recordings, samples = rows["count"].sum(), samples_in(rows)
    fitting = ["`each: recording`"] if other.count == recordings else []
    if windowed and other.count == samples:
        fitting.append("`each: window`")
    if not fitting and other.arrays == recordings and other.info.axes and other.column.each:
        fitting = ["`each: recording` and `sample_axis: none`"]
    if not fitting and other.column.unit == "recording" and rows["part"].any():
        return "For an id with a value at each place, add its path to `recordings.by`."
    return f"{' or '.join(fitting)} would fit feature {other.column.name!r}." if fitting else ""


def _by_lengths(one: Measured, other: Measured) -> str:
    """The window that fits two features, if one is shorter by a few places or by a factor."""
    if (
        one.dims is None
        or other.dims is None
        or not one.dims.shape == other.dims.shape == (one.arrays, 1)
    ):
        return ""
    if one.info.is_inferred or other.info.is_inferred:
        return "A table's empty rows do not count, and `header` says if its first row does."
    longer, shorter = (one, other) if one.count > other.count else (other, one)
    most, least = np.maximum(one.dims, other.dims), np.minimum(one.dims, other.dims)
    name, fits = shorter.column.name, "and `each: window` on feature"
    if most.sum() != longer.count or least.min() < 2:
        return ""
    if len(extra := np.unique(most - least)) == 1 and extra[0] == 1:
        return (
            f"For steps between states, `window: {{size: 2, stride: 1}}` {fits} {name!r} fit. Then "
            f"`take: {{axis: 0, index: 0}}` gives the state before each step."
        )
    if len(rates := np.unique(most / least)) == 1 and rates[0].is_integer() and rates[0] > 1:
        return (
            f"Feature {name!r} has one value for every {rates[0]:.0f} of {longer.column.name!r}, "
            f"so `window: {{size: {rates[0]:.0f}}}` {fits} {name!r} fit. For longer windows, bring "
            "both to one rate, as a `reader` can with np.repeat."
        )
    return ""


def check_identities(a: Measured, ours: Selection, b: Measured, theirs: Selection) -> None:
    alike = ours.many and theirs.many and len(ours) == len(theirs)
    if alike and len(ours) and ours.identity(0) and theirs.identity(0):
        for i in range(len(ours)):
            if (one := ours.identity(i)) != (other := theirs.identity(i)):
                raise InputError(
                    f"{a} and {b} do not line up: where one has {one!r}, the other has "
                    f"{other!r}. `*` must match the same names for both, and nested or 2-D cells "
                    "must have the same sizes."
                )
