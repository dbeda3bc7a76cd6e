"""Virtual datasets, read from their sources by arrayfeed itself.

The library keeps every source open, and gives fill values without a word for one that is short or
that it cannot open.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import h5py
import numpy as np
from h5py import h5s

from arrayfeed import storage
from arrayfeed.schema import Values
from arrayfeed.sources.boxes import Box, box_shape, read_points, tiles
from arrayfeed.sources.coverage import Coverage
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.hdf5.interface import OpenDataset

_POINTS_AT_ONCE = 2**18


class _Places:
    """The places that a selection has on one axis. A place's *ordinal* counts among those."""

    def __init__(self, starts: Values, stops: Values) -> None:
        self.starts, self.stops = starts, stops
        self._firsts = np.cumsum(np.r_[0, stops - starts])
        self.count = int(self._firsts[-1])

    def ordinals_in(self, run: range) -> range:
        ends = (
            np.clip(end, self.starts, self.stops) - self.starts for end in (run.start, run.stop)
        )
        return range(*(int(below.sum()) for below in ends))

    def runs(self, ordinals: range) -> Values:
        """The places with these ordinals, as rows of (start, stop)."""
        first, last = self.at(np.array([ordinals[0], ordinals[-1]]))
        runs: Values = np.clip(np.c_[self.starts, self.stops], first, last + 1)
        return runs

    def at(self, ordinals: Values) -> Values:
        blocks = np.searchsorted(self._firsts, ordinals, "right") - 1
        places: Values = self.starts[blocks] + ordinals - self._firsts[blocks]
        return places


def _is_unlimited(space: Any) -> bool:
    """Then the library opens the sources itself, as local files, to find the dataset's length."""
    regular = space.get_select_type() == h5s.SEL_HYPERSLABS and space.is_regular_hyperslab()
    return regular and any(h5s.UNLIMITED in part for part in space.get_regular_hyperslab())


def _selected(space: Any, shape: Sequence[int], origin: ArrayOrigin) -> list[_Places]:
    """A selection, by axis. One that is unlimited ends where `shape` does."""
    if space.get_select_type() == h5s.SEL_ALL:
        return [_Places(np.array([0]), np.array([length])) for length in shape]
    axes = []
    if space.is_regular_hyperslab():
        rows = zip(*space.get_regular_hyperslab(), shape, strict=False)
        for start, stride, count, block, length in rows:
            end = (
                length if h5s.UNLIMITED in (count, block) else start + (count - 1) * stride + block
            )
            starts = np.arange(start, end, stride if count > 1 else max(end, 1))
            axes.append(_Places(starts, np.minimum(starts + min(block, end), end)))
        return axes
    for firsts, lasts in space.get_select_hyper_blocklist().astype(np.int64).T:
        starts, stops = np.unique(np.c_[firsts, lasts + 1], axis=0).T
        axes.append(_Places(starts, stops))
    if math.prod(axis.count for axis in axes) != space.get_select_npoints():
        raise origin.error(
            "is a virtual dataset whose parts are not rectangular. Copy the data in."
        )
    return axes


