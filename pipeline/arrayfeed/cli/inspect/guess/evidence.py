"""How likely it is that a cut is what a file's author meant.

Each clue that holds adds its points. A label for each sample is worth about 4, a format's habit
about 1.5, and two cuts within `NEAR` of each other are about equally likely. The points were set
on real files; tests/cli/test_guesses.py has the layouts that they must keep apart.
"""

import itertools
import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from arrayfeed.cli.inspect.guess import words
from arrayfeed.cli.inspect.guess.candidates import Candidate
from arrayfeed.cli.inspect.guess.cuts import Cut, Use

NEAR, ENOUGH_SAMPLES = 1.0, 10


def score(cut: Cut, candidates: Sequence[Candidate]) -> float:
    if not cut.axes:
        kind = _whole_arrays(cut)
    elif len(cut.axes) > 1 or cut.windowed > 1:
        kind = 0 if cut.windowed else _pixels(cut)
    else:
        kind = _axis(cut) + (_windows if cut.windowed else _rows)(cut, candidates)
    used = sum(use.candidate.weight for use in cut.features)
    share = min(1, used / sum(one.weight for one in candidates if not one.is_element))
    against = _points(
        (-2, not cut.windowed and cut.places < ENOUGH_SAMPLES),
        (-2, not cut.windowed and cut.places < 2),
        (-0.5, cut.lead.is_element),
        (-0.25, cut.lead.is_label),
    )
    return 4 * share + kind + _agreement(cut) + against


def _points(*clues: tuple[float, object]) -> float:
    return sum(points for points, holds in clues if holds)


def _agreement(cut: Cut) -> float:
    """What the best of the other arrays says for this count. A list of channels speaks against."""
    best = max((_support(use, cut) for use in cut.others if use.each != "file"), default=0)
    if not cut.axes:
        return best
    # Two small numbers are more often equal by chance.
    trust = min(1, 0.4 + math.log10(max(1, cut.places)) / 4)
    lists_channels = any(use.candidate.is_side and not use.each for use in cut.others)
    return best * trust - 2 * (lists_channels and cut.lead.rank > 1)


def _support(use: Use, cut: Cut) -> float:
    one, lead = use.candidate, cut.lead
    if one.is_coordinate or (one.is_side and lead.rank > 1):
        return 0
    if one.names_stretches:  # It shows the axis, and suits rows and windows alike.
        return 2
    # Without its name, a short vector of few values may as well describe the channels.
    is_short = cut.axes and cut.places < cut.width
    as_label = (
        4 if one.is_label else _points((1.5 if is_short else 3, one.classes and use.is_scalar))
    )
    if use.each == "window":
        return as_label
    if cut.windowed:
        return as_label / 2 if use.each else as_label * one.comes_in_runs
    if use.is_scalar:
        return as_label or (3 if one.has_gaps else 2 if one.says(words.ITEM) else 1)
    if not cut.axes:  # Only a mask goes with a whole array; a vector of labels goes with its rows.
        is_mask = one.rank > 1 and not Counter(n for n in one.shape if n > 1) - Counter(lead.shape)
        return _points((2.5, is_mask and one.is_label))
    if one.is_label:  # A few for each sample, or else a mask.
        return 4.5 if one.rank == 2 < lead.rank and len(cut.axes) == 1 and _is_few(use) else 2.5
    return _points((0.75, one.shape != lead.shape))


