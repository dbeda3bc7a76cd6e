"""NetCDF-3. NetCDF-4 is HDF5, and is read as that."""

from arrayfeed.sources.base import Format, OpenOptions, Source
from arrayfeed.sources.streams import FileBytes

_SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05")


def _open(file: FileBytes, options: OpenOptions) -> Source:
    from arrayfeed.sources.netcdf.source import NetCdfSource  # Imports SciPy.

    return NetCdfSource(file)


FORMAT = Format((".nc", ".nc3", ".nc4"), lambda file: file.head(4) in _SIGNATURES, _open)
