"""Tells a fault in the data from what chance does to clean data, above all in small splits."""

import math

import numpy as np

from arrayfeed.schema import FeatureType, Values
from arrayfeed.stats.classes import ClassCounts, Label
from arrayfeed.stats.distribution import largest_gap
from arrayfeed.stats.feature_stats import FeatureStats

_FAR = 0.2
"""The share of a distribution that must lie elsewhere: a normal one moved by half its std."""

_NOISE = 2.3
"""Chance exceeds this many times sqrt(1/n + 1/m) about once in 20,000 comparisons."""

RARE = 0.01
_LONG_TEXT = 20
_FLOAT32_MATCH = 2.0**-24


def missing_classes(split: ClassCounts, overall: ClassCounts) -> list[Label]:
    """The classes that a split lacks although it is large enough to have them.

    A rare class counts as one of average size, since its absence matters no less.
    """
    size, total, even = sum(split.values()), sum(overall.values()), 1 / len(overall)
    return sorted(
        label
        for label, count in overall.items()
        if label not in split and (1 - max(count / total, even)) ** size < RARE * even
    )


def zero_is_missing(classes: ClassCounts) -> bool:
    """Whether labels count up from 1, in so many samples that a class 0 would have been seen."""
    if len(classes) < 2 or min(classes) != 1 or int(max(classes)) > 1.5 * len(classes):
        return False
    return (1 - 1 / (len(classes) + 1)) ** sum(classes.values()) < 5 * RARE


def shares_differ(first: ClassCounts, second: ClassCounts) -> bool:
    n, m = sum(first.values()), sum(second.values())
    if not (n and m):
        return False
    labels = sorted(first.keys() | second.keys())
    moved = sum(abs(first.get(k, 0) / n - second.get(k, 0) / m) for k in labels) / 2
    noise = max(_NOISE, 1.5 + 0.4 * math.sqrt(len(labels)))
    return moved > max(_FAR, noise * math.sqrt(1 / n + 1 / m))


def values_differ(first: FeatureStats, second: FeatureStats) -> bool:
    """Compared whole, and again without the commonest value, which hides the rest if sparse."""
    a, b = first.draw.finite(), second.draw.finite()
    if not (len(a) and len(b)):
        return False
    if len(bins := max(first.draw.bins, second.draw.bins, key=len)):
        a, b = (np.searchsorted(bins[1:-1], side, "right") for side in (a, b))
    levels, counts = np.unique(a, return_counts=True)
    commonest = levels[counts.argmax()]
    pairs = [(a, b), (a[a != commonest], b[b != commonest])]
    return any(
        largest_gap(x, y) > max(_FAR, _NOISE * math.hypot(_noise(x, first), _noise(y, second)))
        for x, y in pairs
        if len(x) and len(y)
    )


def _noise(values: Values, stats: FeatureStats) -> float:
    """The values of one sample may all move together, so only samples count as independent."""
    samples = stats.samples
    if stats.min_shape != stats.max_shape:  # The largest samples supply most of the values.
        samples = max(1, stats.moments.size // math.prod(stats.max_shape))
    drawn = len(stats.draw.values)
    return math.sqrt(drawn / (len(values) * min(samples, drawn)))


def match_chance(feature: FeatureType, stats: FeatureStats) -> float:
    """How likely two unrelated samples are to be equal in one feature."""
    if stats.common_hash is not None or not stats.moments.count:
        return 1.0
    counts = np.array(sorted((stats.classes or {}).values()))
    if feature.is_text:
        is_long = stats.moments.sums.mean * stats.moments.count >= _LONG_TEXT * stats.samples
        is_label = 0 < 2 * len(counts) <= stats.samples
        return 0.0 if is_long and not is_label else 1.0
    if len(counts):
        return _repeat_chance(counts)
    repeat = _repeat_chance(np.unique(stats.draw.values, return_counts=True)[1])
    if feature.is_complex:  # Equal magnitudes say nothing of the phases, which hold a bit at least.
        repeat = min(repeat, 0.5)
    return float(repeat ** max(1, stats.values_per_sample))


def _repeat_chance(counts: Values) -> float:
    total = int(counts.sum())
    repeats = float((counts * (counts - 1.0)).sum())
    return max(repeats / max(total * (total - 1), 1), _FLOAT32_MATCH)
