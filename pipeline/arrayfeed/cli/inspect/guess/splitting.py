"""What a config should say about which samples belong together.

A run chooses a safe split by itself. So the config states one only where names tell more than the
run knows, or where the run would have to ask.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from arrayfeed.cli.inspect.guess import words
from arrayfeed.cli.inspect.guess.candidates import Candidate
from arrayfeed.cli.inspect.guess.cuts import Cut, Use
from arrayfeed.config.spelling import names_a_subject
from arrayfeed.config.split import BY_FILE, BY_RECORDING, TRAIN, VAL
from arrayfeed.splits.neighbours import rows_are_near_copies

FRACTIONS = {TRAIN: 0.8, VAL: 0.1, "test": 0.1}
ENOUGH_GROUPS = 10
_LEFT_TO_THE_RUN = "the run keeps together what belongs together, and says how"


def with_recordings(cut: Cut, candidates: list[Candidate]) -> Cut:
    """With the offsets or ids that show several recordings end to end in its arrays."""
    if len(cut.axes) != 1 or cut.events:
        return cut
    lead, length = cut.lead, cut.lead.shape[cut.axes[0]]
    beside = (one for one in candidates if (one.input_, one.counts) == (lead.input_, lead.counts))
    ends = next((one for one in beside if _are_ends(one, length)), None)
    ids = [use for use in cut.others if use.axes and _are_ids(use.candidate, cut)]
    others = tuple(
        Use(use.candidate, each="recording") if use in ids else use for use in cut.others
    )
    return replace(cut, others=others, ends=ends, ids=tuple(use.candidate for use in ids))


def _are_ends(one: Candidate, length: int) -> bool:
    is_offset = one.is_rising and one.is_whole and not one.is_label
    return is_offset and one.vector is not None and one.vector[-1] == length >= 2 * len(one.vector)


def _are_ids(one: Candidate, cut: Cut) -> bool:
    """A subject's id counts only for windows, which could otherwise hold two subjects."""
    is_named = words.names_a_recording(one.name) or (cut.windowed and names_a_subject(one.name))
    return bool(
        is_named and one.rank == 1 and len(one.run_lengths) > 1 < one.run_lengths.mean() / 2
    )


def division(
    cut: Cut, features: Mapping[str, Use], has_classes: bool
) -> tuple[dict[str, Any], str]:
    """The keys beside `fractions`, and the reason. `has_classes` says that folders are classes."""
    files, has_groups = cut.lead.input_.files, bool(cut.axes or cut.lead.many)
    for name, use in features.items():
        if names_a_subject(use.candidate.name) and _can_group(use, cut):
            return {"group_by": name}, f"each {name} stays in one split"
    is_in_time = len(cut.axes) == 1 and (
        cut.axis_says(words.TIME) or cut.has_coordinate(words.TIME)
    )
    has_file_label = has_classes or any(use.each == "file" for use in features.values())
    has_rare_class = has_classes and min(cut.lead.input_.folders.values()) < len(FRACTIONS)
    if has_file_label and has_groups and len(files) < ENOUGH_GROUPS and not has_rare_class:
        if len(files) >= len(FRACTIONS):
            return {"group_by": BY_FILE}, "a file's samples share a label, so it stays whole"
        keys = {"method": "ordered"} if is_in_time else {"within": BY_FILE}
        return keys, "there are too few files to hold one out"
    if (has_file_label and has_groups) or cut.ends or cut.ids or _has_time_coordinate(cut):
        return {}, _LEFT_TO_THE_RUN
    if cut.windowed and cut.lead.arrays >= ENOUGH_GROUPS:
        return {}, _LEFT_TO_THE_RUN
    if not (cut.windowed or is_in_time or len(cut.axes) > 1 or _are_neighbours_alike(cut)):
        return {}, _LEFT_TO_THE_RUN
    if cut.lead.arrays >= ENOUGH_GROUPS:
        unit = BY_FILE if len(files) >= ENOUGH_GROUPS else BY_RECORDING
        return {"group_by": unit}, f"neighbours are alike, so each {unit} stays whole"
    # Where each class has stretches of its own, the last part of all would lack some.
    keys = {"method": "ordered"}
    has_stretches = cut.windowed == 1 or (len(cut.axes) > 1 and not cut.windowed)
    for name, use in features.items():
        one = use.candidate
        if one.is_label and one.classes and use.is_scalar and not use.each and has_stretches:
            keys.setdefault("stratify_by", name)
    return keys, "neighbours are alike, so it is divided in order"


def _can_group(use: Use, cut: Cut) -> bool:
    values, is_constant = use.candidate.vector, use.each in ("file", "recording")
    is_single = use.is_scalar or use.candidate in cut.ids
    if values is None or not is_single or (cut.windowed and not is_constant):
        return False
    # Only a few files are compared, and each may have one subject.
    has_more = len(use.candidate.input_.files) >= ENOUGH_GROUPS and use.candidate.rank == 1
    return len(set(values.tolist())) >= len(FRACTIONS) or has_more


def _has_time_coordinate(cut: Cut) -> bool:
    """One that the run finds by itself."""
    axes = [name for axis, name in enumerate(cut.lead.entry.axes) if axis in cut.axes]
    return any(
        one.name in axes and (one.name.lower() == "time" or " since " in str(one.entry.attributes))
        for one in (use.candidate for use in cut.others)
    )


def _are_neighbours_alike(cut: Cut) -> bool:
    if not cut.axes or (start := cut.lead.start) is None or start.dtype == object:
        return False
    rows = np.moveaxis(start, cut.axes[0], 0)
    labels = (use.candidate for use in cut.others if use.axes and use.candidate.has_classes)
    classes = next((one.vector for one in labels if one.rank == 1), None)
    return rows_are_near_copies(rows, classes)
