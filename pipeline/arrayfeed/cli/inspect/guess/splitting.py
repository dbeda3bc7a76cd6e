"""What a config should say about which samples belong together.

A run chooses a safe split by itself. So the config states one only where names tell more than the
run knows, or where the run would have to ask.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from arrayfeed.cli.inspect.guess import words
from arrayfeed.cli.inspect.guess.candidates import Candidate
from arrayfeed.cli.inspect.guess.cuts import Cut, Use
from arrayfeed.config.spelling import names_a_subject
from arrayfeed.config.split import BY_FILE, BY_RECORDING, TRAIN, VAL
from arrayfeed.inputs.files import InputFile
from arrayfeed.schema import TEXT
from arrayfeed.splits.neighbours import rows_are_near_copies

FRACTIONS = {TRAIN: 0.8, VAL: 0.1, "test": 0.1}
ENOUGH_GROUPS = 10
_SUBJECT_WORDS = ("sub", "subj", "subject", "patient", "participant", "donor", "case")

SplitKeys = tuple[dict[str, str], str]
"""Those beside `fractions`, and the reason for them."""
_LEFT_TO_THE_RUN: SplitKeys = {}, "the run keeps together what belongs together, and says how"


def with_recordings(cut: Cut, candidates: Sequence[Candidate]) -> Cut:
    """With the offsets or ids that show several recordings end to end, and with their dates."""
    if len(cut.axes) != 1 or cut.events:
        return cut
    lead, length = cut.lead, cut.lead.shape[cut.axes[0]]
    beside = (one for one in candidates if (one.input_, one.counts) == (lead.input_, lead.counts))
    along = [use.candidate for use in cut.others if use.axes and not use.each]
    # A subject's id cuts recordings only for windows, which could otherwise hold two subjects.
    ids = [o for o in along if o.names_stretches and (cut.windowed or not names_a_subject(o.name))]
    return replace(
        cut,
        others=tuple(
            Use(u.candidate, each="recording") if u.candidate in ids else u for u in cut.others
        ),
        ends=next((one for one in beside if _are_ends(one, length)), None),
        ids=tuple(ids),
        time=None if _has_time_coordinate(cut) else next(filter(_are_dates, along), None),
    )


def _are_ends(one: Candidate, length: int) -> bool:
    is_offset = one.is_rising and one.is_whole and not one.is_label
    return is_offset and one.vector is not None and one.vector[-1] == length >= 2 * len(one.vector)


def _are_dates(one: Candidate) -> bool:
    """Times that start near 0 count from the start of their own trial, and order no files."""
    if one.rank != 1 or one.vector is None or not words.says(one.name, words.TIME):
        return False
    return one.dtype == TEXT or (one.is_rising and one.vector[0] > one.vector[-1] / 2)


def _has_time_coordinate(cut: Cut) -> bool:
    """One that the run finds by itself."""
    axes = [name for axis, name in enumerate(cut.lead.entry.axes) if axis in cut.axes]
    return any(
        one.name in axes and (one.name.lower() == "time" or " since " in str(one.entry.attributes))
        for one in (use.candidate for use in cut.others)
    )


def subject_in_names(files: Sequence[InputFile]) -> str | None:
    """A pattern for `from`, if several files are named after each of a few subjects."""
    for word in _SUBJECT_WORDS:
        # With the slash, it sees the folders' names too.
        pattern = f"(?i)(?:^|[/_-]){word}[_-]?([0-9]+)"
        found = [re.search(pattern, file.name) for file in files]
        if all(found) and len(FRACTIONS) <= len({option[1] for option in found if option}) < len(
            files
        ):
            return pattern
    return None


def split_keys(cut: Cut, features: Mapping[str, Use], *, has_class_folders: bool) -> SplitKeys:
    for name, use in features.items():
        if names_a_subject(use.candidate.name) and _can_group(use, cut):
            return {"group_by": name}, f"each {name} stays in one split"
    if not (cut.axes or cut.lead.many):
        return _LEFT_TO_THE_RUN
    if has_class_folders or any(use.each == "file" for use in features.values()):
        return _for_labelled_files(cut, has_class_folders)
    if cut.ends or cut.ids or cut.time or _has_time_coordinate(cut):
        return _LEFT_TO_THE_RUN
    if not (cut.windowed or _is_in_time(cut) or len(cut.axes) > 1 or _are_neighbours_alike(cut)):
        return _LEFT_TO_THE_RUN
    if cut.lead.arrays >= ENOUGH_GROUPS and not cut.windowed:
        unit = BY_FILE if len(cut.lead.input_.files) >= ENOUGH_GROUPS else BY_RECORDING
        return {"group_by": unit}, f"neighbours are alike, so each {unit} stays whole"
    # Where each class has stretches or regions of its own, the last part of all would lack some.
    has_stretches = cut.windowed == 1 or (len(cut.axes) > 1 and not cut.windowed)
    for name, use in features.items() if has_stretches and cut.lead.arrays < ENOUGH_GROUPS else ():
        if use.candidate.is_label and use.candidate.classes and use.is_scalar and not use.each:
            keys = {"method": "ordered", "stratify_by": name}
            return keys, "neighbours are alike, so each class is divided in order"
    if cut.windowed:
        return _LEFT_TO_THE_RUN
    return {"method": "ordered"}, "neighbours are alike, so it is divided in order"


def _for_labelled_files(cut: Cut, has_class_folders: bool) -> SplitKeys:
    input_ = cut.lead.input_
    has_rare_class = has_class_folders and min(input_.folders.values()) < len(FRACTIONS)
    if len(input_.files) >= ENOUGH_GROUPS or has_rare_class:
        return _LEFT_TO_THE_RUN
    if len(input_.files) >= len(FRACTIONS):
        return {"group_by": BY_FILE}, "a file's samples share a label, so it stays whole"
    keys = {"method": "ordered"} if _is_in_time(cut) else {"within": BY_FILE}
    return keys, "there are too few files to hold one out"


def _is_in_time(cut: Cut) -> bool:
    return len(cut.axes) == 1 and (cut.axis_says(words.TIME) or cut.has_coordinate(words.TIME))


def _can_group(use: Use, cut: Cut) -> bool:
    values, is_constant = use.candidate.vector, use.each in ("file", "recording")
    is_single = use.is_scalar or use.candidate in cut.ids
    if values is None or not is_single or (cut.windowed and not is_constant):
        return False
    # Only a few files are compared, and each may have one subject.
    may_have_more = len(use.candidate.input_.files) >= ENOUGH_GROUPS
    return len(set(values.tolist())) >= len(FRACTIONS) or may_have_more


def _are_neighbours_alike(cut: Cut) -> bool:
    if not cut.axes or (start := cut.lead.start) is None or start.dtype == object:
        return False
    labels = (use.candidate for use in cut.others if use.axes and use.candidate.has_classes)
    classes = next((one.vector for one in labels if one.rank == 1), None)
    return rows_are_near_copies(np.moveaxis(start, cut.axes[0], 0), classes)
