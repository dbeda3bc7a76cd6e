"""Gathering windows into stretches, the boxes of recordings that `store: recordings` keeps.

A recording is divided into *cells*, and the windows that start in one cell make a stretch.
Neighbouring stretches repeat the places that their windows share. Larger cells would repeat fewer,
but a reader takes a whole stretch for a single window.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from arrayfeed.config.view import Excerpt
from arrayfeed.dataset.format.stretches import LENGTHS, RUNS, StretchLayout
from arrayfeed.encoding import Encoding, encoding_of
from arrayfeed.errors import UsageError
from arrayfeed.inputs.recordings import Located, covered, windows_along
from arrayfeed.samples.partition import Partition
from arrayfeed.samples.placewise import MOST_WINDOWS, new_bytes, run_starts
from arrayfeed.samples.store import unstack
from arrayfeed.samples.table import BATCH_BYTES, Table
from arrayfeed.samples.windows import read_windows
from arrayfeed.schema import MAX_SAMPLE_BYTES, Batch, FeatureType, Samples, Values, shape_fits
from arrayfeed.storage.ranges import merge_nearby

GROWTH = 1.8
"""How many times their values the stretches hold. The rest up to 2 is left for their framing."""
LEAST_BYTES = 2**16
"""Reading a stretch costs as much as about this many bytes do, so none should be smaller."""
_RECORD_BYTES = 256


class StretchBatch(NamedTuple):
    positions: Values
    """Of the windows, stretch by stretch."""
    counts: Values
    """Of the windows in each stretch."""
    indexes: Values
    """Each stretch's `_index`, which is that of its first window."""
    fields: Batch


