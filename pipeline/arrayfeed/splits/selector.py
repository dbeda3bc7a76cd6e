"""Read the values that `where`, `group_by` and `stratify_by` depend on, and make keys of them."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Self, cast

import numpy as np

from arrayfeed import seeded
from arrayfeed.config.conditions import check_condition, satisfies
from arrayfeed.config.model import Condition, Config
from arrayfeed.config.spelling import as_written
from arrayfeed.config.split import BY_FILE, BY_RECORDING
from arrayfeed.errors import SampleError, UsageError
from arrayfeed.samples.table import Table
from arrayfeed.schema import Batch, FeatureType, Samples, Values
from arrayfeed.splits.division import BY_SUBJECT, Division
from arrayfeed.splits.keys import DROPPED, ROW, UNMASKED, Key, Tally
from arrayfeed.splits.subjects import subject_of
from arrayfeed.stats.digests import hash_samples

MAX_CLASSES = 100_000
_BUCKETS = 1024


@dataclass(frozen=True)
class Selector:
    where: dict[str, Condition]
    division: Division

    @classmethod
    def of(cls, config: Config) -> Self:
        """For the split as the config states it."""
        return cls(config.where, Division(config.split, config.group_feature))

    @property
    def features(self) -> list[str]:
        """Those whose values are needed."""
        split = self.division.split
        names = [*self.where, self.division.feature, *split.label_features]
        names += (split.masks or {}).values()
        return list(dict.fromkeys(filter(None, names)))

    def has_keys_of(self, other: "Selector") -> bool:
        ours, theirs = (
            (division.split.group_by, division.split.within, division.split.label_features)
            for division in (self.division, other.division)
        )
        return ours == theirs

    def reads_samples(self, table: Table) -> bool:
        """Otherwise the keys follow from the files alone."""
        by_recording = self.division.unit == BY_RECORDING
        return bool(self.features) or (by_recording and table.recordings.has_events_among_parts)

    def check(self, raw: dict[str, FeatureType]) -> None:
        for name, condition in self.where.items():
            check_condition(name, condition, raw[name])
        split = self.division.split
        if (name := self.division.feature or "") and raw[name].is_scalar:
            _check_scalar("group_by", name, raw[name])
        elif name and (
            split.groups
            or split.counts
            or split.given
            or split.folds == "groups"
            or split.method == "ordered"
        ):
            raise UsageError(
                f"`group_by: {name}` names an array, {raw[name]}, and so keeps copies together. "
                "That goes only with `fractions` that are dealt at random. For named or counted "
                "groups, add a feature that picks one value with `take`."
            )
        for name in (split.masks or {}).values():
            _check_scalar("masks", name, raw[name])
        for name in self.division.split.label_features:
            type_ = raw[name]
            is_vector = not type_.is_text and type_.size in type_.shape
            _check_scalar("stratify_by", name, type_, or_vector=is_vector)

    def tallies_by_file(self, table: Table) -> Iterator[Tally]:
        """One for each file set, or for each recording if those are the groups."""
        firsts = table.first_indexes
        if self.division.unit == BY_RECORDING:
            firsts = table.recordings.convert(
                np.arange(table.first_recordings[-1] + 1), "recording", "sample"
            )
        starts = np.unique(table.samples_before(firsts))
        owners = table.locate(starts[:-1])[0], self._recordings(table, starts[:-1])
        for size, *owner in zip(np.diff(starts), *owners, strict=True):
            yield Tally(int(size), [(self._key(table, *map(int, owner)), int(size))])

    def _recordings(self, table: Table, positions: Values) -> Values:
        return table.groups_of(positions, joins_parts=self.division.joins_parts)

    def _key(self, table: Table, file_set: int, recording: int) -> Key:
        files = table.file_sets[file_set]
        groups = {BY_FILE: files.files[0].path, BY_RECORDING: recording}
        given = files.split if self.division.split.names else None
        if self.division.unit == BY_SUBJECT:  # An appended file may name none.
            return Key(given, subject_of(self.division.subjects, files) or groups[BY_FILE])
        return Key(given, groups.get(self.division.unit or ""))

    def keeps(self, table: Table, positions: Values) -> Values:
        """Whether `where` keeps each sample."""
        return self._keeps(table.read(positions, self.where), len(positions))[0]

    def _keeps(self, batch: Batch, count: int) -> tuple[Values, set[tuple[str, object]]]:
        keep, met = np.ones(count, bool), set()
        for name, condition in self.where.items():
            satisfied, values = satisfies(batch[name], condition)
            keep &= satisfied
            met |= {(name, value) for value in values}
        return keep, met

    def rows(self, table: Table, positions: Values) -> tuple[Values, Tally]:
        """The key file's rows for `positions`, and their keys in order of their codes."""
        batch, division = table.read(positions, self.features), self.division
        keep, met = self._keeps(batch, len(positions))
        kept = np.flatnonzero(keep)
        by_recording = division.unit == BY_RECORDING
        is_array = division.feature and not table.raw[division.feature].is_scalar
        groups = _buckets if is_array else _scalars
        parts = [
            table.locate(positions[kept])[0],
            self._recordings(table, positions[kept])
            if by_recording and len(kept)
            else np.full(len(kept), None),
            _given_by_masks(division.split.masks, batch, len(positions))[kept],
            _key_values(division.feature, batch, kept, groups),
            *(_key_values(name, batch, kept, _labels) for name in division.split.label_features),
        ]
        rows = np.full(len(positions), DROPPED, ROW)
        codes: dict[Key, int] = {}
        counts: dict[Key, int] = {}
        for members in _alike(parts):
            file_set, recording, given, group, *labels = (
                as_written(part[members[0]]) for part in parts
            )
            key = self._key(table, cast(int, file_set), cast(int, recording))
            label = tuple(labels) if labels[1:] else next(iter(labels), None)
            key = Key(
                key.given or cast(str | None, given),
                group if division.feature else key.group,
                label,
            )
            rows["code"][kept[members]] = codes.setdefault(key, len(codes))
            rows["rank"][kept[members]] = counts.get(key, 0) + np.arange(len(members))
            counts[key] = counts.get(key, 0) + len(members)
        return rows, Tally(len(positions), list(counts.items()), met=tuple(met))

    def unmet(self, met: Collection[tuple[str, object]]) -> Iterator[str]:
        """A misspelt value would leave a whole class out without a word."""
        for name, condition in self.where.items():
            if missing := [v for v in condition.in_ or () if (name, v) not in met]:
                more = f" or {len(missing) - 1:,} more of its values" if missing[1:] else ""
                yield f"`where` lists values for {name!r}, but no sample has {missing[0]!r}{more}."


