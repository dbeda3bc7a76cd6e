"""The arrays that the HDF5 library reads for us."""

import functools
import math
from collections.abc import Sequence

import h5py
import numpy as np
from h5py import h5o

from arrayfeed.schema import TEXT, Values
from arrayfeed.sources.boxes import Box, BoxedArray
from arrayfeed.sources.coverage import Coverage
from arrayfeed.sources.dtypes import TEXT_BYTES, DType, feature_dtype, field_of, field_type
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.hdf5.interface import OpenDataset
from arrayfeed.sources.objects import LoadedArray


class LibraryArray(BoxedArray):
    """A dataset that is chunked, filtered, virtual or of a type that needs converting."""

    def __init__(
        self,
        origin: ArrayOrigin,
        dataset: OpenDataset,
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

    def coverages(self) -> tuple[Coverage, ...]:
        return self._coverages

    @functools.cached_property
    def _coverages(self) -> tuple[Coverage, ...]:
        with self.origin:
            found = self._dataset.coverages(self.origin, self._field)
        return tuple(array.with_inner(self._inner).along(self._axes) for array in found)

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


class Characters(BoxedArray):
    """NetCDF's texts, each of which runs along the last axis of an array of characters."""

    def __init__(self, origin: ArrayOrigin, dataset: OpenDataset) -> None:
        self._dataset, self._chunk_shape = dataset, dataset.prepare(origin)
        *shape, self._length = dataset.shape
        super().__init__(origin, TEXT, shape, self._length, flipped=0)

    def _chunk(self) -> Sequence[int]:
        return self._chunk_shape[:-1] if self._chunk_shape else super()._chunk()

    def _read_box(self, box: Box) -> Values:
        if not self._length:
            return np.zeros(tuple(map(len, box)), "S1")
        characters = self._dataset.read_box((*box, range(self._length)))
        return characters.view(f"S{self._length}")[..., 0]


class VaryingRow(LoadedArray):
    """One row of variable-length data. It is empty if it was never written."""

    def __init__(self, origin: ArrayOrigin, values: Values, is_written: bool) -> None:
        super().__init__(origin, values)
        self._is_written = is_written

    def coverages(self) -> tuple[Coverage, ...]:
        return () if self._is_written else (Coverage.of_chunks(self.origin, [1], [1], None),)
