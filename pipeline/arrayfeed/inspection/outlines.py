"""The outlines of an input's files, with files that are laid out alike taken together."""

import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from arrayfeed.errors import InputError
from arrayfeed.inputs.files import InputFile, in_natural_order
from arrayfeed.sources import open_source
from arrayfeed.sources.base import Entry, Source
from arrayfeed.sources.outlines import MAX_ENTRIES, with_ranges, without_sizes

LEAST_FILES = 64
"""Files that are opened, however long it takes."""


@dataclass(frozen=True)
class Family:
    """Files that have the same variables, of the same types and ranks. Sizes may differ."""

    format: str
    outlines: dict[InputFile, tuple[Entry, ...]] = field(default_factory=dict)

    @property
    def files(self) -> list[InputFile]:
        return in_natural_order(self.outlines)

    def entries(self) -> Iterator[Entry]:
        """One outline for all, with a range for each size that differs."""
        for alike in zip(*dict.fromkeys(self.outlines.values()), strict=True):
            values = [dict(entry.attributes) for entry in alike]
            attributes = tuple(
                (
                    name,
                    value
                    if all(other.get(name) == value for other in values)
                    else "differs by file",
                )
                for name, value in {
                    name: v for value in values for name, v in value.items()
                }.items()
            )
            summary = with_ranges([entry.summary for entry in alike])
            if len({entry.axes for entry in alike}) > 1:
                attributes = (("names of the axes", "differ by file"), *attributes)
            yield replace(alike[0], summary=summary, attributes=attributes)


@dataclass(frozen=True, slots=True)
class Overview:
    families: Sequence[Family]
    """The largest first."""
    failures: dict[str, str]
    """Why a file cannot be read, by its path."""

    @property
    def outlines(self) -> dict[InputFile, tuple[Entry, ...]]:
        return {file: outline for one in self.families for file, outline in one.outlines.items()}

    def format_of(self, file: InputFile) -> str:
        return next(family.format for family in self.families if file in family.outlines)

    @property
    def opened(self) -> int:
        return len(self.failures) + len(self.outlines)


def open_file(file: InputFile) -> Source:
    return open_source(file.path, root=file.root, allow_pickle=False, header=file.header)


def look_over(files: Sequence[InputFile], seconds: float = 0) -> Overview:
    """Open some files, and more while `seconds` last."""
    families: dict[object, Family] = {}
    failures: dict[str, str] = {}
    deadline = time.monotonic() + seconds
    for count, file in enumerate(_spread(files)):
        if count >= LEAST_FILES and time.monotonic() >= deadline:
            break
        try:
            with open_file(file) as source:
                outline = tuple(itertools.islice(source.outline(), MAX_ENTRIES))
                format_ = source.format
        except InputError as error:
            failures[file.path] = str(error)
            continue
        layout = (format_, *((e.name, e.path, without_sizes(e.summary)) for e in outline))
        families.setdefault(layout, Family(format_)).outlines[file] = outline
    return Overview(sorted(families.values(), key=lambda family: -len(family.outlines)), failures)


def _spread(files: Sequence[InputFile]) -> Iterator[InputFile]:
    """All of the files, in an order of which any beginning is drawn from all over them."""
    yield files[0]
    step = 1 << len(files).bit_length()
    while step > 1:
        yield from files[step // 2 :: step]
        step //= 2
