"""An HDF5 dataset as an array, read along its chunks."""

import functools
import math
import operator
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5s, h5t

from arrayfeed.schema import MAX_NESTING, Values
from arrayfeed.sources.base import Array
from arrayfeed.sources.boxes import Box, box_shape, flat_index, read_points, whole
from arrayfeed.sources.coverage import Coverage
from arrayfeed.sources.dtypes import DType, field_of
from arrayfeed.sources.faults import ArrayOrigin, Damage
from arrayfeed.sources.hdf5.arrays import LibraryArray
from arrayfeed.sources.hdf5.file import ExternalBytes, Handle, Hdf5File, require_filters
from arrayfeed.sources.hdf5.filters import ChunkGuard
from arrayfeed.sources.hdf5.heaps import checked_heaps
from arrayfeed.sources.hdf5.interface import StoredType
from arrayfeed.sources.hdf5.prefetch import Prefetcher
from arrayfeed.sources.hdf5.virtual import Virtual
from arrayfeed.sources.stored import ArrayLayout, StoredArray
from arrayfeed.sources.streams import Bytes

MAX_UNWRITTEN_BYTES, MAX_UNWRITTEN_RATIO = 2**30, 1000
"""A dataset is refused if it exceeds both that size and that multiple of what was written."""
_VARIABLE_LENGTH = 9


ADDRESSES = StoredType(np.dtype("u8"), np.dtype("u8"), h5t.STD_REF_OBJ, verbatim=False)
"""Object references as the addresses that they are."""


@functools.lru_cache(maxsize=256)
def _stored_type(encoded: bytes) -> StoredType:
    """Cached, as translating a compound type takes longer than reading a small dataset."""
    in_heaps = encoded[2] & 0x0F == _VARIABLE_LENGTH
    if in_heaps and encoded[3] & 0x0F > 1:  # The library would crash on reading it.
        raise Damage("its variable-length type is neither a row nor a string")
    in_file = h5t.decode(encoded)
    record = in_file.dtype
    memory = h5t.py_create(record)
    verbatim = not record.hasobject and bool(in_file.equal(memory))
    return StoredType(record, _as_complex(record), memory, verbatim, in_heaps)


def _as_complex(record: DType) -> DType:
    """A pair of floats named as MATLAB and others name a complex number's parts, as that number."""
    if record.names in (("real", "imag"), ("re", "im")) and record[0] == record[1]:
        part = record[0]
        packed = record == np.dtype([(name, part) for name in record.names])
        if packed and part.kind == "f" and part.itemsize in (4, 8):
            return np.dtype(f"{part.str[0]}c{record.itemsize}")
    return record


