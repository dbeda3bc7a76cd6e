"""Arrays put through the statistics as a run would put them, without the run."""

import json
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pytest

from arrayfeed.dataset.format.manifest import Manifest, SplitEntry
from arrayfeed.encoding import encoding_of
from arrayfeed.schema import FeatureType
from arrayfeed.stats.document import statistics_files
from arrayfeed.stats.report.page import render_report
from arrayfeed.stats.statistics import Collector, Statistics
from arrayfeed.stats.warnings import find_warnings


@dataclass
class Conversion:
    parts: list[Statistics]
    manifest: Manifest
    fitted: dict

    @property
    def summary(self):
        return reduce(Statistics.merge, self.parts, Statistics())

    @property
    def files(self):
        return statistics_files(self.summary, self.manifest, self.fitted)

    @property
    def statistics(self):
        return json.loads(self.files["statistics.json"], parse_constant=_refuse)

    @property
    def warnings(self):
        return find_warnings(self.summary, self.manifest)

    def report(self, name="example"):
        manifest = self.manifest.model_copy(update={"warnings": tuple(self.warnings)})
        return render_report(self.summary, manifest, self.fitted, name)


def convert(raw, changed=None, *, splits=None, drop=(), tasks=2, batch=500, fitted=None, **fields):
    """`splits` gives each split's rows; `changed` holds the features that steps alter."""
    changed = changed or {}
    transformed = {name: x for name, x in (raw | changed).items() if name not in drop}
    splits = splits or {"train": np.arange(len(next(iter(raw.values()))))}
    types = [{name: _type_of(x) for name, x in stage.items()} for stage in (raw, transformed)]
    parts = []
    for task in range(tasks):
        collector = Collector(*types, frozenset(changed), seed=0)
        for split, rows in splits.items():
            own = np.asarray(rows, np.int64)[task::tasks]
            for start in range(0, len(own), batch):
                index = own[start : start + batch]
                forms = _take(raw, index), _take(transformed, index)
                collector.measure(split, int(index[0]), *forms)
                collector.add_digests(split, index, forms[0], None)
                collector.add_examples(split, index, *forms)
        parts.append(collector.statistics())
    manifest = Manifest(
        arrayfeed_version="1.0",
        features=types[1],
        encodings={name: encoding_of(kind) for name, kind in types[1].items()},
        raw=types[0],
        transformed=types[1],
        store="transformed",
        has_graph=bool(changed),
        splits={name: SplitEntry(count=len(rows), shards=()) for name, rows in splits.items()},
        **{"config": {}, "split_method": "a seeded random choice"} | fields,
    )
    return Conversion(parts, manifest, fitted or {})


def random_splits(count, seed=0):
    order = np.random.default_rng(seed).permutation(count)
    parts = np.split(order, [round(0.8 * count), round(0.9 * count)])
    return dict(zip(("train", "val", "test"), parts, strict=True))


def text(values):
    return np.array(values, dtype=object)


def assert_matches_numpy(found, samples):
    """`found` is an entry of statistics.json."""
    values = np.concatenate([np.ravel(sample) for sample in samples])
    values = np.abs(values.astype(complex)) if values.dtype.kind == "c" else values
    finite = values[np.isfinite(values)]
    shapes = np.array([np.shape(sample) for sample in samples])
    expected = {
        "samples": len(samples),
        "shape": {"min": shapes.min(axis=0).tolist(), "max": shapes.max(axis=0).tolist()},
        "count": finite.size,
        "nan_count": np.isnan(values).sum(),
        "inf_count": np.isinf(values).sum(),
        "zero_count": (values == 0).sum(),
    } | dict.fromkeys(["min", "max", "mean", "std"])
    if finite.size:
        wide = finite.astype(np.float64)
        expected |= {
            "min": finite.min().item(),
            "max": finite.max().item(),
            "mean": pytest.approx(wide.mean(), rel=1e-14, abs=1e-13 * wide.std()),
            # The first value is taken off, or NumPy's own rounding of the mean would show.
            "std": pytest.approx((wide - wide[0]).std(), rel=1e-11, abs=0),
        }
    assert {key: found[key] for key in expected} == expected


def _type_of(samples):
    if not isinstance(samples, list):
        return FeatureType.of(samples[0, ...])
    return FeatureType(FeatureType.of(samples[0]).dtype, (None,) * samples[0].ndim)


def _take(batch, index):
    return {n: [x[i] for i in index] if isinstance(x, list) else x[index] for n, x in batch.items()}


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")
