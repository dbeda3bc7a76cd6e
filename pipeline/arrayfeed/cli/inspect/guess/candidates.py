"""The arrays that could be features, with what a look at a few files and values shows."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from arrayfeed.cli.inspect.guess import words
from arrayfeed.cli.inspect.guess.inputs import GuessedInput
from arrayfeed.cli.inspect.outlines import open_file
from arrayfeed.errors import UsageError
from arrayfeed.inputs.files import InputFile, without_extension
from arrayfeed.schema import TEXT, FeatureType, Values
from arrayfeed.sources.base import Array, Entry, Selection, Source
from arrayfeed.sources.outlines import MANY, SOME, size_in, spread

FILES_COMPARED, MAX_CANDIDATES = 6, 200
PEEK_BYTES, SMALL_VALUES = 4 * 2**20, 64
"""A file's first array is read up to that size, and each of the others up to that many values."""
_PLACES_PEEKED, _SMALL_FILE_BYTES = 512, 16 * 2**20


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
    has_gaps: bool
    is_list: bool
    """Its format has samples of its own, as saved tf.data does."""
    is_packed: bool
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
    def shape(self) -> tuple[int, ...]:
        return self.shapes[0]

    @property
    def arrays(self) -> int:
        """About how many there are in all files."""
        return sum(self.counts) * len(self.input_.files) // len(self.counts)

    @cached_property
    def weight(self) -> float:
        """Its values in all files. Text weighs little, as it is mostly about the data."""
        values = self.arrays * sum(map(math.prod, self.shapes)) / len(self.shapes)
        return values * (0.01 if self.dtype == TEXT or self.is_coordinate else 1)

    @cached_property
    def name(self) -> str:
        """Its own part of the path, or else the file's name."""
        parts = re.findall(r"[^/.]+", re.sub(r"\{[:\d]+\}|\(:\)", "", self.path))
        return parts[-1] if parts and parts[-1].strip("*") else self.input_.name

    @cached_property
    def own_words(self) -> list[str]:
        return words.words_in(self.name)

    def says(self, known: frozenset[str]) -> bool:
        return not known.isdisjoint(words.words_in(self.path or self.name))

    @cached_property
    def rank(self) -> int:
        """Without the axes of length 1."""
        return max(sum(n != 1 for n in shape) for shape in self.shapes)

    @cached_property
    def vector(self) -> "Values | None":
        """Its values, if it is a vector, or one value in each of many arrays."""
        if self.rank == 0:
            found = [seen.values for seen in self.seen.values()]
            return np.array([own.item() for own in found if own is not None and own.size])
        return self.start.ravel() if self.rank == 1 and self.start is not None else None

    @cached_property
    def varies(self) -> bool:
        """False only if all of several arrays are known to be the same."""
        found = [seen.values for seen in self.seen.values()]
        return any(
            own is None or str(own.tolist()) != str(np.asarray(found[0]).tolist()) for own in found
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
        return self.is_rising and not (words.names_a_label(self.own_words) and self.is_whole)

    @cached_property
    def classes(self) -> int:
        """The number of its different values, if they repeat as classes do, or else 0."""
        values = self.start if self.vector is None else self.vector
        if values is None or not (self.is_whole or self.dtype == TEXT):
            return 0
        count = len(set(values.ravel()[:: 1 + values.size // 2**14].tolist()))
        return count if 2 <= count <= min(values.size // 2, 1000) else 0

    @cached_property
    def is_label(self) -> bool:
        """By its name. A list of different texts names the channels or the classes."""
        is_list = self.dtype == TEXT and not self.classes
        named = words.names_a_label(self.own_words) or (
            len(self.input_.outlines[next(iter(self.input_.outlines))]) == 1
            and words.names_a_label(words.words_in(self.input_.name))
        )
        return named and not (is_list or self.is_coordinate or "list" in self.own_words)

    @cached_property
    def is_side(self) -> bool:
        return self.rank <= 1 and self.says(words.SIDE) and not self.is_label

    def smoothness(self, axis: int) -> float:
        """How alike neighbours along an axis are: the median correlation, from -1 to 1."""
        if self.start is None or self.start.dtype.kind not in "iuf" or self.start.shape[axis] < 32:
            return 0
        lines = np.moveaxis(self.start, axis, 0)[: 4 * _PLACES_PEEKED]
        lines = lines.reshape(len(lines), -1)[:, :: 1 + lines[0].size // 64].astype(np.float64)
        with np.errstate(all="ignore"):
            lines -= lines.mean(axis=0)
            found = (lines[1:] * lines[:-1]).sum(axis=0) / (lines * lines).sum(axis=0)
        return float(np.median(found[np.isfinite(found)])) if np.isfinite(found).any() else 0


def find_candidates(
    input_: GuessedInput,
    files: Sequence[InputFile],
    generic: dict[str, str],
    omitted: frozenset[str],
) -> list[Candidate]:
    """The arrays that all of `files` have. `generic` gives the paths that have {split} in them."""
    entries = [e for e in next(iter(input_.outlines.values())) if e.path is not None]
    entries = [entry for entry in entries if entry.path not in omitted]
    largest = set(sorted(entries, key=lambda entry: -size_in(entry.summary))[:MAX_CANDIDATES])
    found: list[Candidate] = []
    with ExitStack() as stack:
        sources = [stack.enter_context(open_file(file)) for file in files]
        looker = _Looker(input_, files, sources)
        for entry in filter(largest.__contains__, entries):
            found += looker.candidates(entry, generic.get(entry.path or ""))
    return found


@dataclass(frozen=True)
class _Looker:
    input_: GuessedInput
    files: Sequence[InputFile]
    sources: Sequence[Source]

    def candidates(self, entry: Entry, generic: str | None) -> Iterator[Candidate]:
        """The entry's own, and those of its elements if it is a short cell, as of several views."""
        found = next(filter(None, (self._look(entry, path) for path in self._paths(entry))), None)
        if not found:
            return
        path = generic if generic and found.path == entry.path else found.path
        yield replace(found, path=path)
        if (
            found.rank
            and path.count("{:}") == 1
            and "(:)" not in path
            and max(found.counts) <= SOME
        ):
            for index in (f"{{{n + 1}}}" for n in range(min(found.counts))):
                if element := self._look(entry, found.path.replace("{:}", index)):
                    yield replace(element, path=path.replace("{:}", index), is_element=True)

    def _paths(self, entry: Entry) -> list[str]:
        """A variable's name may have the file's number in it, or be the file's name."""
        path = entry.path or ""
        name, *rest = re.split(r"(?<=.)(?=[./({])", path, maxsplit=1)
        options = [name, re.sub(r"\d+", "*", name)]
        stem = without_extension(next(iter(self.input_.outlines)).path.rpartition("/")[2])
        options += ["/" * name.startswith("/") + "*"] * (name.strip("/").lower() == stem.lower())
        return ["".join([option, *rest]) for option in dict.fromkeys(options)]

    def _look(self, entry: Entry, path: str) -> Candidate | None:
        try:
            selections = [source.select(path or None) for source in self.sources]
            arrays, has_gaps = self._arrays(selections)
        except UsageError:
            return None
        typed = [(array, seen) for array, seen in arrays.values() if not array.untyped]
        filled = [own for own in typed if 0 not in own[1].shape]
        if not filled or len({(array.dtype, len(array.shape)) for array, _ in typed}) > 1:
            return None
        first = filled[0][0]
        if (
            first.dtype == TEXT
            and len({seen.shape for _, seen in typed}) > 1
            and selections[0].many
        ):
            return None
        return Candidate(
            self.input_,
            path,
            entry,
            first.dtype,
            tuple(map(len, selections)),
            {place: seen for place, (_, seen) in arrays.items()},
            selections[0].many,
            has_gaps,
            selections[0].listed or (selections[0].many and "tf.data" in self.input_.format),
            any(
                own.changing or "float" in own.dtype for array, _ in typed for own in array.packings
            ),
            None if "MATLAB" in self.input_.format else first.compressed_axis,
            _start_of(first) if filled[0][1].values is None else filled[0][1].values,
        )

    def _arrays(
        self, selections: Sequence[Selection]
    ) -> tuple[dict[tuple[int, int], tuple[Array, Seen]], bool]:
        """Also tells whether some element lacks the path."""
        found, has_gaps = {}, False
        for number, (file, selection) in enumerate(zip(self.files, selections, strict=True)):
            count, most = len(selection), 2 if number else MANY
            if not selection.divisible and file.size > _SMALL_FILE_BYTES:
                count = min(count, SOME)
            for position in spread(count, count if not number and count <= 4 * MANY else most):
                try:
                    array = selection[position]
                    values = array.read() if math.prod(array.shape) <= SMALL_VALUES else None
                except UsageError:
                    if not selection.many:
                        raise
                    has_gaps = True
                    continue
                found[number, position] = array, Seen(array.shape, values)
        return found, has_gaps


def _start_of(array: Array) -> "Values | None":
    """Reading part of a compressed array may mean decoding all of it, so large ones stay unread."""
    size, flat = FeatureType(array.dtype, array.shape).nbytes, array.flat()
    with suppress(UsageError):
        if size <= PEEK_BYTES * (4 if max(array.shape) == math.prod(array.shape) else 1):
            return array.read()
        longest = int(np.argmax(array.shape))
        is_thin = math.prod(array.shape) // array.shape[longest] <= _PLACES_PEEKED
        if is_thin and ((flat and not flat.checksummed) or size <= 4 * PEEK_BYTES):
            slab = next(array.slabs(longest, 0, min(array.shape[longest], _PLACES_PEEKED)))
            return np.moveaxis(slab, 0, longest)
    return None
