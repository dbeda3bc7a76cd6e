"""The header of a NetCDF-3 file, as SciPy parses it.

SciPy's reader would go on to load or map every variable, and the NetCDF library gives zeros for
what a truncated file lacks. So only the parser is used, through its private methods.
"""

from dataclasses import dataclass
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


@dataclass(frozen=True, slots=True)
class FileHeader:
    variables: dict[str, Variable]
    attributes: dict[str, Any]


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
        self._read_dim_array()
        attributes, variables = _renamed(self._read_att_array()), {}
        self.read(4)  # The tag of the list of variables.
        for _ in range(self._unpack_int()):
            name, axes, shape, own, _, _, dtype, offset, _ = self._read_var()
            lengths = tuple(records if n is None else n for n in shape)
            if None in shape[1:] or min(lengths, default=0) < 0:
                raise ValueError(f"{name} has the shape {lengths}")
            variables[_utf8(name)] = Variable(
                tuple(map(_utf8, axes)),
                lengths,
                np.dtype(dtype),
                _renamed(own),
                int(offset),
                None in shape,
            )
        return FileHeader(variables, attributes)

    def read(self, count: int) -> bytes:
        if count > _MAX_PART_BYTES:
            raise ValueError(f"a name or an attribute claims {count:,} bytes")
        self._position += count
        return self._file.read(self._position - count, count)

    def _unpack_int(self) -> int:
        return int.from_bytes(self.read(8 if self._is_wide else 4), signed=True)

    def __del__(self) -> None:
        """The file is not this parser's to close."""


def _utf8(name: str) -> str:
    """SciPy takes names for Latin-1."""
    return name.encode("latin-1").decode(errors="surrogateescape")


def _renamed(attributes: dict[str, Any]) -> dict[str, Any]:
    return {_utf8(name): value for name, value in attributes.items()}
