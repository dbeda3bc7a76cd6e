"""The statistics as TensorFlow Data Validation's DatasetFeatureStatisticsList."""

from collections import Counter
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
from tensorflow_metadata.proto.v0 import statistics_pb2

from arrayfeed.dataset.format.manifest import Manifest
from arrayfeed.schema import FeatureType, Values
from arrayfeed.stats.distribution import bin_counts, bin_edges
from arrayfeed.stats.feature_stats import FeatureStats
from arrayfeed.stats.statistics import Form, Statistics

_PATHS: dict[Form, str] = {
    "raw": "pre_transform_feature_stats/FeatureStats.pb",
    "transformed": "post_transform_feature_stats/FeatureStats.pb",
}
_WHOLE = "All Examples"
"""Of several datasets, TFDV validates and shows the one of this name."""
_QUANTILE_BINS, _TOP_VALUES, _RANKED_VALUES = 10, 20, 1000


def tfdv_files(statistics: Statistics, manifest: Manifest) -> dict[str, bytes]:
    """Each has a dataset for each split, and then one for all of them."""
    forms: dict[Form, Mapping[str, FeatureType]] = {
        "raw": manifest.raw,
        "transformed": manifest.transformed,
    }
    files = {}
    for form, types in forms.items():
        message = statistics_pb2.DatasetFeatureStatisticsList()
        datasets = [message.datasets.add(name=name) for name in (*manifest.splits, _WHOLE)]
        for name, kind in types.items():
            parts = list(statistics.by_split(name, form, manifest.splits).values())
            parts.append(reduce(FeatureStats.merge, parts))
            edges = bin_edges([stats.draw.finite() for stats in parts[:-1]])
            for dataset, stats in zip(datasets, parts, strict=True):
                dataset.num_examples = stats.samples
                dataset.features.add(path={"step": [name]}, **_figures(stats, kind, edges))
        files[_PATHS[form]] = message.SerializeToString(deterministic=True)
    return files


def _figures(stats: FeatureStats, kind: FeatureType, edges: Values) -> dict[str, Any]:
    common = {
        "num_non_missing": stats.samples,
        "tot_num_values": stats.moments.size,
        "avg_num_values": stats.values_per_sample,
    }
    if stats.samples and kind.shape.count(None) < 2:  # Else no sample need have these shapes.
        least, most = (int(np.prod(shape)) for shape in (stats.min_shape, stats.max_shape))
        common |= {"min_num_values": least, "max_num_values": most}
    if kind.is_text:
        return {"type": "STRING", "string_stats": {"common_stats": common, **_of_text(stats)}}
    return {
        "type": "FLOAT" if "float" in kind.dtype or kind.is_complex else "INT",
        "num_stats": {"common_stats": common, **_of_numbers(stats, edges)},
    }


def _of_text(stats: FeatureStats) -> dict[str, Any]:
    figures = {"avg_length": stats.moments.sums.mean} if stats.moments.count else {}
    if not stats.classes:
        return figures
    ranked = Counter(dict(sorted(stats.classes.items()))).most_common(_RANKED_VALUES)
    buckets = [
        {"low_rank": rank, "high_rank": rank, "label": label, "sample_count": count}
        for rank, (label, count) in enumerate(ranked)
    ]
    return {
        **figures,
        "unique": len(stats.classes),
        "top_values": [{"value": label, "frequency": n} for label, n in ranked[:_TOP_VALUES]],
        "rank_histogram": {"buckets": buckets},
    }


def _of_numbers(stats: FeatureStats, edges: Values) -> dict[str, Any]:
    moments, drawn = stats.moments, stats.draw.finite()
    if not moments.count:
        return {"histograms": [{"num_nan": moments.nan_count}]}
    figures = {
        "mean": moments.sums.mean,
        "std_dev": moments.sums.std,
        "num_zeros": moments.zero_count,
        "min": float(moments.low),
        "max": float(moments.high),
    }
    if not len(drawn):
        return figures | {"histograms": [{"num_nan": moments.nan_count}]}
    levels = np.linspace(0, 1, _QUANTILE_BINS + 1)
    borders = np.quantile(drawn, levels, method="inverted_cdf")
    shares = {
        "STANDARD": (edges, bin_counts(drawn, edges) / len(drawn)),
        "QUANTILES": (borders, np.diff(levels)),
    }
    histograms = [
        {
            "type": type_,
            "num_nan": moments.nan_count,
            "buckets": _buckets(ends, parts * moments.count),
        }
        for type_, (ends, parts) in shares.items()
    ]
    return figures | {"median": borders[_QUANTILE_BINS // 2], "histograms": histograms}


def _buckets(edges: Values, counts: Values) -> list[dict[str, float]]:
    rows = zip(edges[:-1].tolist(), edges[1:].tolist(), counts.tolist(), strict=True)
    return [{"low_value": low, "high_value": high, "sample_count": n} for low, high, n in rows]
