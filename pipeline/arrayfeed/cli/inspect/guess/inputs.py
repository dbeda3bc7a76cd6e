"""Which files are more of the same, and the patterns that name them."""

import itertools
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from arrayfeed.cli.inspect.guess import words
from arrayfeed.cli.inspect.guess.given import GivenSplits, find_splits
from arrayfeed.cli.inspect.outlines import look_over
from arrayfeed.config.base import SPLIT_PLACEHOLDER
from arrayfeed.config.locations import shared_folder
from arrayfeed.config.split import TRAIN
from arrayfeed.errors import UsageError
from arrayfeed.inputs.file_sets import shared_length
from arrayfeed.inputs.files import InputFile, in_natural_order, list_inputs, without_extension
from arrayfeed.sources.base import Entry
from arrayfeed.sources.outlines import size_in, without_sizes

MAX_INPUTS, FEW_FILES = 12, 8


@dataclass(frozen=True, eq=False)
class GuessedInput:
    """Files of one kind. Where they have given splits, these are the files of `train`."""

    patterns: Sequence[str]
    files: Sequence[InputFile]
    outlines: dict[InputFile, tuple[Entry, ...]]
    """Of those that were opened, in input order."""
    format: str
    has_strays: bool = False
    """The patterns also take files that are damaged or of another kind."""

    @property
    def outline(self) -> tuple[Entry, ...]:
        return next(iter(self.outlines.values()))

    @property
    def is_matlab(self) -> bool:
        return self.format.startswith("MATLAB")

    @cached_property
    def folders(self) -> Counter[str]:
        return Counter(posixpath.dirname(file.path) for file in self.files)

    @property
    def has_class_folders(self) -> bool:
        return len(self.folders) > 1 and min(self.folders.values()) > 1

    @cached_property
    def odd_files(self) -> set[str]:
        """For each array of the first file, one that lacks it or has it in another type."""
        arrays = {
            file.path: {
                (re.sub(r"\d+", "#", e.path or ""), without_sizes(e.summary)) for e in outline
            }
            for file, outline in self.outlines.items()
        }
        first = next(iter(arrays.values()))
        return set(
            {lost: path for path, array in arrays.items() for lost in first - array}.values()
        )

    @property
    def name(self) -> str:
        """What sets these files apart from the others."""
        folder, name = posixpath.split(self.patterns[0])
        stem = without_extension(name)
        return stem if words.words_in(stem) or len(self.files) == 1 else posixpath.basename(folder)


@dataclass(frozen=True, slots=True)
class Grouping:
    inputs: list[GuessedInput]
    """Those with the most bytes first."""
    spellings: dict[str, str]
    """Of the splits that the files' names give."""
    failures: Sequence[str]


def group_files(patterns: Sequence[str], files: Sequence[InputFile]) -> Grouping:
    top = shared_folder([file.path + "." for file in files]) + "/"
    given = find_splits((file.path.removeprefix(top) for file in files), _up_to_the_split)
    marked = {top + name for name in (*given.generic, *given.held_out)}
    if 2 * sum(file.size for file in files if file.path in marked) < sum(f.size for f in files):
        given = GivenSplits()  # They hold no more than, say, the indexes of each split.
    generic = {top + name: top + array for name, array in given.generic.items()}
    overview = look_over([file for file in files if not generic or file.path in generic])
    grouper = _Grouper(files, generic, given.spellings.get(TRAIN, ""), top)
    kinds = grouper.kinds(
        (file, family.format, outline)
        for family in overview.families
        for file, outline in family.outlines.items()
    )
    kinds.sort(key=lambda kind: -sum(file.size for file in kind.files))
    opened = {file.path for family in overview.families for file in family.outlines}
    whole = patterns if len(kinds) == 1 and not generic else None
    inputs = [
        grouper.named(kind, whole, opened, set(overview.failures)) for kind in kinds[:MAX_INPUTS]
    ]
    return Grouping(inputs, given.spellings, list(overview.failures.values()))


def _up_to_the_split(name: str) -> str:
    """Below a split's folder the names may be any; beside it they differ only in numbers."""
    return re.sub(r"[_-]?\d+", "", "".join(re.split(r"(\{split\}[^/]*)", name)[:2]))


