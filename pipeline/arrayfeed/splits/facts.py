"""What is known about the samples that are to be divided. Each fact is found when first needed."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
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
from arrayfeed.sources.extents import Constant
from arrayfeed.splits.neighbours import Among, feature_like_its_neighbours
from arrayfeed.splits.subjects import subject_of, subject_pattern

_FEW_CLASSES = 10


@dataclass(frozen=True)
class FileLabel:
    """A feature with `from` that is not the same for all files."""

    name: str
    is_class: bool
    is_declared: bool
    """Its steps or `stratify_by` call it a class."""
    files_of_rarest: int
    subject_sizes: Values
    """The samples of each subject, if it names those and some have several files."""

    @property
    def is_surely_class(self) -> bool:
        """A value that only one file has may as well be an id or a measurement."""
        return self.is_class and (self.is_declared or self.files_of_rarest > 1)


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

    def _file_values(self, name: str) -> Iterator[str]:
        """Of a feature with `from`, for each file that has samples."""
        [(column, store)] = self.table.columns_of([name])
        numbers = store.extents_of(self.table.first_indexes[:-1][self._by_file_set > 0])
        for number in numbers.tolist():
            extent = store.extents[number]
            assert isinstance(extent, Constant)
            yield str(column.views[name].apply(extent.value[np.newaxis]).ravel().tolist())

    def _is_declared_class(self, name: str) -> bool:
        steps = self.config.features[name].steps
        has_step = any(step.name in ("vocabulary", "one_hot") for step in steps)
        return has_step or name in self.config.split.label_features

    def _file_label(self, name: str) -> FileLabel | None:
        counts, sizes = Counter[str](), Counter[str]()
        for value, size in zip(self._file_values(name), self.file_sizes.tolist(), strict=True):
            counts[value], sizes[value] = counts[value] + 1, sizes[value] + size
        if len(counts) < 2:
            return None
        files, kind = counts.total(), self.table.raw[name]
        is_declared = self._is_declared_class(name)
        are_few = len(counts) <= max(min(_FEW_CLASSES, files / 2), files**0.5)
        can_stratify = kind.size == 1 and not (kind.varies or kind.is_complex or "[nan]" in counts)
        is_subject = names_a_subject(name) and not is_declared
        is_class = can_stratify and (is_declared or are_few) and not is_subject
        has_subjects = is_subject and can_stratify and len(counts) < files
        subject_sizes = np.array(list(sizes.values()) if has_subjects else [], np.int64)
        return FileLabel(name, is_class, is_declared, min(counts.values()), subject_sizes)

    @property
    def path_subject_sizes(self) -> Values:
        """The samples of each subject, if all files' paths name one and some share theirs."""
        pattern, none = subject_pattern(self.config), np.empty(0, np.int64)
        named = []
        for file_set in self.table.file_sets:
            if not (subject := subject_of(pattern, file_set)):
                return none
            named.append(subject)
        subjects = list(itertools.compress(named, self._by_file_set))
        distinct, numbers = np.unique(subjects, return_inverse=True)
        if len(distinct) == len(subjects) or self._is_to_be_recognised(subjects):
            return none
        return np.bincount(numbers, self.file_sizes).astype(np.int64)

    def _is_to_be_recognised(self, subjects: list[str]) -> bool:
        """Whether a label is the subject, as for faces or voices. Then `train` needs them all."""
        for name, feature in self.config.features.items():
            rule = feature.from_
            is_of_path = rule == "folder" or (isinstance(rule, From) and rule.name and not rule.key)
            is_label = self._is_declared_class(name) or (is_of_path and not names_a_subject(name))
            if rule and is_label:
                values = list(self._file_values(name))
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
