"""How likely it is that a cut is what a file's author meant.

Each clue adds points. A label for each sample is worth about 4, a format's habit about 1.5, and
two cuts within `NEAR` of each other are about equally likely.
"""

import itertools
import math
import posixpath
from collections import Counter
from collections.abc import Sequence

import numpy as np

from arrayfeed.cli.inspect.guess import words
from arrayfeed.cli.inspect.guess.candidates import Candidate
from arrayfeed.cli.inspect.guess.cuts import Cut, Use
from arrayfeed.inputs.files import InputFile

NEAR, ENOUGH_SAMPLES, SMOOTH = 1.0, 10, 0.7


def score(cut: Cut, candidates: Sequence[Candidate]) -> float:
    used = sum(use.candidate.weight for use in features_of(cut))
    share = min(1, used / sum(one.weight for one in candidates if not one.is_element))
    if not cut.axes:
        habit = _whole_arrays(cut)
    elif cut.windowed == 1:
        habit = _along(cut) + _a_recording(cut, candidates)
    elif cut.windowed:
        habit = 0
    else:
        habit = _along(cut) + _rows(cut, candidates) if len(cut.axes) == 1 else _pixels(cut)
    few = 0 if cut.windowed else -4 if cut.places < 2 else -2 if cut.places < ENOUGH_SAMPLES else 0
    unlikely = 0.5 * cut.lead.is_element + 0.25 * cut.lead.is_label
    return 4 * share + habit + few - unlikely + _agreement(cut)


def features_of(cut: Cut) -> list[Use]:
    """Coordinates and lists of channels line up too, but nobody trains on them."""
    lead, *others = cut.uses
    is_table = cut.lead.rank <= 1
    return [
        lead,
        *(
            use
            for use in others
            if use.candidate in cut.where
            or not (use.candidate.is_coordinate or (use.candidate.is_side and not is_table))
        ),
    ]


def has_class_folders(files: Sequence[InputFile]) -> bool:
    folders = Counter(posixpath.dirname(file.path) for file in files)
    return len(folders) > 1 and min(folders.values()) > 1


def is_in_time(cut: Cut) -> bool:
    """Whether neighbouring samples are alike, so that a random split would flatter a model."""
    if len(cut.axes) != 1:
        return bool(cut.windowed)
    in_steps = any(
        use.candidate.is_coordinate and use.candidate.says(words.TIME) for use in cut.others
    )
    has_label = any(
        use.candidate.classes and use.candidate.is_label and not _comes_in_runs(use)
        for use in cut.others
    )
    is_smooth = cut.lead.smoothness(cut.axes[0]) > SMOOTH and not has_label
    return bool(cut.windowed) or _axis_says(cut, words.TIME) or in_steps or is_smooth


def _agreement(cut: Cut) -> float:
    """What the best of the other arrays says for this count, less what speaks against it."""
    found = [_support(use, cut) for use in cut.others if use.each != "file"]
    is_feature_axis = (
        cut.axes
        and cut.lead.rank > 1
        and any(use.candidate.is_side and not use.each for use in cut.others)
    )
    # Two small numbers are more often equal by chance.
    trust = 1 if not cut.axes else min(1, 0.4 + math.log10(max(1, cut.places)) / 4)
    return max(found, default=0) * trust - 2 * bool(is_feature_axis)


def _support(use: Use, cut: Cut) -> float:
    one, lead = use.candidate, cut.lead
    if one.is_coordinate or (one.is_side and lead.rank > 1):
        return 0
    # Without its name, a short vector of few values may as well describe the channels.
    is_short = cut.axes and cut.places < math.prod(cut.uses[0].sample)
    as_label = 4 if one.is_label else (1.5 if is_short else 3) * bool(one.classes and use.is_scalar)
    if use.each == "window":
        return as_label
    if cut.windowed:
        return as_label / 2 if use.each else as_label if _comes_in_runs(use) else 0
    if use.is_scalar:
        return as_label or (3 if one.has_gaps else 2 if one.says(words.ITEM) else 1)
    if not cut.axes:  # Only a mask goes with a whole array; a vector of labels goes with its rows.
        is_mask = one.rank > 1 and not Counter(n for n in one.shape if n > 1) - Counter(lead.shape)
        return 2.5 if is_mask and one.is_label else 0
    return 2.5 if one.is_label else 0.75 * (one.shape != lead.shape)


def _comes_in_runs(use: Use) -> bool:
    """As a label of each time step does, which returns to earlier values. A sorted one does not."""
    values = use.candidate.vector
    if values is None or use.candidate.classes < (2 if use.candidate.is_label else 3):
        return False
    runs = 1 + int(np.count_nonzero(values[1:] != values[:-1]))
    return use.candidate.classes < runs <= len(values) / 20


