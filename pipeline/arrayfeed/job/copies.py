"""The check `copies`: splits that arrayfeed dealt must not share more than a few samples."""

from arrayfeed.config.split import TRAIN
from arrayfeed.dataset.format.manifest import Manifest
from arrayfeed.errors import UsageError, to_accept
from arrayfeed.splits.dealing import Dealt
from arrayfeed.splits.division import Division
from arrayfeed.stats.copies import TOLERATED_SHARE, Copies, copies_across_folds, find_copies
from arrayfeed.stats.statistics import Statistics


def check_copies(statistics: Statistics, manifest: Manifest, dealt: Dealt) -> None:
    split = dealt.division.split
    if TRAIN in split.shares and not split.until:
        for name in split.shares:
            if name != TRAIN:
                _refuse(find_copies(statistics, statistics, name, manifest), dealt.division)
    if dealt.folded:
        _refuse(copies_across_folds(statistics, manifest), dealt.folded.division)


def _refuse(copies: Copies | None, division: Division) -> None:
    split = division.split
    if not copies or copies.share <= TOLERATED_SHARE or (division.overlap and split.allow_overlap):
        return
    if split.group_by or split.method == "ordered" or split.counts or split.given:
        remedy = (
            "Remove the copies, or keep them together with `group_by` on a feature that they "
            "share, such as a `from` label for files that are copies."
        )
    else:
        remedy = f"`group_by: {copies.features[0]}` in `split` keeps copies together."
    raise UsageError(
        f"{copies.in_words()} That is {100 * min(copies.share, 1):.3g}% of them, so scores would "
        f"look too good. {remedy} {to_accept('copies')}"
    )
