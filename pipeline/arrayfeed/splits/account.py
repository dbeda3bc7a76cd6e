"""What the summary says about a split: its method in words, and warnings about leaks."""

from collections.abc import Iterator, Mapping

from arrayfeed.config.model import Config
from arrayfeed.splits.assignment import Assignment
from arrayfeed.splits.division import Division
from arrayfeed.splits.ledger import Placed
from arrayfeed.splits.overlap import leaking_share
from arrayfeed.text import counted


def method_in_words(placed: Placed) -> str:
    method, left_over = "; in an append, ".join(placed.methods), placed.left_over
    return method + f"; {counted(left_over, 'sample')} beyond `counts` left out" * bool(left_over)


def split_warnings(
    config: Config, division: Division, assignment: Assignment, written: Mapping[str, int]
) -> Iterator[str]:
    split = division.split
    if division.overlap and split.allow_overlap:
        if share := leaking_share(assignment.table, assignment.splits_of):
            yield (
                f"With `allow_overlap`, {100 * share:.3g}% of the samples share values with a "
                "sample of another split. Scores on the held-out splits will look too good."
            )
    elif _scatters_recordings(config, division, assignment):
        yield (
            f"The {'windows' if config.window else 'samples'} of each recording are split at "
            "random, so held-out samples come from recordings that training has seen, and their "
            "scores may look too good. `group_by: recording` keeps each recording in one split, "
            "and `method: ordered` holds out consecutive stretches."
        )
    if assignment.straddlers and not split.within:
        for name, wanted in (split.counts or {}).items():
            if written[name] != wanted:
                yield (
                    f"Split {name!r} has {counted(written[name], 'sample')} where `counts` asks "
                    f"for {wanted:,}, since windows that overlap an earlier split are dropped."
                )


def _scatters_recordings(config: Config, division: Division, assignment: Assignment) -> bool:
    split = division.split
    if len(split.shares) < 2 or split.group_by or split.allow_overlap or split.method == "ordered":
        return False
    is_cut = config.window or any(f.each == "recording" for f in config.features.values())
    return bool(is_cut and assignment.table.recordings.rows[:, 1].max() > 1)
