"""An array that could be a feature, and what its name, its shapes and its values suggest."""

import math
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from arrayfeed.cli.inspect.guess import words
from arrayfeed.cli.inspect.guess.inputs import GuessedInput
from arrayfeed.config.spelling import names_a_subject
from arrayfeed.schema import TEXT, Values
from arrayfeed.sources.base import Entry


@dataclass(frozen=True, slots=True)
class Seen:
    """One array of a candidate."""

    shape: tuple[int, ...]
    values: "Values | None"


@dataclass(frozen=True, eq=False)
class Candidate:
    input_: GuessedInput
    path: str
    """With {split} and `*` where it differs between splits or files."""
    entry: Entry
    dtype: str
    counts: tuple[int, ...]
    """The arrays that the path picks in each compared file."""
    seen: dict[tuple[int, int], Seen]
    """By file and position. It lacks the elements that do not have the path."""
    many: bool
    gaps: int
    """How many of the compared elements lack the path."""
    is_list: bool
    """Its format has samples of its own, as saved tf.data does."""
    has_markers: bool
    """Decoding may give NaN."""
    open_packing: str
    """Its scale and offset, if its file does not say how to apply them."""
    by_lines: int | None
    """The axis along which a sparse matrix is stored."""
    start: "Values | None"
    """The first array, or the beginning of a long recording."""
    is_element: bool = False
    """It is one element of a short cell, which is a candidate too."""

    @cached_property
    def shapes(self) -> list[tuple[int, ...]]:
        """Of the arrays that are not empty."""
        every = [seen.shape for seen in self.seen.values()]
        return [shape for shape in every if 0 not in shape] or every

    @property
    def has_gaps(self) -> bool:
        return self.gaps > 0

    @property
    def has_blanks(self) -> bool:
        """Some elements are MATLAB's `[]`."""
        return any(seen.shape == (0, 0) for seen in self.seen.values())

    @property
    def shape(self) -> tuple[int, ...]:
        return self.shapes[0]

    @cached_property
    def varying_axes(self) -> set[int]:
        by_axis = enumerate(zip(*self.shapes, strict=True))
        return {axis for axis, lengths in by_axis if len(set(lengths)) > 1}

    @property
    def arrays(self) -> int:
        """About how many there are in all files."""
        return sum(self.counts) * len(self.input_.files) // len(self.counts)

    @cached_property
    def weight(self) -> float:
        """Its values in all files. Text weighs little, as it is mostly about the data."""
        values = self.arrays * sum(map(math.prod, self.shapes)) / len(self.shapes)
        return values * (0.01 if self.dtype == TEXT or self.is_coordinate or self.is_graph else 1)

    @cached_property
    def name(self) -> str:
        """Its own part of the path, or else the file's name."""
        parts = re.findall(r"[^/.]+", re.sub(r"\{[:\d]+\}|\(:\)", "", self.path))
        return parts[-1] if parts and parts[-1].strip("*") else self.input_.name

    @cached_property
    def own_words(self) -> list[str]:
        return words.words_in(self.name)

    def says(self, known: frozenset[str]) -> bool:
        return words.says(self.path or self.name, known)

    @cached_property
    def rank(self) -> int:
        """Without the axes of length 1."""
        return max(sum(n != 1 for n in shape) for shape in self.shapes)

    @cached_property
    def vector(self) -> "Values | None":
        """Its values, if it is a vector, or one value in each of many arrays."""
        if self.rank == 0:
            found = [seen.values for seen in self.seen.values()]
            return np.array(
                [
                    candidate.item()
                    for candidate in found
                    if candidate is not None and candidate.size
                ]
            )
        return self.start.ravel() if self.rank == 1 and self.start is not None else None

    @cached_property
    def varies(self) -> bool:
        """False only if all of several arrays are known to be the same."""
        found = [seen.values for seen in self.seen.values()]
        return any(
            candidate is None or str(candidate.tolist()) != str(np.asarray(found[0]).tolist())
            for candidate in found
        )

    @cached_property
    def is_rising(self) -> bool:
        if self.rank != 1 or self.vector is None or self.vector.dtype.kind not in "iuf":
            return False
        return len(self.vector) > 2 and bool((self.vector[1:] > self.vector[:-1]).all())

    @cached_property
    def is_whole(self) -> bool:
        values = self.start if self.vector is None else self.vector
        if values is None or values.dtype.kind != "f":
            return "int" in self.dtype or self.dtype == "bool"
        return bool((values == np.round(values)).all())

    @cached_property
    def is_coordinate(self) -> bool:
        """It places the values of other arrays along an axis."""
        if self.name in self.entry.axes or re.search("bnds|bounds", self.name):
            return True
        if self.rank and words.names_time(self.name):
            return True
        return self.is_rising and not (words.names_a_label(self.own_words) and self.is_whole)

    @cached_property
    def classes(self) -> int:
        """The number of its different values, if they repeat as classes do, or else 0."""
        values = self.start if self.vector is None else self.vector
        if values is None or not (self.is_whole or self.dtype == TEXT):
            return 0
        # An agent's actions may be whole numbers. As labels, they would last for many steps.
        if self.says(words.ACTION) and (self.rank != 1 or self.run_lengths.mean() < 20):
            return 0
        count = len(set(values.ravel()[:: 1 + values.size // 2**14].tolist()))
        return count if 2 <= count <= min(values.size // 2, 1000) else 0

    @property
    def has_classes(self) -> bool:
        """Two values without a label's name are more often a flag."""
        return self.classes >= (2 if self.is_label else 3)

    @cached_property
    def run_lengths(self) -> Values:
        """Of the stretches of a vector in which its value stays the same."""
        values = np.zeros(1) if self.vector is None else self.vector
        return np.diff(np.flatnonzero(np.r_[True, values[1:] != values[:-1], True]))

    @property
    def names_stretches(self) -> bool:
        """It is the id of an episode or a subject, and stays the same for many places."""
        is_id = words.names_a_recording(self.name) or names_a_subject(self.name)
        return is_id and self.rank == 1 and len(self.run_lengths) > 1 < self.run_lengths.mean() / 2

    @cached_property
    def comes_in_runs(self) -> bool:
        """As the label of each time step does. Unlike a sorted one, it returns to a value."""
        if self.vector is None or not self.has_classes:
            return False
        return self.classes < len(self.run_lengths) <= len(self.vector) / 20

    @cached_property
    def is_label(self) -> bool:
        """By its name. A list of different texts names the channels or the classes."""
        is_list = self.dtype == TEXT and not self.classes
        named = words.names_a_label(self.own_words) or (
            len(self.input_.outline) == 1 and words.names_a_label(words.words_in(self.input_.name))
        )
        return named and not (is_list or self.is_coordinate or "list" in self.own_words)

    @property
    def is_graph(self) -> bool:
        """A square sparse matrix links the samples, and does not describe them."""
        return "sparse" in self.entry.summary and len(set(self.shape)) == 1

    @cached_property
    def is_side(self) -> bool:
        return self.rank <= 1 and self.says(words.SIDE) and not self.is_label

    def is_smooth(self, axis: int) -> bool:
        """Whether neighbours along an axis are alike, by their median correlation."""
        if self.start is None or self.start.dtype.kind not in "iuf" or self.start.shape[axis] < 32:
            return False
        lines = np.moveaxis(self.start, axis, 0)[:2048]
        lines = lines.reshape(len(lines), -1)[:, :: 1 + lines[0].size // 64].astype(np.float64)
        with np.errstate(all="ignore"):
            lines -= lines.mean(axis=0)
            found = (lines[1:] * lines[:-1]).sum(axis=0) / (lines * lines).sum(axis=0)
        return bool(np.isfinite(found).any() and np.median(found[np.isfinite(found)]) > 0.7)
