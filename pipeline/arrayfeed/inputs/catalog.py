"""The catalog: how many samples of what type each file set holds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from arrayfeed.config.model import Condition
from arrayfeed.dataset.format.manifest import LeftOver
from arrayfeed.dataset.format.meaning import Meaning
from arrayfeed.errors import Check, UsageError
from arrayfeed.inputs.column_info import ColumnInfo
from arrayfeed.inputs.columns import Column, Reference, merge_types
from arrayfeed.inputs.file_sets import FileSet
from arrayfeed.inputs.meanings import merged
from arrayfeed.inputs.recordings import Recordings, Unit, places_in_windows
from arrayfeed.inputs.times import GAP_ADVICE, TimeRole
from arrayfeed.schema import FeatureType, Values
from arrayfeed.storage import FileInfo


@dataclass(frozen=True, slots=True)
class Skipped:
    file_set: int
    sample: int | None
    """Its number within the file set, or None for all of it."""
    reason: str
    count: int = 1
    """Of the samples from that one on."""


class NothingLeftError(UsageError):
    """Some input has no sample. That is no fault where it is only a part of the whole."""

    skipped: Sequence[Skipped] = ()


@dataclass(frozen=True)
class Catalog:
    columns: tuple[Column, ...]
    references: tuple[Reference, ...]
    file_sets: Sequence[FileSet]
    infos: Sequence[tuple[ColumnInfo, ...]]
    """For each file set, one per column; none if the set has no samples or is skipped."""
    recordings: Recordings
    first_rows: Values
    """Each file set's first row of `recordings`, and then the end."""
    where: dict[str, Condition]
    """Empty unless it may drop a faulty element, so that a change to it keeps the decoded input."""
    skipped: Sequence[Skipped]
    lenient: bool
    """Whether bad input is skipped."""
    accept: tuple[Check, ...]
    """The accepted checks that the scan makes."""
    allow_pickle: bool
    linked: set[FileInfo]
    """Other files that the inputs point to, as far as their metadata was followed."""
    time_role: TimeRole | None = None
    """Set if any file's samples have a time."""
    gaps: int = 0
    """How often a gap in time ends a recording."""
    places: int = 0
    """Of all recordings, also those that give no sample."""

    @cached_property
    def counts(self) -> Values:
        return np.diff(self.first_indexes)

    @cached_property
    def first_indexes(self) -> Values:
        return self.recordings.firsts["sample"][self.first_rows]

    def first(self, file_set: int, unit: Unit) -> int:
        """The number of a file set's first sample, recording or place."""
        return int(self.recordings.firsts[unit][self.first_rows[file_set]])

    def rows(self, file_set: int) -> Values:
        return self.recordings.rows[self.first_rows[file_set] : self.first_rows[file_set + 1]]

    def first_types(self) -> dict[str, FeatureType]:
        """The raw types of one typical sample. Only the scan can tell whether shapes vary."""
        return merge_types(
            column.raw_types(typical.type.dtype, cast(Any, typical.type.shape), typical.where)
            for column, typical in zip(self.columns, self.references, strict=True)
        )

    def meanings(self) -> dict[str, tuple[Meaning, ...]]:
        """By feature, where its files say anything."""
        found = zip(
            self.columns, (merged(reference.meanings) for reference in self.references), strict=True
        )
        return {
            name: meanings
            for column, meanings in found
            for name in column.views
            if any(meaning != Meaning() for meaning in meanings)
        }

    def left_over(self) -> LeftOver:
        """It is empty unless a grid of windows without `pad` is cut."""
        window = self.recordings.window
        if not window or window.at or window.pad:
            return LeftOver()
        skipped = {entry.file_set for entry in self.skipped}
        small = [n for n, infos in enumerate(self.infos) if not infos and n not in skipped]
        return LeftOver(
            places=self.places - places_in_windows(window, self.recordings.rows),
            total=self.places,
            small_files=len(small),
            small_names=tuple(
                self.file_sets[n].files[0].name for n in small[: LeftOver.MOST_NAMES]
            ),
        )

    def needs_scan(self, file_set: int) -> bool:
        return any(info.extent is None for info in self.infos[file_set])

    def grain(self, file_set: int) -> int:
        return max((info.grain for info in self.infos[file_set]), default=1)

    def chunk(self, file_set: int) -> int:
        return max((info.chunk for info in self.infos[file_set]), default=1)

    def sample_bytes(self, file_set: int, *, spooled_only: bool = False) -> int:
        """About how much each further sample of a file set adds, judging by its first arrays."""
        return sum(
            round(info.type.nbytes * info.step)
            for info in self.infos[file_set]
            if info.type and not (spooled_only and info.extent)
        )

    def without_from_columns(self) -> Self:
        """Without the columns that have `from`, whose values depend on their steps and `dtype`."""
        n = sum(not column.from_ for column in self.columns)
        infos = [of_set[:n] for of_set in self.infos]
        return replace(self, columns=self.columns[:n], references=self.references[:n], infos=infos)

    def nothing_left(self, skipped: Sequence[Skipped]) -> NothingLeftError:
        if skipped:
            first = skipped[0].reason
            error = NothingLeftError(f"No sample is left: everything was skipped. First: {first}")
            error.skipped = skipped
            return error
        window = self.columns[0].window
        cause = "that has a sample which `where` keeps" if self.where else "that has a sample"
        if window and window.at:
            cause = "with an event"
        elif window and not window.pad:
            cause = f"as long as one window of {' × '.join(f'{n:,}' for n in window.sizes)} places"
        if self.gaps and window and not window.at:
            return NothingLeftError(
                f"Gaps in time cut the input at {self.gaps:,} places, and leave no recording "
                f"{cause}. {GAP_ADVICE}"
            )
        return NothingLeftError(
            f"The input has no array {cause}, from {self.file_sets[0].files[0]} on. "
            "Check `path`, `sample_axis` and any `recordings` with `arrayfeed inspect`."
        )
