"""Sparse matrices, made dense a slab at a time."""

import math
import tempfile
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from arrayfeed.schema import Values
from arrayfeed.sources import base
from arrayfeed.sources.boxes import check_size, cut
from arrayfeed.sources.faults import ArrayOrigin, Damage
from arrayfeed.sources.matlab.tree import Dims

Triplets: TypeAlias = tuple[Values, Values, Values]
"""The rows, columns and values of some of the entries."""


def values_between(vector: base.Array, start: int, stop: int) -> Values:
    """Part of an array with one axis."""
    if not 0 <= start <= stop <= vector.shape[0]:
        raise Damage(f"an index points to value {stop:,} of {vector.shape[0]:,}")
    return np.concatenate([np.empty(0, vector.dtype), *vector.slabs(0, start, stop)])


def entries_per_block() -> int:
    return max(1, base.SLAB_BYTES // 32)


def compressed_columns(
    starts: base.Array, rows: base.Array, values: base.Array
) -> Iterator[Triplets]:
    """The entries of a matrix in MATLAB's own form: `jc`, `ir` and the values."""
    for columns in cut(range(starts.shape[0] - 1), entries_per_block()):
        bounds = values_between(starts, columns.start, columns.stop + 1).astype(np.int64)
        if (np.diff(bounds) < 0).any() or (columns.start == 0 and bounds[0]):
            raise Damage("the columns of a sparse matrix are out of order")
        for run in cut(range(bounds[0], bounds[-1]), entries_per_block()):
            within = np.searchsorted(bounds, np.arange(run.start, run.stop), side="right") - 1
            yield (
                values_between(rows, run.start, run.stop),
                columns.start + within,
                values_between(values, run.start, run.stop),
            )


class SparseArray(base.Array):
    def __init__(
        self, origin: ArrayOrigin, dtype: str, dims: Dims, entries: Callable[[], Iterator[Triplets]]
    ) -> None:
        if len(dims) != 2 or min(dims) < 0:
            raise Damage(f"a sparse matrix has the size {dims}")
        self._origin, self._entries = origin, entries
        self.label, self.dtype, self.shape = origin.label, dtype, dims

    def read(self) -> Values:
        check_size(math.prod(self.shape), np.dtype(self.dtype).itemsize, self._origin)
        dense = np.zeros(self.shape, self.dtype)
        with self._origin:
            for rows, columns, values in self._checked_entries():
                dense[rows, columns] = values
        return dense

    def slabs(self, axis: int, start: int, stop: int) -> Iterator[Values]:
        """Sort each block of entries into a temporary file, then fill each slab from all blocks."""
        axis %= 2
        width, itemsize = self.shape[1 - axis], np.dtype(self.dtype).itemsize
        check_size(width, itemsize, self._origin)
        step = max(1, base.SLAB_BYTES // max(1, width * itemsize))
        entry = np.dtype([("place", "i8"), ("across", "i8"), ("value", self.dtype)])
        with self._origin, tempfile.TemporaryFile() as spill:
            shares: dict[int, list[tuple[int, int]]] = {}
            for *indices, values in self._checked_entries():
                block: Values = np.empty(len(values), entry)
                block["place"], block["across"] = indices[axis], indices[1 - axis]
                block["value"] = values
                block = block[(start <= indices[axis]) & (indices[axis] < stop)]
                block = block[np.argsort(block["place"], kind="stable")]
                numbers, counts = np.unique((block["place"] - start) // step, return_counts=True)
                offset = spill.tell()
                for number, count in zip(numbers.tolist(), counts.tolist(), strict=True):
                    shares.setdefault(number, []).append((offset, count * entry.itemsize))
                    offset += count * entry.itemsize
                spill.write(block.tobytes())
            for number, run in enumerate(cut(range(start, stop), step)):
                dense = np.zeros((len(run), width), self.dtype)
                for offset, size in shares.pop(number, []):
                    spill.seek(offset)
                    share = np.frombuffer(spill.read(size), entry)
                    dense[share["place"] - run.start, share["across"]] = share["value"]
                yield dense

    def _checked_entries(self) -> Iterator[Triplets]:
        for rows, columns, values in self._entries():
            for indices, size in zip((rows, columns), self.shape, strict=True):
                if not ((indices >= 0) & (indices < size)).all():
                    raise Damage("an entry of a sparse matrix lies outside it")
            yield rows.astype(np.int64), columns.astype(np.int64), values
