"""All that is gathered about a dataset. Its size is bounded, however many samples there are."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import reduce
from typing import Literal, TypeAlias, TypeVar

from arrayfeed.stats.column import Column
from arrayfeed.stats.digests import Digests
from arrayfeed.stats.previews import Preview

MAX_EXAMPLES = 3

Stage: TypeAlias = Literal["raw", "transformed"]
STAGES: tuple[Stage, ...] = ("raw", "transformed")

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


@dataclass(frozen=True, slots=True)
class Example:
    """A sample for the report to show. Those with the smallest random `rank` are kept."""

    rank: int
    split: str
    index: int
    previews: dict[tuple[str, Stage], Preview]


@dataclass(frozen=True, slots=True, eq=False)
class Summary:
    """`Summary()` is empty, and `merge` gives the same result in any order and grouping."""

    columns: dict[tuple[str, str, Stage], Column] = field(default_factory=dict)
    """By split, feature and stage. A feature that nothing changes is here as raw only."""
    digests: dict[str, Digests] = field(default_factory=dict)
    examples: tuple[Example, ...] = ()

    def merge(self, other: "Summary") -> "Summary":
        return Summary(
            _merge_values(self.columns, other.columns, Column.merge),
            _merge_values(self.digests, other.digests, lambda a, b: Digests.union([a, b])),
            first_examples([*self.examples, *other.examples]),
        )

    def column(self, split: str, feature: str, stage: Stage) -> Column:
        """Empty for a split without samples."""
        unchanged = self.columns.get((split, feature, "raw"), Column())
        return self.columns.get((split, feature, stage), unchanged)

    def by_split(self, feature: str, stage: Stage, splits: Iterable[str]) -> dict[str, Column]:
        return {split: self.column(split, feature, stage) for split in splits}

    def overall(self, feature: str, stage: Stage) -> Column:
        """All splits as one."""
        return reduce(Column.merge, self.by_split(feature, stage, self.digests).values(), Column())

    def is_changed(self, feature: str) -> bool:
        return any((split, feature, "transformed") in self.columns for split in self.digests)


def first_examples(examples: Iterable[Example]) -> tuple[Example, ...]:
    return tuple(sorted(examples, key=lambda example: example.rank)[:MAX_EXAMPLES])


def _merge_values(
    first: dict[_Key, _Value], second: dict[_Key, _Value], merge: Callable[[_Value, _Value], _Value]
) -> dict[_Key, _Value]:
    return first | {k: merge(first[k], v) if k in first else v for k, v in second.items()}
