"""`store: recordings`: a record holds a *stretch*, which is a box of one recording.

Beside the values of the box, it lists the windows that are cut from it. It is zero wherever none
of those lies, so it shows nothing of another split.
"""

from pydantic import BaseModel, ConfigDict

from arrayfeed.config.view import Excerpt

LENGTHS = "_lengths"
"""The box's lengths. Its places are stored in row order, along one axis."""
RUNS = "_runs"
"""A row for windows that follow one another, by `_index` and by one stride on the last axis.

It has the first one's `_index` less the record's, their count, and that one's start in the box.
"""
WINDOW_COUNT = "<u4"
"""The type of each record's entry in its split's list of window counts."""


class StretchLayout(BaseModel):
    """How a reader makes samples of a stretch. Other features have one value for all of them."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    stride: int
    """Along the last axis."""
    arrays: dict[str, str]
    """For each windowed feature, the key of the array that it is cut from."""
    excerpts: dict[str, Excerpt]
    """For each windowed feature, what it takes of a window of that array."""
    per_window: tuple[str, ...]
    """The features that have a value for each window, in the order of the runs."""
