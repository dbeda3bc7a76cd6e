"""`method: stable`: a hash of names and places, so that new files move no sample."""

from functools import cached_property

import numpy as np

from arrayfeed import seeded
from arrayfeed.schema import Values
from arrayfeed.splits.rules.base import Groups, Rule


class Stable(Rule):
    meets_counts = False

    @cached_property
    def _seeds(self) -> Values:
        names = (file_set.files[0].name for file_set in self.table.file_sets)
        return np.array([seeded.key(self.seed, "stable", name) for name in names], np.uint64)

    def place_samples(self, positions: Values, codes: Values, ranks: Values) -> Values:
        file_sets, numbers = self.table.locate(positions)
        chances = seeded.uniform(numbers, self._seeds[file_sets])
        return np.searchsorted(np.cumsum(self.shares)[:-1], chances, "right")

    @staticmethod
    def place_groups(groups: Groups, hashes: Values, shares: list[float], held: Groups) -> Values:
        return np.searchsorted(np.cumsum(shares)[:-1], hashes / 2.0**64, "right")
