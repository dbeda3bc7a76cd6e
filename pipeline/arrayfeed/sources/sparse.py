"""Sparse matrices, made dense a slab at a time. Entries in the same place add up, as in SciPy."""

import math
import tempfile
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from arrayfeed.schema import TEXT, FeatureType, Values
from arrayfeed.sources import base
from arrayfeed.sources.boxes import check_size, cut
from arrayfeed.sources.faults import ArrayOrigin, Damage

Triplets: TypeAlias = tuple[Values, Values, Values]
"""The rows, columns and values of some of the entries."""


def values_between(vector: base.Array, start: int, stop: int) -> Values:
    return Dispenser(vector, start, stop).take(stop - start)


def entries_per_block() -> int:
    return max(1, base.SLAB_BYTES // 32)


class Dispenser:
    """Hands out the places of an array in portions of any size, from one pass over it."""

    def __init__(self, array: base.Array, start: int, stop: int) -> None:
        length = array.shape[0] if array.shape else 0
        if not 0 <= start <= stop <= length:
            raise Damage(f"an index points to value {stop:,} of {length:,}")
        self._slabs = array.slabs(0, start, stop)
        self._held: Values = np.empty(
            (0, *array.shape[1:]), FeatureType(array.dtype, ()).numpy_dtype
        )

    def take(self, count: int) -> Values:
        parts = []
        while count > len(self._held):
            parts.append(self._held)
            count, self._held = count - len(self._held), next(self._slabs)
        parts.append(self._held[:count])
        self._held = self._held[count:]
        return np.concatenate(parts)


def compressed_entries(
    starts: base.Array, indices: base.Array, values: base.Array, lines: range
) -> Iterator[Triplets]:
    """The line, the place in that line and the value of each entry of some rows or columns."""
    first, last = (int(values_between(starts, n, n + 1)[0]) for n in (lines.start, lines.stop))
    ends = Dispenser(starts, lines.start + 1, lines.stop + 1)
    within, stored = Dispenser(indices, first, last), Dispenser(values, first, last)
    for some in cut(lines, entries_per_block()):
        bounds = np.r_[first, ends.take(len(some)).astype(np.int64)]
        if (np.diff(bounds) < 0).any() or bounds[-1] > last or (some.start == 0 and first):
            raise Damage("the rows or columns of a sparse matrix are out of order")
        first = bounds[-1]
        per_block = max(1, entries_per_block() // max(1, math.prod(values.shape[1:])))
        for run in cut(range(bounds[0], bounds[-1]), per_block):
            line = np.searchsorted(bounds, np.arange(run.start, run.stop), side="right") - 1
            yield some.start + line, within.take(len(run)), stored.take(len(run))


def compressed_axis(
    form: str, dims: tuple[int, ...], starts: base.Array, origin: ArrayOrigin
) -> int:
    """0 for CSR and 1 for CSC. Where the file names no `form`, the number of `starts` may tell."""
    if not form and dims[0] != dims[1]:
        return int(starts.shape != (dims[0] + 1,))
    if form not in ("csr", "csc"):
        raise origin.error(
            "is a sparse matrix that does not say whether it is stored by rows or by columns. "
            "Save a `format` beside its `shape`, with the text csr or csc."
        )
    return int(form == "csc")


class SparseArray(base.Array):
    """A matrix whose entries come in any order."""

    def __init__(
        self,
        origin: ArrayOrigin,
        dtype: str,
        dims: tuple[int, ...],
        entries: Callable[[], Iterator[Triplets]],
    ) -> None:
        if len(dims) != 2 or min(dims) < 0 or dtype == TEXT:
            raise Damage(f"a sparse matrix has the size {dims} and the type {dtype}")
        self._origin, self._entries = origin, entries
        self.label, self.dtype, self.shape = origin.label, dtype, dims

    def read(self) -> Values:
        check_size(math.prod(self.shape), np.dtype(self.dtype).itemsize, self._origin)
        dense = np.zeros(self.shape, self.dtype)
        with self._origin:
            for rows, columns, values in self._checked(self._entries()):
                np.add.at(dense, (rows, columns), values)
        return dense

    def slabs(self, axis: int, start: int, stop: int) -> Iterator[Values]:
        axis %= 2
        width, itemsize = self.shape[1 - axis], np.dtype(self.dtype).itemsize
        check_size(width, itemsize, self._origin)
        wanted, step = range(start, stop), max(1, base.SLAB_BYTES // max(1, width * itemsize))
        with self._origin:
            for run, shares in zip(cut(wanted, step), self._runs(axis, wanted, step), strict=True):
                dense = np.zeros((len(run), width), self.dtype)
                for places, across, values in shares:
                    np.add.at(dense, (places - run.start, across), values)
                yield dense

    def _runs(self, axis: int, wanted: range, step: int) -> Iterator[Iterator[Triplets]]:
        """The entries of each slab. Each block of them is first sorted into a temporary file."""
        entry = np.dtype([("place", "i8"), ("across", "i8"), ("value", self.dtype)])

        def share(offset: int, size: int) -> Triplets:
            spill.seek(offset)
            found = np.frombuffer(spill.read(size), entry)
            return found["place"], found["across"], found["value"]

        with tempfile.TemporaryFile() as spill:
            shares: dict[int, list[tuple[int, int]]] = {}
            for *indices, values in self._checked(self._entries()):
                block: Values = np.empty(len(values), entry)
                block["place"], block["across"] = indices[axis], indices[1 - axis]
                block["value"] = values
                block = block[(wanted.start <= indices[axis]) & (indices[axis] < wanted.stop)]
                block = block[np.argsort(block["place"], kind="stable")]
                numbers = (block["place"] - wanted.start) // step
                offset = spill.tell()
                for number, count in np.transpose(np.unique(numbers, return_counts=True)).tolist():
                    shares.setdefault(number, []).append((offset, count * entry.itemsize))
                    offset += count * entry.itemsize
                spill.write(block.tobytes())
            for number, _ in enumerate(cut(wanted, step)):
                yield (share(*place) for place in shares.pop(number, []))

    def _checked(self, entries: Iterator[Triplets]) -> Iterator[Triplets]:
        for rows, columns, values in entries:
            for indices, size in zip((rows, columns), self.shape, strict=True):
                if not ((indices >= 0) & (indices < size)).all():
                    raise Damage("an entry of a sparse matrix lies outside it")
            yield rows.astype(np.int64), columns.astype(np.int64), values


class CompressedArray(SparseArray):
    """CSR if `axis` is 0, and CSC if it is 1. Along that axis it needs no temporary file."""

    def __init__(
        self,
        origin: ArrayOrigin,
        dims: tuple[int, ...],
        axis: int,
        parts: tuple[base.Array, base.Array, base.Array],
        *,
        shared: bool = False,
    ) -> None:
        """`parts` are SciPy's `indptr`, `indices` and `data`. `shared` lets workers divide it."""
        super().__init__(origin, parts[2].dtype, dims, lambda: self._between(range(dims[axis])))
        if parts[0].shape != (dims[axis] + 1,) or any(len(part.shape) != 1 for part in parts):
            raise Damage(f"a sparse matrix does not list all of its {('rows', 'columns')[axis]}")
        if not all("int" in part.dtype or not part.shape[0] for part in parts[:2]):
            raise Damage("the indices of a sparse matrix are not integers")
        self.compressed_axis, self._parts, self._shared = axis, parts, shared

    def grain(self, axis: int) -> int:
        lines, values = super().grain(axis), self._parts[2]
        if not self._shared or axis != self.compressed_axis:
            return lines
        return min(lines, math.ceil(lines * values.grain(0) / max(1, values.shape[0])))

    def warnings(self, axis: int | None) -> Iterator[str]:
        return (str(coverage) for part in self._parts for coverage in part.coverages())

    def _between(self, lines: range) -> Iterator[Triplets]:
        for line, within, values in compressed_entries(*self._parts, lines):
            yield (within, line, values) if self.compressed_axis else (line, within, values)

    def _runs(self, axis: int, wanted: range, step: int) -> Iterator[Iterator[Triplets]]:
        if axis != self.compressed_axis:
            return super()._runs(axis, wanted, step)
        blocks = self._checked(self._between(wanted))
        held: list[Triplets] = []

        def up_to(stop: int) -> Iterator[Triplets]:
            while block := held.pop() if held else next(blocks, None):
                count = int(np.searchsorted(block[axis], stop))
                yield block[axis][:count], block[1 - axis][:count], block[2][:count]
                if count < len(block[2]):
                    held.append((block[0][count:], block[1][count:], block[2][count:]))
                    return

        return (up_to(run.stop) for run in cut(wanted, step))
