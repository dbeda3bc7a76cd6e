"""What is known about the samples that are to be divided. Each fact is found when first needed."""

import itertools
from collections import Counter
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from arrayfeed.config.feature import From
from arrayfeed.config.model import Config
from arrayfeed.config.spelling import names_a_subject
from arrayfeed.inputs.times import TimeRole
from arrayfeed.samples.table import Table
from arrayfeed.samples.timeline import Timeline
from arrayfeed.schema import Values
from arrayfeed.splits.division import BY_SUBJECT
from arrayfeed.splits.neighbours import Among, feature_like_its_neighbours
from arrayfeed.splits.subjects import file_values, subject_of, subject_pattern

_FEW_CLASSES = 10


@dataclass(frozen=True)
class FileLabel:
    """A feature with `from` that is not the same for all files."""

    name: str
    is_class: bool
    is_declared: bool
    """Its steps or `stratify_by` call it a class."""
    files_of_rarest: int

    @property
    def is_surely_class(self) -> bool:
        """A value that only one file has may as well be an id or a measurement."""
        return self.is_class and (self.is_declared or self.files_of_rarest > 1)


@dataclass(frozen=True)
class Subjects:
    group_by: str
    sizes: Values
    """The samples of each."""
    have_several_files: bool
    """Some of them do."""


