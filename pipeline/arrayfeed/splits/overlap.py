"""Which windows share values with one another: grids of windows, patches and epochs alike."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from arrayfeed.config.model import Config
from arrayfeed.inputs.recordings import covered
from arrayfeed.samples.table import Table
from arrayfeed.schema import Values
from arrayfeed.splits.keys import DROPPED
from arrayfeed.splits.selector import Selector

Labels = Callable[[Values], Values]
"""From ascending positions to a number for each, such as its split's, or DROPPED."""

_AT_ONCE = 2**18
_PROBES, _PROBE_SAMPLES = 64, 512
_BLOCK, _RIVALS_AT_ONCE = 256, 2**12


def straddlers(table: Table, splits_of: Labels) -> Iterator[Values]:
    """The positions, in ascending runs, of windows that share a value with an earlier split."""
    for positions, touching in _search(table, _stretches(table), splits_of, np.greater):
        yield positions[touching]


def windows_overlap(config: Config, table: Table) -> bool:
    """Whether windows share values. For events, only those that `where` keeps count."""
    window = config.window
    if not (window and window.at and (len(config.split.shares) > 1 or config.split.folds)):
        return bool(window and window.overlaps)

    def labels(positions: Values) -> Values:
        return np.where(Selector.of(config).keeps(table, positions), positions, DROPPED)

    return any(found.any() for _, found in _search(table, _stretches(table), labels, np.greater))


def leaking_share(table: Table, splits_of: Labels) -> float:
    """Of the samples, those that share a value with another split. Of many, a part is looked at."""
    probes = _stretches(table)
    if len(table) > _PROBES * _PROBE_SAMPLES:
        starts = np.linspace(0, len(table) - _PROBE_SAMPLES, _PROBES).astype(np.int64).tolist()
        probes = [range(start, start + _PROBE_SAMPLES) for start in starts]
    found = np.concatenate(
        [leaking for _, leaking in _search(table, probes, splits_of, np.not_equal)]
    )
    return float(found.sum() / max(1, len(found)))


def _stretches(table: Table) -> list[range]:
    step = max(_AT_ONCE, table.recordings.reach)
    return [range(at, min(at + step, len(table))) for at in range(0, len(table), step)]


def _search(
    table: Table, stretches: Iterable[range], labels_of: Labels, rivals: np.ufunc
) -> Iterator[tuple[Values, Values]]:
    """The labelled positions of each stretch, and whether each touches a rival's window."""
    window, reach = table.recordings.window, table.recordings.reach
    assert window
    for stretch in stretches:
        nearby = np.arange(max(0, stretch.start - reach), min(len(table), stretch.stop + reach))
        labels = labels_of(nearby)
        nearby, labels = nearby[labels != DROPPED], labels[labels != DROPPED]
        inside = (stretch.start <= nearby) & (nearby < stretch.stop)
        touching = np.zeros(len(nearby), bool)
        if inside.any() and np.ptp(labels):
            located = table.windows(nearby)
            lows, highs = covered(window, located)
            for ends in (lows, highs):  # Recordings follow one another on the first axis.
                ends[:, 0] += located.first_places
            order = np.argsort(lows[:, 0], kind="stable")
            touching[order] = _touch(
                lows[order], highs[order], labels[order], inside[order], rivals
            )
        yield nearby[inside], touching[inside]


def _touch(lows: Values, highs: Values, labels: Values, theirs: Values, rivals: np.ufunc) -> Values:
    """The boxes are sorted along their first axis, so each block is compared with few others."""
    found, rows = np.zeros(len(theirs), bool), np.flatnonzero(theirs)
    starts, furthest = np.ascontiguousarray(lows[:, 0]), np.maximum.accumulate(highs[:, 0])
    for block in np.split(rows, range(_BLOCK, len(rows), _BLOCK)):
        first = np.searchsorted(furthest, starts[block[0]], "right")
        near = labels[first : np.searchsorted(starts, furthest[block[-1]])]
        others = first + np.flatnonzero(
            rivals(labels[block].max(), near) | rivals(labels[block].min(), near)
        )
        while len(block) and len(others):
            others, some = others[:-_RIVALS_AT_ONCE], others[-_RIVALS_AT_ONCE:]
            meet = rivals(labels[block, np.newaxis], labels[some])
            for low, high in zip(lows.T, highs.T, strict=True):
                meet &= (low[block, np.newaxis] < high[some]) & (
                    low[some] < high[block, np.newaxis]
                )
            found[block] = meet.any(axis=1)
            block = block[~found[block]]
    return found
