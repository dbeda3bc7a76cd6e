"""The lists beside the manifest: where each sample came from, and what was left out."""

import bisect
import itertools
import json
import operator
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from pydantic import TypeAdapter

from arrayfeed.errors import UsageError


@dataclass(frozen=True, slots=True)
class SourceFile:
    """An input, or a line of linked.jsonl: a file that an input points to."""

    path: str
    bytes: int
    version: str


@dataclass(frozen=True, slots=True)
class SourceEntry:
    """One line of sources.jsonl: a file and its partners. A skipped file may have no samples."""

    files: list[SourceFile]
    first_index: int
    count: int
    split: str | None = None
    """What filled {split}."""
    arrays: list[int] | None = None
    """The samples of each array, where several are cut along an axis."""
    stride: int = 1
    """Places from one sample to the next."""


@dataclass(frozen=True, slots=True)
class SkippedEntry:
    """One line of skipped.jsonl."""

    file: str
    place: int | None
    """The sample's number in the file, or None for the whole file."""
    reason: str


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a sample came from."""

    file: str
    place: int
    """From 0: the place along `sample_axis`, where a window starts, or the cell or element."""
    array: int | None = None
    """From 0: the cell or group, if `place` counts within one of several."""
    partners: tuple[str, ...] = ()
    """The paired files that other features were read from."""
    split: str | None = None
    """What filled {split} in the config, under `method: given`."""


def to_lines(entries: Iterable[SourceEntry | SkippedEntry | SourceFile]) -> bytes:
    return "".join(json.dumps(asdict(entry)) + "\n" for entry in entries).encode()


def from_lines(content: bytes, kind: Any) -> list[Any]:
    adapter = TypeAdapter(kind)
    return [adapter.validate_python(json.loads(line)) for line in content.splitlines()]


class SourceIndex:
    def __init__(self, content: bytes) -> None:
        self.entries: list[SourceEntry] = from_lines(content, SourceEntry)

    def origin(self, index: int) -> Origin:
        try:
            index = operator.index(index)
        except TypeError:
            raise UsageError(f"origin takes one sample's `_index`, not {index!r}.") from None
        total = self.entries[-1].first_index + self.entries[-1].count
        if not 0 <= index < total:
            raise UsageError(f"No sample has `_index` {index}: they run from 0 to {total - 1}.")
        number = bisect.bisect_right(self.entries, index, key=lambda entry: entry.first_index) - 1
        entry = self.entries[number]
        sample, array = index - entry.first_index, None
        if entry.arrays:
            firsts = [0, *itertools.accumulate(entry.arrays)]
            array = bisect.bisect_right(firsts, sample) - 1
            sample -= firsts[array]
        file, *partners = (file.path for file in entry.files)
        return Origin(file, sample * entry.stride, array, tuple(partners), entry.split)
