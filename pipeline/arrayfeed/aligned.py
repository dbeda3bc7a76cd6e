"""Memory for batches: aligned, so that TensorFlow adopts it without a copy, and used again.

The system clears every new page, which costs a reader as much as reading into it.
"""

import math
import weakref
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

from arrayfeed.schema import Values

_ALIGNMENT = 64
_BLOCK_UNIT = 4 * 2**20
"""Arrays under two of these are left to `malloc`, which reuses their memory itself."""
_MOST_SPARE = 2


def empty(shape: Sequence[int], dtype: DTypeLike) -> Values:
    if (dtype := np.dtype(dtype)).hasobject:
        return np.empty(shape, dtype)
    size = math.prod(shape) * dtype.itemsize + _ALIGNMENT
    room = np.empty(size, np.uint8) if size < 2 * _BLOCK_UNIT else np.asarray(_Loan(size))
    return np.ndarray(shape, dtype, room, -room.ctypes.data % _ALIGNMENT)


class _Loan:
    """A block of bytes, which becomes spare once no array refers to any part of it.

    Only the loans keep the spare blocks alive, so the last one frees them all.
    """

    _current: "weakref.ref[deque[Values]]" = weakref.ref(deque())

    def __init__(self, size: int) -> None:
        if (spare := self._current()) is None:
            spare = deque(maxlen=_MOST_SPARE)
            type(self)._current = weakref.ref(spare)
        block = _taken(spare, size)
        self.__array_interface__ = block.__array_interface__
        weakref.finalize(self, spare.append, block).atexit = False


def _taken(spare: "deque[Values]", size: int) -> Values:
    with suppress(IndexError):  # Another thread was quicker.
        for _ in range(len(spare)):
            if size <= len(block := spare.popleft()) <= size * 5 // 4 + _BLOCK_UNIT:
                return block
            spare.append(block)
    return np.empty(size + -size % _BLOCK_UNIT, np.uint8)
