"""Calling the config's `reader` on an input file, and spooling the recordings that it gives."""

import errno
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from arrayfeed import storage, watchdog
from arrayfeed.config.model import Config
from arrayfeed.errors import ArrayfeedError, InputError
from arrayfeed.inputs.columns import columns_of
from arrayfeed.inputs.file_sets import FileSet
from arrayfeed.inputs.files import InputFile
from arrayfeed.samples.spool import Spool, spooling
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.readings import Reading, encode_recordings
from arrayfeed_transforms import UserFunction

_MACHINE_FAULTS = (
    *(errno.EIO, errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.ENOMEM),
    *(errno.ESTALE, errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH),
)

WantedFile = tuple[InputFile, tuple[str, ...]]
"""A file, and the paths that features take from its recordings."""


def wanted_files(config: Config, file_sets: Sequence[FileSet]) -> list[WantedFile]:
    columns = [column for column in columns_of(config) if column.opens_file]
    files: dict[str, InputFile] = {}
    paths: Mapping[str, set[str]] = defaultdict(set)
    for file_set in file_sets:
        for column in columns:
            file = files.setdefault((found := file_set.files[column.input]).path, found)
            wanted = [*column.paths, *(config.same or ()), *config.boundary_paths]
            paths[file.path].update(filter(None, map(file_set.fill, wanted)))
    return [(file, tuple(sorted(paths[path]))) for path, file in files.items()]


def with_readings(file_sets: Sequence[FileSet], readings: Mapping[str, Reading]) -> list[FileSet]:
    """`readings` are by the files' paths."""
    return [
        replace(
            file_set, files=tuple(replace(f, reading=readings.get(f.path)) for f in file_set.files)
        )
        for file_set in file_sets
    ]


def read_files(
    reader: UserFunction, files: Sequence[WantedFile], folder: str, *, lenient: bool
) -> tuple[list[Reading], Spool]:
    """Where each file's recordings lie in a new spool in `folder`."""
    readings = []
    with spooling(folder, {0: "uint8"}) as spools:
        for file, paths in files:
            try:
                readings.append(_read(reader, file, paths, spools[0]))
            except InputError as error:
                if not lenient:
                    raise
                readings.append(Reading(failure=str(error)))
    return readings, spools[0]


def _read(reader: UserFunction, file: InputFile, paths: tuple[str, ...], spool: Spool) -> Reading:
    with _on_disk(file.path) as local, watchdog.reading(f"{file.path} with the {reader}"):
        recordings = _recordings(reader, file.path, local)
        for piece in encode_recordings(recordings, paths, ArrayOrigin(file.path), spool.bytes):
            spool.write(piece)
    return Reading(spool.path, spool.bytes - len(piece), len(piece) // 8 // len(paths), paths)


def _recordings(reader: UserFunction, path: str, local: str) -> Iterator[object]:
    read = reader.load()
    try:
        found = read(local)
        yield from found if isinstance(found, Iterator | list | tuple) else [found]
    except (Exception, SystemExit) as error:
        kind = ArrayfeedError if _is_not_the_files_fault(error) else InputError
        raise kind(f"{path}: the {reader.failure(error)}") from error


def _is_not_the_files_fault(error: BaseException) -> bool:
    of_machine = isinstance(error, OSError) and error.errno in _MACHINE_FAULTS
    return of_machine or isinstance(
        error, MemoryError | ImportError | ConnectionError | TimeoutError
    )


@contextmanager
def _on_disk(path: str) -> Iterator[str]:
    """A bucket's file is fetched under its own name and folder's, which a reader may parse."""
    if not storage.is_remote(path):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="arrayfeed-") as folder:
        local = storage.join(folder, *[part for part in path.split("/") if part != ".."][2:])
        if storage.stat(path):
            with storage.create(local) as file:
                file.writelines(storage.chunks(path))
        else:
            storage.copy_tree(path, local)
        yield local
