"""Cutting windows out of a store. A window is rows of consecutive places; along one axis, one."""

from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from arrayfeed.config.window import Window
from arrayfeed.inputs.recordings import Located, covered, padded
from arrayfeed.samples.store import Store, unstack
from arrayfeed.schema import Samples, Values

StandIn = Literal["nan", "mirror"]
"""What takes the place of padding, so that it does not enter a fit."""


def read_windows(store: Store, window: Window, located: Located) -> Samples:
    """One stack if the places of all their recordings share a shape, and otherwise a list."""
    rows, (low, high) = _rows(window, located), covered(window, located)
    runs = rows + low[:, -1:], rows + high[:, -1:]
    kinds = store.kinds[store.extents_of(runs[0][:, 0])]
    if np.ptp(kinds) == 0:
        return _cut(store, window, located, *runs)
    found: dict[int, Values] = {}
    order = np.argsort(kinds, kind="stable")
    for some in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1):
        chosen = located.only(some)
        stack = _cut(store, window, chosen, runs[0][some], runs[1][some])
        found.update(zip(some.tolist(), unstack(stack), strict=True))
    return [found[row] for row in range(len(kinds))]


def without_padding(samples: Samples, window: Window, located: Located, by: StandIn) -> Samples:
    """A mirror repeats only values of the window itself, and so no other split's."""
    firsts = np.maximum(0, -located.starts)
    counts = np.minimum(window.sizes, located.lengths - located.starts) - firsts
    if not len(rows := np.flatnonzero((counts < window.sizes).any(axis=1))):
        return samples
    changed = samples.copy()
    for row in rows.tolist():
        sample = np.array(samples[row])
        for axis, size in enumerate(window.sizes):
            places, count = np.arange(size) - firsts[row, axis], counts[row, axis]
            if by == "mirror" and count > 0:
                sample = sample.take(firsts[row, axis] + padded(places, count, "reflect"), axis)
            elif by == "nan":
                np.moveaxis(sample, axis, 0)[(places < 0) | (places >= count)] = np.nan
        changed[row] = sample
    return changed


def _along(window: Window, located: Located, axis: int) -> tuple[Values, Values]:
    """Each window's places on one axis, and the length of its recording there."""
    places = located.starts[:, axis, np.newaxis] + np.arange(window.sizes[axis])
    return places, located.lengths[:, axis, np.newaxis]


def _rows(window: Window, located: Located) -> Values:
    """For each window, the first place of each row of its recording that it crosses."""
    rows = np.zeros((len(located.starts), 1), np.int64)
    for axis in range(window.rank - 1):
        places, lengths = _along(window, located, axis)
        sources = padded(places, lengths, window.pad)
        rows = ((rows * lengths)[:, :, np.newaxis] + sources[:, np.newaxis]).reshape(len(rows), -1)
    firsts: Values = located.first_places[:, np.newaxis] + rows * located.lengths[:, -1:]
    return firsts


def _cut(store: Store, window: Window, located: Located, starts: Values, stops: Values) -> Values:
    order = np.argsort(starts, axis=None, kind="stable")
    read, in_order = store.read(starts.flat[order], stops.flat[order])
    places, offsets = np.stack(read) if isinstance(read, list) else read, np.empty_like(starts)
    offsets.flat[order] = in_order
    size, outside = window.sizes[-1], (located.starts < 0)
    outside |= located.starts + window.sizes > located.lengths
    if outside[:, -1].all():
        stack = np.empty((*starts.shape, size, *places.shape[1:]), places.dtype)
    else:
        whole_rows = np.moveaxis(sliding_window_view(places, size, axis=0), -1, 1)
        stack = whole_rows[np.where(outside[:, -1:], 0, offsets)]
    if len(edge := np.flatnonzero(outside[:, -1])):
        sources = padded(*_along(window, located.only(edge), -1), window.pad)
        sources -= sources.min(axis=1, keepdims=True)
        stack[edge] = places[offsets[edge, :, np.newaxis] + sources[:, np.newaxis]]
    stack = stack.reshape(len(stack), *window.sizes, *places.shape[1:])
    for axis in range(window.rank) if window.pad == "zero" else ():
        edge = np.flatnonzero(outside[:, axis])
        sources, lengths = _along(window, located.only(edge), axis)
        samples, beyond = np.nonzero((sources < 0) | (sources >= lengths))
        np.moveaxis(stack, 1 + axis, 1)[edge[samples], beyond] = "" if stack.dtype == object else 0
    return stack
