"""statistics.json, and beside it the large fitted constants and the statistics for TFDV."""

import io
import json
import math
from typing import Any, TypeAlias

import numpy as np

from arrayfeed.dataset.format.manifest import STATISTICS, Manifest
from arrayfeed.schema import FeatureType, Values
from arrayfeed.stats.distribution import QUANTILES, bin_counts, bin_edges, quantiles
from arrayfeed.stats.feature_stats import FeatureStats
from arrayfeed.stats.roles import feature_types, is_label
from arrayfeed.stats.statistics import Statistics
from arrayfeed.stats.tfdv import tfdv_files
from arrayfeed.stats.values import ValueStats

CONSTANTS = "fitted.npz"
MAX_INLINE_VALUES = 1024
_MAX_LISTED_NON_LABELS = 1000

Fitted: TypeAlias = dict[str, list[dict[str, Any]]]
"""For each feature and fitted step: the step's name under "step", and its constants."""


def statistics_files(
    statistics: Statistics, manifest: Manifest, fitted: Fitted
) -> dict[str, bytes]:
    """The contents of the files, by their names in the dataset's folder."""
    large: dict[str, Any] = {}
    document = {
        "splits": _describe_splits(statistics, manifest),
        "fitted": {
            feature: [{k: _constant(k, v, large) for k, v in step.items()} for step in steps]
            for feature, steps in fitted.items()
        },
    }
    files = {STATISTICS: json.dumps(document, indent=1, allow_nan=False).encode() + b"\n"}
    files |= tfdv_files(statistics, manifest)
    if large:
        archive = io.BytesIO()
        np.savez(archive, **large)
        files[CONSTANTS] = archive.getvalue()
    return files


def _describe_splits(statistics: Statistics, manifest: Manifest) -> dict[str, Any]:
    splits: dict[str, Any] = {split: {} for split in manifest.splits}
    for name, forms in feature_types(manifest).items():
        for form, feature in forms.items():
            by_split = statistics.by_split(name, form, manifest.splits)
            edges = bin_edges([stats.draw.finite() for stats in by_split.values()])
            classes = statistics.overall(name, form).classes
            lists_classes = classes and (
                len(classes) <= _MAX_LISTED_NON_LABELS or is_label(statistics, manifest, name, form)
            )
            for split, stats in by_split.items():
                entry = _describe(stats, feature, edges)
                if lists_classes:
                    counts = sorted((stats.classes or {}).items())
                    entry["class_counts"] = {str(label): count for label, count in counts}
                splits[split].setdefault(name, {})[form] = entry
    return splits


def _describe(stats: FeatureStats, feature: FeatureType, edges: Values) -> dict[str, Any]:
    shapes = {"min": stats.min_shape, "max": stats.max_shape} if stats.samples else None
    entry = {"dtype": feature.dtype, "samples": stats.samples, "shape": shapes}
    figures = _exact(stats.moments) | _drawn(stats, edges)
    if feature.is_text:
        return entry | _exact(ValueStats()) | {"count": stats.moments.count, "length": figures}
    return entry | figures


def _exact(moments: ValueStats) -> dict[str, Any]:
    return {
        "count": moments.count,
        "mean": moments.sums.mean if moments.count else None,
        "std": moments.sums.std if moments.count else None,
        "min": moments.low if moments.count else None,
        "max": moments.high if moments.count else None,
        "nan_count": moments.nan_count,
        "inf_count": moments.inf_count,
        "zero_count": moments.zero_count,
    }


def _drawn(stats: FeatureStats, edges: Values) -> dict[str, Any]:
    values = stats.draw.finite()
    if not len(values):
        return {"histogram": None, "quantiles": None}
    basis = {"sampled": len(values) < stats.moments.count, "sample_size": len(values)}
    counts = bin_counts(values, edges)
    return {
        "histogram": basis | {"edges": edges.tolist(), "counts": counts.tolist()},
        "quantiles": basis | {"levels": QUANTILES, "values": quantiles(values).tolist()},
    }


def _constant(name: str, value: Any, large: dict[str, Any]) -> Any:
    """A constant as JSON, or a pointer to the place in `large` that it is given."""
    if np.size(value) <= MAX_INLINE_VALUES:
        return _strict(value)
    array, key = np.asarray(value), f"{name}_{len(large)}"
    large[key] = np.array(array.tolist()) if array.dtype == object else array
    return {"file": CONSTANTS, "key": key, "shape": array.shape}


def _strict(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
