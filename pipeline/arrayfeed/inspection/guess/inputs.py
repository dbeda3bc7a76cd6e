"""Which files are more of the same, and the patterns that name them."""

import itertools
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from arrayfeed.config.base import SPLIT_PLACEHOLDER
from arrayfeed.config.locations import shared_folder
from arrayfeed.config.spelling import loose_name
from arrayfeed.errors import UsageError
from arrayfeed.inputs.file_sets import shared_length, varying_parts
from arrayfeed.inputs.files import InputFile, in_natural_order, list_inputs, without_extension
from arrayfeed.inspection.guess import words
from arrayfeed.inspection.guess.given import Spellings, find_splits
from arrayfeed.inspection.outlines import look_over
from arrayfeed.sources import is_table
from arrayfeed.sources.base import Entry
from arrayfeed.sources.outlines import size_in, sizes_in, without_sizes

MOST_SIBLINGS = 32
Files = list[InputFile]
Outlines = dict[InputFile, tuple[Entry, ...]]


@dataclass(frozen=True, eq=False, kw_only=True)
class GuessedInput:
    """Files of one kind. Where they have given splits, these are the files of the first."""

    patterns: Sequence[str]
    files: Sequence[InputFile]
    outlines: Outlines
    """Of those that were opened, in input order."""
    format: str
    is_matlab: bool
    is_table: bool
    splits: Spellings
    has_bad_files: bool
    first_path: str  # With {split}.
    name: str
    """What sets these files apart from the others."""

    @property
    def outline(self) -> tuple[Entry, ...]:
        return next(iter(self.outlines.values()))

    @property
    def odd_places(self) -> list[int]:
        """For each layout, the place of a file that has it."""
        layouts = {frozenset(_arrays(*pair)): pair[0] for pair in self.outlines.items()}
        return [self.files.index(file) for file in layouts.values()][:8] if len(layouts) > 1 else []


class Grouping:
    def __init__(self, patterns: Sequence[str], files: Sequence[InputFile]) -> None:
        self._top = shared_folder([file.path + "." for file in files]) + "/"
        self._patterns, self._all = patterns, {file.path: file for file in files}
        given = find_splits([path.removeprefix(self._top) for path in self._all], _up_to_the_split)
        self._names = {self._all[self._top + name]: marked for name, (marked, _) in given.items()}
        self._splits = {self._all[self._top + name]: splits for name, (_, splits) in given.items()}
        self.failures: dict[str, str] = {}  # By path.
        marks = self._grouped(self._names, lambda name: SPLIT_PLACEHOLDER in name)
        roles = [role for files in marks for role in self._by_role(files)]
        inputs = [input_ for role in roles for input_ in self._by_content(role)]
        inputs.sort(key=lambda input_: -sum(file.size for file in input_.files))
        self.inputs = inputs[:MOST_SIBLINGS]

    def _grouped(self, files: Iterable[InputFile], key: Callable[[str], object]) -> list[Files]:
        groups = defaultdict(list)
        for file in files:
            groups[key(self._names[file])].append(file)
        return list(groups.values())

    def _by_role(self, files: list[InputFile]) -> list[list[InputFile]]:
        """Files of one role hold other samples, and those of several hold other features."""
        sides = self._grouped(files, _side)
        stems = ([without_extension(self._names[file]) for file in side] for side in sides)
        parts = Counter(frozenset(varying_parts(names)) for names in stems if names[1:])
        if max(parts.values(), default=0) > 1:  # As images and masks, with the same numbers.
            return sides
        for role, place in ((posixpath.basename, posixpath.dirname), (_template, _numbers)):
            roles, siblings = self._grouped(files, role), max(self._grouped(files, place), key=len)
            recur = len(files) >= 1.5 * len(roles)
            if max(len(roles), len(siblings)) <= MOST_SIBLINGS and _are_features(siblings, recur):
                return roles
        counts = itertools.combinations([len(side) for side in sides if side[1:]], 2)
        are_pairs = len(files) <= MOST_SIBLINGS or all(abs(a - b) <= 2 for a, b in counts)
        return sides if are_pairs else self._grouped(files, is_table)

    def _by_content(self, files: list[InputFile]) -> Iterator[GuessedInput]:
        """Files are of one kind if each has the other's largest array, and its labels."""
        overview, kinds = look_over(files), dict[tuple[object, ...], Outlines]()
        self.failures |= overview.failures
        for file, outline in (seen := overview.outlines).items():
            if arrays := tuple(_arrays(file, outline)):
                alike = (kind for kind in kinds if arrays[0] in kind and kind[0] in arrays)
                kinds.setdefault(next(alike, arrays), {})[file] = outline
        opened = {file for outlines in kinds.values() for file in outlines}
        usable = [file for file in files if file in opened or file not in seen]
        for outlines in kinds.values():
            some = in_natural_order(outlines)
            allowed = {file.path for file in files if file in outlines or file not in opened}
            patterns, listed = self._named(some if len(kinds) > 1 else usable, allowed)
            folder, stem = posixpath.split(without_extension(_glob([self._names[f] for f in some])))
            yield GuessedInput(
                patterns=patterns,
                files=listed,
                outlines={file: outlines[file] for file in some},
                format=(format_ := overview.format_of(some[0])),
                is_matlab=format_.startswith("MATLAB"),
                is_table=is_table(some[0].path),
                splits=self._splits[some[0]],
                has_bad_files=any(f.path in self.failures for f in listed)
                or not {*listed} <= {*usable},
                first_path=self._top + self._names[some[0]],
                name=stem if words.words_in(stem) or not listed[1:] else posixpath.basename(folder),
            )

    def _named(self, files: Files, allowed: set[str]) -> tuple[Sequence[str], Files]:
        """The first patterns that take these files and only such as are `allowed`."""
        paths = [self._top + self._names[file] for file in files]
        numbered = {self._top + re.sub(r"\d+", "*", self._names[file]) for file in files}
        options = [self._patterns] if len(allowed) == len(self._all) else []
        spelt = next(iter(self._splits[files[0]].values()), "")
        for patterns in [*options, *([[_glob(paths)], sorted(numbered)] if paths[1:] else [])]:
            with suppress(UsageError):
                found = list_inputs(one.replace(SPLIT_PLACEHOLDER, spelt) for one in patterns)
                if {file.path for file in files} <= {file.path for file in found} <= allowed:
                    return patterns, [self._all[file.path] for file in found]
        return paths, files


