"""An HDF5 dataset as an array, read along its chunks."""

import functools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5o, h5s, h5t

from arrayfeed.schema import MAX_NESTING, Values
from arrayfeed.sources.base import Array
from arrayfeed.sources.boxes import Box, BoxedArray, box_shape, flat_index, read_points, whole
from arrayfeed.sources.dtypes import TEXT_BYTES, DType, feature_dtype, field_of, field_type
from arrayfeed.sources.faults import ArrayOrigin, Damage
from arrayfeed.sources.hdf5.file import ExternalBytes, Handle, Hdf5File, require_filters
from arrayfeed.sources.hdf5.heaps import checked_heaps
from arrayfeed.sources.hdf5.prefetch import Prefetcher
from arrayfeed.sources.hdf5.virtual import Virtual
from arrayfeed.sources.stored import ArrayLayout, StoredArray
from arrayfeed.sources.streams import Bytes

MAX_UNWRITTEN_BYTES, MAX_UNWRITTEN_RATIO = 2**30, 1000
"""A dataset is refused if it exceeds both that size and that multiple of what was written."""
_VARIABLE_LENGTH = 9


@dataclass(frozen=True, slots=True)
class StoredType:
    record: DType
    """As h5py reads it."""
    whole: DType
    """The same, except that a pair of real and imaginary parts is one complex number."""
    memory: Handle
    verbatim: bool
    """The bytes in the file are those of `record`, so reading needs no conversion."""
    in_heaps: bool = False
    """Each value is a pointer to a string or a row."""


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
        return _LibraryArray(origin, self, record, field, flipped, dtype)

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
        source.prepare(own := ArrayOrigin(file.content.path, path))
        return source, own

    def warnings(self, origin: ArrayOrigin, axis: int = 0) -> Iterator[str]:
        """What was never written reads as the fill value. `axis` is a stored one."""
        if self._virtual:
            yield from self._virtual.warnings()
        elif math.prod(self.shape) and (unwritten := self._unwritten(axis)):
            total = self.shape[axis] if self.shape else 1
            yield (
                f"{origin}: {unwritten:,} of {total:,} rows were never written, in whole or in "
                "part, so they hold HDF5's fill value."
            )

    def _unwritten(self, axis: int) -> int:
        """The places along an axis that lie in a chunk which the file does not have."""
        length = self.shape[axis] if self.shape else 1
        if self._properties.get_layout() != h5d.CHUNKED:
            return 0 if self.handle.get_storage_size() else length
        chunk = self._properties.get_chunk()
        grid = [-(-n // size) for n, size in zip(self.shape, chunk, strict=True)]
        if self._count_chunks() >= math.prod(grid):
            return 0
        found: Counter[int] = Counter()
        self.handle.chunk_iter(lambda info: found.update([info.chunk_offset[axis]]))
        filled = (start for start, n in found.items() if n * grid[axis] == math.prod(grid))
        return length - sum(min(chunk[axis], length - start) for start in filled)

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


class _LibraryArray(BoxedArray):
    """A dataset that is chunked, filtered, virtual or of a type that needs converting."""

    def __init__(
        self,
        origin: ArrayOrigin,
        dataset: Hdf5Dataset,
        record: DType,
        field: tuple[str, ...],
        flipped: bool,
        dtype: str | None,
    ) -> None:
        plain, self._inner = field_type(record, field)
        if plain.hasobject and not h5py.check_string_dtype(plain):
            raise origin.error(
                "holds references or nested variable-length data, not values. "
                "Name the datasets that they point to, or save it as plain arrays."
            )
        self._dataset, self._record, self._field = dataset, record, field
        self._address = h5o.get_info(dataset.handle).addr if field else None
        self.records = (dataset.file, self._address) if field else None
        self._chunk_shape, self._varying_text = dataset.prepare(origin), plain.hasobject
        itemsize = record.itemsize // max(1, math.prod(self._inner))
        super().__init__(
            origin,
            dtype or feature_dtype(plain, origin),
            dataset.shape + self._inner,
            itemsize + TEXT_BYTES * record.hasobject,
            len(dataset.shape) if flipped else 0,
        )

    def warnings(self, axis: int | None) -> Iterator[str]:
        stored, rank = self._axes[axis or 0] if self.shape else 0, len(self._dataset.shape)
        with self.origin:
            yield from self._dataset.warnings(self.origin, stored if stored < rank else 0)

    def _chunk(self) -> Sequence[int]:
        return (self._chunk_shape or (1,) * len(self._dataset.shape)) + self._inner

    def _band(self, stored_axis: int) -> int:
        scattered = self._chunk_shape is None and math.prod(self._stored_shape[:stored_axis]) > 1
        if scattered and not self._varying_text:
            return self._stored_shape[stored_axis]
        return min(self._chunk()[stored_axis], self._stored_shape[stored_axis])

    def _read_box(self, box: Box) -> Values:
        dataset, box = self._dataset, box[: len(self._dataset.shape)]
        if self._field:
            records = dataset.file.content.shared(
                (self._address, box), lambda: dataset.read_box(box)
            )
            return np.asarray(field_of(records, self._field))
        values = dataset.read_box(box)
        return values if self._record == dataset.type.record else values.view(self._record)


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
