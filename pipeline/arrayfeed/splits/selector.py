"""Read the values that `where`, `group_by` and `stratify_by` depend on, and make keys of them."""

import operator
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from arrayfeed.config.model import Condition
from arrayfeed.config.split import BY_FILE, Split
from arrayfeed.errors import SampleError, UsageError
from arrayfeed.inputs.file_sets import FileSet
from arrayfeed.inputs.spelling import Named, as_written
from arrayfeed.samples.table import Table
from arrayfeed.schema import FeatureType, Samples, Values
from arrayfeed.splits.keys import DROPPED, ROW, Key, Keys, Tally

MAX_CLASSES = 100_000


@dataclass(frozen=True)
class Selector:
    where: dict[str, Condition]
    split: Split

    @property
    def features(self) -> list[str]:
        """Those whose values are needed. Without any, the keys follow from the files alone."""
        return list(dict.fromkeys([*self.where, *self.split.key_features]))

    def check(self, raw: dict[str, FeatureType]) -> None:
        for name, condition in self.where.items():
            _check_scalar("where", name, raw[name])
            if raw[name].is_text and (condition.min, condition.max) != (None, None):
                raise UsageError(
                    f"`where` gives {name!r} a `min` or `max`, but it is text. Use `in` or, for "
                    "numbers in file names, give the feature a numeric `dtype`."
                )
        if name := self.split.group_feature or "":
            _check_scalar("group_by", name, raw[name])
        if name := self.split.stratify_by or "":
            type_ = raw[name]
            is_vector = not type_.is_text and type_.size in type_.shape
            _check_scalar("stratify_by", name, type_, or_vector=is_vector)

    def tallies_by_file(self, table: Table) -> Iterator[Tally]:
        for span in table.spans:
            yield Tally(span.count, [(self._key(table.file_sets[span.file_set]), span.count)])

    def _key(self, file_set: FileSet) -> Key:
        return Key(
            file_set.split, file_set.files[0].path if self.split.group_by == BY_FILE else None
        )

    def rows(self, table: Table, positions: Values) -> tuple[Values, Tally]:
        """The key file's rows for `positions`, and their keys in order of their codes."""
        batch = table.read(positions, self.features)
        keep = np.ones(len(positions), bool)
        met: set[tuple[str, object]] = set()
        for name, condition in self.where.items():
            satisfied, values = _satisfies(_scalars(batch[name]), condition)
            keep &= satisfied
            met |= {(name, value) for value in values}
        kept = np.flatnonzero(keep)
        parts = [
            table.locate(positions)[0][kept],
            _key_values(self.split.group_feature, batch, kept, _scalars),
            _key_values(self.split.stratify_by, batch, kept, _labels),
        ]
        rows = np.full(len(positions), DROPPED, ROW)
        codes: dict[Key, int] = {}
        counts: dict[Key, int] = {}
        for members in _alike(parts):
            group, label = (as_written(part[members[0]]) for part in parts[1:])
            given, file, _ = self._key(table.file_sets[parts[0][members[0]]])
            key = Key(given, file or group, label)
            rows["code"][kept[members]] = codes.setdefault(key, len(codes))
            rows["rank"][kept[members]] = counts.get(key, 0) + np.arange(len(members))
            counts[key] = counts.get(key, 0) + len(members)
        return rows, Tally(len(positions), list(counts.items()), met=tuple(met))

    def unmet(self, keys: Keys) -> Iterator[str]:
        """A misspelt value would leave a whole class out without a word."""
        for name, condition in self.where.items():
            if missing := [v for v in condition.in_ or () if (name, v) not in keys.met]:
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


def _labels(samples: Samples) -> Values:
    """A one-hot vector's label is the place of its 1; any other vector's is NaN."""
    vectors = np.reshape(samples, (len(samples), -1))
    if vectors.shape[1] == 1:
        return vectors[:, 0]
    one_hot = (np.count_nonzero(vectors, axis=1) == 1) & (vectors.max(axis=1) == 1)
    return np.where(one_hot, vectors.argmax(axis=1), np.nan)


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


def _within(values: Values, bound: float, beyond: Callable[[Any, Any], Any]) -> Any:
    """Which values equal a bound, or are on the side of it that `beyond` tests for."""
    exact = Fraction(str(bound))
    if values.dtype.kind != "f":  # NumPy compares with a Python int of any size exactly.
        values, nearest = values.astype(np.uint8) if values.dtype == bool else values, round(exact)
        return beyond(values, nearest) | (values == nearest) & (not beyond(exact, nearest))
    with np.errstate(over="ignore"):
        rounded = values.dtype.type(max(-sys.float_info.max, min(bound, sys.float_info.max)))
    # A decimal means the nearest value of the data's type, so `min: 0.1` keeps a float32 0.1.
    means_rounded = as_written(rounded) == bound or (
        exact.denominator > 1 and 0 < abs(rounded) < np.inf
    )
    return beyond(values, rounded) | (values == rounded) & (
        means_rounded or not beyond(bound, rounded.item())
    )


def _satisfies(values: Values, condition: Condition) -> tuple[Values, set[object]]:
    """Which samples do, and which of the listed values occur."""
    keep, met = np.ones(len(values), bool), set()
    if condition.min is not None:
        keep &= _within(values, condition.min, operator.gt)
    if condition.max is not None:
        keep &= _within(values, condition.max, operator.lt)
    if condition.in_:
        distinct, inverse = np.unique(values, return_inverse=True)
        named = Named(condition.in_)
        meant = [named.meaning(value) for value in distinct]
        keep &= np.array(list(map(bool, meant)))[inverse]
        met = {value for some in meant for value in some}
    return keep, met