def _whole_arrays(cut: Cut) -> float:
    lead, longest = cut.lead, max(cut.lead.shape, default=1)
    if lead.is_list:
        return 8
    is_long = longest >= 1000 and longest**2 >= 8 * math.prod(lead.shape) and lead.arrays < 100
    is_stack = lead.rank > 3 or (lead.rank == 3 and longest >= 4 * sorted(lead.shape)[-2] >= 32)
    in_classes = not lead.many and has_class_folders(lead.input_.files)
    return (
        2.5
        + lead.many
        + 2 * in_classes
        - is_long
        - 1.5 * is_stack
        - 1.5 * (lead.arrays < ENOUGH_SAMPLES)
    )


def _axis_says(cut: Cut, known: frozenset[str]) -> bool:
    names = cut.lead.entry.axes[cut.axes[0] :][:1]
    return any(known.intersection(words.words_in(name)) for name in names)


def _along(cut: Cut) -> float:
    """What speaks for an axis, whether it counts samples or time."""
    lead, [axis] = cut.lead, cut.axes
    shape, is_matlab = lead.shape, "MATLAB" in lead.input_.format
    long_axes = [own for own, n in enumerate(shape) if n > 1 or own == axis]
    rest = [shape[own] for own in long_axes if own != axis]
    is_first, is_last = axis == long_axes[0], axis == long_axes[-1]
    if is_matlab:
        points = 0.75 if len(rest) < 2 else 1.25 if is_last else 1 if is_first else -1
    else:
        points = 1.5 if is_first else 0 if len(rest) == 1 else -1 if is_last else -2.5
    points += float(np.clip(math.log10(shape[axis] / max(rest, default=1)) / 2, -1, 1))
    points += len(rest) > 1 and rest[0] == rest[1] != shape[axis]  # The rest is a square image.
    points += 3 * _axis_says(cut, words.SAMPLE_AXIS) - 3 * _axis_says(cut, words.INNER_AXIS)
    points += 1.5 * (lead.by_lines == axis)
    varying = {
        own for own, sizes in enumerate(zip(*lead.shapes, strict=True)) if len(set(sizes)) > 1
    }
    return points - 2 * bool(varying - {axis}) + 1.5 * (varying == {axis} and len(rest) > 1)


def _rows(cut: Cut, candidates: Sequence[Candidate]) -> float:
    sizes = [
        int(one.vector[0])
        for one in candidates
        if not one.rank and one.is_whole and one.vector is not None and len(one.vector)
    ]
    count = cut.lead.shape[cut.axes[0]]
    is_an_image = any(a * b == count and min(a, b) > 3 for a, b in itertools.combinations(sizes, 2))
    in_steps = any(
        use.candidate.is_coordinate and use.candidate.says(words.TIME) for use in cut.others
    )
    return 3 * is_an_image + in_steps - (cut.lead.rank == 1 and not _is_table(cut))


def _is_table(cut: Cut) -> bool:
    return cut.lead.rank == 1 and sum(use.is_scalar and not use.each for use in cut.others) >= 4


def _a_recording(cut: Cut, candidates: Sequence[Candidate]) -> float:
    lead, [axis] = cut.lead, cut.axes
    width = math.prod(lead.shape) // lead.shape[axis]
    in_steps = (
        use.candidate.is_coordinate and use.candidate.says(words.TIME) for use in cut.others
    )
    clues = (
        2
        * (
            lead.says(words.SIGNAL) or not words.SIGNAL.isdisjoint(words.words_in(lead.input_.name))
        ),
        2.5 * any(one.says(words.RATE) and not one.rank for one in candidates),
        2.5 * (_axis_says(cut, words.TIME) or any(in_steps)),
        (2.5 if width <= 100 else 1) * (lead.smoothness(axis) > SMOOTH),
        3 * (lead.rank == 1 and not _is_table(cut)),
        2 * any(map(_comes_in_runs, cut.others)),
        1.0 * (lead.shape[axis] >= 1000 * width),
        2 * (len({shape[axis] for shape in lead.shapes}) > 1),
    )
    # Many short arrays are trials or clips that have been cut already.
    are_clips = lead.arrays >= ENOUGH_SAMPLES and cut.shortest < (
        50_000 if lead.arrays >= 100 else 2000
    )
    is_short = cut.shortest < max(1000, 4 * width)
    return min(4.5, sum(clues)) - 1.5 - 3 * are_clips - 1.5 * is_short + 2 * bool(cut.events)


def _pixels(cut: Cut) -> float:
    low, high = sorted(cut.lead.shape[axis] for axis in cut.axes)
    [bands] = cut.uses[0].sample
    if low < 16 or high > 8 * low or cut.lead.arrays >= ENOUGH_SAMPLES or cut.lead.entry.axes:
        return -3
    return 1 + (low >= 64 and 30 <= bands <= 300 and cut.axes == (0, 1))
