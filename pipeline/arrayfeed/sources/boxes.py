"""Reading an array along any axis in bounded memory, given a way to read a box of it."""

import itertools
import math
import tempfile
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import TypeAlias

import numpy as np

from arrayfeed.schema import MAX_SAMPLE_BYTES, TEXT, Values
from arrayfeed.sources import base
from arrayfeed.sources.dtypes import decode
from arrayfeed.sources.faults import ArrayOrigin

Box: TypeAlias = tuple[range, ...]
"""A run of places on each axis."""

TILE_SLABS = 4
"""Slabs in a tile. A transposition makes (size / tile)² reads, so tiles are the larger."""


def whole(shape: Sequence[int]) -> Box:
    return tuple(map(range, shape))


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(map(len, box))


def as_index(box: Box) -> tuple[slice | EllipsisType, ...]:
    """The ellipsis keeps an array without axes from turning into a scalar."""
    return (*(slice(run.start, run.stop) for run in box), ...)


def cut(run: range, step: int) -> Iterator[range]:
    return (run[at : at + step] for at in range(0, len(run), step))


def tiles(box: Box, chunk: Sequence[int], values: int) -> Iterator[Box]:
    """Cover `box` in C order with boxes of whole chunks, of about `values` values each."""
    steps = [max(1, min(unit, len(run))) for unit, run in zip(chunk, box, strict=True)]
    for axis in reversed(range(len(box))):
        steps[axis] = min(steps[axis] * max(1, values // math.prod(steps)), max(1, len(box[axis])))
        if steps[axis] < len(box[axis]):
            break
    return itertools.product(*map(cut, box, steps))


def run_starts(box: Box, shape: tuple[int, ...]) -> list[int]:
    """The flat index at which each consecutive run of a box starts."""
    partial = [axis for axis, run in enumerate(box) if len(run) < shape[axis]]
    if not partial:
        return [0]
    last = partial[-1]
    corners = itertools.product(*box[:last], *(run[:1] for run in box[last:]))
    return [flat_index(corner, shape) for corner in corners]


def flat_index(places: Sequence[int], shape: Sequence[int]) -> int:
    index = 0
    for place, size in zip(places, shape, strict=True):
        index = index * size + place
    return index


def read_points(read_box: Callable[[Box], Values], points: Values) -> Values:
    """The values at `[axis, point]` places in C order, from boxes that hold little else."""
    lows, highs = points.min(axis=1), points.max(axis=1) + 1
    if math.prod((highs - lows).tolist()) > 16 * points.shape[1]:
        return np.concatenate(
            [read_points(read_box, half) for half in np.array_split(points, 2, 1)]
        )
    values: Values = read_box(tuple(map(range, lows, highs)))[tuple(points - lows[:, None])]
    return values


def check_size(count: int, itemsize: int, origin: ArrayOrigin) -> None:
    """Refuse to hold `count` values at once if they are more than any sample may be."""
    if count * itemsize > MAX_SAMPLE_BYTES:
        raise origin.error(
            f"has a sample of {count * itemsize:,} bytes, and the limit is {MAX_SAMPLE_BYTES:,}. "
            "Choose a `sample_axis` that cuts it into smaller ones."
        )


class BoxedArray(base.Array):
    """An array that its format can read a box at a time. Boxes are in the order of storage."""

    _varying_text = False

    def __init__(
        self,
        origin: ArrayOrigin,
        dtype: str,
        stored_shape: Sequence[int],
        itemsize: int,
        flipped: int,
    ) -> None:
        """The first `flipped` axes are stored in reverse: all, for MATLAB and Fortran order."""
        self.origin, self.label, self.dtype = origin, origin.label, dtype
        self._stored_shape, self._itemsize = tuple(stored_shape), max(1, itemsize)
        self._axes = (*reversed(range(flipped)), *range(flipped, len(stored_shape)))
        self.shape = tuple([stored_shape[axis] for axis in self._axes])

    @abstractmethod
    def _read_box(self, box: Box) -> Values:
        """The values of a box that is not empty, in their stored type."""

    def _chunk(self) -> Sequence[int]:
        """The smallest box that is decoded as one."""
        return (1,) * len(self.shape)

    def _band(self, stored_axis: int) -> int:
        """How many places along an axis are best read together."""
        return self._chunk()[stored_axis]

    def _verify(self) -> None:
        """Check a checksum that covers the whole array."""

    def read(self) -> Values:
        check_size(math.prod(self.shape), self._value_bytes(), self.origin)
        with self.origin:
            stored = self._read(whole(self._stored_shape))
            self._verify()
            return decode(stored.transpose(self._axes), self.dtype, self.origin)

    def slabs(self, axis: int, start: int, stop: int) -> Iterator[Values]:
        along = self._axes[axis]
        place = math.prod(n for other, n in enumerate(self._stored_shape) if other != along)
        check_size(place, self._value_bytes(), self.origin)
        order = (along, *(other for other in self._axes if other != along))
        place_bytes = max(1, place * self._itemsize)
        left = stop - start
        with self.origin:
            for stored in self._runs(along, range(start, stop), place_bytes):
                left -= stored.shape[along]
                if not left:  # Before the last yield, after which the caller need not return.
                    self._verify()
                ordered = stored.transpose(order)
                for run in cut(range(len(ordered)), max(1, base.SLAB_BYTES // place_bytes)):
                    yield decode(ordered[run.start : run.stop], self.dtype, self.origin)

    def grain(self, axis: int) -> int:
        return max(1, self._band(self._axes[axis]))

    def _value_bytes(self) -> int:
        return self._itemsize if self.dtype == TEXT else np.dtype(self.dtype).itemsize

    def _read(self, box: Box) -> Values:
        if all(box):
            return self._read_box(box)
        return np.empty(box_shape(box), object if self.dtype == TEXT else self.dtype)

    def _runs(self, along: int, wanted: range, place_bytes: int) -> Iterator[Values]:
        """The wanted places in stored orientation, read in bands that end where chunks do."""
        if not wanted:
            return
        shape, band = self._stored_shape, max(1, self._band(along))
        tile_bytes = TILE_SLABS * base.SLAB_BYTES
        first, last = wanted.start // band * band, min(-(-wanted.stop // band) * band, shape[along])
        for run in cut(range(first, last), band * max(1, base.SLAB_BYTES // (band * place_bytes))):
            box = (*whole(shape[:along]), run, *whole(shape[along + 1 :]))
            keep = range(max(run.start, wanted.start), min(run.stop, wanted.stop))
            # Text may be of varying length, which a transposition cannot place in its file.
            fits = len(run) == 1 or len(run) * place_bytes <= tile_bytes or 0 in shape
            if fits or self._varying_text:
                part = slice(keep.start - run.start, keep.stop - run.start)
                yield self._read(box)[(*(slice(None),) * along, part)]
            else:
                parts = tiles(box, self._chunk(), tile_bytes // self._itemsize)
                runs = cut(keep, max(1, tile_bytes // place_bytes))
                yield from _transpose(((p, self._read_box(p)) for p in parts), shape, along, runs)


@dataclass(frozen=True, slots=True)
class _Spilled:
    """A tile in the temporary file, with the axis that is being read first."""

    offset: int
    places: range
    rest: Box


def _transpose(
    parts: Iterator[tuple[Box, Values]], shape: tuple[int, ...], along: int, runs: Iterator[range]
) -> Iterator[Values]:
    """Write each tile to a temporary file once, then gather each run from all of the tiles."""
    with tempfile.TemporaryFile() as spill:
        spilled = []
        for box, values in parts:
            spilled.append(_Spilled(spill.tell(), box[along], box[:along] + box[along + 1 :]))
            spill.write(np.moveaxis(values, along, 0).tobytes())
            dtype = values.dtype
        for run in runs:
            gathered = np.empty((len(run), *shape[:along], *shape[along + 1 :]), dtype)
            for tile in spilled:
                low, high = max(run.start, tile.places.start), min(run.stop, tile.places.stop)
                if low < high:
                    target = gathered[
                        as_index((range(low - run.start, high - run.start), *tile.rest))
                    ]
                    spill.seek(tile.offset + (low - tile.places.start) * target[:1].nbytes)
                    target[...] = np.ndarray(target.shape, dtype, spill.read(target.nbytes))
            yield np.moveaxis(gathered, 0, along)