class Hdf5Dataset:
    """An open dataset, with its shape and type read once."""

    def __init__(
        self, file: Hdf5File, handle: Handle, read_as: StoredType | None = None, hops: int = 0
    ) -> None:
        """`hops` counts the virtual datasets that led to this one."""
        self.file, self.handle, self._hops = file, handle, hops
        self._virtual: Virtual | None = None
        self._guard: ChunkGuard | None = None
        self.type = read_as or _stored_type(handle.get_type().encode())
        shape = handle.shape
        self.shape: tuple[int, ...] = (0,) if shape is None else shape  # None: no dataspace.

    @functools.cached_property
    def _properties(self) -> Handle:
        return self.handle.get_create_plist()

    def array(
        self,
        origin: ArrayOrigin,
        field: tuple[str, ...] = (),
        *,
        flipped: bool = False,
        dtype: str | None = None,
    ) -> Array:
        """The dataset, or one field of it. `flipped` reverses the axes, as MATLAB does."""
        record = self.type.record if field else self.type.whole
        if self.type.verbatim and (found := self._contiguous(origin)):
            content, offset = found
            shape = self.shape[::-1] if flipped else self.shape
            layout = ArrayLayout(offset, record, shape, "F" if flipped else "C")
            return StoredArray(origin, content, layout, field, dtype)
        return LibraryArray(origin, self, record, field, flipped, dtype)

    def _contiguous(self, origin: ArrayOrigin) -> tuple[Bytes, int] | None:
        """Where its values lie in one piece, to be read without the library and its lock."""
        if offset := self._offset():
            return self.file.content, offset
        properties = self._properties
        if not (count := properties.get_external_count()):
            return None
        return ExternalBytes(self.file, map(properties.get_external, range(count)), origin), 0

    def _offset(self) -> int | None:
        offset: int | None = self.handle.get_offset()
        # With a user block, "nowhere" wraps around to that block's last byte.
        return offset if offset and offset > self.file.user_block else None

    @functools.cached_property
    def _readable(self) -> Handle:
        record = self.type.record
        uses_heaps = record.hasobject and h5py.check_ref_dtype(record) is None
        return self.file.with_checked_heaps(self.handle) if uses_heaps else self.handle

    def prepare(self, origin: ArrayOrigin) -> tuple[int, ...] | None:
        """Check that the library can read it, and safely. Gives the shape of a chunk, if any."""
        properties = self._properties
        layout = properties.get_layout()
        if layout == h5d.VIRTUAL:
            self._virtual = Virtual(self, properties, origin)
        elif properties.get_external_count():
            raise origin.error(
                "is in external storage, which is read only for plain numbers and not through a "
                "virtual dataset. Copy the data in."
            )
        elif layout == h5d.CHUNKED:
            require_filters(properties, origin)
            if properties.get_nfilters():
                self._guard = ChunkGuard(self.handle, properties, origin)
        self._check_claim(origin, layout)
        return properties.get_chunk() if layout == h5d.CHUNKED else None

    def open_source(
        self, name: str, path: str, origin: ArrayOrigin
    ) -> tuple["Hdf5Dataset", ArrayOrigin]:
        """A source of this virtual dataset, to be read in this one's type."""
        file = self.file if name == "." else self.file.linked(name, origin)
        file, handle = file.follow(file.top, path, origin, 0)
        if self._hops > MAX_NESTING or not isinstance(handle, h5d.DatasetID):
            raise origin.error("is a virtual dataset over itself or a group. Copy the data in.")
        source = Hdf5Dataset(file, handle, self.type, self._hops + 1)
        source.prepare(where := ArrayOrigin(file.content.path, path))
        return source, where

    def coverages(self, origin: ArrayOrigin, field: tuple[str, ...] = ()) -> tuple[Coverage, ...]:
        """HDF5 knows which chunks were written, and nothing of the values within one."""
        if not math.prod(self.shape):
            return ()
        if self._virtual:
            return self._virtual.coverage(self._fill(field)).if_partial()
        if self._properties.get_layout() != h5d.CHUNKED:
            if self.handle.get_storage_size():
                return ()
            return Coverage.of_chunks(
                origin, self.shape, self.shape, self._fill(field)
            ).if_partial()
        chunk = self._properties.get_chunk()
        grid = [-(-n // size) for n, size in zip(self.shape, chunk, strict=True)]
        if self._count_chunks() >= math.prod(grid):
            return ()
        coverage = Coverage.of_chunks(origin, self.shape, chunk, self._fill(field))

        def note(info: Any) -> None:
            cell = map(operator.floordiv, info.chunk_offset, chunk)
            coverage.written[tuple(slice(at, at + 1) for at in cell)] = True

        self.handle.chunk_iter(note)
        return coverage.if_partial()

    def _fill(self, field: tuple[str, ...]) -> Any:
        """What was never written reads as zeros if the file says not to fill it."""
        if self.type.record.hasobject:
            return None
        if self._properties.get_fill_time() == h5d.FILL_TIME_NEVER:
            return 0
        return field_of(h5py.Dataset(self.handle).fillvalue, field)

    def _count_chunks(self) -> int:
        if self.file.prefetch:
            self.file.prefetch.chunk_index(self.handle, self._properties.get_chunk())
        return int(self.handle.get_num_chunks())

    def _check_claim(self, origin: ArrayOrigin, layout: int) -> None:
        """What was never written reads as the fill value, so a tiny file can claim any size."""
        claimed = math.prod(self.shape) * self.type.record.itemsize
        if claimed <= MAX_UNWRITTEN_BYTES or layout == h5d.VIRTUAL:
            return
        written = 0
        if layout == h5d.CHUNKED:
            chunk = math.prod(self._properties.get_chunk())
            written = self._count_chunks() * chunk * self.type.record.itemsize
        elif self.handle.get_storage_size() <= self.file.content.size:
            written = self.handle.get_storage_size()
        if claimed > max(MAX_UNWRITTEN_BYTES, MAX_UNWRITTEN_RATIO * written):
            raise origin.error(
                f"claims the shape {self.shape}, or {claimed:,} bytes, but only {written:,} were "
                "ever written. Resize it to what it holds, or save it anew."
            )

    def read_box(self, box: Box) -> Values:
        values = np.zeros(box_shape(box), self.type.record)
        if self._virtual:
            self._virtual.read_into(values, box)
            return values
        if self.type.in_heaps and self.file.has_wide_addresses and (offset := self._offset()):
            first, last = (flat_index([run[end] for run in box], self.shape) for end in (0, -1))
            heaps = checked_heaps(self.file.content, offset, range(first, last + 1))
            if self.file.prefetch:
                self.file.prefetch.heaps(heaps)
        elif self.file.prefetch and values.size:
            self._prefetch(self.file.prefetch, box)
        is_own_type = self.type.verbatim and not self._hops
        if self._guard and self._guard.fill(box, values if is_own_type else None):
            return values
        if box_shape(box) == self.shape:
            wanted = space = h5s.ALL
        else:
            wanted, space = self.handle.get_space(), h5s.create_simple(box_shape(box))
            wanted.select_hyperslab(tuple(run.start for run in box), box_shape(box))
        self._readable.read(space, wanted, values, self.type.memory)
        return values

    def _prefetch(self, prefetch: Prefetcher, box: Box) -> None:
        if self._properties.get_layout() == h5d.CHUNKED:
            prefetch.chunks(self.handle, self._properties.get_chunk(), box)
        elif offset := self._offset():
            first, last = (flat_index([run[end] for run in box], self.shape) for end in (0, -1))
            size = self.handle.get_type().get_size()
            if last - first < 2 * math.prod(box_shape(box)):  # Or it would be mostly gaps.
                self.file.content.expect([range(offset + first * size, offset + (last + 1) * size)])

    def read_flat(self, run: range) -> Values:
        """Consecutive values in C order, whatever the shape."""
        if len(run) == math.prod(self.shape):
            return self.read_box(whole(self.shape)).reshape(-1)
        return read_points(self.read_box, np.array(np.unravel_index(np.array(run), self.shape)))


class Items:
    """The values of a dataset of references or variable-length data, fetched in blocks."""

    def __init__(self, dataset: Hdf5Dataset, origin: ArrayOrigin, block: int) -> None:
        dataset.prepare(origin)
        self._dataset, self._block = dataset, block
        self._run, self._values = range(0), np.empty(0)

    def __len__(self) -> int:
        return math.prod(self._dataset.shape)

    def __getitem__(self, position: int) -> Any:
        if position not in self._run:
            position = range(len(self))[position]
            run = range(position, min(position + self._block, len(self)))
            self._run, self._values = run, self._dataset.read_flat(run)
        return self._values[position - self._run.start]
