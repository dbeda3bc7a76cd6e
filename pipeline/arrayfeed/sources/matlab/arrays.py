"""The arrays that MATLAB builds out of plain ones: text, complex numbers and empties."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from arrayfeed.schema import TEXT, Values
from arrayfeed.sources.base import Array
from arrayfeed.sources.boxes import check_size
from arrayfeed.sources.coverage import Coverage
from arrayfeed.sources.faults import ArrayOrigin, Damage
from arrayfeed.sources.matlab.tree import DTYPES, Dims, Matrix
from arrayfeed.sources.objects import LoadedArray


class CharArray(Array):
    """Text, from an array of code units in which each text runs along axis 1."""

    dtype = TEXT

    def __init__(self, origin: ArrayOrigin, units: Array) -> None:
        self._origin, self._units, self.label = origin, units, origin.label
        rows, length, *pages = units.shape
        self.text_row = not pages and (rows == 1 or rows == length == 0)
        self.shape = () if self.text_row else (rows, *pages)

    def read(self) -> Values:
        if self._units.shape == (0, 0):
            return np.array("", dtype=object)
        return self._decode(np.moveaxis(self._units.read(), 1, -1)).reshape(self.shape)

    def slabs(self, axis: int, start: int, stop: int) -> Iterator[Values]:
        if self.text_row:
            yield self.read().reshape(1)[start:stop]
            return
        axis %= len(self.shape)
        for units in self._units.slabs(axis + 1 if axis else 0, start, stop):
            yield self._decode(np.moveaxis(units, 2 if axis else 1, -1))

    def warnings(self, axis: int | None) -> Iterable[str]:
        return (str(coverage) for coverage in self._units.coverages())

    def _decode(self, units: Values) -> Values:
        """Row by row: the halves of a surrogate pair are not neighbours in the file."""
        count = math.prod(units.shape[:-1])
        check_size(count, 8, self._origin)
        rows = units.astype(units.dtype.newbyteorder("<")).reshape(count, units.shape[-1])
        texts = [self._decode_row(row.tobytes(), units.itemsize) for row in rows]
        return np.array(texts, dtype=object).reshape(units.shape[:-1])

    def _decode_row(self, row: bytes, width: int) -> str:
        try:
            return row.decode({1: "utf-8", 2: "utf-16-le", 4: "utf-32-le"}[width])
        except UnicodeDecodeError:
            if width == 1:  # Octave's bytes are UTF-8, and old MATLAB's are Latin-1.
                return row.decode("latin-1")
            raise self._origin.error(
                "holds characters that are not valid Unicode. "
                f"To keep their codes, convert it in MATLAB: x = uint16({self.label});"
            ) from None


class ComplexArray(Array):
    """Complex numbers, from their real and imaginary parts."""

    def __init__(self, real: Array, imaginary: Array) -> None:
        self._real, self._imaginary = real, imaginary
        self.dtype = "complex64" if real.dtype == "float32" else "complex128"
        self.shape, self.label = real.shape, real.label

    def read(self) -> Values:
        return self._join(self._real.read(), self._imaginary.read())

    def slabs(self, axis: int, start: int, stop: int) -> Iterator[Values]:
        # The parts may be stored in different types, and then their slabs differ in length.
        imaginary_slabs = self._imaginary.slabs(axis, start, stop)
        imaginary: Values = np.empty(0)
        for real in self._real.slabs(axis, start, stop):
            while len(real):
                imaginary = imaginary if len(imaginary) else next(imaginary_slabs)
                count = min(len(real), len(imaginary))
                yield self._join(real[:count], imaginary[:count])
                real, imaginary = real[count:], imaginary[count:]

    def grain(self, axis: int) -> int:
        return self._real.grain(axis)

    def coverages(self) -> tuple[Coverage, ...]:
        return self._real.coverages()

    def _join(self, real: Values, imaginary: Values) -> Values:
        values = np.empty(real.shape, self.dtype)
        values.real, values.imag = real, imaginary  # Arithmetic would turn infinities into NaN.
        return values


def part_dtype(matlab_class: str, origin: ArrayOrigin) -> str:
    """The float type that holds each part of a complex number of this class exactly."""
    if matlab_class in ("int64", "uint64"):
        raise origin.error(
            f"is complex {matlab_class}, which no complex type holds exactly. "
            f"Convert it in MATLAB: x = double({origin.label});"
        )
    return "float64" if matlab_class in ("double", "int32", "uint32") else "float32"


def empty_matrix(matlab_class: str, dims: Dims) -> Matrix:
    if math.prod(dims) or not 2 <= len(dims) <= 32 or math.prod(filter(None, dims)) > 2**56:
        raise Damage(f"an empty array has the size {dims}")

    def open_empty(origin: ArrayOrigin) -> Array:
        if matlab_class == "char":
            return CharArray(origin, LoadedArray(origin, np.empty(dims, np.uint16)))
        array = LoadedArray(origin, np.empty(dims, DTYPES[matlab_class]))
        array.untyped = matlab_class == "double" and dims == (0, 0)
        return array

    return Matrix(matlab_class, dims, open_empty)