@dataclass(frozen=True)
class Stretcher:
    table: Table
    layout: StretchLayout
    types: Mapping[str, FeatureType]
    """Of the records' fields."""

    @classmethod
    def of(cls, table: Table, earlier: Mapping[str, FeatureType]) -> Self:
        """An append must fit the `earlier` types."""
        window, arrays, excerpts = table.window, dict[str, str](), dict[str, Excerpt]()
        types = {LENGTHS: FeatureType("int64", (window.rank,))}
        types[RUNS] = FeatureType("int64", (None, 2 + window.rank))
        for column, store in table.columns_of(table.excerpts):
            takes = {name: table.excerpts[name].of_places for name in column.views}
            whole = next((name for name in takes if not takes[name].takes), None)
            for name, of_places in takes.items():
                alike = next(other for other in takes if takes[other] == of_places)
                arrays[name] = key = whole or alike
                excerpts[name] = table.excerpts[name] if whole else table.excerpts[name].on_taken()
                shape = takes[key].shape_of_any(store.place_shapes)
                types[key] = FeatureType(table.raw[name].dtype, (None, *shape))
        per_window = [name for c in table.columns if c.each == "window" for name in c.views]
        for name, kind in table.raw.items():
            if name not in arrays:
                shape = (None, *kind.shape) if name in per_window else kind.shape
                types[name] = replace(kind, shape=shape)
        layout = StretchLayout(
            stride=window.strides[-1],
            arrays=arrays,
            excerpts=excerpts,
            per_window=tuple(per_window),
        )
        return cls(table, layout, earlier or types)

    @property
    def encodings(self) -> dict[str, Encoding]:
        """As varints, an array of int64 could be larger than it is, and is slow to read."""
        return {
            name: "bytes"
            if kind.dtype == "int64" and name in self.layout.arrays
            else encoding_of(kind)
            for name, kind in self.types.items()
        }

    @cached_property
    def _place_bytes(self) -> int:
        """As stored. A length that varies counts as 1."""
        return max(1, sum(self.types[key].nbytes for key in set(self.layout.arrays.values())))

    @cached_property
    def _read_bytes(self) -> int:
        """Of a place in the input, of which a feature may take only a little."""
        return max(1, int(self.table.place_bytes(self.layout.arrays).max()))

    @cached_property
    def _steps(self) -> Values:
        """The places between two starts that a window can have."""
        window = self.table.window
        return np.ones(window.rank, np.int64) if window.at else np.array(window.strides)

    @cached_property
    def _cell(self) -> Values:
        """In steps."""
        sizes, steps = np.array(self.table.window.sizes), self._steps
        shared = np.maximum(0, sizes - steps)
        growth = GROWTH ** (1 / max(1, np.count_nonzero(shared)))
        cell: Values = np.maximum(1, np.ceil(shared / (growth - 1) / steps)).astype(np.int64)
        longest = self.table.recordings.rows["lengths"].max(axis=0) + sizes

        def places() -> int:
            return math.prod(np.minimum((cell - 1) * steps + sizes, longest).tolist())

        wanted = min(LEAST_BYTES / self._place_bytes, 4 * BATCH_BYTES / self._read_bytes)
        while places() < min(wanted, math.prod(longest.tolist())):
            cell += (cell // 4 + 1) * ((cell - 1) * steps + sizes < longest)
        while places() * self._read_bytes > MAX_SAMPLE_BYTES // 4 and cell.max() > 1:
            cell = (cell + 1) // 2
        return cell

    def _cells(self, located: Located) -> tuple[Values, Values, Values]:
        """On each axis: a window's start in steps, and the starts and cells of its recording."""
        window = self.table.window
        starts = np.maximum(1, windows_along(window, located.lengths))
        steps = np.clip((located.starts - window.shifts) // self._steps, 0, starts - 1)
        return steps, starts, np.maximum(1, starts // self._cell)

    def task_edges(self, task_bytes: float) -> Values:
        """Positions that part the table into tasks, and cut no cell of a grid in two."""
        table, window = self.table, self.table.window
        weights = np.maximum(new_bytes(table), task_bytes / MOST_WINDOWS)
        edges = Partition.of(table, weights, task_bytes).starts()
        indexes, located = table.indexes(edges), table.windows(edges)
        firsts = table.recordings.convert(indexes, "sample", "sample")
        if window.at:  # They come in any order, so a recording's are kept together.
            firsts += (indexes - firsts) // MOST_WINDOWS * MOST_WINDOWS
        else:
            steps, starts, cells = (part[:, 0] for part in self._cells(located))
            in_row = windows_along(window, located.lengths)[:, 1:].prod(axis=1)
            firsts += -(-(steps * cells // starts * starts) // cells) * in_row
        return np.unique(np.r_[table.samples_before(firsts), len(table)])

    def batches(self, positions: Values) -> Iterator[StretchBatch]:
        """The stretches for the windows at these ascending positions, a few megabytes at a time."""
        located = self.table.windows(positions)
        numbers = self._stretch_of_each(located)
        order = np.argsort(numbers, kind="stable")
        _, lengths, counts = self._boxes(numbers[order], located.starts[order])
        sizes = lengths.prod(axis=1) * self._read_bytes + _RECORD_BYTES
        sizes += counts * int(self.table.sample_bytes(self.layout.per_window).max())
        firsts = np.cumsum(counts) - counts
        cuts = firsts[1:][np.diff((np.cumsum(sizes) - sizes) // BATCH_BYTES) > 0]
        for rows in np.split(order, cuts):
            yield self._batch(positions[rows], located.only(rows), numbers[rows])

    def _stretch_of_each(self, located: Located) -> Values:
        """By cell. One that its windows do not fill is parted further, if that saves room."""
        steps, starts, cells = self._cells(located)
        numbers = _numbered(
            located.recordings, self._decoded_part(located), *(steps * cells // starts).T
        )
        order = np.argsort(numbers, kind="stable")
        _, lengths, counts = self._boxes(numbers[order], located.starts[order])
        sizes, least = self.table.window.sizes, self._cost(lengths)
        is_full = counts >= ((lengths - sizes) // self._steps + 1).prod(axis=1)
        is_full &= (counts == 1) | (self._steps <= sizes).all()
        rows, parts, width = np.flatnonzero(~is_full[numbers]), np.zeros_like(numbers), self._cell
        while len(rows) and width.max() > 1:
            width = (width + 1) // 2
            finer = _numbered(numbers[rows], *(steps[rows] // width).T)
            order = np.argsort(finer, kind="stable")
            _, lengths, counts = self._boxes(finer[order], located.starts[rows[order]])
            owners = numbers[rows[order[np.cumsum(counts) - 1]]]
            cost = np.bincount(owners, self._cost(lengths), len(least))
            is_better = (cost < least) & (cost > 0)
            least, chosen = np.where(is_better, cost, least), is_better[numbers[rows]]
            parts[rows[chosen]] = finer[chosen]
            rows = rows[np.isin(numbers[rows], owners[counts > 1])]
        return _numbered(numbers, parts) if parts.any() else numbers

    def _cost(self, lengths: Values) -> Values:
        cost: Values = lengths.prod(axis=1) * float(self._place_bytes) + _RECORD_BYTES
        return cost

    def _decoded_part(self, located: Located) -> Values:
        """A trial or a long stride leaves out places, which a box must not reach over."""
        parts = np.zeros(len(located.starts), np.int64)
        for _, store in self.table.columns_of(self.layout.arrays):
            firsts, stops = store.bounds.T
            if len(whole := merge_nearby(firsts, np.maximum.accumulate(stops), 0)[0]) > 1:
                rows = covered(self.table.window, located)[0][:, 0]
                places = located.first_places + rows * located.lengths[:, 1:].prod(axis=1)
                parts += np.searchsorted(whole[:, 0], places, "right")
        return parts

    def _boxes(self, numbers: Values, starts: Values) -> tuple[Values, Values, Values]:
        """For windows that are sorted by stretch: each stretch's corner, lengths and windows."""
        firsts = np.flatnonzero(np.diff(numbers, prepend=-1))
        corners = np.minimum.reduceat(starts, firsts)
        lengths = np.maximum.reduceat(starts, firsts) + self.table.window.sizes - corners
        return corners, lengths, np.diff(firsts, append=len(numbers))

    def _batch(self, positions: Values, located: Located, numbers: Values) -> StretchBatch:
        corners, lengths, counts = self._boxes(numbers, located.starts)
        firsts, indexes = np.cumsum(counts) - counts, self.table.stored_indexes(positions)
        apart = (np.diff(numbers) != 0) | (np.diff(indexes) != 1)
        heads = run_starts(self.table.window, located, apart)
        owners = np.searchsorted(firsts, heads, "right") - 1
        table = np.c_[
            indexes[heads] - indexes[firsts][owners],
            np.diff(heads, append=len(positions)),
            located.starts[heads] - corners[owners],
        ]
        runs = np.split(table, np.searchsorted(heads, firsts[1:]))
        boxes = located.only(firsts)._replace(starts=corners)
        fields: Batch = {LENGTHS: lengths, RUNS: runs, **self._arrays(boxes, lengths, runs)}
        for name in self.layout.per_window:
            values = self.table.read(positions, [name])[name]
            ends = zip(firsts.tolist(), (firsts + counts).tolist(), strict=True)
            fields[name] = [_stacked(name, values[start:stop]) for start, stop in ends]
        fields |= self.table.read(positions[firsts], self.types.keys() - fields.keys())
        return StretchBatch(positions, counts, indexes[firsts], fields)

    def _arrays(self, boxes: Located, lengths: Values, runs: list[Values]) -> Batch:
        window, kinds = self.table.window, _numbered(*lengths.T)
        unused = [self._unused(box, of_box) for box, of_box in zip(lengths, runs, strict=True)]
        arrays: Batch = {}
        for key in dict.fromkeys(self.layout.arrays.values()):
            [(_, store)], found = self.table.columns_of([key]), dict[int, Values]()
            for kind in range(kinds.max() + 1):
                rows = np.flatnonzero(kinds == kind)
                box = window.model_copy(update={"size": tuple(lengths[rows[0]].tolist())})
                read = unstack(read_windows(store, box, boxes.only(rows)))
                for row, values in zip(rows.tolist(), read, strict=True):
                    places = values.reshape(math.prod(box.sizes), *values.shape[window.rank :])
                    found[row] = places = self.table.excerpts[key].of_places.apply(places)
                    self._check_shape(key, places)
                    if (mask := unused[row]) is not None:
                        places[mask] = "" if places.dtype == object else 0
            arrays[key] = [found[row] for row in range(len(lengths))]
        return arrays

    def _unused(self, lengths: Values, runs: Values) -> "Values | None":
        """Which places of a box are in none of its windows, unless there can be no such place."""
        if len(runs) == 1:
            return None
        mask, window = np.ones(lengths, bool), self.table.window
        stops = runs[:, 2:] + window.sizes
        stops[:, -1] += (runs[:, 1] - 1) * window.strides[-1]
        for start, stop in zip(runs[:, 2:].tolist(), stops.tolist(), strict=True):
            mask[tuple(map(slice, start, stop))] = False
        return mask.reshape(-1)

    def _check_shape(self, key: str, places: Values) -> None:
        if not shape_fits(places.shape, self.types[key].shape):
            raise UsageError(
                f"Feature {key!r} is cut from places of the shape {list(places.shape[1:])}, and "
                f"`store: recordings` keeps them as {self.types[key]}. Save all arrays with one "
                "shape, or build the dataset again with `store: raw`."
            )


def _numbered(*keys: Values) -> Values:
    """A number for each distinct combination, in their order and from 0 without gaps."""
    order = np.lexsort(keys[::-1])
    is_new = np.any([np.diff(key[order]) != 0 for key in keys], axis=0)
    numbers = np.empty(len(order), np.int64)
    numbers[order] = np.cumsum(np.r_[False, is_new])
    return numbers


def _stacked(name: str, samples: Samples) -> Values:
    if not isinstance(samples, list):
        return samples
    if len({sample.shape for sample in samples}) > 1:
        raise UsageError(
            f"Feature {name!r} has `each: window`, and its shape varies within a recording, which "
            "`store: recordings` cannot hold. Use `store: raw`."
        )
    return np.stack(samples)
