"""The header of a NetCDF-3 file, as SciPy parses it.

SciPy's reader would go on to load or map every variable, and the NetCDF library gives zeros for
what a truncated file lacks. So only the parser is used, through its private methods.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.io import netcdf_file

from arrayfeed.sources.dtypes import DType
from arrayfeed.sources.faults import ArrayOrigin, Damage
from arrayfeed.sources.streams import FileBytes

_MAX_PART_BYTES = 2**26
_WIDE_TYPES = [bytes([0, 0, 0, number]) for number in range(7, 12)]
"""The unsigned and 64-bit integers of the format's third variant, CDF-5."""


@dataclass(frozen=True, slots=True)
class Variable:
    axes: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: DType
    attributes: dict[str, Any]
    offset: int
    in_records: bool
    """Its first axis is the unlimited one, whose places are interleaved with other variables'."""

    @property
    def place_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize


@dataclass(frozen=True, slots=True)
class FileHeader:
    variables: dict[str, Variable]
    attributes: dict[str, Any]

    @property
    def record_bytes(self) -> int:
        """Each variable's part is padded to four bytes, unless it is the only one."""
        lengths = [one.place_bytes for one in self.variables.values() if one.in_records]
        return sum(n + -n % 4 for n in lengths) if lengths[1:] else sum(lengths)


def read_header(file: FileBytes) -> FileHeader:
    try:
        return _HeaderParser(file).header()
    except (ValueError, LookupError) as error:
        if isinstance(error, KeyError) and error.args[0] in _WIDE_TYPES and file.head(4)[3] == 5:
            raise ArrayOrigin(file.path).error(
                "is CDF-5 with unsigned or 64-bit integers, which is not read. Convert it: "
                "nccopy -k netCDF-4 FILE NEW.nc"
            ) from None
        raise Damage(f"its header makes no sense ({error})") from error


class _HeaderParser(netcdf_file):
    def __init__(self, file: FileBytes) -> None:
        version = file.head(4)[3]
        self._file, self._position, self._is_wide = file, 4, version == 5
        self.fp, self.version_byte = self, min(version, 2)
        self.dimensions, self._dims = dict[str, int | None](), list[str]()

    def header(self) -> FileHeader:
        records = self._unpack_int()
        is_streamed = records == (2**64 if self._is_wide else 2**32) - 1
        self._read_dim_array()
        attributes, variables = _renamed(self._read_att_array()), {}
        self.read(4)  # The tag of the list of variables.
        for _ in range(self._unpack_int()):
            name, axes, shape, of_variable, _, _, dtype, offset, _ = self._read_var()
            lengths = tuple(records if n is None else n for n in shape)
            if None in shape[1:]:
                raise ValueError(f"{name} has the shape {lengths}")
            variables[_utf8(name)] = Variable(
                tuple(map(_utf8, axes)),
                lengths,
                np.dtype(dtype),
                _renamed(of_variable),
                int(offset),
                None in shape,
            )
        header = FileHeader(variables, attributes)
        return _with_counted_records(header, self._file.size) if is_streamed else header

    def read(self, count: int) -> bytes:
        if count > _MAX_PART_BYTES:
            raise ValueError(f"a name or an attribute claims {count:,} bytes")
        self._position += count
        return self._file.read(self._position - count, count)

    def _unpack_int(self) -> int:
        return int.from_bytes(self.read(8 if self._is_wide else 4))

    def __del__(self) -> None:
        """The file is not this parser's to close."""


def _with_counted_records(header: FileHeader, size: int) -> FileHeader:
    """A file that was written as a stream leaves the number of its records to its size."""
    start = min((one.offset for one in header.variables.values() if one.in_records), default=size)
    # A last record that is cut short counts, so that reading it fails.
    count = max(0, -((start - size) // max(1, header.record_bytes)))
    variables = {
        name: replace(one, shape=(count, *one.shape[1:])) if one.in_records else one
        for name, one in header.variables.items()
    }
    return replace(header, variables=variables)


def _utf8(name: str) -> str:
    """SciPy takes names for Latin-1."""
    return name.encode("latin-1").decode(errors="surrogateescape")


def _renamed(attributes: dict[str, Any]) -> dict[str, Any]:
    return {_utf8(name): value for name, value in attributes.items()}
