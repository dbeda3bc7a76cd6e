"""HDF5, and with it NetCDF-4. h5py is imported only once a file turns out to need it."""

from arrayfeed.sources.base import Format, OpenOptions, Source
from arrayfeed.sources.streams import FileBytes

_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def is_hdf5(file: FileBytes) -> bool:
    """The signature is at the start, or after a user block of 512, 1024, 2048... bytes."""
    offset = 0
    while offset + len(_SIGNATURE) <= file.size:
        if file.read(offset, len(_SIGNATURE)) == _SIGNATURE:
            return True
        offset = max(512, 2 * offset)
    return False


def _open(file: FileBytes, options: OpenOptions) -> Source:
    from arrayfeed.sources.hdf5.source import Hdf5Source

    return Hdf5Source(file, options)


FORMAT = Format((".h5", ".hdf5", ".hdf", ".he5"), is_hdf5, _open)
