"""All that is gathered about a dataset, and gathering it. Its size is bounded for any dataset."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Literal, TypeAlias, TypeVar

import numpy as np
from xxhash import xxh3_64_intdigest

from arrayfeed.schema import Batch, FeatureType, Samples, Values
from arrayfeed.seeded import rehash
from arrayfeed.stats.digests import Digests, digest_batch, most_digests
from arrayfeed.stats.feature_stats import FeatureStats
from arrayfeed.stats.previews import AxisKinds, Preview, preview
from arrayfeed.stats.values import new_scratch

MAX_EXAMPLES = 3

Form: TypeAlias = Literal["raw", "transformed"]

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


@dataclass(frozen=True, slots=True)
class Example:
    """A sample for the report to show. Those with the smallest random `rank` are kept."""

    rank: int
    split: str
    index: int
    previews: dict[tuple[str, Form], Preview]


@dataclass(frozen=True, slots=True, eq=False)
class Statistics:
    """`Statistics()` is empty, and `merge` gives the same result in any order and grouping."""

    features: dict[tuple[str, str, Form], FeatureStats] = field(default_factory=dict)
    """By split, feature and form. A feature that nothing changes is here as raw only."""
    digests: dict[str, dict[str, Digests]] = field(default_factory=dict)
    """By split, and by the arrays that they are of."""
    examples: tuple[Example, ...] = ()

    def merge(self, other: "Statistics") -> "Statistics":
        return Statistics(
            _merge_values(self.features, other.features, FeatureStats.merge),
            _merge_values(self.digests, other.digests, _merge_digests),
            first_examples([*self.examples, *other.examples]),
        )

    def in_split(self, split: str, feature: str, form: Form) -> FeatureStats:
        """Empty for a split without samples."""
        unchanged = self.features.get((split, feature, "raw"), FeatureStats())
        return self.features.get((split, feature, form), unchanged)

    def by_split(self, feature: str, form: Form, splits: Iterable[str]) -> dict[str, FeatureStats]:
        return {split: self.in_split(split, feature, form) for split in splits}

    def overall(self, feature: str, form: Form) -> FeatureStats:
        """All splits as one."""
        return reduce(
            FeatureStats.merge, self.by_split(feature, form, self.digests).values(), FeatureStats()
        )

    def only(self, split: str) -> "Statistics":
        features = {key: stats for key, stats in self.features.items() if key[0] == split}
        return Statistics(features, {split: self.digests.get(split, {})})

    def is_changed(self, feature: str) -> bool:
        return any((split, feature, "transformed") in self.features for split in self.digests)


def fold_part(fold: int) -> str:
    """What stands for a split in `Statistics.features`, for the samples of one fold's `val`."""
    return f"fold {fold}"


def first_examples(examples: Iterable[Example]) -> tuple[Example, ...]:
    return tuple(sorted(examples, key=lambda example: example.rank)[:MAX_EXAMPLES])


def _merge_values(
    first: dict[_Key, _Value], second: dict[_Key, _Value], merge: Callable[[_Value, _Value], _Value]
) -> dict[_Key, _Value]:
    return first | {k: merge(first[k], v) if k in first else v for k, v in second.items()}


def _merge_digests(first: dict[str, Digests], second: dict[str, Digests]) -> dict[str, Digests]:
    return {
        key: Digests.union(key, [side[key] for side in (first, second) if key in side])
        for key in sorted({*first, *second})
    }


