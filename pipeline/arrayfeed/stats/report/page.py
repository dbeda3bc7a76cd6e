"""Renders report.html, one file with no script and nothing to fetch, with a section per feature."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import jinja2

from arrayfeed.dataset.format.manifest import Manifest
from arrayfeed.schema import FeatureType, format_shape
from arrayfeed.stats.document import Fitted
from arrayfeed.stats.feature_stats import FeatureStats
from arrayfeed.stats.report import wording
from arrayfeed.stats.report.charts import ClassChart, Histogram, class_chart, histogram
from arrayfeed.stats.report.drawings import Drawing, draw
from arrayfeed.stats.report.snippet import loading_code
from arrayfeed.stats.roles import feature_types, is_label
from arrayfeed.stats.statistics import Example, Form, Statistics
from arrayfeed.text import format_bytes, printable

_SOURCE_KEYS = ("input", "path", "from", "sample_axis", "each", "take", "transpose", "shape")
_ORIGINAL = "original train"


@dataclass(frozen=True, slots=True)
class FormView:
    title: str
    type: FeatureType
    notes: tuple[str, ...]
    chart: Histogram | ClassChart | None
    figures: dict[str, tuple[str, ...]]
    """By split: mean, std, min and max."""


@dataclass(frozen=True, slots=True)
class SampleView:
    split: str
    index: int
    forms: tuple[tuple[Drawing, ...], ...]


@dataclass(frozen=True, slots=True)
class FeatureSection:
    name: str
    description: str
    source: dict[str, str]
    steps: tuple[str, ...]
    constants: tuple[tuple[str, str], ...]
    forms: tuple[FormView, ...]
    samples: tuple[SampleView, ...]


def _section(
    statistics: Statistics,
    splits: Sequence[str],
    manifest: Manifest,
    name: str,
    types: dict[Form, FeatureType],
    fitted: list[dict[str, Any]],
) -> FeatureSection:
    titles: dict[Form, str] = {form: form.capitalize() for form in types}
    if len(types) == 2 and not statistics.is_changed(name):
        titles = {"raw": "Unchanged"}
    elif "transformed" not in types:
        titles = {"raw": "Raw; preprocessing_fn drops it"}
    config = manifest.feature_config(name)
    steps = [wording.step(step) for step in config.get("steps") or []]
    if function := (manifest.fit or manifest).config.get("preprocessing_fn"):
        steps.append(function.rpartition("/")[2])
    vocabulary = next((step["values"] for step in fitted if step["step"] == "vocabulary"), ())
    return FeatureSection(
        name=name,
        description=manifest.description_of(name),
        source=_source(config, manifest),
        steps=tuple(steps),
        constants=tuple(
            (f"{step['step']} {key}", wording.constant(value))
            for step in fitted
            for key, value in step.items()
            if key != "step"
        ),
        forms=tuple(
            _form(
                statistics, splits, manifest, name, form, title, () if form == "raw" else vocabulary
            )
            for form, title in titles.items()
        ),
        samples=tuple(
            _sample(example, name, list(titles), types.get("raw"))
            for example in statistics.examples
        ),
    )


def _source(config: dict[str, Any], manifest: Manifest) -> dict[str, str]:
    inherited = {} if "from" in config else {"sample_axis": manifest.config.get("sample_axis")}
    given: dict[str, Any] = inherited | config
    for key in ("input", "take"):  # The config holds these as lists, even of none or one.
        if len(items := given.get(key, [])) < 2:
            given[key] = next(iter(items), None)
    return {key: wording.setting(given[key]) for key in _SOURCE_KEYS if given.get(key) is not None}


def _form(
    statistics: Statistics,
    splits: Sequence[str],
    manifest: Manifest,
    name: str,
    form: Form,
    title: str,
    vocabulary: Sequence[Any],
) -> FormView:
    feature = feature_types(manifest)[name][form]
    by_split = statistics.by_split(name, form, splits)
    overall = reduce(FeatureStats.merge, (by_split[split] for split in manifest.splits))
    if is_label(statistics, manifest, name, form):
        classes = class_chart(list(by_split.values()), statistics.overall(name, form), vocabulary)
        return FormView(title, feature, _faults(overall), classes, {})
    figures = {split: _figures(stats) for split, stats in by_split.items()}
    chart = histogram(list(by_split.values()))
    return FormView(title, feature, _notes(feature, overall), chart, figures)


def _figures(stats: FeatureStats) -> tuple[str, ...]:
    moments = stats.moments
    if not moments.count:
        return ("–",) * 4
    mean, std = moments.sums.mean, moments.sums.std
    # Rounding leaves a standardized mean near 1e-9, which is 0 to any reader.
    mean = mean if abs(mean) > 1e-6 * std else 0
    return tuple(wording.number(value, std) for value in (mean, std, moments.low, moments.high))


def _notes(feature: FeatureType, overall: FeatureStats) -> tuple[str, ...]:
    notes = []
    if feature.is_complex or feature.is_text:
        notes.append(f"The figures are of the {'length' if feature.is_text else 'magnitude'}.")
    if feature.varies and overall.samples:
        shapes = map(format_shape, (overall.min_shape, overall.max_shape))
        notes.append("Shapes run from {} to {}.".format(*shapes))
    if not feature.is_scalar and 100 * overall.moments.zero_count > overall.moments.size:
        notes.append(f"{_percent(overall.moments.zero_count, overall)} of the values are 0.")
    return (*notes, *_faults(overall))


def _faults(overall: FeatureStats) -> tuple[str, ...]:
    counts = {"NaN": overall.moments.nan_count, "Infinite": overall.moments.inf_count}
    return tuple(f"{kind}: {n:,} ({_percent(n, overall)})." for kind, n in counts.items() if n)


def _percent(count: int, overall: FeatureStats) -> str:
    share = 100 * count / overall.moments.size
    return "<0.01%" if share < 0.01 else f"{share:.3g}%"


def _sample(example: Example, name: str, forms: list[Form], raw: FeatureType | None) -> SampleView:
    is_photo = raw is not None and raw.dtype in ("uint8", "bool")
    drawings = (
        tuple(draw(panel, is_photo) for panel in example.previews[name, form].panels)
        for form in forms
    )
    return SampleView(example.split, example.index, tuple(drawings))


def render_report(
    statistics: Statistics,
    manifest: Manifest,
    fitted: Fitted,
    name: str,
    training: Statistics | None = None,
) -> bytes:
    """`training` is of the `train` that another dataset's graph was fitted on."""
    splits = list(manifest.splits)
    if training:
        splits.append(_ORIGINAL)
        renamed = {(_ORIGINAL, *key[1:]): stats for key, stats in training.features.items()}
        statistics = statistics.merge(Statistics(renamed, {_ORIGINAL: {}}))
    sections = [
        _section(statistics, splits, manifest, feature, types, fitted.get(feature, []))
        for feature, types in feature_types(manifest).items()
    ]
    page = _templates().get_template("report.html.jinja")
    return page.render(
        name=name,
        manifest=manifest,
        total=sum(split.count for split in manifest.splits.values()),
        sizes={n: sum(shard.bytes for shard in s.shards) for n, s in manifest.splits.items()},
        splits=splits,
        sections=sections,
        code=loading_code(manifest, f"path/to/{name}"),
    ).encode()


def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": wording.number,
        "size": format_bytes,
        "setting": wording.setting,
    }
    return environment


def _printable(value: object) -> object:
    # A macro's output is Markup, a subclass of str, whose values have been through here already.
    return printable(value) if type(value) is str else value
