"""All that is gathered about a dataset. Its size is bounded, however many samples there are."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import reduce
from typing import Literal, TypeAlias, TypeVar

from arrayfeed.stats.digests import Digests
from arrayfeed.stats.feature_stats import FeatureStats
from arrayfeed.stats.previews import Preview

MAX_EXAMPLES = 3

Form: TypeAlias = Literal["raw", "transformed"]
FORMS: tuple[Form, ...] = ("raw", "transformed")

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
    digests: dict[str, Digests] = field(default_factory=dict)
    examples: tuple[Example, ...] = ()

    def merge(self, other: "Statistics") -> "Statistics":
        return Statistics(
            _merge_values(self.features, other.features, FeatureStats.merge),
            _merge_values(self.digests, other.digests, lambda a, b: Digests.union([a, b])),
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

    def is_changed(self, feature: str) -> bool:
        return any((split, feature, "transformed") in self.features for split in self.digests)


def first_examples(examples: Iterable[Example]) -> tuple[Example, ...]:
    return tuple(sorted(examples, key=lambda example: example.rank)[:MAX_EXAMPLES])


def _merge_values(
    first: dict[_Key, _Value], second: dict[_Key, _Value], merge: Callable[[_Value, _Value], _Value]
) -> dict[_Key, _Value]:
    return first | {k: merge(first[k], v) if k in first else v for k, v in second.items()}
