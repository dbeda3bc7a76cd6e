"""Statistics as a dataset keeps them, so that a later run can add to them or compare with them.

The file is an .npz archive without pickles. Its entry `index` is JSON, which names the others.
"""

import io
import json
from typing import Any

import numpy as np

from arrayfeed.schema import Values
from arrayfeed.stats.digests import ALL_ARRAYS, Digests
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
        "features": [[*key, _fields(stats)] for key, stats in sorted(statistics.features.items())],
        "digests": [
            [split, found.hashes, found.indexes, key, found.counts, found.folds]
            for split, by_key in sorted(statistics.digests.items())
            for key, found in (by_key or {ALL_ARRAYS: Digests()}).items()
        ],
        "examples": [
            [
                e.rank,
                e.split,
                e.index,
                [[*key, *_preview(preview)] for key, preview in e.previews.items()],
            ]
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
        return {
            (n, f): Preview(tuple(shape), tuple(map(panel, panels))) for n, f, shape, panels in rows
        }

    digests: dict[str, dict[str, Digests]] = {}
    for split, hashes, indexes, key, *columns in index["digests"]:
        found = Digests(*(arrays[name] for name in (hashes, indexes, *columns) if name))
        digests.setdefault(split, {})[key] = Digests.union(key, [found])
    return Statistics(
        {(split, name, form): feature(fields) for split, name, form, fields in index["features"]},
        digests,
        tuple(Example(rank, s, at, previews(rows)) for rank, s, at, rows in index["examples"]),
    )


def _draw(total: int, values: Values, bins: Values) -> Draw:
    """The values are in the order of their keys, which are put where chance would on average."""
    return Draw(np.arange(1, len(values) + 1) / (total + 1), values, bins)