class Collector:
    """For one thread. The result depends on the seed and the batches alone.

    `changed` names the features that the graph computes. Any other that keeps its type has the
    same values in both forms, and is measured once.
    """

    def __init__(
        self,
        raw: dict[str, FeatureType],
        transformed: dict[str, FeatureType],
        changed: frozenset[str],
        seed: int,
        axis_kinds: Mapping[str, AxisKinds] | None = None,
    ) -> None:
        self._axis_kinds = {
            (name, "transformed"): kinds for name, kinds in (axis_kinds or {}).items()
        }
        self._types: dict[tuple[str, Form], FeatureType] = {}
        for name, feature in raw.items():
            self._types[name, "raw"] = feature
        for name, feature in transformed.items():
            if name in changed or raw.get(name) != feature:
                self._types[name, "transformed"] = feature
        self._raw = raw
        self._seed = xxh3_64_intdigest(str(seed).encode())
        self._scratch = new_scratch()
        self._stats: dict[tuple[str, str, Form], FeatureStats] = defaultdict(FeatureStats)
        self._digests: dict[str, dict[str, list[Digests]]] = defaultdict(dict)
        self._examples: tuple[Example, ...] = ()

    def measure(self, part: str, first: int | None, raw: Batch, transformed: Batch) -> None:
        """The figures of these features. The `first` sample's `_index` seeds the draw of values.

        A fold has none, so its figures stay small.
        """
        random = self._random(first)
        for key, samples in self._by_form(raw, transformed).items():
            stats = self._stats[part, *key]
            self._stats[part, *key] = stats.extend(samples, self._types[key], random, self._scratch)

    def measure_places(
        self,
        part: str,
        first: int | None,
        batches: Iterable[tuple[Batch, Batch]],
        forms: Container[tuple[str, str]],
        windows: int,
    ) -> None:
        """The same from the raw and transformed places that so many windows hold."""
        found = {key: FeatureStats() for key in self._types if key in forms}
        random = self._random(first)
        for raw, transformed in batches:
            for key, places in self._by_form(raw, transformed).items():
                found[key] = found[key].extend(places, self._types[key], random, self._scratch)
        for key, stats in found.items():
            self._stats[part, *key] = stats.as_windows(windows, self._types[key])

    def _random(self, first: int | None) -> np.random.Generator | None:
        return None if first is None else np.random.default_rng([self._seed, first])

    def _by_form(self, raw: Batch, transformed: Batch) -> dict[tuple[str, Form], Samples]:
        forms = {"raw": raw, "transformed": transformed}
        return {
            (name, form): forms[form][name] for name, form in self._types if name in forms[form]
        }

    def statistics(self) -> Statistics:
        digests = {
            split: {key: Digests.union(key, by_key[key]) for key in sorted(by_key)}
            for split, by_key in self._digests.items()
        }
        return Statistics(dict(self._stats), digests, self._examples)

    def add_digests(
        self, split: str, index: Values, raw: Batch, folds: "Values | None", weight: int = 1
    ) -> None:
        """Each sample stands for `weight` of them, if only some are searched."""
        for key, digests in digest_batch(raw, self._raw, index, folds).items():
            parts = self._digests[split].setdefault(key, [])
            parts.append(replace(digests, counts=digests.counts * np.uint32(weight)))
            if sum(len(part.hashes) for part in parts) > 2 * most_digests(key):
                parts[:] = [Digests.union(key, parts)]

    def example_rows(self, index: Values) -> Values:
        """Those that could become examples, the likeliest first."""
        return np.argsort(self._ranks(index))[:MAX_EXAMPLES]

    def _ranks(self, index: Values) -> Values:
        return rehash(index.astype(np.uint64) ^ self._seed)

    def add_examples(self, split: str, index: Values, raw: Batch, transformed: Batch) -> None:
        self._digests.setdefault(split, {})  # Its keys are the splits that have samples.
        batch, ranks = self._by_form(raw, transformed), self._ranks(index)
        for row in self.example_rows(index):
            rank = int(ranks[row])
            if len(self._examples) == MAX_EXAMPLES and rank > self._examples[-1].rank:
                return
            previews = {
                key: preview(_sample(samples, row), self._axis_kinds.get(key, ()))
                for key, samples in batch.items()
            }
            example = Example(rank, split, int(index[row]), previews)
            self._examples = first_examples([*self._examples, example])


def _sample(samples: Samples, row: int) -> Values:
    # The ellipsis keeps a scalar an array.
    return samples[row] if isinstance(samples, list) else samples[row, ...]
