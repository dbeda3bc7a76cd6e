"""statistics.json, and the file of large fitted constants beside it."""

import io
import json
import math
from typing import Any, TypeAlias

import numpy as np

from arrayfeed.format.manifest import STATISTICS, Manifest
from arrayfeed.schema import FeatureType, Values
from arrayfeed.stats.column import Column
from arrayfeed.stats.distribution import QUANTILES, bin_counts, bin_edges, quantiles
from arrayfeed.stats.features import feature_types, is_label
from arrayfeed.stats.moments import Moments
from arrayfeed.stats.summary import Summary

CONSTANTS = "fitted.npz"
MAX_INLINE_VALUES = 1024
_MAX_LISTED_NON_LABELS = 1000

Fitted: TypeAlias = dict[str, list[dict[str, Any]]]
"""For each feature and fitted step: the step's name under "step", and its constants."""


def statistics_files(summary: Summary, manifest: Manifest, fitted: Fitted) -> dict[str, bytes]:
    """The contents of the files, by their names in the dataset's folder."""
    large: dict[str, Any] = {}
    document = {
        "splits": _describe_splits(summary, manifest),
        "fitted": {
            feature: [{k: _constant(k, v, large) for k, v in step.items()} for step in steps]
            for feature, steps in fitted.items()
        },
    }
    files = {STATISTICS: json.dumps(document, indent=1, allow_nan=False).encode() + b"\n"}
    if large:
        archive = io.BytesIO()
        np.savez(archive, **large)
        files[CONSTANTS] = archive.getvalue()
    return files


def _describe_splits(summary: Summary, manifest: Manifest) -> dict[str, Any]:
    splits: dict[str, Any] = {split: {} for split in manifest.splits}
    for name, stages in feature_types(manifest).items():
        for stage, feature in stages.items():
            columns = summary.by_split(name, stage, manifest.splits)
            edges = bin_edges([column.draw.finite() for column in columns.values()])
            classes = summary.overall(name, stage).classes
            lists_classes = classes and (
                len(classes) <= _MAX_LISTED_NON_LABELS or is_label(summary, manifest, name, stage)
            )
            for split, column in columns.items():
                entry = _describe(column, feature, edges)
                if lists_classes:
                    counts = sorted((column.classes or {}).items())
                    entry["class_counts"] = {str(label): count for label, count in counts}
                splits[split].setdefault(name, {})[stage] = entry
    return splits


def _describe(column: Column, feature: FeatureType, edges: Values) -> dict[str, Any]:
    shapes = {"min": column.min_shape, "max": column.max_shape} if column.samples else None
    entry = {"dtype": feature.dtype, "samples": column.samples, "shape": shapes}
    figures = _exact(column.moments) | _drawn(column, edges)
    if feature.is_text:
        return entry | _exact(Moments()) | {"count": column.moments.count, "length": figures}
    return entry | figures


def _exact(moments: Moments) -> dict[str, Any]:
    return {
        "count": moments.count,
        "mean": moments.mean if moments.count else None,
        "std": moments.std if moments.count else None,
        "min": moments.low if moments.count else None,
        "max": moments.high if moments.count else None,
        "nan_count": moments.nan_count,
        "inf_count": moments.inf_count,
        "zero_count": moments.zero_count,
    }


def _drawn(column: Column, edges: Values) -> dict[str, Any]:
    values = column.draw.finite()
    if not len(values):
        return {"histogram": None, "quantiles": None}
    basis = {"sampled": len(values) < column.moments.count, "sample_size": len(values)}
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
