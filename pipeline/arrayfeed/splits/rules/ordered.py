"""`method: ordered`: the splits follow one another in input order."""

import numpy as np

from arrayfeed.schema import Values
from arrayfeed.splits.rules.base import Groups, Rule


class Ordered(Rule):
    def place_samples(self, positions: Values, codes: Values, ranks: Values) -> Values:
        return self.by_rank(codes, ranks)

    @staticmethod
    def place_groups(groups: Groups, hashes: Values, shares: list[float], held: Groups) -> Values:
        """Each split ends as near to its share as it can, and gets at least one group."""
        ends = np.cumsum([group.total() for group in groups])
        cuts = [0]
        for number, wanted in enumerate(np.cumsum(shares)[:-1] * ends[-1]):
            nearest = int(np.abs(ends - wanted).argmin()) + 1
            latest = len(groups) - (len(shares) - 1 - number)
            cuts.append(min(max(nearest, cuts[-1] + 1), latest))
        return np.repeat(np.arange(len(shares)), np.diff([*cuts, len(groups)]))