@dataclass(frozen=True)
class Facts:
    config: Config
    table: Table
    among: Among
    time_role: TimeRole | None
    has_gaps: bool
    timeline: Callable[[], Timeline]

    @cached_property
    def _by_file_set(self) -> Values:
        return self._count(
            lambda positions: self.table.locate(positions)[0], len(self.table.file_sets)
        )

    @property
    def file_sizes(self) -> Values:
        """The samples of each file that has some."""
        sizes: Values = self._by_file_set[self._by_file_set > 0]
        return sizes

    @cached_property
    def recording_sizes(self) -> Values:
        """The samples of each recording that has some."""
        return self._by_recording(joins_parts=False)

    @property
    def uncut_sizes(self) -> Values:
        """The same before gaps in time cut them. There are none unless gaps alone have done so."""
        stated = self.config.recordings
        if not self.has_gaps or (stated and stated.paths):
            return np.empty(0, np.int64)
        return self._by_recording(joins_parts=True)

    def _by_recording(self, *, joins_parts: bool) -> Values:
        groups_of = partial(self.table.groups_of, joins_parts=joins_parts)
        sizes = self._count(groups_of, int(self.table.first_recordings[-1]))
        filled: Values = sizes[sizes > 0]
        return filled

    def _count(self, owners_of: Callable[[Values], Values], owners: int) -> Values:
        counts = np.zeros(owners, np.int64)
        for positions in self.table.stretches():
            if len(kept := positions[self.among(positions)]):
                np.add.at(counts, owners_of(kept), 1)
        return counts

    @cached_property
    def file_labels(self) -> list[FileLabel]:
        """None unless a file has several samples that share them."""
        names = [name for name, feature in self.config.features.items() if feature.from_]
        if not names or self.file_sizes.max(initial=0) < 2:
            return []
        return list(filter(None, map(self._file_label, names)))

    def _file_values(self, name: str) -> list[str]:
        """Of a feature with `from`, for each file that has samples."""
        values = file_values(self.table, np.flatnonzero(self._by_file_set), name)
        return [str(value.tolist()) for value in values]

    def _is_declared_class(self, name: str) -> bool:
        steps = self.config.features[name].steps
        has_step = any(step.name in ("vocabulary", "one_hot") for step in steps)
        return has_step or name in self.config.split.label_features

    def _can_be_a_key(self, name: str, values: Container[str]) -> bool:
        kind = self.table.raw[name]
        return kind.is_scalar and not kind.is_complex and "[nan]" not in values

    def _names_subjects(self, name: str) -> bool:
        return names_a_subject(name) and not self._is_declared_class(name)

    def _file_label(self, name: str) -> FileLabel | None:
        counts = Counter(self._file_values(name))
        if len(counts) < 2:
            return None
        files, is_declared = counts.total(), self._is_declared_class(name)
        are_few = len(counts) <= max(min(_FEW_CLASSES, files / 2), files**0.5)
        is_class = is_declared or (are_few and not self._names_subjects(name))
        is_class &= self._can_be_a_key(name, counts)
        return FileLabel(name, is_class, is_declared, min(counts.values()))

    def subjects(self) -> Iterator[Subjects]:
        """Each way in which the files name several: by a feature, and then by their paths."""
        for group_by, subjects in self._subjects_of_files():
            distinct, numbers = np.unique(subjects, return_inverse=True)
            if len(distinct) > 1 and not self._is_to_be_recognised(subjects, group_by):
                sizes = np.bincount(numbers, self.file_sizes).astype(np.int64)
                yield Subjects(group_by, sizes, have_several_files=len(distinct) < len(subjects))

    def _subjects_of_files(self) -> Iterator[tuple[str, list[str]]]:
        """A `group_by`, and the subject that it gives each file that has samples."""
        for name, feature in self.config.features.items():
            is_named_so = feature.from_ and self._names_subjects(name)
            if is_named_so and self._can_be_a_key(name, values := self._file_values(name)):
                yield name, values
        pattern = subject_pattern(self.config)
        found = (subject_of(pattern, file_set) for file_set in self.table.file_sets)
        named = list(itertools.takewhile(bool, found))
        if len(named) == len(self.table.file_sets):
            yield BY_SUBJECT, list(map(str, itertools.compress(named, self._by_file_set)))

    def _is_to_be_recognised(self, subjects: list[str], group_by: str) -> bool:
        """Whether a label is the subject, as for faces or voices. Then `train` needs them all."""
        for name, feature in self.config.features.items():
            rule = feature.from_
            is_of_path = rule == "folder" or (isinstance(rule, From) and rule.name and not rule.key)
            may_be_label = is_of_path and group_by == BY_SUBJECT and not names_a_subject(name)
            if rule and (may_be_label or self._is_declared_class(name)):
                values = self._file_values(name)
                pairs = set(zip(values, subjects, strict=True))
                if len(pairs) == len(set(values)) == len(set(subjects)):
                    return True
        return False

    @property
    def why_recordings_matter(self) -> str | None:
        """Set if the samples of one recording belong together, and some recording has several."""
        config = self.config
        labels = [name for name, feature in config.features.items() if feature.each == "recording"]
        if config.window:
            reason = "the samples are windows"
        elif labels:
            reason = f"each recording's samples share the label {labels[0]!r}"
        elif config.recordings and config.recordings.paths:
            reason = "the samples come from stated recordings"
        else:
            return None
        recordings = self.table.recordings
        may_have_several = recordings.rows["samples"].max() > 1 or recordings.parts_share_labels
        return reason if may_have_several and self.recording_sizes.max(initial=0) > 1 else None

    @property
    def lie_along_time(self) -> bool:
        return self.time_role is not None and self.timeline().varies

    @property
    def times_across_recordings(self) -> int:
        """How many times there are, if each recording lies at one, as the frames of a film do."""
        if self.time_role != "across" or not self.lie_along_time:
            return 0
        return int(self.timeline().arrays["times"].sum())

    def start_at_other_times(self, *, joins_parts: bool) -> bool:
        """Whether most recordings begin at a time of their own, unlike runs that share a clock."""
        if self.time_role != "within":
            return False
        recordings = self.table.recordings
        rows = recordings.rows["places"] > 0
        if joins_parts or recordings.parts_share_labels:
            rows &= recordings.rows["part"] == 0
        starts = self.timeline().at(recordings.firsts["place"][rows])
        return bool(2 * len(np.unique(starts)) > recordings.rows["count"][rows].sum())

    @property
    def feature_like_its_neighbours(self) -> str | None:
        return feature_like_its_neighbours(self.config, self.table, self.among)
