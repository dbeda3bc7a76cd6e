"""What a split rule is: a way to place single samples, and a way to place whole groups."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from arrayfeed.samples.table import Table
from arrayfeed.schema import Values
from arrayfeed.splits.keys import Keys
from arrayfeed.splits.overlap import Labels, straddlers

Groups = list[Counter[Any]]
"""For each group, in input order, its samples per class."""


@dataclass(frozen=True)
class Rule(ABC):
    """A split is given as its number. Answers follow from the fields, so all workers agree."""

    meets_counts: ClassVar[bool] = True
    """Whether `place_samples` gives each split exactly its `counts`."""

    table: Table
    keys: Keys
    counts: Values
    """The samples that are due to each split, by key."""
    shares: list[float]
    seed: int

    @abstractmethod
    def place_samples(self, positions: Values, codes: Values, ranks: Values) -> Values:
        """The split of each sample, given its key's code and its rank among those with the key."""

    @staticmethod
    @abstractmethod
    def place_groups(groups: Groups, hashes: Values, shares: list[float], held: Groups) -> Values:
        """The split of each group. `hashes` has a seeded uint64 hash of each group's name.

        In an append, `held` has what each split holds already. It is otherwise empty.
        """

    def for_counts(self, counts: Values) -> Self:
        return replace(self, counts=counts)

    def straddlers(self, splits_of: Labels) -> Iterator[Values]:
        """The positions, in ascending runs, of windows that must go to keep the splits apart."""
        return straddlers(self.table, splits_of)

    def by_rank(self, codes: Values, ranks: Values) -> Values:
        """Each key's lowest ranks go to the first split, the next ones to the second, and so on."""
        splits: Values = (ranks[:, None] >= self.counts[codes].cumsum(axis=1)).sum(axis=1)
        return splits
