"""Statistics as a dataset keeps them, so that a later run can add to them or compare with them.

The file is an .npz archive without pickles. Its entry `index` is JSON, which names the others.
"""

import io
import json
import math
from typing import Any

import numpy as np

from arrayfeed.dataset.format.manifest import Manifest
from arrayfeed.schema import TEXT, Values
from arrayfeed.stats.digests import ALL_ARRAYS, Digests, single_samples
from arrayfeed.stats.distribution import Draw
from arrayfeed.stats.feature_stats import FeatureStats
from arrayfeed.stats.previews import Bars, Lines, Panel, Picture, Preview, Text
from arrayfeed.stats.statistics import Example, Form, Statistics
from arrayfeed.stats.values import ValueStats
from arrayfeed_transforms.exact_sums import ExactSums

_PLOTS = {"bars": Bars, "lines": Lines, "picture": Picture}
_FIGURES = ("nan_count", "inf_count", "zero_count", "low", "high")


def save_statistics(statistics: Statistics) -> bytes:
    arrays: dict[str, Any] = {}

    def keep(values: Values) -> str | None:
        if not values.size:
            return None
        arrays[key := str(len(arrays))] = values
        return key

    index = {
        "features": [[*key, _fields(own)] for key, own in sorted(statistics.features.items())],
        "digests": [
            [split, own.hashes, own.indexes, key, own.counts, own.folds]
            for split, by_key in sorted(statistics.digests.items())
            for key, own in (by_key or {ALL_ARRAYS: Digests()}).items()
        ],
        "examples": [
            [e.rank, e.split, e.index, [[*key, *_preview(own)] for key, own in e.previews.items()]]
            for e in statistics.examples
        ],
    }
    content, archive = json.dumps(index, default=keep).encode(), io.BytesIO()
    np.savez(archive, index=np.frombuffer(content, np.uint8), **arrays)
    return archive.getvalue()


def _fields(stats: FeatureStats) -> dict[str, Any]:
    sums = stats.moments.sums
    return {
        "samples": stats.samples,
        "sums": [sums.count, sums.total, sums.squares],
        **{name: getattr(stats.moments, name) for name in _FIGURES},
        "draw": stats.draw.values,
        "bins": stats.draw.bins,
        "shapes": [stats.min_shape, stats.max_shape],
        "classes": None if stats.classes is None else sorted(stats.classes.items()),
        "common_hash": stats.common_hash,
    }


def _preview(preview: Preview) -> tuple[object, object]:
    kinds = {kind: name for name, kind in _PLOTS.items()}
    return preview.shape, [
        p.text if isinstance(p, Text) else [kinds[type(p)], p.title, p.levels, p.low, p.high]
        for p in preview.panels
    ]


def load_statistics(content: bytes) -> Statistics:
    arrays = np.load(io.BytesIO(content))
    index = json.loads(arrays["index"].tobytes())

    def panel(fields: Any) -> Panel:
        if isinstance(fields, str):
            return Text(fields)
        kind, title, levels, low, high = fields
        return _PLOTS[kind](title, arrays[levels], low, high)

    def feature(fields: dict[str, Any]) -> FeatureStats:
        moments = ValueStats(ExactSums(*fields["sums"]), *(fields[name] for name in _FIGURES))
        drawn = (arrays[key] if key else np.empty(0) for key in (fields["draw"], fields["bins"]))
        low, high = map(tuple, fields["shapes"])
        classes = None if fields["classes"] is None else dict(fields["classes"])
        draw = _draw(moments.size, *drawn)
        return FeatureStats(
            fields["samples"], moments, draw, low, high, classes, fields["common_hash"]
        )

    def previews(rows: list[Any]) -> dict[tuple[str, Form], Preview]:
        return {(n, f): Preview(tuple(shape), tuple(map(panel, own))) for n, f, shape, own in rows}

    digests: dict[str, dict[str, Digests]] = {}
    for split, hashes, indexes, *more in index["digests"]:
        key, *columns = more or [ALL_ARRAYS]  # A row need not have more than the hashes' samples.
        stored = [arrays[name] for name in (hashes, indexes, *columns) if name]
        found = Digests(*stored) if columns or not stored else single_samples(*stored)
        digests.setdefault(split, {})[key] = Digests.union(key, [found])
    return Statistics(
        {(split, name, form): feature(own) for split, name, form, own in index["features"]},
        digests,
        tuple(Example(rank, s, at, previews(own)) for rank, s, at, own in index["examples"]),
    )


def _draw(total: int, values: Values, bins: Values) -> Draw:
    """The values are in the order of their keys, which are put where chance would on average."""
    return Draw(np.arange(1, len(values) + 1) / (total + 1), values, bins)


def from_document(document: dict[str, Any], manifest: Manifest) -> Statistics:
    """For a dataset that has only statistics.json. It lacks the hashes and the examples."""
    features = {}
    for split, entries in document["splits"].items():
        for name, forms in entries.items():
            is_changed = manifest.has_function or manifest.feature_config(name).get("steps")
            is_changed = is_changed or manifest.raw.get(name) != manifest.transformed.get(name)
            for form, entry in forms.items():
                if entry["samples"] and (form == "raw" or is_changed):
                    features[split, name, form] = _from_entry(entry)
    return Statistics(features, {split: {} for split in document["splits"]})


def _from_entry(entry: dict[str, Any]) -> FeatureStats:
    is_text = entry["dtype"] == TEXT
    figures = entry["length"] if is_text else entry
    count, counts = figures["count"], [figures[name] for name in _FIGURES[:3]]
    moments, draw, classes = ValueStats(ExactSums(), *counts), Draw(), None
    if count:
        mean, std = figures["mean"], figures["std"]
        power = math.frexp(max(abs(mean), std))[1]  # So that no square overflows.
        squares = count * math.ldexp(std, -power) ** 2
        sums = ExactSums.about(count, math.ldexp(mean, -power), 0, squares, power)
        moments = ValueStats(sums, *counts, *(figures[name] for name in ("min", "max")))
    if histogram := figures["histogram"]:
        values = _like(histogram, figures["quantiles"])
        values = values if entry["dtype"].startswith(("float", "complex")) else np.rint(values)
        bins = np.array(histogram["edges"])
        draw = _draw(count, np.clip(values, moments.low, moments.high), bins)
    if "class_counts" in entry:
        classes = {k if is_text else int(k): n for k, n in entry["class_counts"].items()}
    low, high = (tuple(entry["shape"][end]) for end in ("min", "max"))
    return FeatureStats(entry["samples"], moments, draw, low, high, classes)


def _like(histogram: dict[str, Any], quantiles: dict[str, Any]) -> Values:
    """Values that have this histogram and these quantiles, in a random order."""
    size = histogram["sample_size"]
    shares = np.sort(np.r_[0, np.cumsum(histogram["counts"]) / size, quantiles["levels"]])
    points = np.sort(np.r_[histogram["edges"], quantiles["values"]])
    return np.random.default_rng(0).permutation(
        np.interp((np.arange(size) + 0.5) / size, shares, points)
    )
