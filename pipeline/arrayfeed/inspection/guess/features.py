"""The arrays of a cut as features: which are stacked, their names, and their keys."""

import math
import re
from collections.abc import Collection, Sequence

import numpy as np

from arrayfeed.config.spelling import names_a_subject
from arrayfeed.config.split import BY_FILE, BY_RECORDING
from arrayfeed.inspection.guess.candidates import Candidate
from arrayfeed.inspection.guess.cuts import Cut, Use
from arrayfeed.inspection.guess.draft import Draft
from arrayfeed.schema import TEXT, format_shape
from arrayfeed.text import counted

LEAST_STACKED, MOST_LISTED = 4, 8


def stacks_of(uses: Sequence[Use], cut: Cut) -> dict[str, list[Use]]:
    """By name. Many columns of numbers are one feature, without the likely target and the ids."""
    has_label = cut.window or any(use.candidate.is_label for use in uses)
    alike: dict[object, list[Use]] = {}
    for use in uses:
        one, array = use.candidate, use.candidate.first
        is_vector = (use.is_scalar and use.axes) or (array.is_inferred and one.rank == 1)
        is_column = (is_vector or array.added_axes) and one.path and not use.each
        is_id = array.dtype == TEXT or names_a_subject(one.name) or one.names_stretches
        is_apart = is_id or one.is_coordinate or (one.is_label if has_label else one.is_target)
        kind = array.is_inferred or (array.dtype, one.shape, bool(array.packings), one.entry.depth)
        alike.setdefault((one.input_, kind) if is_column and not is_apart else one, []).append(use)
    named: dict[str, list[Use]] = {}
    for stack in alike.values():
        is_wide = len(stack) >= LEAST_STACKED or any(u.candidate.first.added_axes for u in stack)
        for part in [stack] if is_wide else [[use] for use in stack]:
            names = _names(one := part[0].candidate)
            is_unnamed = is_wide or not (uses[1:] or one.path)
            named[free_name(["x", *names[::-1]] if is_unnamed else names, named)] = part
    return named


def free_name(options: Sequence[str], taken: Collection[str]) -> str:
    names = [re.sub(r"\W+", "_", option).strip("_") for option in options]
    free = (name for name in names if name and name not in (BY_FILE, BY_RECORDING, *taken))
    return next(free, f"{names[0] or 'x'}_{len(taken) + 1}")


def _names(one: Candidate) -> list[str]:
    """The last part of its path or its file's name, and then ever more parts."""
    path = re.sub(r"[_ ]?\{split\}|\*|arr_0|\{:\}|\(:\)", "", f"{one.input_.name}/{one.path}")
    parts = [part for part in re.split(r"[/!]" if one.input_.is_table else "[/.]", path) if part]
    names = ["_".join(parts[-length:]) for length in range(1, len(parts) + 1)] or ["x"]
    return ["y" if one.is_target else f"x_{names[0]}"] if names[0].isdigit() else names


def feature_for(stack: Sequence[Use], cut: Cut) -> Draft:
    use, one = stack[0], stack[0].candidate
    several = f"{max(len(stack), one.counts[0]):,} of " if one.many or stack[1:] else ""
    feature = Draft(f"{several}{one.first.dtype} {format_shape(one.shape)}")
    if one.input_ is not cut.lead.input_:
        feature.put("input", as_one(one.input_.patterns), "it has as many entries")
    if use.each == "file":
        feature.put("from", {"path": one.path or "*"}, "one value for each file")
    else:
        advice = "inputs. Make any target among them a feature of its own" if stack[1:] else ""
        feature.put("path", as_one(_paths(stack)), advice)
        feature.put("each", use.each)
    if use.axes:
        noun = "value" if use.each else "place" if cut.window or cut.has_steps else "sample"
        count = counted(math.prod(one.shape[axis] for axis in use.axes), noun)
        feature.put("sample_axis", list(use.axes) if use.axes[1:] else use.axes[0], count)
    elif not (one.many or use.each):
        feature.put("sample_axis", "none", "each file is one sample")
    for packing in (packing for packing in one.first.packings if packing.is_ambiguous):
        advice = f"as stored. Write `true` if {packing.coding} means stored × scale + offset"
        feature.put("decode", False, advice)
    is_windowed = bool(cut.window and not use.each)
    is_single = use.is_scalar and not stack[1:] and (one.is_label or not is_windowed)
    if cut.has_steps and not use.each:
        feature.put("take", {"axis": 0, "index": 0}, "the state before the step. 1 is after it")
    elif is_windowed and is_single:
        feature.put("take", {"axis": 0, "index": cut.window // 2}, "the label at the centre")
    if use.sample and stack[1:] and not one.input_.is_table:
        feature.put("shape", [cut.window, -1] if is_windowed else [-1])
    elif use.sample and is_single:
        feature.put("shape", [], "a single value")
    feature.hints += _likely_steps(one, is_single)
    return feature


def label_within(cut: Cut) -> int | None:
    """The last or first column of a matrix, if it has classes and others have measurements."""
    start = cut.lead.start
    is_matrix = start.ndim == 2 and start.dtype.kind == "f" and not cut.lead.is_whole
    if not is_matrix or len(cut.axes) != 1 or cut.window:
        return None
    columns = np.moveaxis(start, cut.axes[0], -1)
    ends = (n for n in (-1, 0) if 1 < len({*columns[n]}) <= len(columns[n]) / 4)
    return next((n for n in ends if (columns[n] == columns[n].round()).all()), None)


def as_one(texts: Sequence[str]) -> str | list[str] | None:
    return list(texts) if texts[1:] else next(iter(texts), None)


def _paths(stack: Sequence[Use]) -> list[str]:
    """Many columns of a table that follow one another are a range."""
    outline = stack[0].candidate.input_.outline
    columns = sorted((use.candidate for use in stack), key=lambda one: outline.index(one.entry))
    first, last = columns[0], columns[-1]
    are_adjacent = outline.index(last.entry) - outline.index(first.entry) + 1 == len(columns)
    are_many = len(columns) > MOST_LISTED or any(one.first.added_axes for one in columns)
    if first.input_.is_table and are_adjacent and are_many:
        return [f"{first.path.partition('..')[0]}..{last.entry.name.rpartition('..')[2]}"]
    return [one.path for one in columns]


def _likely_steps(one: Candidate, is_single: bool) -> list[str]:
    if (dtype := one.first.dtype).startswith("complex"):
        return ["steps: [{complex: real_imag}, standardize]"]
    if dtype == TEXT or is_single:
        return ["steps: [vocabulary]"] if dtype == TEXT else []
    if any(p.changes_values and not p.is_ambiguous for p in one.first.packings):
        return ["steps: [standardize, {fill_missing: 0}]"]
    return ["steps: [standardize]"] if dtype.startswith("float") else []
