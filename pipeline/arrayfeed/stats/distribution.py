"""A uniform random draw of a feature's values, and the histograms and quantiles made from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from arrayfeed.schema import Values
from arrayfeed.stats.values import real

QUANTILES = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)

_BINS = 32
_MAX_LEVELS = 512
DRAW_SIZE = 4096


@dataclass(frozen=True, slots=True, eq=False)
class Draw:
    """Every value has a random key in [0, 1), and those with the smallest keys are kept."""

    keys: Values = field(default_factory=lambda: np.empty(0))
    values: Values = field(default_factory=lambda: np.empty(0, np.float32))
    bins: Values = field(default_factory=lambda: np.empty(0))
    """If some values were made up to suit a histogram, its edges: only their bins are true."""

    def merge(self, other: "Draw") -> "Draw":
        keys = np.concatenate([self.keys, other.keys])
        kept = np.argsort(keys, kind="stable")[:DRAW_SIZE]
        bins = self.bins if len(self.bins) else other.bins
        return Draw(keys[kept], np.concatenate([self.values, other.values])[kept], bins)

    def extend(self, values: Values, random: np.random.Generator) -> "Draw":
        """Add a flat array, making only the keys that are small enough to be kept."""
        # The first bound lets through 14 standard deviations more than DRAW_SIZE keys.
        bound = min(1.0, 1.25 * DRAW_SIZE / max(values.size, 1))
        if len(self.keys) == DRAW_SIZE:
            bound = min(bound, self.keys[-1])
        count = random.binomial(values.size, bound)
        places = random.choice(values.size, count, replace=False)
        keys = np.sort(random.uniform(0, bound, count))
        with np.errstate(all="ignore"):
            return self.merge(Draw(keys, real(values[places])))

    def finite(self) -> Values:
        """The finite values, in ascending order."""
        return np.sort(self.values[np.isfinite(self.values)].astype(np.float64))


def bin_edges(draws: Sequence[Values]) -> Values:
    """Edges that span all the draws, so that their histograms can be laid over each other."""
    pooled = np.concatenate([np.empty(0), *draws])
    levels = np.unique(pooled)
    if len(levels) < 2:
        return np.repeat(levels, 2)
    low, high = float(levels[0]), float(levels[-1])
    with np.errstate(all="ignore"):
        step = float(np.diff(levels).min())
    steps = (high - low) / step
    if steps < _MAX_LEVELS and len(pooled) >= 2 * len(levels) and max(-low, high) < 2**48 * step:
        # Quantized values: bins that hold unequal numbers of levels would look like a comb.
        count = round(steps) + 1
        width = math.ceil(count / _BINS)
        places = np.arange(math.ceil(count / width) + 1) * width - 0.5
        with np.errstate(all="ignore"):
            edges: Values = low + places * ((high - low) / (count - 1))
        if np.isfinite(edges).all():
            return edges
    typical = np.median([len(values) for values in draws if len(values)])
    shares = np.linspace(0, 1, min(_BINS, max(8, round(1.5 * math.sqrt(typical)))) + 1)
    return np.unique(np.clip(low * (1 - shares) + high * shares, low, high))


def bin_counts(values: Values, edges: Values) -> Values:
    """As NumPy counts: a bin holds its left edge, and the last one its right edge too."""
    return np.histogram(values, edges)[0] if len(edges) else np.empty(0, np.int64)


def quantiles(values: Values) -> Values:
    # Halved, as the gap between two neighbours may overflow.
    halves: Values = np.quantile(values / 2, QUANTILES)
    return 2 * halves


def largest_gap(first: Values, second: Values) -> float:
    """The Kolmogorov–Smirnov distance: 0 for equal distributions, 1 for ones that do not meet."""
    points = np.concatenate([first, second])
    below = [np.searchsorted(values, points, "right") / len(values) for values in (first, second)]
    return float(np.abs(below[0] - below[1]).max())