def _is_few(use: Use) -> bool:
    return math.prod(use.sample) <= min(10, use.candidate.shape[use.axes[0]] // 4)


def _whole_arrays(cut: Cut) -> float:
    lead = cut.lead
    *_, second, longest = sorted((1, 1, *lead.shape))
    is_recording = longest >= 1000 and longest**2 >= 8 * math.prod(lead.shape)
    is_stack = lead.rank > 3 or (lead.rank == 3 and longest >= 4 * second >= 32)
    return 2.5 + _points(
        (5, lead.is_list),
        (1, lead.many),
        (1, lead.arrays >= 100 and lead.rank > 1 and longest == second),
        (2, not lead.many and lead.input_.has_class_folders),
        (-1, is_recording and lead.arrays < 100),
        (-1.5, is_stack),
        (-1.5, lead.arrays < ENOUGH_SAMPLES),
    )


def _axis(cut: Cut) -> float:
    """What speaks for an axis, whether it counts samples or time."""
    lead, [axis] = cut.lead, cut.axes
    length, others = lead.shape[axis], [n for n in cut.uses[0].sample if n > 1]
    is_first, is_last = (
        math.prod(side) == 1 for side in (lead.shape[:axis], lead.shape[axis + 1 :])
    )
    if lead.input_.is_matlab:
        habit = 0.75 if len(others) < 2 else 1.25 if is_last else 1 if is_first else -1
    else:
        habit = 1.5 if is_first else 0 if len(others) == 1 else -1 if is_last else -2.5
    longer = float(np.clip(math.log10(length / max(others, default=1)) / 2, -1, 1))
    leaves_square_images = len(others) > 1 and others[0] == others[1] != length
    has_barcodes = any(use.candidate.name == "barcodes" for use in cut.others)  # As from 10x.
    return (habit + longer) + _points(
        (1, leaves_square_images),
        (3, cut.axis_says(words.SAMPLE_AXIS)),
        (-3, cut.axis_says(words.INNER_AXIS)),
        (-1.5, cut.has_coordinate(words.SPACE_AXIS) and lead.rank > 1),
        (1.5, lead.by_lines == axis),
        (3, lead.by_lines == axis and has_barcodes),
        (-2, lead.varying_axes - {axis}),
        (1.5, lead.varying_axes == {axis} and len(others) > 1),
    )


def _rows(cut: Cut, candidates: Sequence[Candidate]) -> float:
    scalars = (one.vector for one in candidates if not one.rank and one.is_whole)
    sizes = [int(scalar[0]) for scalar in scalars if scalar is not None and len(scalar)]
    count = cut.lead.shape[cut.axes[0]]
    are_pixels = any(a * b == count and min(a, b) > 3 for a, b in itertools.combinations(sizes, 2))
    # Beside times alone, the other axis of a matrix counts trials. With places, it is a field.
    is_field = cut.lead.rank > 2 or sum(one.is_coordinate for one in candidates) > 1
    return _points(
        (3, are_pixels),
        (1 if is_field else -1, cut.has_coordinate(words.TIME)),
        (-1, cut.lead.rank == 1 and not cut.is_table),
    )


def _windows(cut: Cut, candidates: Sequence[Candidate]) -> float:
    lead, [axis] = cut.lead, cut.axes
    is_a_recording = _points(
        (2, lead.says(words.SIGNAL) or words.says(lead.input_.name, words.SIGNAL)),
        (2.5, any(one.says(words.RATE) and not one.rank for one in candidates)),
        (2.5, cut.axis_says(words.TIME) or cut.has_coordinate(words.TIME)),
        (2.5 if cut.width <= 100 else 1, lead.is_smooth(axis)),
        (3, lead.rank == 1 and not cut.is_table),
        (2, any(use.candidate.comes_in_runs for use in cut.others)),
        (1, lead.shape[axis] >= 1000 * cut.width),
        (2, axis in lead.varying_axes),
    )
    # Many short arrays are trials or clips that have been cut already.
    longest_clip = 50_000 if lead.arrays >= 100 else 2000
    return (min(4.5, is_a_recording) - 1.5) + _points(
        (-3, lead.arrays >= ENOUGH_SAMPLES and cut.shortest < longest_clip),
        (-1.5, cut.shortest < 1000),
        (-2, cut.shortest < 10 * cut.width),
        (2, cut.events),
    )


def _pixels(cut: Cut) -> float:
    low, high = sorted(cut.lead.shape[axis] for axis in cut.axes)
    if low < 16 or high > 8 * low or cut.lead.arrays >= ENOUGH_SAMPLES or cut.lead.entry.axes:
        return -3
    has_bands = low >= 64 and 30 <= cut.width <= 300 and cut.axes == (0, 1)
    return 1 + has_bands
