"""The tagged elements that a version 5 or 7 file is made of."""

import math
import struct
from dataclasses import dataclass
from typing import Self

import numpy as np

from arrayfeed.schema import Values
from arrayfeed.sources.boxes import Box
from arrayfeed.sources.dtypes import DType
from arrayfeed.sources.faults import ArrayOrigin, Damage
from arrayfeed.sources.matlab.tree import Dims
from arrayfeed.sources.stored import ArrayLayout, StoredArray
from arrayfeed.sources.streams import Bytes

MATRIX, COMPRESSED, UTF8 = 14, 15, 16
TAG_BYTES = 8
MAX_METADATA_BYTES = 2**24
_STORAGE = {
    1: "i1",
    2: "u1",
    3: "i2",
    4: "u2",
    5: "i4",
    6: "u4",
    7: "f4",
    9: "f8",
    12: "i8",
    13: "u8",
    UTF8: "u1",
    17: "u2",
    18: "u4",
}


@dataclass(frozen=True, slots=True)
class DataElement:
    """A type and a run of bytes. Nothing but its tag is read until it is asked for."""

    content: Bytes
    order: str
    """The file's byte order: `<` or `>`."""
    type: int
    offset: int
    size: int
    end: int
    """Where the next element starts."""

    @classmethod
    def at(cls, content: Bytes, order: str, offset: int) -> Self:
        kind, size = struct.unpack(f"{order}II", content.read(offset, TAG_BYTES))
        if kind >> 16:  # The small form: size and type share a word, and the data is the next.
            if kind >> 16 > 4:
                raise Damage(f"the element at byte {offset:,} has an impossible tag")
            return cls(content, order, kind & 0xFFFF, offset + 4, kind >> 16, offset + TAG_BYTES)
        start = offset + TAG_BYTES
        padding = 0 if kind == COMPRESSED else -size % 8
        return cls(content, order, kind, start, size, start + size + padding)

    def inner(self, offset: int) -> "DataElement":
        """The element at `offset`, which must lie within this one."""
        if offset + TAG_BYTES <= self.end:
            found = self.at(self.content, self.order, offset)
            if found.offset + found.size <= self.end:
                return found
        raise Damage("a part of it runs past its end")

    @property
    def dtype(self) -> DType:
        if self.type not in _STORAGE:
            raise Damage(f"it has values of the unknown type {self.type}")
        return np.dtype(self.order + _STORAGE[self.type])

    def metadata(self) -> bytes:
        if self.size > MAX_METADATA_BYTES:
            raise Damage(f"a name or a size claims {self.size:,} bytes")
        return self.content.read(self.offset, self.size)

    def integers(self) -> tuple[int, ...]:
        if self.dtype.kind == "f" or not self.size or self.size % self.dtype.itemsize:
            raise Damage("a size is not an integer")
        return tuple(np.frombuffer(self.metadata(), self.dtype).tolist())

    def text(self) -> str:
        return self.metadata().decode(errors="replace")


class ElementValues(StoredArray):
    """The values in one element, converted from the narrowest type that held them."""

    def __init__(
        self, origin: ArrayOrigin, part: DataElement, dims: Dims | None, dtype: str | None
    ) -> None:
        layout = ArrayLayout(
            part.offset, part.dtype, dims or (part.size // part.dtype.itemsize,), "F"
        )
        if layout.nbytes != part.size:
            raise Damage(f"it has {part.size:,} bytes for {math.prod(layout.shape):,} values")
        super().__init__(origin, part.content, layout, dtype=dtype)

    def _read_box(self, box: Box) -> Values:
        self._verify()  # One checksum covers all cells of the variable, so it must pass first.
        return super()._read_box(box)
