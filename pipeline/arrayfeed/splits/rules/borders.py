"""Order by a ruler: each split ends at a border, and a sample is in the one in which it ends."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from arrayfeed.schema import Values
from arrayfeed.splits.keys import DROPPED
from arrayfeed.splits.overlap import Labels
from arrayfeed.splits.ruler import Ruler
from arrayfeed.splits.rules.ordered import Ordered

_BINS_IN_ALL, _FEWEST_BINS = 2**20, 8


@dataclass(frozen=True)
class Borders(Ordered):
    """`at` and `for_counts` give it its borders, and its true `counts`."""

    ruler: Ruler
    context: int
    borders: "Values | None" = None
    """By key and split, the moment before which the split ends."""

    def place_samples(self, positions: Values, codes: Values, ranks: Values) -> Values:
        return self._splits_at(codes, self.ruler.ends(self.table, positions).last)

    def _splits_at(self, codes: Values, moments: Values) -> Values:
        assert self.borders is not None
        splits: Values = (moments[:, np.newaxis] >= self.borders[codes]).sum(axis=1)
        return splits

    def straddlers(self, splits_of: Labels) -> Iterator[Values]:
        """The windows that begin before their split does, apart from their context."""
        if self.ruler == Ruler() and not self.context:
            # Only shared values matter then, and patches side by side have none.
            yield from super().straddlers(splits_of)
            return
        for positions, codes in self.keys.in_runs(self.table):
            splits = splits_of(positions)
            first = self.ruler.ends(self.table, positions, self.context).first
            yield positions[(splits != DROPPED) & (self._splits_at(codes, first) < splits)]

    def at(self, borders: Values) -> Self:
        placed = replace(self, borders=np.broadcast_to(borders, self.counts.shape))
        counts = np.zeros((len(self.counts), self.counts.shape[1] + 1), np.int64)
        for codes, moments in self._last_moments():
            np.add.at(counts, (codes, placed._splits_at(codes, moments)), 1)
        return replace(placed, counts=counts[:, :-1])

    def for_counts(self, counts: Values) -> Self:
        """Samples that end together stay together, on whichever side is nearer to the count."""
        ends = np.cumsum(counts, axis=1)
        moments, before, through = self._find(ends)
        if (is_nearer := (ends - before < through - ends) & (before > 0)).any():
            moments = self._find(np.where(is_nearer, before, ends))[0]
        return self.at(np.where(ends > 0, np.nextafter(moments, np.inf), -np.inf))

    def _last_moments(self) -> Iterator[tuple[Values, Values]]:
        for positions, codes in self.keys.in_runs(self.table):
            yield codes, self.ruler.ends(self.table, positions).last

    def _find(self, ranks: Values) -> tuple[Values, Values, Values]:
        """The moment of each key's n-th sample, and the samples that end before it and up to it.

        Sorting would take memory for each sample. So each pass over them makes a histogram of the
        range that holds the moment, and keeps one bin.
        """
        low: Values = np.full(ranks.shape, -np.inf)
        high: Values = np.full(ranks.shape, np.inf)
        before, bins = np.zeros_like(ranks), 1
        while True:
            counts, lows, highs = self._histograms(low, high, bins)
            reached = before[..., np.newaxis] + np.cumsum(counts, axis=-1)
            chosen = (reached >= np.maximum(ranks, 1)[..., np.newaxis]).argmax(axis=-1)
            low, high, through, inside = (
                np.take_along_axis(array, chosen[..., np.newaxis], -1)[..., 0]
                for array in (lows, highs, reached, counts)
            )
            before = through - inside
            if (low == high).all():
                return low, before, through
            bins = max(_FEWEST_BINS, min(_BINS_IN_ALL // ranks.size, 2 * int(inside.max())))

    def _histograms(self, low: Values, high: Values, bins: int) -> tuple[Values, Values, Values]:
        """By key, split and bin between `low` and `high`: the count, least and greatest moment."""
        counts = np.zeros((*low.shape, bins), np.int64)
        lows, highs = np.full(counts.shape, np.inf), np.full(counts.shape, -np.inf)
        for all_codes, all_moments in self._last_moments():
            for split in range(low.shape[1]):
                start, stop = low[all_codes, split], high[all_codes, split]
                inside = (start <= all_moments) & (all_moments <= stop)
                codes, moments = all_codes[inside], all_moments[inside]
                with np.errstate(invalid="ignore"):  # A range may be endless, or one moment.
                    shares = np.nan_to_num((moments - start[inside]) / (stop - start)[inside])
                cells = codes, split, np.minimum(shares * bins, bins - 1).astype(np.int64)
                np.add.at(counts, cells, 1)
                np.minimum.at(lows, cells, moments)
                np.maximum.at(highs, cells, moments)
        return counts, lows, highs