def _are_features(siblings: list[InputFile], recur: bool) -> bool:
    """Whether one has an entry for each of another's, or the same names lie in many folders."""
    templates = Counter(_template(file.path) for file in siblings)
    outlines = look_over(siblings).outlines if len(templates) > 1 else {}
    found = {file: _by_size(outline) for file, outline in outlines.items() if outline}
    for one, other in itertools.permutations(found, 2):
        ours, theirs = (sizes_in(found[file][0].summary) for file in (one, other))
        lines_up = max(ours, default=0) in theirs and ours != theirs
        # Recordings of several classes have fixed names too, but differ only in length.
        is_fixed = recur and (ours[1:] != theirs[1:] or ours == theirs)
        name = _template(one.path)
        if templates[name] == 1 and (lines_up or (is_fixed and "#" not in name)):
            return True
    return False


def _up_to_the_split(name: str) -> str:
    """Below a split's folder the names may be any; beside it they differ only in numbers."""
    return re.sub(r"[_-]?\d+", "", "".join(re.split(r"(\{split\}[^/]*)", name)[:2]))


def _side(name: str) -> object:
    stem = without_extension(name)
    return is_table(name), words.names_a_label(stem), words.PAIR & {*words.words_in(stem)}


def _template(name: str) -> str:
    return re.sub(r"\d+", "#", posixpath.basename(name))


def _numbers(name: str) -> object:
    return posixpath.dirname(name), *re.findall(r"\d+", without_extension(name))


def _by_size(outline: Sequence[Entry]) -> list[Entry]:
    """The largest array first, though not if it only has times."""
    entries = sorted(outline, key=lambda entry: -size_in(entry.summary))
    return sorted(entries, key=lambda e: e.path is None or words.says_only(e.name, words.CLOCK))


def _arrays(file: InputFile, outline: Sequence[Entry]) -> list[object]:
    """As another file of its kind would have them. A name may have the file's name or number."""
    stem = re.escape(without_extension(posixpath.basename(file.path)))
    entries = [entry for entry in _by_size(outline) if entry.path is not None]
    named = [entry for entry in entries if words.names_a_label(entry.name)]
    if is_table(file.path):
        return [(loose_name(entry.name), bool(named)) for entry in entries]
    paths = (re.sub(r"\d+", "#", re.sub(rf"(?i)^/?{stem}\b", "", str(e.path))) for e in entries)
    labels = frozenset(without_sizes(entry.summary) for entry in named)
    return list(zip(paths, ((without_sizes(e.summary), labels) for e in entries), strict=True))


def _glob(paths: list[str]) -> str:
    """What the paths share at both ends, around a `*`."""
    head = re.sub(r"\d+$", "", paths[0][: shared_length(paths)])
    ends = [path[len(head) :][::-1] for path in paths]
    tail = re.sub(r"^\d+", "", ends[0][: shared_length(ends)][::-1])
    head = head.rstrip("_-") if SPLIT_PLACEHOLDER in head else head  # test.npy has no number.
    nested = any("/" in path[len(head) : len(path) - len(tail)] for path in paths)
    return f"{head}{'**' if nested else '*'}{tail}" if paths[1:] else paths[0]
