"""Dealing the samples into splits, and then those of `train` into folds."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from arrayfeed.config.model import Config
from arrayfeed.config.split import BY_RECORDING, TRAIN, Split
from arrayfeed.errors import UsageError
from arrayfeed.inputs.times import TimeRole
from arrayfeed.samples.table import Table
from arrayfeed.samples.timeline import Timeline
from arrayfeed.schema import Values
from arrayfeed.splits.assignment import Assignment, assign, check_some_kept
from arrayfeed.splits.choice import choose
from arrayfeed.splits.division import Division
from arrayfeed.splits.facts import Facts
from arrayfeed.splits.folds import Folded, assign_folds, count_folds
from arrayfeed.splits.keys import DROPPED, Keys
from arrayfeed.splits.ledger import Ledger, LedgerEntry
from arrayfeed.splits.neighbours import Among
from arrayfeed.splits.overlap import windows_overlap
from arrayfeed.splits.selector import Selector
from arrayfeed.splits.subjects import subject_pattern


class KeySelection(Protocol):
    def __call__(
        self, selector: Selector, *, again: bool = False, splits: Assignment | None = None
    ) -> Keys:
        """Every sample's key or, given the `splits`, that of every training sample.

        `again` says that the choice of split needs other keys than were selected for it.
        """


class Dealt(NamedTuple):
    division: Division
    assignment: Assignment
    folded: Folded | None

    @property
    def folds(self) -> Assignment | None:
        return self.folded.assignment if self.folded else None

    @property
    def fold_count(self) -> int:
        return len(self.folds.names) if self.folds else 0


@dataclass(frozen=True, kw_only=True)
class Dealer:
    config: Config
    table: Table
    select: KeySelection
    time_role: TimeRole | None
    has_gaps: bool = False
    timeline: Callable[[], Timeline]
    """It is called only if the split depends on time, and then perhaps several times."""
    ledger: Ledger = field(default_factory=Ledger)
    """The prior's, if the samples join earlier ones."""
    trial: bool = False

    def deal(self) -> Dealt:
        config, prior = self.config, self.ledger.splits
        division = self._divide(config.split, self._is_to_be_divided, prior)
        selector, stated = Selector(config.where, division), Selector.of(config)
        has_stated_keys = bool(config.where or config.split.masks)
        if has_stated_keys and selector.has_keys_of(stated):
            keys = self._stated_keys
        else:
            keys = self.select(selector, again=has_stated_keys)
        timeline = self._timeline_for(division)
        assignment = assign(
            config, division, self.table, keys, timeline, trial=self.trial, prior=prior
        )
        folded = self._fold(division, assignment) if config.split.folds else None
        return Dealt(division, assignment, folded)

    def _fold(self, first: Division, assignment: Assignment) -> Folded:
        prior = self.ledger.folds
        split = self.config.split.into_folds(count_folds(first, assignment, prior))
        train = assignment.names.index(TRAIN)
        # Recordings that were enough for the splits may be too few for the folds.
        follows_first = first.choice and not first.chose_recordings
        if follows_first and not prior.has_samples:
            stated = replace(self._stated(split), subjects_by=first.subjects_by)
            division = stated.choosing(first.reason, **first.choice)
        else:
            division = self._divide(
                split, lambda positions: assignment.splits_of(positions) == train, prior
            )
        keys = self.select(Selector({}, division), splits=assignment)
        timeline = self._timeline_for(division)
        return assign_folds(self.config, division, self.table, keys, timeline, prior)

    def _stated(self, split: Split) -> Division:
        overlap = len(split.shares) > 1 and self._windows_overlap
        return Division(
            split,
            self.config.group_feature,
            overlap=overlap,
            has_time=self.time_role is not None,
            is_of_folds=split is not self.config.split,
            subjects=subject_pattern(self.config),
        )

    def _divide(self, split: Split, among: Among, prior: LedgerEntry) -> Division:
        """An append repeats the choice for the `prior` samples, and parts no whole subject."""
        config, stated = self.config, self._stated(split)
        if split.until_dates and not stated.has_time:
            raise UsageError(
                "`split.until` has dates, and the samples have no time. Name the array that has "
                "it with `time`, or give places as whole numbers."
            )
        if not split.is_open or (config.window and split.allow_overlap):
            division = stated
        elif not prior.has_samples:
            division = choose(
                stated,
                Facts(config, self.table, among, self.time_role, self.has_gaps, self.timeline),
            )
        elif prior.subjects_by:
            keys = prior.choice | {"group_by": prior.subjects_by}
            division = stated.choosing("new files may be of known subjects", **keys)
        elif prior.choice or not stated.overlap:
            division = stated.choosing("", **prior.choice)
        else:
            division = stated.choosing("the new windows overlap", group_by=BY_RECORDING)
        if division.overlap and (leak := config.leak(division.split)):
            raise UsageError(f"{leak[0].upper()}{leak[1:]}.")
        return division

    def _timeline_for(self, division: Division) -> Timeline | None:
        return self.timeline() if division.follows_time else None

    @cached_property
    def _windows_overlap(self) -> bool:
        return windows_overlap(self.config, self.table)

    @cached_property
    def _stated_keys(self) -> Keys:
        keys = self.select(Selector.of(self.config))
        check_some_kept(self.config, self.table, keys)
        return keys

    def _is_to_be_divided(self, positions: Values) -> Values:
        """`where` keeps it and, among given splits, it is in the one that is carved."""
        among = np.ones(len(positions), bool)
        if self.config.where:
            among &= self._stated_keys.lookup(positions)[0] != DROPPED
        if (carve := self.config.split.carve) and self.config.split.masks:
            is_carved = np.array([key.given == carve.from_ for key in self._stated_keys.keys])
            among &= is_carved[self._stated_keys.lookup(positions)[0]]
        elif carve:
            among &= self._is_carved[self.table.locate(positions)[0]]
        return among

    @cached_property
    def _is_carved(self) -> Values:
        carve = self.config.split.carve
        return np.array([one.split == (carve and carve.from_) for one in self.table.file_sets])