@dataclass(frozen=True)
class _Grouper:
    files: Sequence[InputFile]
    generic: dict[str, str]
    """The paths of `train`, each with {split} in it."""
    train: str
    top: str

    def kinds(
        self, opened: Iterator[tuple[InputFile, str, tuple[Entry, ...]]]
    ) -> list[GuessedInput]:
        """Files are of one kind if each has the other's largest array."""
        kinds: list[tuple[list[object], dict[InputFile, tuple[Entry, ...]], str]] = []
        for file, format_, outline in opened:
            if not (arrays := self._arrays(file, outline)):
                continue
            alike = (kind for kind in kinds if arrays[0] in kind[0] and kind[0][0] in arrays)
            if (kind := next(alike, None)) is None:
                kinds.append(kind := (arrays, {}, format_))
            kind[1][file] = outline
        return [
            GuessedInput(
                (), files := in_natural_order(found), {f: found[f] for f in files}, format_
            )
            for _, found, format_ in kinds
        ]

    def _arrays(self, file: InputFile, outline: tuple[Entry, ...]) -> list[object]:
        """Its arrays as another file of its kind would have them, the largest first."""
        entries = [entry for entry in outline if entry.path is not None]
        entries.sort(key=lambda entry: (words.names_time(entry.name), -size_in(entry.summary)))
        name = without_extension(file.path.removeprefix(self.top))
        stem = re.compile(rf"^/?{re.escape(posixpath.basename(name))}\b", re.IGNORECASE)
        paths = [re.sub(r"\d+", "#", stem.sub("", entry.path or "")) for entry in entries]
        role: object = None
        if paths == [""]:  # Only the file's name says what the array is.
            role = _role(name) if self._has_sides else None
            if len(self.files) <= FEW_FILES and "/" not in name and not re.search(r"\d", name):
                others = re.sub(r"\d+", "", entries[0].summary, count=1).partition(",")[2]
                role = role, others, words.LABEL.intersection(words.words_in(name))
        return [
            (path, without_sizes(e.summary), role) for path, e in zip(paths, entries, strict=True)
        ]

    def named(
        self, kind: GuessedInput, whole: Sequence[str] | None, opened: set[str], bad: set[str]
    ) -> GuessedInput:
        """With the first patterns that take its files and no other that was opened."""
        of_kind = {file.path for file in kind.files}
        paths = [self.generic.get(file.path, file.path) for file in kind.files]
        numbered = [self.top + re.sub(r"\d+", "*", path.removeprefix(self.top)) for path in paths]
        options: list[Sequence[str]] = [whole] if whole else []
        options += [[_glob(paths)], list(dict.fromkeys(numbered))] if paths[1:] else []
        if len(opened) + len(bad) == len(self.generic or self.files) or not options:
            options.append(paths)
        stray = None
        for patterns in options:
            files = self.files if patterns is whole else self._listed(patterns)
            taken = {file.path for file in files}
            if of_kind <= taken:
                found = replace(kind, patterns=patterns, files=files, has_strays=bool(taken & bad))
                if not taken & (opened - of_kind):
                    return found
                stray = stray or replace(found, has_strays=True)
        return stray or replace(kind, patterns=paths)

    @cached_property
    def _has_sides(self) -> bool:
        """Whether names such as `mask` mark partners. If their numbers differ, they are classes."""
        paths = self.generic or [file.path for file in self.files]
        counts = sorted(Counter(_role(path.removeprefix(self.top)) for path in paths).values())
        pairs = itertools.combinations(counts, 2)
        return len(paths) <= FEW_FILES or any(
            b - a <= 2 or (b % a == 0 and b <= 6 * a) for a, b in pairs
        )

    def _listed(self, patterns: Sequence[str]) -> list[InputFile]:
        if self.generic and not all(SPLIT_PLACEHOLDER in pattern for pattern in patterns):
            return []
        known = {file.path for file in self.files}
        try:
            files = list_inputs(
                pattern.replace(SPLIT_PLACEHOLDER, self.train) for pattern in patterns
            )
        except UsageError:
            return []
        return files if all(file.path in known for file in files) else []


def _role(name: str) -> object:
    said = words.words_in(without_extension(name))
    return words.names_a_label(said), words.PAIR.intersection(said)


def _glob(paths: list[str]) -> str:
    """What the paths share at both ends, around a `*`."""
    head = re.sub(r"\d+$", "", paths[0][: shared_length(paths)])
    ends = [path[len(head) :][::-1] for path in paths]
    tail = re.sub(r"^\d+", "", ends[0][: shared_length(ends)][::-1])
    head = head.rstrip("_-") if SPLIT_PLACEHOLDER in head else head  # test.npy has no number.
    nested = any("/" in path[len(head) : len(path) - len(tail)] for path in paths)
    return f"{head}{'**' if nested else '*'}{tail}"
