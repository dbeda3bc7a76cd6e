"""The words that every part shares: a feature's type, and a batch of samples in memory."""

import math
import string
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TypeAlias

if TYPE_CHECKING:  # NumPy stays unloaded for `--help`, `info` and config errors.
    import numpy as np

TEXT = "string"
NUMERIC_DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
)

STRING_BYTES = 64
"""What a string counts as when work is sized."""
_ITEM_BYTES = {TEXT: STRING_BYTES, "bool": 1} | {
    name: int(name.lstrip(string.ascii_lowercase)) // 8 for name in NUMERIC_DTYPES[1:]
}

MAX_SAMPLE_BYTES = 2**30
"""One sample, decoded and dense. A record is a protobuf message, which ends at 2 GiB."""
MAX_AXES = 32
"""Of a sample that the config shapes. NumPy has 64, and batches and steps add some."""

MAX_NESTING = 32
"""Levels of cells, structs or groups in a file, and of lists and mappings in a config."""

Shape: TypeAlias = tuple[int | None, ...]
"""The shape of one sample; None marks a dimension that varies between samples."""
FITTED = -1
"""Stands in a shape for a length that is fixed, but unknown until fitting ends."""

Values: TypeAlias = "np.ndarray[Any, Any]"
"""An array in native byte order. Text is an object array of str."""

Samples: TypeAlias = "Values | list[Values]"
"""Samples of one feature: stacked on axis 0 if its shape is fixed, and a list if it varies."""

Batch: TypeAlias = "dict[str, Samples]"
"""The same samples of several features, by name."""


@dataclass(frozen=True, slots=True)
class FeatureType:
    """The type of one sample: a name from NUMERIC_DTYPES or TEXT, and a shape."""

    dtype: str
    shape: Shape

    @classmethod
    def of(cls, sample: Values) -> Self:
        return cls(TEXT if sample.dtype == object else sample.dtype.name, sample.shape)

    @property
    def is_text(self) -> bool:
        return self.dtype == TEXT

    @property
    def is_complex(self) -> bool:
        return self.dtype.startswith("complex")

    @property
    def varies(self) -> bool:
        return None in self.shape

    @property
    def is_scalar(self) -> bool:
        return self.size == 1 and not self.varies

    @property
    def size(self) -> int:
        """Values in one sample, counting a varying dimension as 1."""
        return math.prod(n for n in self.shape if n is not None)

    @property
    def nbytes(self) -> int:
        return self.size * _ITEM_BYTES[self.dtype]

    @property
    def numpy_dtype(self) -> str:
        return "object" if self.is_text else self.dtype

    def __str__(self) -> str:
        return f"{self.dtype} {format_shape(self.shape)}"


def shape_fits(shape: Shape, wanted: Shape) -> bool:
    """Whether they have the same axes, and the same length on each where both know it."""
    pairs = zip(shape, wanted, strict=False)
    return len(shape) == len(wanted) and all(None in pair or pair[0] == pair[1] for pair in pairs)


NETCDF_FILL = 9.969209968386869e36
"""What NetCDF stores in a float that was never written."""


def canonical(values: Values) -> Values:
    """Bools with the byte 1 for True. Any other but 0 is true too, and Pillow writes 255."""
    return values.view("uint8").astype(bool) if values.dtype == bool else values


def format_shape(shape: Shape) -> str:
    """A shape as messages show it: `[64, ?, 2]`."""
    return f"[{', '.join('?' if n is None else str(n) for n in shape)}]"
