"""What a config should say about the split.

A run chooses a safe split by itself. So the config states one only where the files give it, where
names tell more than the run knows, or where the run would have to ask.
"""

from collections import Counter
from typing import Any

import numpy as np

from arrayfeed.config.base import SPLIT_PLACEHOLDER
from arrayfeed.config.spelling import names_a_subject
from arrayfeed.config.split import BY_FILE, BY_RECORDING, TRAIN, VAL
from arrayfeed.inspection.guess import words
from arrayfeed.inspection.guess.candidates import Candidate
from arrayfeed.inspection.guess.cuts import Cut, Use
from arrayfeed.inspection.guess.draft import Draft
from arrayfeed.inspection.guess.given import split_named
from arrayfeed.splits.neighbours import rows_are_near_copies

FRACTIONS, ENOUGH = {TRAIN: 0.8, VAL: 0.1, "test": 0.1}, 10

Known = dict[str, list[Any]]
"""Some values of each feature that is one for each sample."""
KeysAndReason = tuple[dict[str, Any], str]
_LEFT_TO_THE_RUN: KeysAndReason = {}, "the run keeps together what belongs together, and says how"


def add_split(config: Draft, cut: Cut, stacks: dict[str, list[Use]], of_files: Known) -> None:
    single = {n: u for n, (u, *more) in stacks.items() if not more and (u.is_scalar or u.each)}
    known = {name: use.candidate.vector.tolist() for name, use in single.items()}
    can_group = (n for n, u in single.items() if u.each or u.candidate.is_label or not cut.window)
    of_files = of_files | {name: known[name] for name in known if single[name].each == "file"}
    scalars = {name: known[name] for name in can_group} | of_files
    events = cut.events and cut.events.arrays * len(cut.events.vector)
    split = Draft()
    if len(given := cut.lead.splits) > 1:
        spelled = {name: spelt for name, spelt in given.items() if name != spelt}
        keys = {"method": "given", "names": list(given), "spelled": spelled}
        reason = "as the names give them"
        split.hints += [] if VAL in given or cut.window else ["carve: {from: train, val: 0.1}"]
    elif stated := _stated_by_a_column(scalars):
        keys, reason = stated
    elif (events or cut.places // (cut.window or 1)) >= ENOUGH:
        keys, reason = _keeping_together(cut, scalars, of_files)
        if not (keys or cut.window or cut.time or cut.ids or cut.ends or of_files):
            for name in [name for name in stacks if _has_copies(stacks[name])][:1]:
                keys, reason = {"group_by": name}, f"samples with equal {name} stay together"
        keys = {"fractions": FRACTIONS, **keys}
    else:
        keys, reason = {"fractions": {TRAIN: 1}}, "there are too few samples to divide"
    config.put("split", split, reason)
    for key, value in keys.items():
        split.put(key, value)


def add_masks(config: Draft, one: Candidate, cut: Cut) -> None:
    """With a feature for each split. Of several files or columns with splits, it is the first."""
    count, masks = cut.lengths[0], {split: f"in_{split}" for split in one.splits}
    for split, spelt in one.splits.items():
        config.fields["features"].put(masks[split], feature := Draft(), f"true within {split}")
        feature.put("input", one.input_.first_path if one.input_ is not cut.lead.input_ else None)
        feature.put("path", one.path)
        if count in one.shape and one.start.max() == 1:
            feature.put("sample_axis", one.shape.index(count), "a truth value for each sample")
            feature.put("take", {"axis": 0, "index": 0} if one.shape[1:] else None)
        else:
            base = int(one.input_.is_matlab and one.start.min() > 0)
            feature.put("indices", {"base": base}, "the first sample's number")
        feature.replace(SPLIT_PLACEHOLDER, spelt)
    config.put("split", {"masks": masks}, "as the files list them")


def _stated_by_a_column(scalars: Known) -> KeysAndReason | None:
    """One that names each sample's split, or that is true for those of one split."""
    for name, values in scalars.items():
        splits = {value: split_named(value) for value in dict.fromkeys(values)}
        if set(splits) == {0, 1} and (split := split_named(name.removeprefix("is_"))):
            splits = {True: split, False: "test" if split == TRAIN else TRAIN}
        if len(splits) > 1 and all(splits.values()) and TRAIN in splits.values():
            held = [split for split in FRACTIONS if split in splits.values() and split != TRAIN]
            groups = {one: [value for value in splits if splits[value] == one] for one in held}
            return {"group_by": name, "groups": groups}, f"{name} gives each sample's split"
    return None


def _keeping_together(cut: Cut, scalars: Known, of_files: Known) -> KeysAndReason:
    lead, files, in_time = cut.lead, len(cut.lead.input_.files), cut.axis_says(words.TIME)
    for name, values in scalars.items():
        # Only a few files are compared, and each may have one subject.
        are_enough = len(set(values)) >= len(FRACTIONS) or files >= ENOUGH
        if are_enough and (names_a_subject(name) or name == "groups"):
            return {"group_by": name}, f"each {name} stays in one split"
    if not (cut.axes or lead.many):
        return _LEFT_TO_THE_RUN
    is_rare = "class" in of_files and min(Counter(of_files["class"]).values()) < len(FRACTIONS)
    if is_rare or (of_files and files < len(FRACTIONS)):
        return {"within": BY_FILE}, "a label has too few files, so the end of each is held out"
    if of_files and files < ENOUGH:
        return {"group_by": BY_FILE}, "a file's samples share a label, so it stays whole"
    has_time = cut.time or (in_time and "time" in map(str.lower, lead.entry.axes))
    are_alike = cut.window or in_time or cut.axes[1:] or _are_neighbours_alike(cut)
    if of_files or cut.ends or cut.ids or has_time or cut.has_steps or not are_alike:
        return _LEFT_TO_THE_RUN
    if lead.arrays >= ENOUGH and not cut.window:
        unit = BY_FILE if files >= ENOUGH else BY_RECORDING
        return {"group_by": unit}, f"neighbours are alike, so each {unit} stays whole"
    # Where each class has stretches or regions of its own, the last part of all would lack some.
    has_regions = lead.arrays < ENOUGH and any(one.is_target and one.classes for one in cut.along)
    for name in filter(words.names_a_label, scalars) if has_regions and not cut.events else ():
        keys = {"method": "ordered", "stratify_by": name}
        return keys, "neighbours are alike, so each class is divided in order"
    ordered = {"method": "ordered"}, "neighbours are alike, so it is divided in order"
    return _LEFT_TO_THE_RUN if cut.window else ordered


def _has_copies(stack: list[Use]) -> bool:
    """Whether some of many different samples are equal in this feature."""
    known = (u.candidate.start for u in stack if u.axes == (0,) and not u.candidate.is_label)
    rows = np.hstack([one.reshape(len(one), -1) for one in known if one.size] or [np.empty((0, 0))])
    return rows.shape[1] > 1 and 100 <= len({row.tobytes() for row in rows}) < 0.9995 * len(rows)


def _are_neighbours_alike(cut: Cut) -> bool:
    if not (cut.axes and cut.lead.start.size) or cut.lead.start.dtype == object:
        return False
    classes = (one.vector for one in cut.along if one.rank == 1 and one.is_target and one.classes)
    return rows_are_near_copies(np.moveaxis(cut.lead.start, cut.axes[0], 0), next(classes, None))
