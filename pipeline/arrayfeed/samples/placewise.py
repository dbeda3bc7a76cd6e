"""The places that windows hold, each one once however much the windows overlap.

The fit and the statistics read them as samples of one place, on which steps that work value by
value give what they would give in any window.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from arrayfeed.config.view import Excerpt
from arrayfeed.config.window import Window
from arrayfeed.inputs.recordings import Located, covered, places_in_windows
from arrayfeed.samples.spans import is_within, numbers_in
from arrayfeed.samples.table import BATCH_BYTES, Table, narrowed
from arrayfeed.schema import Batch, Shape, Values
from arrayfeed.storage.ranges import merge_nearby

MOST_WINDOWS = 2**19
"""In a task. Keeping track of one takes about 200 bytes."""
_ROWS_AT_ONCE = 2**20

Among = Callable[[Values], Values]
"""Which of some ascending positions count."""


@dataclass(frozen=True, kw_only=True)
class OnePlace:
    """How a windowed feature makes a sample of a single place."""

    excerpt: Excerpt
    shape: Shape
    window_axes: tuple[int, ...]
    """The axes of its raw samples that run along the window."""

    @classmethod
    def of(cls, table: Table, name: str) -> Self | None:
        """None if the feature has no window, or picks one place from it, as a label may."""
        excerpt, shape = table.excerpts.get(name), table.raw[name].shape
        if not (excerpt and shape) or math.prod(excerpt.size) == 1 < math.prod(table.window.sizes):
            return None
        view, lengths = excerpt.view, excerpt.lengths
        single = replace(view, takes=tuple(t for t in view.takes if isinstance(t.index, int)))
        order = [axis % len(shape) for axis in view.transpose or range(len(shape))]
        axes = tuple(place for place, axis in enumerate(order) if axis < len(lengths))
        if view.shape is not None and (view.transpose or shape[: len(lengths)] != lengths):
            axes, ones = tuple(range(len(shape))), (1,) * (len(shape) - 1)
            single, shape = replace(single, shape=(*ones, -1)), (*ones, None)
        else:
            shape = tuple(1 if axis in axes else n for axis, n in enumerate(shape))
            if view.shape is not None:
                single = replace(single, shape=(*[1] * len(axes), *view.shape[len(axes) :]))
        one = replace(excerpt, size=(1,) * len(excerpt.size), view=single)
        return cls(excerpt=one, shape=shape, window_axes=axes)


def new_bytes(table: Table) -> Values:
    """By span, the bytes that one more window adds to those before it."""
    labels = table.sample_bytes(name for name in table.raw if name not in table.excerpts)
    added: Values = table.place_bytes(table.excerpts) * math.ceil(places_per_window(table)) + labels
    return added


def places_per_window(table: Table) -> float:
    """The places in windows, divided by the windows. For events it may be too many."""
    window, recordings = table.window, table.recordings
    places = recordings.firsts["place"][-1]
    if not window.at:
        places = places_in_windows(window, recordings.rows)
    return min(math.prod(window.sizes), float(places / recordings.firsts["sample"][-1]))


def run_starts(window: Window, located: Located, apart: "Values | bool" = False) -> Values:
    """The rows of the windows that do not carry on from the one before, along the last axis.

    `apart` marks more such rows, from the second on.
    """
    stride = window.strides[-1]
    moved = np.diff(located.starts, axis=0) != [*[0] * (window.rank - 1), stride]
    is_new = moved.any(axis=1) | (np.diff(located.recordings) != 0) | apart
    return np.flatnonzero(np.r_[True, is_new | (stride > window.sizes[-1])])


def places_of(table: Table, positions: Values, among: Among, box: Excerpt | None = None) -> Values:
    """Ranges of the places that a task's windows hold, and that no window before the task does.

    `positions` are consecutive. With a `box`, only that part of each window counts.
    """
    before = np.arange(max(0, positions[0] - table.recordings.reach), positions[0])
    ours, earlier = (_held(table, some[among(some)], box) for some in (positions, before))
    cuts = np.unique(np.concatenate([ours, earlier]))
    is_new = is_within(ours, cuts[:-1]) & ~is_within(earlier, cuts[:-1])
    ranges: Values = np.stack([cuts[:-1], cuts[1:]], axis=1)[is_new]
    return ranges


def _held(table: Table, positions: Values, box: Excerpt | None) -> Values:
    ranges, window = np.empty((0, 2), np.int64), table.window
    if not len(positions):
        return ranges
    located = table.windows(positions)
    if box:
        window, located = narrowed(window, located, box)
    (low, high), firsts = covered(window, located), run_starts(window, located)
    low, high = np.minimum.reduceat(low, firsts), np.maximum.reduceat(high, firsts)
    lengths, first_places = located.lengths[firsts], located.first_places[firsts]
    step = max(1, _ROWS_AT_ONCE // math.prod(window.sizes[:-1]))
    for runs in np.split(np.arange(len(firsts)), range(step, len(firsts), step)):
        rows = np.zeros(len(runs), np.int64)
        for axis in range(window.rank - 1):
            along = np.stack([low[runs, axis], high[runs, axis]], axis=1)
            counts = along[:, 1] - along[:, 0]
            rows = np.repeat(rows * lengths[runs, axis], counts) + numbers_in(along)
            runs = np.repeat(runs, counts)
        starts = first_places[runs] + rows * lengths[runs, -1]
        found = np.r_[ranges, np.stack([starts + low[runs, -1], starts + high[runs, -1]], axis=1)]
        found = found[np.argsort(found[:, 0], kind="stable")]
        ranges = merge_nearby(found[:, 0], np.maximum.accumulate(found[:, 1]), 0)[0]
    return ranges


def read_singly(
    table: Table, ranges: Values, features: Mapping[str, OnePlace], batch_bytes: float = BATCH_BYTES
) -> Iterator[Batch]:
    """The places in these ranges as raw samples, in batches of one shape."""
    stores = table.columns_of(features)
    widest = max(1, sum(int(store.place_bytes.max()) for _, store in stores))
    for starts, stops in _pieces(ranges, max(1, int(batch_bytes / widest)), table):
        batch: Batch = {}
        for column, store in stores:
            read, offsets = store.read(starts, stops)
            places = np.stack(read) if isinstance(read, list) else read
            if len(places) > (stops - starts).sum():
                places = places[numbers_in(np.stack([offsets, offsets + stops - starts], axis=1))]
            for name in column.views.keys() & features:
                excerpt = features[name].excerpt
                boxes = places.reshape(len(places), *excerpt.size, *places.shape[1:])
                batch[name] = excerpt.apply(boxes)
        yield batch


def _pieces(ranges: Values, most: int, table: Table) -> Iterator[tuple[Values, Values]]:
    """The starts and stops of `most` places at a time, cut also where places change their shape."""
    lengths = ranges[:, 1] - ranges[:, 0]
    firsts = np.cumsum(np.r_[0, lengths])
    changes = np.concatenate(
        [
            store.bounds[1:, 0][np.diff(store.kinds) != 0]
            for _, store in table.columns_of(table.excerpts)
        ]
    )
    cuts = np.r_[np.arange(0, firsts[-1], most), firsts[-1]]
    if len(ranges):
        ends = np.stack([firsts[:-1], firsts[1:]], axis=1)
        cuts = np.union1d(
            cuts, np.rint(np.interp(changes, ranges.flat, ends.flat)).astype(np.int64)
        )
    for low, high in zip(cuts[:-1].tolist(), cuts[1:].tolist(), strict=True):
        some = slice(np.searchsorted(firsts, low, "right") - 1, np.searchsorted(firsts, high))
        before, starts = firsts[:-1][some], ranges[some, 0]
        yield (
            starts + np.maximum(0, low - before),
            starts + np.minimum(lengths[some], high - before),
        )
