"""`method: exact`: a seeded random choice that meets the fractions as nearly as can be."""

from functools import cached_property

import numpy as np

from arrayfeed import seeded
from arrayfeed.schema import Values
from arrayfeed.splits.rules.base import Groups, Rule
from arrayfeed.splits.shares import balance, by_main_class

_MAX_CELLS = 20_000_000


class Exact(Rule):
    @cached_property
    def _seeds(self) -> Values:
        seeds = [seeded.key(self.seed, "split", key.given, key.label) for key in self.keys.keys]
        return np.array(seeds, np.uint64)

    def place_samples(self, positions: Values, codes: Values, ranks: Values) -> Values:
        return self.by_rank(
            codes, seeded.permute(ranks, self.keys.counts[codes], self._seeds[codes])
        )

    @staticmethod
    def place_groups(groups: Groups, hashes: Values, shares: list[float], held: Groups) -> Values:
        order = np.argsort(hashes, kind="stable")
        return _balanced([groups[number] for number in order], shares, held)[np.argsort(order)]


def _balanced(groups: Groups, shares: list[float], held: Groups) -> Values:
    classes = dict.fromkeys(label for group in [*groups, *held] for label in group)
    column = {label: number for number, label in enumerate(classes)}
    if len(groups) * len(classes) > _MAX_CELLS:  # With so many, their numbers are near enough.
        return by_main_class(groups, shares)
    sizes = np.zeros((len(groups) + len(held), len(classes)))
    for row, group in enumerate([*groups, *held]):
        sizes[row, [column[label] for label in group]] = list(group.values())
    return balance(sizes[: len(groups)], shares, sizes[len(groups) :] if held else None)
