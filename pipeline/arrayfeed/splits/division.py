"""The division: the config's split, with what it leaves open settled."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from arrayfeed.config.spelling import SUBJECT
from arrayfeed.config.split import BY_FILE, BY_RECORDING, Split

BY_UNCUT = "uncut recording"
"""A `group_by` that only a run chooses: recordings as they were before gaps in time cut them."""
BY_SUBJECT = "subject in the path"
"""Another: the subject that a file's path names, where no feature does."""
_UNITS = (BY_FILE, BY_RECORDING, BY_UNCUT, BY_SUBJECT)


@dataclass(frozen=True)
class Division:
    split: Split
    feature: str | None = None
    """The one that names the groups."""
    overlap: bool = False
    """Windows share values, and there are splits for them to land in."""
    has_time: bool = False
    is_of_folds: bool = False
    subjects: str = SUBJECT
    """The pattern that finds the subject in a file's path."""
    subjects_by: str | None = None
    """The `group_by` that would name the files' subjects, where the choice does not go by it."""
    choice: dict[str, Any] = field(default_factory=dict)
    """The keys in which `split` is not the config's, since that could leak."""
    reason: str = ""
    """Why arrayfeed chose this split, if it did."""

    def choosing(self, reason: str, **choice: Any) -> Self:
        split = self.split.model_copy(update=choice)
        group = choice.get("group_by")
        feature = self.feature if group in (None, *_UNITS) else group
        return replace(self, split=split, feature=feature, choice=choice, reason=reason)

    @property
    def unit(self) -> str | None:
        """What is a group or is divided by itself, such as `file`, unless a feature says so."""
        if self.feature:
            return None
        return BY_RECORDING if self.joins_parts else self.split.group_by or self.split.within

    @property
    def groups_can_grow(self) -> bool:
        """Whether a file that is appended may belong to a known group."""
        return bool(self.feature) or self.unit == BY_SUBJECT

    @property
    def joins_parts(self) -> bool:
        return not self.feature and self.split.group_by == BY_UNCUT

    @property
    def chose_recordings(self) -> bool:
        return self.choice.get("group_by") in (BY_RECORDING, BY_UNCUT)

    @property
    def is_ordered(self) -> bool:
        """Whether the splits follow one another."""
        is_divided = len(self.split.shares) > 1 or self.split.counts or self.split.until
        return self.split.method == "ordered" and bool(is_divided)

    @property
    def follows_time(self) -> bool:
        by_places = self.split.until and not self.split.until_dates
        return self.has_time and self.is_ordered and not by_places

    def __str__(self) -> str:
        """The method in words, for the manifest and the summary."""
        split = self.split
        if len(split.all_names) == 1 and not (split.counts or split.until):
            return "one split"
        words = [self._method_in_words()]
        if split.carve:
            words.insert(
                0, f"given, {' and '.join(split.carve.parts)} carved from {split.carve.from_}"
            )
        if split.within:
            words.append(f"within each {split.within}")
        if split.group_by:
            words.append(f"by {split.group_by}")
        if split.stratify_by:
            words.append(f"stratified by {' and '.join(split.label_features)}")
        if split.context:
            words.append(f"with a context of {split.context:,}")
        return ", ".join(words) + (f", since {self.reason}" if self.reason else "")

    def _method_in_words(self) -> str:
        split = self.split
        if split.groups or (split.given and not split.carve):
            return "named groups" if split.groups else "given"
        if split.until:
            return f"ordered, until the stated {'times' if split.until_dates else 'places'}"
        method = "exact" if split.method in (None, "given") else str(split.method)
        return f"{method} in time" if self.follows_time else method
