"""Whether a cut's places are steps of a recording: its windows, its events, its ends and dates."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from arrayfeed.config.spelling import names_a_subject
from arrayfeed.inspection.guess import words
from arrayfeed.inspection.guess.candidates import Candidate
from arrayfeed.inspection.guess.cuts import Cut, Use, matching_axes

LEAST_RECORDING, LONGEST_WINDOW = 256, 1024


def with_recordings(cut: Cut, candidates: Sequence[Candidate]) -> Cut:
    if len(cut.axes) != 1 or cut.has_steps:
        return cut
    lead, length = cut.lead, cut.lengths[0]
    beside = [one for one in candidates if (one.input_, one.counts) == (lead.input_, lead.counts)]
    rising = [one for one in beside if one.is_rising and one.is_whole and not one.is_label]
    is_long = lead.rank <= 2 and min(cut.lengths) >= LEAST_RECORDING
    for one in rising if is_long and not lead.gaps else ():
        if one.says(words.EVENT) and 8 * len(one.vector) <= one.vector[-1] <= max(cut.lengths):
            return _at_events(cut, one, beside)
    is_windowed = is_long and _is_a_recording(cut, beside)
    along = [one for one in cut.along if one in beside]
    # A subject's id cuts recordings only for windows, which could otherwise hold two subjects.
    ids = [o for o in along if o.names_stretches and (is_windowed or not names_a_subject(o.name))]
    ends = next((one for one in rising if one.vector[-1] == length >= 2 * len(one.vector)), None)
    lengths = [one.run_lengths for one in ids] + ([np.diff(ends.vector, prepend=0)] if ends else [])
    most = [max(16, min(cut.lengths) // 32), *(64 for one in along if one.is_label)]
    most += [max(2, int(np.median(some)) // 4) for some in lengths]
    return replace(
        cut,
        others=tuple(
            Use(u.candidate, each="recording") if u.candidate in ids else u for u in cut.others
        ),
        window=_power_of_two(min(most)) if is_windowed else 0,
        ends=ends,
        ids=tuple(ids),
        time=next((one for one in along if _are_dates(one) and not lead.entry.axes), None),
    )


def gap_to_cross(cut: Cut) -> int | None:
    """In usual steps, if the gaps in time leave no room for windows, as weekends do."""
    if not (cut.window and cut.time and cut.time.vector.dtype != object):
        return None
    steps = abs(np.diff(cut.time.vector.astype(np.float64)))
    steps = steps / (np.median(steps) or 1)
    return math.ceil(steps.max()) if (steps > 1.5).sum() * 4 * cut.window > len(steps) else None


def _is_a_recording(cut: Cut, beside: Sequence[Candidate]) -> bool:
    """Places that each have a label of their own are samples, unless a label lasts for long."""
    lead, is_table = cut.lead, cut.lead.input_.is_table
    is_timed = cut.axis_says(words.TIME) or any(one.is_rate for one in beside)
    is_signal = words.says(f"{lead.path} {lead.input_.name}", words.SIGNAL) and not is_table
    if labels := [one for one in cut.along if one.is_label or (one.is_target and one.classes)]:
        lasts = all(one.classes and one.run_lengths.mean() >= 20 for one in labels)
        return lasts and (is_timed or is_signal)
    is_lone_vector = lead.rank == 1 and len(cut.along) < (1 if is_table else 3)
    is_like_one = is_signal or is_lone_vector or _is_smooth(lead, cut.axes[0])
    return is_timed or (is_like_one and min(cut.lengths) >= 8 * math.prod(cut.uses[0].sample))


def _is_smooth(lead: Candidate, axis: int) -> bool:
    """Whether neighbours along an axis are alike, by their median correlation."""
    if lead.start.dtype.kind not in "iuf" or not lead.start.size or lead.is_rising:
        return False
    lines = np.moveaxis(lead.start, axis, 0)[:2048]
    lines = lines.reshape(len(lines), -1)[:, :: 1 + lines[0].size // 64].astype(np.float64)
    with np.errstate(all="ignore"):
        lines -= lines.mean(axis=0)
        found = (lines[1:] * lines[:-1]).sum(axis=0) / (lines * lines).sum(axis=0)
    return bool(np.isfinite(found).any() and np.median(found[np.isfinite(found)]) > 0.7)


def _are_dates(one: Candidate) -> bool:
    """Times that start near 0 count from the start of their own trial, and order no files."""
    if len(times := one.vector) < 3 or not (one.is_dates or words.says(one.name, words.TIME)):
        return False
    if times.dtype == object or one.is_dates:
        return bool((times[1:] >= times[:-1]).mean() > 0.99 or (times[1:] <= times[:-1]).all())
    return one.is_rising and times[0] > times[-1] / 2


def _at_events(cut: Cut, events: Candidate, beside: Sequence[Candidate]) -> Cut:
    """With the vectors that have a label for each event, and a window that fits between two."""
    along = Cut(events, (events.shape.index(len(events.vector)),))
    vectors = (one for one in beside if one.rank == 1 and not (one.gaps or one.is_coordinate))
    found = ((one, matching_axes(one, along)) for one in vectors if one is not events)
    labels = [Use(one, axes, "window") for one, axes in found if axes]
    size = _power_of_two(int(np.diff(events.vector.astype(np.int64)).min()))
    return replace(cut, others=(*cut.others, *labels), window=size, events=events)


def _power_of_two(most: int) -> int:
    return 1 << min(most, LONGEST_WINDOW).bit_length() - 1
