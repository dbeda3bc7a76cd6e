"""A quick way to the small numeric arrays in a version 5 or 7 cell or struct array.

Parsing an element's header takes far longer than reading its values. Headers repeat, so each
distinct one is parsed once, and then known by its bytes.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from arrayfeed.schema import Values
from arrayfeed.sources.base import Array
from arrayfeed.sources.dtypes import DType
from arrayfeed.sources.faults import ArrayOrigin, Damage
from arrayfeed.sources.matlab import tree
from arrayfeed.sources.matlab.elements import TAG_BYTES, DataElement, ElementValues

_BLOCK_BYTES, _MAX_BYTES, _MAX_HEADERS = 2**17, 2**14, 4096
_KEY_BYTES = 40
"""These hold the size, the class and the first two lengths."""


@dataclass(frozen=True, slots=True)
class RealMatrix:
    part: DataElement
    stored: DType
    dims: tree.Dims
    dtype: str


class V5Shortcut(tree.Shortcut):
    def __init__(
        self,
        parent: DataElement,
        start: int,
        children: range,
        parse: Callable[[DataElement], RealMatrix | None],
    ) -> None:
        """The children of `parent` begin at `start`, and `children` numbers the wanted ones."""
        self._parent, self._start, self._children, self._parse = parent, start, children, parse
        self._tag = struct.Struct(f"{parent.order}II")
        self._child, self._offset = 0, start
        self._block, self._block_offset, self._ahead = b"", start, 0
        self._known: dict[bytes, tuple[bytes, RealMatrix | None]] = {}

    def array(self, index: int, origin: ArrayOrigin) -> Array | None:
        if not (found := self._find(index)):
            return None
        matrix, at = found
        part = replace(matrix.part, offset=self._block_offset + at)
        return ElementValues(origin, part, matrix.dims, matrix.dtype)

    def values(self, index: int) -> "Values | None":
        if not (found := self._find(index)):
            return None
        matrix, at = found
        stored: Values = np.ndarray(matrix.dims, matrix.stored, self._block, at, order="F")
        return stored.astype(matrix.dtype, copy=False)

    def _find(self, index: int) -> tuple[RealMatrix, int] | None:
        """With the place of its values in the block. The long way reports whatever is wrong."""
        try:
            at, size = self._reach(self._children[index])
            if size > _MAX_BYTES:
                return None
            key = self._block[at : at + _KEY_BYTES]
            if key not in self._known or not self._block.startswith(self._known[key][0], at):
                self._learn(key, at)
        except Damage:
            return None
        header, matrix = self._known[key]
        return (matrix, at + len(header)) if matrix else None

    def _reach(self, child: int) -> tuple[int, int]:
        """Its place in the block, which then holds all of it if it is small, and its size."""
        if child < self._child:
            self._child, self._offset = 0, self._start
        while True:
            at = self._hold(TAG_BYTES)
            kind, size = self._tag.unpack_from(self._block, at)
            if kind != self._parent.type or size % TAG_BYTES:
                raise Damage("not a plain matrix")
            self._ahead = 0 if size > _MAX_BYTES else _BLOCK_BYTES
            if self._child == child:
                return (at if size > _MAX_BYTES else self._hold(TAG_BYTES + size)), size
            self._child, self._offset = self._child + 1, self._offset + TAG_BYTES + size

    def _hold(self, count: int) -> int:
        at = self._offset - self._block_offset
        if 0 <= at <= len(self._block) - count:
            return at
        left = self._parent.offset + self._parent.size - self._offset
        if count > left:
            raise Damage("it runs past its parent's end")
        self._block = self._parent.content.read(self._offset, min(left, max(count, self._ahead)))
        self._block_offset = self._offset
        return 0

    def _learn(self, key: bytes, at: int) -> None:
        if len(self._known) > _MAX_HEADERS:
            self._known.clear()
        matrix = self._parse(self._parent.inner(self._offset))
        length = matrix.part.offset - self._offset if matrix else 0
        self._known[key] = self._block[at : at + length], matrix
