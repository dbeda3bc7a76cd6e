"""Guessing which files go together, which arrays are features, and which axis counts samples."""

import math
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from arrayfeed.cli.inspect.outlines import Family, look_over, open_file
from arrayfeed.errors import InputError, UsageError
from arrayfeed.inputs.file_sets import shared_length
from arrayfeed.inputs.files import InputFile, list_input, list_inputs
from arrayfeed.schema import TEXT
from arrayfeed.sources.base import Array, Selection

FILES_COMPARED, CELLS_COMPARED, MAX_CANDIDATES = 8, 8, 50

_HELD_OUT = re.compile("test|val(id(ation)?)?")

Counts = tuple[int, ...]
"""The samples in each of the files that are compared."""


@dataclass(frozen=True, slots=True)
class GuessedInput:
    """Files of one layout. Several inputs are paired with each other."""

    patterns: Sequence[str]
    files: Sequence[InputFile]
    family: Family


@dataclass(frozen=True, slots=True)
class Candidate:
    """An array that could be a feature."""

    input_: GuessedInput
    path: str
    dtype: str
    shape: tuple[int, ...]
    """In the first file; of the first array, if the path picks many."""
    many: bool
    counts: dict[int | None, Counts]
    """What each `sample_axis` would give, the likeliest first. None stands for `none`."""

    def axis_giving(self, counts: Counts) -> int | None:
        return next(axis for axis, given in self.counts.items() if given == counts)

    def sample_shape(self, counts: Counts) -> tuple[int, ...]:
        axis = self.axis_giving(counts)
        return self.shape if axis is None else self.shape[:axis] + self.shape[axis + 1 :]


def find_inputs(patterns: Sequence[str]) -> tuple[list[GuessedInput], int]:
    """The files as one input or as paired ones, and how many files fit none of them."""
    files = list_inputs(patterns)
    overview = look_over(files)
    whole = GuessedInput(patterns, files, overview.families[0])
    if len(overview.families) == 1:
        return [whole], len(overview.failures)
    inputs = [_input_of(family) for family in overview.families[:FILES_COMPARED]]
    covered = [file.path for input_ in inputs for file in input_.files]
    if len(covered) != len(set(covered)):  # Their names do not tell the layouts apart.
        return [whole], overview.opened - len(whole.family.outlines)
    # Files that share a variable are more of the same, not each other's partners.
    paths = [entry.path for input_ in inputs for entry in input_.family.entries() if entry.path]
    if len({len(input_.files) for input_ in inputs}) > 1 or len(paths) != len(set(paths)):
        inputs = inputs[:1]
    return inputs, len(files) - sum(len(input_.files) for input_ in inputs)


def _input_of(family: Family) -> GuessedInput:
    """The files as one glob: what their paths share at both ends, around a `*`."""
    paths = [file.path for file in family.files]
    if len(paths) == 1:
        return GuessedInput(paths, family.files, family)
    head = re.sub(r"\d+$", "", paths[0][: shared_length(paths)])
    ends = [path[len(head) :][::-1] for path in paths]
    tail = re.sub(r"^\d+", "", ends[0][: shared_length(ends)][::-1])
    nested = any("/" in path[len(head) : len(path) - len(tail)] for path in paths)
    pattern = f"{head}{'**' if nested else '*'}{tail}"
    try:
        return GuessedInput([pattern], list_input(pattern), family)
    except UsageError:
        return GuessedInput(paths, family.files, family)


def find_candidates(input_: GuessedInput, paired: bool) -> Iterator[Candidate]:
    """The arrays that every one of a few files has. Paired inputs compare the same places."""
    files = input_.files if paired else input_.family.files
    paths = [entry.path for entry in input_.family.entries() if entry.path is not None]
    found: dict[str, list[Candidate | None]] = {path: [] for path in paths[:MAX_CANDIDATES]}
    for file in files[:FILES_COMPARED]:
        with open_file(file) as source:
            for path, seen in found.items():
                try:
                    seen.append(_candidate(input_, path, source.select(path or None)))
                except UsageError:
                    seen.append(None)
    for seen in found.values():
        alike = [candidate for candidate in seen if candidate]
        if len(alike) == len(seen):
            axes = [axis for axis in alike[0].counts if all(axis in c.counts for c in alike)]
            counts = {axis: tuple(c.counts[axis][0] for c in alike) for axis in axes}
            yield replace(alike[0], counts=counts)


def _candidate(input_: GuessedInput, path: str, selection: Selection) -> Candidate:
    arrays = [selection[i] for i in range(min(len(selection), CELLS_COMPARED))]
    typed = [array for array in arrays if not array.untyped]
    if len({(array.dtype, len(array.shape)) for array in typed}) != 1:
        raise InputError(f"{path} has no one type.")
    first = typed[0]
    counts: dict[int | None, Counts] = {None: (len(selection),)}
    if not selection.many:
        counts |= {axis: (first.shape[axis],) for axis in _likely_axes(first, input_.family)}
    return Candidate(input_, path, first.dtype, first.shape, selection.many, counts)


def _likely_axes(array: Array, family: Family) -> list[int]:
    """In MATLAB, samples tend to be the longer side of a matrix, and the last axis of more."""
    axes = list(range(len(array.shape)))
    if not family.format.startswith("MATLAB"):
        return axes
    return axes[::-1] if len(axes) > 2 else sorted(axes, key=lambda axis: -array.shape[axis])


def without_held_out(candidates: Sequence[Candidate]) -> tuple[list[Candidate], list[str]]:
    """Set `X_test` aside if there is an `X_train`: as a feature beside it, it would be nonsense."""
    paths = {candidate.path.lower() for candidate in candidates}
    held_out = [
        candidate.path
        for candidate in candidates
        if paths & {_HELD_OUT.sub("train", candidate.path.lower())} - {candidate.path.lower()}
    ]
    return [candidate for candidate in candidates if candidate.path not in held_out], held_out


def choose_counts(candidates: Sequence[Candidate]) -> Counts:
    """The number of samples that the most arrays agree on, or else one for each file."""

    def backers(counts: Counts) -> list[Candidate]:
        return [candidate for candidate in candidates if counts in candidate.counts.values()]

    def merit(counts: Counts) -> tuple[int, bool, int, bool]:
        """A list of text counts last, as it often names the channels."""
        found = backers(counts)
        numeric = sum(candidate.dtype != TEXT for candidate in found)
        return numeric, len(set(counts)) > 1, len(found), any(c.many for c in found)

    largest_first = sorted(candidates, key=lambda candidate: -math.prod(candidate.shape))
    options = [counts for candidate in largest_first for counts in candidate.counts.values()]
    one_each = (1,) * len(options[0])
    best = max((counts for counts in options if max(counts) > 1), key=merit, default=options[0])
    if len(best) == 1 or any(c.many for c in backers(best)) or not backers(one_each):
        return best
    # An image and its mask agree on their rows too, but then also on the next axis.
    samples = [candidate.sample_shape(best) for candidate in backers(best)]
    agreement = len({sample[:1] if len(sample) < 3 else sample for sample in samples}) > 1
    all_vary = len(set(best)) > 1 and len(backers(best)) == len(candidates)
    # A lone matrix that varies is more often a recording than a table of samples.
    stacked = len(samples[0]) > 1 or len(samples) > 1
    return best if agreement or (all_vary and stacked) else one_each


def has_class_folders(files: Sequence[InputFile]) -> bool:
    folders = Counter(posixpath.dirname(file.path) for file in files)
    return len(folders) > 1 and min(folders.values()) > 1
