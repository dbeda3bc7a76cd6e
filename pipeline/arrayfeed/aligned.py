"""Arrays that TensorFlow adopts. It copies any other, and holds the GIL meanwhile."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from arrayfeed.schema import Values

_ALIGNMENT = 64


def empty(shape: Sequence[int], dtype: DTypeLike) -> Values:
    if (dtype := np.dtype(dtype)).hasobject:
        return np.empty(shape, dtype)
    room = np.empty(math.prod(shape) * dtype.itemsize + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % _ALIGNMENT)
