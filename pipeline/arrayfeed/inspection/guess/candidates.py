"""An array that could be a feature, and what its name, its shapes and its values suggest."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from arrayfeed.config.spelling import names_a_subject
from arrayfeed.inspection.guess import words
from arrayfeed.inspection.guess.given import Spellings
from arrayfeed.inspection.guess.inputs import GuessedInput
from arrayfeed.schema import TEXT, Values
from arrayfeed.sources.base import Array, Entry

Place = tuple[int, int]
"""A file among those that are compared, and a position in it."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidate:
    input_: GuessedInput
    path: str
    """With {split} and `*` where it differs between splits or files."""
    entry: Entry
    first: Array  # Only for its metadata, since its file is closed.
    counts: tuple[int, ...]
    """The arrays that the path picks in each compared file."""
    seen: dict[Place, tuple[int, ...]]
    """The shapes. It lacks the elements that do not have the path."""
    small: dict[Place, Values]
    """The values of those that have few."""
    start: Values
    """The first array, or the beginning of a long one. Empty if that is slow to read."""
    many: bool
    gaps: int
    """How many of the compared elements lack the path."""
    is_list: bool
    """Its format has samples of its own, as saved tf.data does."""
    splits: Spellings
    """The given splits that have it."""
    is_element: bool = False
    """It is one element of a short cell, which is a candidate too."""

    @cached_property
    def shapes(self) -> list[tuple[int, ...]]:
        return [shape for shape in self.seen.values() if 0 not in shape]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.shapes[0]

    @cached_property
    def rank(self) -> int:
        """Without the axes of length 1."""
        return max(sum(n != 1 for n in shape) for shape in self.shapes)

    @property
    def arrays(self) -> int:
        """About how many there are in all files."""
        return sum(self.counts) * len(self.input_.files) // len(self.counts)

    @cached_property
    def size(self) -> int:
        """Its values in all files. What is only about the data counts for little."""
        values = self.arrays * sum(map(math.prod, self.shapes)) // len(self.shapes)
        is_about = self.first.dtype == TEXT or self.is_coordinate or self.is_graph
        return values // 100 if is_about else values

    @cached_property
    def name(self) -> str:
        """Its own part of the path, or else the file's name."""
        parts = re.findall(r"[^/.!]+", re.sub(r"\{[:\d]+\}|\(:\)|arr_0", "", self.path))
        return parts[-1] if parts and parts[-1].strip("*0123456789") else self.input_.name

    def says(self, known: frozenset[str]) -> bool:
        return words.says(self.path or self.name, known)

    @cached_property
    def vector(self) -> Values:
        """Its values, if it is a vector or one value in each of many arrays, and otherwise none."""
        if self.rank == 0:
            return np.array([values.item() for values in self.small.values() if values.size])
        return self.start.ravel() if self.rank == 1 else np.empty(0)

    @cached_property
    def varies(self) -> bool:
        """False only if all of several arrays are known to be the same."""
        distinct = {str(values.tolist()) for values in self.small.values()}
        return len(self.small) < len(self.seen) or len(distinct) > 1

    @cached_property
    def is_rising(self) -> bool:
        is_line = self.rank == 1 and len(self.vector) > 2 and self.vector.dtype.kind in "iuf"
        return is_line and bool((self.vector[1:] > self.vector[:-1]).all())

    @cached_property
    def is_whole(self) -> bool:
        values = self.start if self.rank else self.vector
        return values.dtype.kind in "biuf" and bool(np.all(values == np.round(values)))

    @cached_property
    def is_coordinate(self) -> bool:
        """It places other arrays' values along an axis, as a time or a running number does."""
        is_time = self.rank and (self.is_dates or words.says_only(self.name, words.CLOCK))
        steps = np.diff(self.vector.astype(np.float64)) if self.is_rising else np.arange(2)
        is_even = np.ptp(steps) <= steps[0] / 100 and not words.names_a_label(self.name)
        return bool(self.name in self.entry.axes or self.says(words.BOUNDS) or is_time or is_even)

    @property
    def is_dates(self) -> bool:
        return self.entry.summary.startswith(("dates", "datetime"))

    @property
    def is_rate(self) -> bool:
        return not self.rank and words.says_only(self.name, words.RATE, "freq", "frequency")

    @cached_property
    def classes(self) -> int:
        """The number of its different values, if they repeat as classes do, or else 0."""
        values = (self.start if self.rank else self.vector).ravel()
        count = len(set(values[:: 1 + values.size // 2**14].tolist()))
        are_few = 2 <= count <= min(values.size // 2, 1000)
        return count if are_few and (self.is_whole or self.first.dtype == TEXT) else 0

    @cached_property
    def run_lengths(self) -> Values:
        """Of the stretches of a vector in which its value stays the same."""
        return np.diff(np.flatnonzero(np.r_[True, self.vector[1:] != self.vector[:-1], True]))

    @property
    def names_stretches(self) -> bool:
        """It is the id of an episode or a subject, and stays the same for many places."""
        is_id = words.says_only(self.name, words.RECORDING) or names_a_subject(self.name)
        return is_id and self.rank == 1 and len(self.run_lengths) > 1 < self.run_lengths.mean() / 2

    @cached_property
    def is_label(self) -> bool:
        """By its name. Different texts name the channels, and a `y` beside a `z` is an axis."""
        is_list = self.first.dtype == TEXT and not self.classes and self.rank
        names = [words.words_in(entry.name.partition(" (")[0]) for entry in self.input_.outline]
        said = words.words_in(self.name)
        is_axis = "y" in said and ["z" if word == "y" else word for word in said] in names
        by_file = len(names) == 1 and words.names_a_label(self.input_.name)
        is_named = words.names_a_label(self.name) or by_file
        return is_named and not (is_list or is_axis or self.is_coordinate)

    @cached_property
    def is_target(self) -> bool:
        """A table that names no label has it last, or in the one column that is not numbered."""
        outline = [entry for entry in self.input_.outline if entry.path]
        if self.is_label or self.rank > 1 or len(outline) < 2:
            return self.is_label
        stems = Counter(frozenset(words.words_in(entry.name)) for entry in outline)
        if len(stems) == 1:  # Only their values can tell numbered columns apart.
            return self.entry in (outline[0], outline[-1]) and 0 < self.classes <= 50
        is_alone = stems[frozenset(words.words_in(self.name))] == 1 and "*" not in self.entry.name
        numbered = sum(bool(re.search(r"\d", entry.name)) for entry in outline) > len(outline) - 3
        return is_alone and (self.entry == outline[-1] or numbered)

    @cached_property
    def lists_samples(self) -> bool:
        """It has the numbers of a split's samples, or is true for each of them."""
        if len(self.splits) < 2 or not (self.start.size and self.is_whole) or self.arrays > 100:
            return False
        are_numbers = 0 < len(self.vector) == len(set(self.vector.tolist())) and not self.is_label
        is_mask = {*words.words_in(self.name)} <= {"mask", "masks", "is", "in"} and self.rank <= 2
        return bool(self.start.min() >= 0 and (are_numbers or (is_mask and self.start.max() == 1)))

    @property
    def is_graph(self) -> bool:
        """A square sparse matrix links the samples, and does not describe them."""
        return "sparse" in self.entry.summary and len(set(self.shape)) == 1

    @property
    def is_side(self) -> bool:
        is_free = self.is_label or self.input_.is_table
        return self.rank <= 1 and self.says(words.SIDE) and not is_free