def _check_scalar(option: str, name: str, type_: FeatureType, or_vector: bool = False) -> None:
    if type_.varies or type_.is_complex or (type_.size != 1 and not or_vector):
        or_one_hot = " or a one-hot vector" if option == "stratify_by" else ""
        raise UsageError(
            f"`{option}` needs one real number or string per sample{or_one_hot}, but feature "
            f"{name!r} is {type_}. Add a feature that picks one value with `take`."
        )


def _scalars(samples: Samples) -> Values:
    return np.reshape(samples, -1)


def _buckets(samples: Samples) -> Values:
    """Equal samples share a bucket. A group for each distinct one would take memory for each."""
    return (seeded.rehash(hash_samples(samples)) % np.uint64(_BUCKETS)).astype(np.int64)


def _labels(samples: Samples) -> Values:
    """A one-hot vector's label is the place of its 1; any other vector's is NaN."""
    vectors = np.reshape(samples, (len(samples), -1))
    if vectors.shape[1] == 1:
        return vectors[:, 0]
    one_hot = (np.count_nonzero(vectors, axis=1) == 1) & (vectors.max(axis=1) == 1)
    return np.where(one_hot, vectors.argmax(axis=1), np.nan)


def _given_by_masks(masks: dict[str, str] | None, batch: Batch, count: int) -> Values:
    given = np.full(count, UNMASKED if masks else None, object)
    for split, name in (masks or {}).items():
        mask = _scalars(batch[name])
        for row in np.flatnonzero((mask != 0) & (mask != 1))[:1]:
            raise SampleError(
                name,
                int(row),
                f"{as_written(mask[row])!r} is neither true nor false, as `masks` needs. For a "
                "list of samples, give the feature `indices`, and for the name of each sample's "
                "split, use `group_by` and `groups`.",
            )
        for row in np.flatnonzero((mask == 1) & (given != UNMASKED))[:1]:
            raise SampleError(
                name,
                int(row),
                f"`masks` puts it in both {given[row]} and {split}, so it would leak. Mend the "
                "masks, or name only one of the two.",
            )
        given[mask == 1] = split
    return given


def _key_values(
    name: str | None, batch: dict[str, Samples], kept: Values, read: Callable[[Samples], Values]
) -> Values:
    if name is None:
        return np.full(len(kept), None)
    values: Values = read(batch[name])[kept]
    if values.dtype.kind == "f" and np.isnan(values).any():
        row = int(kept[np.isnan(values).argmax()])
        found = np.array2string(np.squeeze(batch[name][row]), threshold=12)
        raise SampleError(
            name,
            row,
            f"{found} names no group or class, and the split needs one: a number, a string or a "
            "one-hot vector. Leave such samples out with `where`, or split by another feature.",
        )
    return values


def _alike(parts: list[Values]) -> list[Values]:
    """The rows that agree in all parts, as ascending lists, in order of their first rows."""
    if not len(parts[0]):
        return []
    codes = [np.unique(part, return_inverse=True)[1] for part in parts if part[0] is not None]
    order = np.lexsort(codes)
    changes = np.any([np.diff(code[order]) for code in codes], axis=0)
    return sorted(np.split(order, np.flatnonzero(changes) + 1), key=lambda rows: rows[0])
