"""Which split is safe for these samples. docs/internals/decisions.md has the same rules."""

from dataclasses import replace

import numpy as np

from arrayfeed.config.split import BY_FILE, BY_RECORDING, Split
from arrayfeed.errors import UsageError
from arrayfeed.schema import Values
from arrayfeed.splits.division import BY_SUBJECT, BY_UNCUT, Division
from arrayfeed.splits.facts import Facts
from arrayfeed.splits.shares import balance
from arrayfeed.text import counted


def choose(stated: Division, facts: Facts) -> Division:
    """For a split that states no method."""
    chosen = _for_samples(stated, facts)
    if chosen.split.method == "ordered" or not (named := list(facts.subjects())):
        return chosen
    for subjects in named:
        if subjects.have_several_files and _suffice(subjects.sizes, stated.split):
            noun = "subject" if subjects.group_by == BY_SUBJECT else subjects.group_by
            keys = chosen.choice | {"group_by": subjects.group_by}
            return stated.choosing(f"several files share a {noun}", **keys)
    return replace(chosen, subjects_by=named[0].group_by)


def _for_samples(stated: Division, facts: Facts) -> Division:
    """The first rule that applies decides."""
    if facts.file_labels:
        return _for_labelled_files(stated, facts)
    if reason := facts.why_recordings_matter:
        return _for_recordings(stated, facts, reason)
    if facts.lie_along_time:
        return stated.choosing("the samples lie along a time", method="ordered")
    if name := facts.feature_like_its_neighbours:
        reason = f"neighbouring samples are near copies in {name}"
        if _suffice(facts.file_sizes, stated.split):
            return stated.choosing(reason, group_by=BY_FILE)
        raise _asking(
            reason,
            facts,
            "Add `method: ordered` to `split` to hold out the last samples, or `group_by` for what "
            "they come from.",
        )
    return stated.choosing("nothing shows that samples belong together")


def _for_labelled_files(stated: Division, facts: Facts) -> Division:
    split, labels = stated.split, facts.file_labels
    reason = f"each file's samples share the label {labels[0].name!r}"
    # A class in two files is in every fold's `train`, though not in every `val`.
    needed = 2 if stated.is_of_folds else len(split.shares)
    classes = [label for label in labels if label.is_class]
    scarce = [
        counts for counts in classes if counts.files_of_rarest < needed and counts.is_surely_class
    ]
    if scarce and len(scarce) == len(classes) and not split.counts:
        reason = f"a class of {scarce[0].name!r} is in too few files"
        return stated.choosing(reason, method="ordered", within=BY_FILE)
    strata = split.label_features or tuple(label.name for label in classes)
    keys = {"stratify_by": strata} if strata else {}
    if not scarce and _suffice(facts.file_sizes, split):
        return stated.choosing(reason, group_by=BY_FILE, **keys)
    raise _asking(
        reason,
        facts,
        "Add `group_by: file` to `split` to hold out whole files all the same, or `within: file` "
        "to hold out the end of each, which tests on files that training has seen.",
    )


def _for_recordings(stated: Division, facts: Facts, reason: str) -> Division:
    split = stated.split
    if facts.times_across_recordings >= _groups_needed(split):
        return stated.choosing("the recordings follow one another in time", method="ordered")
    # A few lost values must not put the halves of one trial into two splits.
    for unit, sizes in ((BY_UNCUT, facts.uncut_sizes), (BY_RECORDING, facts.recording_sizes)):
        if not _suffice(sizes, split):
            continue
        if not split.stratify_by and facts.start_at_other_times(joins_parts=unit == BY_UNCUT):
            return stated.choosing(reason, method="ordered", group_by=unit)
        return stated.choosing(reason, group_by=unit)
    reason += ", and the recordings are too few or too unequal"
    return stated.choosing(reason, method="ordered")


def _asking(reason: str, facts: Facts, advice: str) -> UsageError:
    files = counted(len(facts.file_sizes), "file")
    return UsageError(
        f"A random split would leak, since {reason}, and {files} cannot be split whole as asked. "
        f"{advice} If the samples are independent after all, write `method: exact`."
    )


def _suffice(sizes: Values, split: Split) -> bool:
    """Whether whole groups of these sizes bring each split within half of its fraction.

    They never meet `counts`, which would then count groups.
    """
    shares = list(split.shares.values())
    if split.counts or len(sizes) < _groups_needed(split):
        return False
    if sizes.max() < min(shares) * sizes.sum() / 100:
        return True
    reached = np.bincount(balance(sizes[:, np.newaxis], shares), sizes) / sizes.sum()
    return bool(np.all(abs(reached / shares - 1) <= 0.5))


def _groups_needed(split: Split) -> int:
    """So many that the least share comes to one."""
    return max(len(split.shares), round(1 / min(split.shares.values())))
