"""Histograms and class bars, as the geometry that the template draws.

Matplotlib is not used: importing it and drawing one figure took 0.8 s, and this whole page 0.15 s.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from arrayfeed.schema import Values
from arrayfeed.stats.classes import Label
from arrayfeed.stats.distribution import bin_counts, bin_edges
from arrayfeed.stats.feature_stats import FeatureStats
from arrayfeed.stats.report import wording

_MAX_CLASS_ROWS = 20
_MAX_TICKS = 6
_TICK_CHARACTERS = 36
"""As many as fit under a chart on a phone."""


@dataclass(frozen=True, slots=True)
class Histogram:
    """In a box of 100 by 100."""

    outlines: tuple[str, ...]
    """An SVG path for each split."""
    ticks: tuple[tuple[float, str], ...]
    is_sampled: bool


@dataclass(frozen=True, slots=True)
class ClassRow:
    label: str
    bars: tuple[tuple[int, float], ...]
    """For each split, the count and the bar's width in percent."""


@dataclass(frozen=True, slots=True)
class ClassChart:
    rows: tuple[ClassRow, ...]
    classes: int

    @property
    def label_width(self) -> int:
        """In characters; longer labels wrap."""
        return min(max(5, *(len(row.label) for row in self.rows)), 16)


def histogram(by_split: Sequence[FeatureStats]) -> Histogram | None:
    """Each split's share in each bin. None if there is no finite value."""
    draws = [stats.draw.finite() for stats in by_split]
    edges = bin_edges(draws)
    if not len(edges):
        return None
    shares = [bin_counts(values, edges) / max(len(values), 1) for values in draws]
    tallest = max(share.max() for share in shares)
    low, high = float(edges[0]), float(edges[-1])
    has_width = low / 2 < high / 2
    are_whole = all((values == np.rint(values)).all() for values in draws)
    across = _across(edges, low, high) if has_width else np.linspace(48, 52, len(edges))
    return Histogram(
        outlines=tuple(_outline(across, 100 - 96 * share / tallest) for share in shares),
        ticks=_ticks(low, high, are_whole) if has_width else ((50, wording.number(low)),),
        is_sampled=any(len(v) < c.moments.count for v, c in zip(draws, by_split, strict=True)),
    )


def class_chart(
    by_split: Sequence[FeatureStats], overall: FeatureStats, names: Sequence[Any]
) -> ClassChart:
    """The commonest classes. `names` is the vocabulary, if the labels are its ids."""
    totals = overall.classes or {}
    shown = sorted(sorted(totals, key=lambda label: (-totals[label], label))[:_MAX_CLASS_ROWS])
    splits: list[tuple[Mapping[Label, int], int]] = [
        (stats.classes or {}, max(stats.samples, 1)) for stats in by_split
    ]
    widest = max(counts.get(label, 0) / size for counts, size in splits for label in shown)
    rows = (
        ClassRow(
            _class_name(label, names),
            tuple(
                (counts.get(label, 0), round(100 * counts.get(label, 0) / size / widest, 1))
                for counts, size in splits
            ),
        )
        for label in shown
    )
    return ClassChart(tuple(rows), len(totals))


def _class_name(label: Label, names: Sequence[Any]) -> str:
    if isinstance(label, int) and 0 <= label < len(names) and names[label] != label:
        return f"{label} ({wording.constant(names[label])})"
    return str(label)


def _across(values: Values, low: float, high: float) -> Values:
    return 100 * ((values / 2 - low / 2) / (high / 2 - low / 2))  # Halved against overflow.


def _outline(across: Values, heights: Values) -> str:
    steps = "".join(f"V{y:.1f}H{x:.1f}" for y, x in zip(heights, across[1:], strict=True))
    return f"M{across[0]:.1f} 100{steps}V100"


def _ticks(low: float, high: float, are_whole: bool) -> tuple[tuple[float, str], ...]:
    """Round values, as many as there is room to write."""
    half = high / 2 - low / 2
    unit = 10.0 ** max(math.floor(math.log10(half)) - 1, -300)
    for step in (unit * factor for factor in (2, 5, 10, 20, 50, 100)):
        if 2 * (half / step) > _MAX_TICKS or not math.isfinite(step) or (are_whole and step < 1):
            continue
        values = [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
        labels = [wording.number(float(f"{value:.15g}"), step) for value in values]
        if sum(map(len, labels)) <= _TICK_CHARACTERS:
            places = _across(np.array(values), low, high).round(1).tolist()
            return tuple(zip(places, labels, strict=True))
    return ((50, wording.span(low, high)),)