class Virtual:
    """Each *mapping* pairs some places of the dataset with as many of a source, in C order."""

    def __init__(self, dataset: OpenDataset, properties: Any, origin: ArrayOrigin) -> None:
        self._dataset, self._properties, self._origin = dataset, properties, origin
        self._bounds: dict[int, list[tuple[int, int]]] = {}
        self._unmapped = math.prod(dataset.shape)
        for number in range(properties.get_virtual_count()):
            space = properties.get_virtual_vspace(number)
            if space.get_select_type() == h5s.SEL_NONE:
                continue
            if _is_unlimited(space) and storage.is_remote(dataset.file.content.path):
                raise origin.error(
                    "is a virtual dataset without a fixed length, which cannot be read in a "
                    "bucket. Give it a fixed shape, or use its sources as the input."
                )
            axes = self._mapped(number)
            if count := math.prod(axis.count for axis in axes):
                self._bounds[number] = [(axis.starts[0], axis.stops[-1]) for axis in axes]
                self._unmapped -= count
            else:  # The library takes a source that it cannot open for an empty one.
                self._source(number)

    def coverage(self, fill: Any) -> Coverage:
        """A value counts as written if a source gives it, and has written it."""
        parts = [part for number in self._bounds for part in self._written(number)]
        edges = [
            np.unique(np.concatenate([[0, length], *(piece[axis].ravel() for piece in parts)]))
            for axis, length in enumerate(self._dataset.shape)
        ]
        coverage = Coverage.between(self._origin, edges, fill)
        for part in parts:
            inside = (
                np.searchsorted(runs.ravel(), along[:-1], "right") % 2 == 1
                for runs, along in zip(part, edges, strict=True)
            )
            coverage.written[np.ix_(*inside)] = True
        return coverage

    def _written(self, number: int) -> Iterator[list[Values]]:
        """Parts of a mapping, each as rows of (start, stop) for every axis."""
        mapped, (source, origin, theirs) = self._mapped(number), self._source(number)
        ours = [axis for axis in mapped if axis.count != 1]
        others = [axis for axis in theirs if axis.count != 1]
        gaps = source.coverages(origin)
        if not gaps or [axis.count for axis in ours] != [axis.count for axis in others]:
            if not gaps or gaps[0].written.any():
                yield [np.c_[axis.starts, axis.stops] for axis in mapped]
            return
        for cell in np.argwhere(gaps[0].written).tolist():
            runs = (
                range(*edges[at : at + 2]) for edges, at in zip(gaps[0].edges, cell, strict=True)
            )
            ordinals = [axis.ordinals_in(run) for axis, run in zip(theirs, runs, strict=True)]
            if all(ordinals):
                wanted = (
                    run for run, axis in zip(ordinals, theirs, strict=True) if axis.count != 1
                )
                yield [axis.runs(range(1) if axis.count == 1 else next(wanted)) for axis in mapped]

    def read_into(self, values: Values, box: Box) -> None:
        if self._unmapped > 0:
            values[...] = h5py.Dataset(self._dataset.handle).fillvalue
        for number, bounds in self._bounds.items():
            if all(a < run.stop and run.start < b for run, (a, b) in zip(box, bounds, strict=True)):
                axes = self._mapped(number)
                ordinals = tuple(axis.ordinals_in(run) for axis, run in zip(axes, box, strict=True))
                if all(ordinals):
                    sides = zip(axes, ordinals, box, strict=True)
                    at = np.ix_(*(axis.at(np.array(some)) - run.start for axis, some, run in sides))
                    found = self._fetch(number, [axis.count for axis in axes], ordinals)
                    values[at] = found.reshape(
                        box_shape(ordinals) + self._dataset.type.record.shape
                    )

    def _mapped(self, number: int) -> list[_Places]:
        space = self._properties.get_virtual_vspace(number)
        return _selected(space, self._dataset.shape, self._origin)

    def _source(self, number: int) -> tuple[OpenDataset, ArrayOrigin, list[_Places]]:
        name = self._properties.get_virtual_filename(number)
        path = self._properties.get_virtual_dsetname(number)
        source, origin = self._dataset.open_source(name, path, self._origin)
        axes = _selected(self._properties.get_virtual_srcspace(number), source.shape, self._origin)
        wanted = math.prod(axis.count for axis in self._mapped(number))
        if (
            math.prod(axis.count for axis in axes) != wanted
            or len(axes) != len(source.shape)
            or any((axis.stops > n).any() for axis, n in zip(axes, source.shape, strict=True))
        ):
            raise self._origin.error(
                f"takes {wanted:,} values from {path!r} in {origin.file}, which has the shape "
                f"{source.shape} and does not hold them. Restore that file, or map what it holds."
            )
        return source, origin, axes

    def _fetch(self, number: int, counts: list[int], ordinals: Box) -> Values:
        """The values at some ordinals of a mapping, whose own side has the shape `counts`."""
        source, origin, axes = self._source(number)
        shape = [axis.count for axis in axes]
        alike = [n for n in counts if n != 1] == [n for n in shape if n != 1]
        with origin:
            if alike and all(len(axis.starts) == 1 for axis in axes):
                wanted = iter([run for run, n in zip(ordinals, counts, strict=True) if n != 1])
                runs = (range(1) if n == 1 else next(wanted) for n in shape)
                pairs = zip(axes, runs, strict=True)
                return source.read_box(
                    tuple(
                        range(a.starts[0] + run.start, a.starts[0] + run.stop) for a, run in pairs
                    )
                )
            found = []
            for tile in tiles(ordinals, [1] * len(ordinals), _POINTS_AT_ONCE):
                theirs = np.unravel_index(
                    np.ravel_multi_index(np.ix_(*tile), counts).ravel(), shape
                )
                places = [axis.at(some) for axis, some in zip(axes, theirs, strict=True)]
                found.append(read_points(source.read_box, np.array(places)))
            return np.concatenate(found)
