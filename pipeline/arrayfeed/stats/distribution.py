"""Histograms, quantiles and distances, from drawn values that are finite and in ascending order."""

import math
from collections.abc import Sequence

import numpy as np

from arrayfeed.schema import Values

QUANTILES = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)

_BINS = 32
_MAX_LEVELS = 512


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
