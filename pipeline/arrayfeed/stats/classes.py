"""How often each value occurs in a feature that could be a label."""

from collections import Counter
from typing import TypeAlias

import numpy as np

from arrayfeed.schema import FeatureType, Samples, Values
from arrayfeed.stats.values import ValueStats

MAX_CLASSES = 25_000
MAX_LABEL_LENGTH = 200

Label: TypeAlias = int | str
ClassCounts: TypeAlias = dict[Label, int]


def count_classes(
    samples: Samples, feature: FeatureType, moments: ValueStats
) -> ClassCounts | None:
    """None unless each sample is one whole number, one short text, or a one-hot vector."""
    if isinstance(samples, list) or feature.is_complex or not feature.size:
        return None
    if not feature.is_scalar:
        return _count_one_hot(samples, feature, moments)
    values = samples.reshape(-1)
    if feature.is_text:  # The moments of text are those of its lengths.
        return _bounded(Counter(values.tolist())) if moments.high <= MAX_LABEL_LENGTH else None
    if values.dtype.kind == "f":
        values = values[np.isfinite(values)]
        if (values != np.rint(values)).any() or (np.abs(values) > np.float64(2**53)).any():
            return None
    return _count_whole(values)


def merge_classes(first: ClassCounts | None, second: ClassCounts | None) -> ClassCounts | None:
    if first is None or second is None:
        return None
    merged = dict(first)
    for label, count in second.items():
        merged[label] = merged.get(label, 0) + count
    return _bounded(merged)


def _count_one_hot(
    samples: Values, feature: FeatureType, moments: ValueStats
) -> ClassCounts | None:
    is_vector = feature.size in feature.shape and not feature.is_text
    if not is_vector or moments.size - moments.zero_count != len(samples):
        return None
    rows = samples.reshape(len(samples), -1)
    return _count_whole(rows.argmax(axis=1)) if (rows.max(axis=1) == 1).all() else None


def _count_whole(values: Values) -> ClassCounts | None:
    labels, counts = np.unique(values, return_counts=True)
    if len(labels) > MAX_CLASSES:
        return None
    return dict(zip(map(int, labels.tolist()), counts.tolist(), strict=True))


def _bounded(counts: ClassCounts) -> ClassCounts | None:
    return dict(counts) if len(counts) <= MAX_CLASSES else None
