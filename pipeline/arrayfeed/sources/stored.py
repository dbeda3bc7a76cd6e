"""An array whose values follow one another in a file or a compressed stream."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from arrayfeed import storage
from arrayfeed.schema import TEXT, Values
from arrayfeed.sources import base
from arrayfeed.sources.boxes import Box, BoxedArray, box_shape, run_starts
from arrayfeed.sources.dtypes import DType, feature_dtype, field_of, field_type
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.streams import Bytes, FileBytes

LEAST_LOCAL_READ, LEAST_REMOTE_READ = 2**13, 2**20
"""Scattered reads shorter than this cost more than a transposition through a temporary file."""


@dataclass(frozen=True, slots=True)
class ArrayLayout:
    """Where values start, and how they are arranged."""

    offset: int
    record: DType
    shape: tuple[int, ...]
    order: Literal["C", "F"] = "C"

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.record.itemsize


class StoredArray(BoxedArray):
    """The values of a layout, or one field of its records. `dtype` overrides the stored type."""

    def __init__(
        self,
        origin: ArrayOrigin,
        content: Bytes,
        layout: ArrayLayout,
        field: tuple[str, ...] = (),
        dtype: str | None = None,
    ) -> None:
        content.require(layout.offset, layout.nbytes)
        self._content, self._layout, self._field = content, layout, field
        self.records = (content, layout) if field else None
        plain, self._inner = field_type(layout.record, field)
        fortran = layout.order == "F"
        self._outer = layout.shape[::-1] if fortran else layout.shape
        dtype = dtype or feature_dtype(plain, origin)
        itemsize = layout.record.itemsize // max(1, math.prod(self._inner))
        flipped = len(self._outer) if fortran else 0
        super().__init__(origin, dtype, self._outer + self._inner, itemsize, flipped)

    def flat(self) -> base.Flat | None:
        content, layout = self._content, self._layout
        if self._field or self._inner or self.dtype == TEXT or layout.record.name != self.dtype:
            return None
        if content.verbatim is None:
            return None
        path, start = content.verbatim
        checksummed = not isinstance(content, FileBytes)
        return base.Flat(path, start + layout.offset, layout.record.str, layout.order, checksummed)

    def grain(self, axis: int) -> int:
        return super().grain(axis) if self._content.is_seekable else max(1, self.shape[axis])

    def _chunk(self) -> Sequence[int]:
        return (1,) * len(self._outer) + self._inner

    def _band(self, stored_axis: int) -> int:
        if stored_axis < len(self._outer):
            reads = math.prod(self._outer[:stored_axis])
            if reads == 1:
                return 1
            if isinstance(self._content, FileBytes):
                remote = storage.is_remote(self._content.path)
                if reads * (LEAST_REMOTE_READ if remote else LEAST_LOCAL_READ) <= base.SLAB_BYTES:
                    return 1
        return self._stored_shape[stored_axis]

    def _verify(self) -> None:
        self._content.verify()

    def _read_box(self, box: Box) -> Values:
        box = box[: len(self._outer)]
        if not self._field:
            return self._read_records(box)
        records = self._content.shared((self._layout, box), lambda: self._read_records(box))
        return np.asarray(field_of(records, self._field))

    def _read_records(self, box: Box) -> Values:
        record, starts = self._layout.record, run_starts(box, self._outer)
        raw = np.empty(math.prod(box_shape(box)) * record.itemsize, np.uint8)
        for start, part in zip(starts, raw.reshape(len(starts), -1), strict=True):
            self._content.read_into(self._layout.offset + start * record.itemsize, part.data)
        return np.ndarray(box_shape(box), record, raw)
