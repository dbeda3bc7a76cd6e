"""The lists beside the manifest: where each sample came from, and what was left out."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

from pydantic import TypeAdapter

from arrayfeed.dataset.format.relocation import Relocation

NO_START = -(2**63)
"""In starts.bin, for an event that the run left out."""
_OPTIONAL = ("strides", "shifts", "at_events", "parts")


@dataclass(frozen=True, slots=True)
class SourceFile:
    """An input, or a line of linked.jsonl: a file that an input points to."""

    path: str
    bytes: int
    version: str

    def relocated(self, relocation: Relocation) -> Self:
        return type(self)(relocation.path(self.path), self.bytes, self.version)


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
    recordings: list[list[int]] = field(default_factory=list)
    """Rows of a number of recordings, and of the samples that each has along each of its axes.

    Samples that are whole arrays have no axes.
    """
    strides: list[int] | None = None
    shifts: list[int] | None = None
    """On each axis, sample k starts at k * stride + shift."""
    at_events: bool | None = None
    """The samples' starts are in starts.bin."""
    parts: list[list[int]] | None = None
    """For each row of `recordings`, its number among those cut from one, and its first place."""

    @property
    def identity(self) -> tuple[object, ...]:
        return self.split, *self.files

    def relocated(self, relocation: Relocation) -> Self:
        return replace(self, files=[file.relocated(relocation) for file in self.files])


@dataclass(frozen=True, slots=True)
class SkippedEntry:
    """One line of skipped.jsonl."""

    file: str
    place: int | None
    """The sample's number in the file, or None for the whole file."""
    reason: str
    count: int = 1
    """How many samples from `place` on are left out for this reason."""

    def relocated(self, relocation: Relocation) -> Self:
        return replace(self, file=relocation.path(self.file), reason=relocation.text(self.reason))


Start = int | tuple[int, ...] | None
"""A tuple for a patch, and None for an event that the run left out."""


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a sample came from."""

    file: str
    """The input file's path."""
    place: Start
    """From 0: the place along `sample_axis`, where a window starts, or the cell or element."""
    array: int | None = None
    """From 0: the cell or group, if `place` counts within one of several."""
    partners: tuple[str, ...] = ()
    """The paired files that other features were read from."""
    split: str | None = None
    """What filled {split} in the config, under `method: given`."""
    recording: int = field(default=0, compare=False)
    """From 0, within the file. Under `c{4:end}`, recording 0 is `c{4}`."""
    start: Start = field(default=0, compare=False)
    """From 0, within the recording, and a tuple for a patch. Padding makes it negative."""


def to_lines(
    entries: Iterable[SourceEntry | SkippedEntry | SourceFile], relative: Relocation
) -> bytes:
    stored = (entry.relocated(relative) for entry in entries)
    lines = (json.dumps(entry, default=_given) + "\n" for entry in stored)
    return "".join(lines).encode()


def _given(entry: Any) -> dict[str, Any]:
    pairs = ((key, getattr(entry, key)) for key in entry.__slots__)
    return {key: value for key, value in pairs if value is not None or key not in _OPTIONAL}


def from_lines(content: bytes, kind: Any) -> list[Any]:
    adapter = TypeAdapter(kind)
    return [adapter.validate_python(json.loads(line)) for line in content.splitlines()]
