"""The median and the interquartile range of more values than fit in memory.

A float's bits, read as a whole number, are a *key* that sorts as the float does. Each quartile lies
between two values of known rank. Each pass counts the keys in the bins of a *window* around each of
those six values, and the bin that holds the value is the next window. Counts add up alike in any
order, so the result does not depend on the workers. A sketch of one pass could bound only the
error in rank, which beside a gap in the values is any error in value.
"""

from dataclasses import dataclass
from typing import Self

from arrayfeed.schema import Values
from arrayfeed_transforms.lazy import np

MAX_GROUPS = 2**14
_TOLERANCE = 2.5e-4
"""The widest last window, as a share of the IQR. Two of them add up in the IQR."""
_MOST_BITS, _ALL_BITS = 16, 18
"""A window has up to 2**16 bins, and one window of each group up to 2**18 together."""
_QUARTERS = [[1], [1], [2], [2], [3], [3]]
_CHUNK_VALUES = 2**16


@dataclass(frozen=True, eq=False)
class Search:
    """What the passes so far have found. The arrays are `[6, groups]`."""

    result_shape = (2, None)
    low: "Values | None" = None
    high: "Values | None" = None
    """The first and the last key of each window. The first pass has one window, of all floats."""
    ranks: "Values | None" = None
    """Of each value that is sought, within its window."""
    counts: "Values | None" = None
    """Of each group's finite values."""

    def of(self, values: Values) -> "_Bins":
        """`values` is float64 `[outer, groups, inner]`."""
        outer, groups, inner = values.shape
        bins = _Bins.empty(self, groups)
        rows = max(1, _CHUNK_VALUES // (groups * inner))
        for start in range(0, outer, rows):
            bins.add(_keys(values[start : start + rows].transpose(1, 0, 2).reshape(groups, -1)))
        return bins

    def _quartiles(self, values: Values) -> Values:
        assert self.counts is not None
        below, above = values[0::2], values[1::2]
        shares = (self.counts - 1) * _QUARTERS[::2] % 4 / 4
        return np.where(self.counts > 0, below + (above - below) * shares, 0.0)

    def outcome(self) -> "Values | Self":
        """The median and the IQR if the windows are narrow enough, and otherwise itself."""
        assert self.low is not None and self.high is not None
        with np.errstate(all="ignore"):
            low, high = _floats(self.low), _floats(self.high)
            least_iqr = self._quartiles(low)[2] - self._quartiles(high)[0]
            is_narrow = (low == high) | (high - low <= _TOLERANCE * least_iqr)
            if not (is_narrow | (self.counts == 0)).all():
                return self
            # The end that is nearer to 0 is the rounder one, so whole numbers come out exact.
            first, median, third = self._quartiles(np.where(low < 0, high, low))
            return np.stack([median, third - first])


@dataclass(frozen=True, eq=False)
class _Bins:
    """The summary of one pass. The arrays are `[window, group]`, and the counts have bins too."""

    search: Search
    low: Values
    high: Values
    shift: Values
    """The bits of a key that its bin does not tell."""
    counts: Values
    least: Values
    greatest: Values
    """The keys that were met in each window. If they are equal, it needs no further pass."""

    @classmethod
    def empty(cls, search: Search, groups: int) -> Self:
        low, high = search.low, search.high
        if low is None or high is None:
            low, high = _keys(np.finfo(float).max * np.array([-1, 1]).repeat(groups)).reshape(
                2, 1, -1
            )
        size = 2 ** min(_MOST_BITS, _ALL_BITS - (groups - 1).bit_length())
        shift = np.zeros_like(low)
        while (too_many := (high >> shift) - (low >> shift) >= size).any():
            shift += too_many
        counts = np.zeros((*low.shape, size), np.int64)
        return cls(search, low, high, shift, counts, high.copy(), low.copy())

    @property
    def size(self) -> int:
        return int(self.counts.shape[-1])

    def add(self, keys: Values) -> None:
        """`keys` is `[group, value]`."""
        for window, (low, high, shift) in enumerate(
            zip(self.low, self.high, self.shift, strict=True)
        ):
            is_inside = keys - low[:, None] <= (high - low)[:, None]  # Lower keys wrap round.
            inside, group = keys[is_inside], np.arange(len(keys)).repeat(is_inside.sum(axis=1))
            bins = ((inside >> shift[group]) - (low >> shift)[group]).view(np.int64)
            np.add.at(self.counts[window].reshape(-1), group * self.size + bins, 1)
            np.minimum.at(self.least[window], group, inside)
            np.maximum.at(self.greatest[window], group, inside)

    def merge(self, other: Self) -> Self:
        least, greatest = (
            np.minimum(self.least, other.least),
            np.maximum(self.greatest, other.greatest),
        )
        counts = self.counts + other.counts
        return type(self)(self.search, self.low, self.high, self.shift, counts, least, greatest)

    def result(self) -> "Values | Search":
        up_to, ranks, counts = self.counts.cumsum(axis=-1), self.search.ranks, self.search.counts
        if ranks is None or counts is None:
            counts = up_to[0, :, -1]
            ranks = (np.maximum(counts - 1, 0) * _QUARTERS + [[0], [3]] * 3) // 4
        is_before = up_to <= ranks[..., None]
        first = ((self.low >> self.shift) + is_before.sum(axis=-1, dtype=np.uint64)) << self.shift
        last = first + ((np.uint64(1) << self.shift) - np.uint64(1))
        low, high = np.maximum(first, self.least), np.minimum(last, self.greatest)
        # A group without values keeps a window of one key.
        low, high = (np.where(counts > 0, keys, self.low) for keys in (low, high))
        return Search(low, high, ranks - (self.counts * is_before).sum(axis=-1), counts).outcome()


def _keys(values: Values) -> Values:
    """A negative float's bits are all flipped, and another's first. Adding 0 makes 0 of -0."""
    bits = (values + 0.0).view(np.int64)
    keys: Values = (bits ^ ((bits >> 63) | np.iinfo(np.int64).min)).view(np.uint64)
    return keys


def _floats(keys: Values) -> Values:
    bits = keys.view(np.int64)
    floats: Values = (bits ^ ((~bits >> 63) | np.iinfo(np.int64).min)).view(np.float64) + 0.0
    return floats
