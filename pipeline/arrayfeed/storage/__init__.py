"""Files by absolute path or bucket URL. The pipeline and the readers both go through here."""

import atexit
import os
import posixpath
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from typing import BinaryIO, TypeVar

from arrayfeed.storage import local
from arrayfeed.storage.base import ByteRange, FileInfo, FileSystem, Flags, Readable

__all__ = ["ByteRange", "FileInfo", "Flags"]

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_LOCAL = local.LocalFileSystem()
COPY_BYTES = 8 * 2**20


def is_remote(path: str) -> bool:
    return "://" in path


def run_flags() -> Flags:
    """From the options that Beam's file systems were last given, as they are on every worker."""
    if "apache_beam" not in sys.modules:
        return ()
    from arrayfeed.beam_internals import bucket_flags

    return bucket_flags()


def as_arguments(flags: Flags) -> list[str]:
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in flags]


def _system(path: str, flags: Flags | None = None) -> FileSystem:
    if not is_remote(path):
        return _LOCAL
    from arrayfeed.storage.buckets import BucketFileSystem

    return BucketFileSystem(run_flags() if flags is None else flags)


def readable(folder: str, flags: Flags | None) -> Readable:
    """For the files in a folder, on any storage that fsspec knows. None stands for `run_flags`."""
    if is_remote(folder):
        from arrayfeed.storage.drivers import SCHEMES

        if folder.partition("://")[0] not in SCHEMES:
            from arrayfeed.storage.others import OtherFiles

            return OtherFiles(folder)
    return _system(folder, flags)


def each(call: Callable[[_Item], _Result], items: Iterable[_Item], near: str) -> Iterator[_Result]:
    """As `map`, for calls on files near a path. In a bucket, they wait for it together."""
    if not is_remote(near):
        return map(call, items)
    from arrayfeed.storage.parallel import overlapped

    return overlapped(call, items)


def join(folder: str, *names: str) -> str:
    return posixpath.join(folder, *names)


def relative(path: str, folder: str) -> str:
    """The part of `path` below `folder`, which must hold it."""
    return path[len(folder.rstrip("/")) + 1 :]


def real(path: str) -> str:
    """With its symbolic links resolved. Buckets have none."""
    return path if is_remote(path) else os.path.realpath(path)


def identity(path: str) -> object:
    """Equal for all the names that symbolic and hard links give to one file or folder."""
    with suppress(OSError):
        if not is_remote(path) and (found := os.stat(path)).st_ino:
            return found.st_dev, found.st_ino
    return real(path)


def stat(path: str) -> FileInfo | None:
    return _system(path).stat(path)


def is_folder(path: str) -> bool:
    return _system(path).is_folder(path)


def folders(folder: str) -> list[str]:
    return _system(folder).folders(folder)


def walk(folder: str, depth: int | None = None) -> Iterator[FileInfo]:
    return _system(folder).walk(folder, depth)


def open_read(path: str) -> BinaryIO:
    return _system(path).open(path)


def fill(ranges: Mapping[str, Sequence[ByteRange]]) -> None:
    """The files may be both on disks and in buckets."""
    _LOCAL.fill({path: of_file for path, of_file in ranges.items() if not is_remote(path)})
    if remote := {path: of_file for path, of_file in ranges.items() if is_remote(path)}:
        _system(next(iter(remote))).fill(remote)


def create(path: str) -> AbstractContextManager[BinaryIO]:
    return _system(path).create(path)


def expect(paths: Iterable[str]) -> None:
    """For files whose headers are about to be read in turn. A disk then fetches many at once."""
    for path in paths:
        if not is_remote(path):
            local.expect(path)


def write_behind(path: str, file: BinaryIO) -> None:
    """For a file that is being created, and that this run will not read again."""
    if not is_remote(path):
        local.write_behind(file)


def move(source: str, target: str) -> None:
    _system(source).move(source, target)


def remove(path: str) -> None:
    _system(path).remove(path)


def remove_tree(folder: str) -> None:
    _system(folder).remove_tree(folder)


def read_bytes(path: str) -> bytes:
    return _system(path).read_bytes(path)


def write_bytes(path: str, content: bytes) -> None:
    _system(path).write_bytes(path, content)


def write_if(path: str, content: bytes, version: str | None) -> None:
    _system(path).write_if(path, content, version)


def chunks(path: str) -> Iterator[bytes]:
    with open_read(path) as file:
        while chunk := file.read(COPY_BYTES):
            yield chunk


def folder_until_exit(prefix: str) -> str:
    """A new local folder, which is removed when this process exits."""
    folder = tempfile.mkdtemp(prefix=prefix)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def copy_tree(source: str, target: str) -> None:
    """Copy a folder's files, also from one file system to another."""
    for info in walk(source):
        with create(join(target, relative(info.path, source))) as file:
            file.writelines(chunks(info.path))
