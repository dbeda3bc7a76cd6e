"""The input formats behind one interface, `base.Source`. A format is found by its content."""

import os
import posixpath
import stat
from collections.abc import Iterable
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, cast

from arrayfeed import storage
from arrayfeed.sources import hdf5, matlab, memory, netcdf, npy, npz, tables, zarr
from arrayfeed.sources.base import FolderFormat, Format, OpenOptions, Source
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.impostors import NAMES, by_start, diagnose
from arrayfeed.sources.streams import FileBytes
from arrayfeed.sources.tfdata import source as tfdata

__all__ = [
    "FORBIDDEN",
    "NAMES",
    "folder_of",
    "has_data_extension",
    "is_input",
    "is_table",
    "memory",
    "open_source",
    "open_table",
]

if TYPE_CHECKING:
    from arrayfeed.sources.tables.base import TableSource

# The first to recognise a file reads it: v7.3 is HDF5 too, and v4 has no signature.
FORMATS = (
    npy.FORMAT,
    npz.FORMAT,
    matlab.V73,
    matlab.V5,
    hdf5.FORMAT,
    matlab.V4,
    netcdf.FORMAT,
    zarr.ZIP,
)
TABLES = (tables.PARQUET, tables.WORKBOOK, tables.TEXT)
"""They often lie beside the data, so a folder's listing leaves them out."""
FOLDER_FORMATS = (
    tfdata.FORMAT,
    memory.FORMAT,
    zarr.FOLDER,
)

FORBIDDEN = "cannot be read: permission denied. Allow reading it."
_EXTENSIONS = tuple(end for known in FORMATS for end in known.extensions)
_MARKERS = {marker: known for known in FOLDER_FORMATS for marker in known.markers}


def open_source(
    path: str,
    *,
    root: str,
    allow_pickle: bool,
    linked: set[storage.FileInfo] | None = None,
    header: bool | None = None,
) -> Source:
    """Open a file, or a folder that acts as one.

    It may point to other files within `root`, which are added to `linked` as they are reached.
    """
    origin = ArrayOrigin(path)
    with origin, ExitStack() as on_failure:
        try:
            file = on_failure.enter_context(closing(FileBytes(path)))
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            return _open_folder(origin)
        except PermissionError as error:
            if not _mode_forbids(path):
                raise
            raise origin.error(FORBIDDEN) from error
        known = _format_of(file, (*FORMATS, *TABLES))
        if known is None:
            raise origin.error(diagnose(path, file.head(512)))
        source = known.open(
            file, OpenOptions(root, allow_pickle, set() if linked is None else linked, header)
        )
        on_failure.pop_all()
        return source


def open_table(path: str, *, header: bool | None, columns: tuple[str, ...]) -> "TableSource":
    """Open a file that the config calls a table, whatever its name."""
    with ArrayOrigin(path), closing(FileBytes(path)) as file:
        if not (known := _format_of(file, TABLES)) and (problem := by_start(file.head(512))):
            raise ArrayOrigin(path).error(problem)
        options = OpenOptions("", False, set(), header, columns)
        return cast("TableSource", (known or tables.TEXT).open(file, options))


def is_table(path: str) -> bool:
    """By its name alone."""
    return path.lower().endswith(tuple(end for known in TABLES for end in known.extensions))


def folder_of(file_path: str) -> tuple[str, FolderFormat] | None:
    """The folder that acts as one file, if a file of this name marks one."""
    folder, name = posixpath.split(file_path)
    return (folder, _MARKERS[name]) if name in _MARKERS else None


def has_data_extension(path: str) -> bool:
    return path.lower().endswith(_EXTENSIONS)


def is_input(path: str) -> bool:
    """Whether a folder's listing includes it. A broken file counts, so that it gets its error."""
    if posixpath.basename(path).startswith("."):
        return False
    if has_data_extension(path):
        return True
    try:
        with closing(FileBytes(path)) as file:
            return _format_of(file) is not None
    except OSError as error:
        if not (isinstance(error, FileNotFoundError | IsADirectoryError) or _mode_forbids(path)):
            raise
        return False


def _mode_forbids(path: str) -> bool:
    """Whether the file's own permissions keep this user out. Lapsed credentials do not count."""
    if storage.is_remote(path):
        return False
    found = os.stat(path)
    in_group = found.st_gid in (os.getegid(), *os.getgroups())
    bit = (
        stat.S_IRUSR if found.st_uid == os.geteuid() else stat.S_IRGRP if in_group else stat.S_IROTH
    )
    return not found.st_mode & bit


def _format_of(file: FileBytes, formats: Iterable[Format] = FORMATS) -> Format | None:
    return next((known for known in formats if known.recognises(file)), None)


def _open_folder(origin: ArrayOrigin) -> Source:
    for marker, known in _MARKERS.items():
        if storage.stat(storage.join(origin.file, marker)):
            return known.open(origin.file)
    if storage.is_folder(origin.file):
        raise origin.error("is a folder, but neither Zarr nor saved tf.data. Name the files in it.")
    raise origin.error("does not exist, or is a link to nothing. Check the path.")
