"""The failures that arrayfeed expects. Each message says what was found and what to do."""

import errno
import os
from typing import Literal

Check = Literal[
    "units",
    "axes",
    "coordinates",
    "packing",
    "pairs",
    "same",
    "unwritten",
    "copies",
    "labels",
    "table_rows",
    "padding",
    "rounding",
    "refit",
    "file_times",
    "work_dir",
]
"""The checks that `accept` can name. docs/guides/checks.md describes each."""


def to_accept(check: Check) -> str:
    """The last sentence of a check's refusal."""
    return f"To go on all the same, add `accept: [{check}]`."


class ArrayfeedError(Exception):
    """An expected failure, with a message that is meant to be shown without a traceback."""

    exit_status = 1


class UsageError(ArrayfeedError):
    """The command line, the config or a call's arguments are at fault."""

    exit_status = 2


class InputError(UsageError):
    """One input file, or one cell of it, is at fault: what `on_error: skip` may leave out."""


class SampleError(UsageError):
    """One sample of a batch is at fault. Whoever knows the batch's origin names the sample."""

    def __init__(self, feature: str, row: int, problem: str) -> None:
        super().__init__(feature, row, problem)
        self.feature, self.row, self.problem = feature, row, problem

    def __str__(self) -> str:
        return f"Feature {self.feature!r}, sample {self.row} of the batch: {self.problem}"


class DamagedDatasetError(ArrayfeedError):
    """A dataset's file is missing, short or altered."""


def as_expected(error: Exception) -> ArrayfeedError:
    """Any failure as one message. Runners pass on a worker's OSError as text only."""
    if isinstance(error, ArrayfeedError):
        return error
    again = "run the same command again: it continues from the finished work."
    for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        if os.strerror(code) in str(error):
            return ArrayfeedError(f"The disk is full ({os.strerror(code)}). Make room, and {again}")
    last_line = (str(error).strip().splitlines() or [""])[-1]
    if isinstance(error, OSError):
        return ArrayfeedError(f"A file operation failed: {last_line}. Mend that, and {again}")
    return ArrayfeedError(
        f"The run failed with {type(error).__name__}: {last_line}\n"
        "Run it with --debug to see where."
    )
