"""Files by absolute path or bucket URL, as the pipeline reaches them."""

import atexit
import functools
import os
import posixpath
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import BinaryIO

from arrayfeed.storage.base import ByteRange, FileInfo, FileSystem
from arrayfeed.storage.local import LocalFileSystem

__all__ = ["ByteRange", "FileInfo"]

_LOCAL = LocalFileSystem()
COPY_BYTES = 8 * 2**20


def is_remote(path: str) -> bool:
    return "://" in path


def _system(path: str) -> FileSystem:
    return _bucket_system(path.partition("://")[0]) if is_remote(path) else _LOCAL


@functools.cache
def _bucket_system(scheme: str) -> FileSystem:
    from arrayfeed.storage.buckets import bucket_system  # Imports Beam.

    return bucket_system(scheme)


def join(folder: str, *names: str) -> str:
    return posixpath.join(folder, *names)


def relative(path: str, folder: str) -> str:
    """The part of `path` below `folder`, which must hold it."""
    return path[len(folder.rstrip("/")) + 1 :]


def real(path: str) -> str:
    """With its symbolic links resolved. Buckets have none."""
    return path if is_remote(path) else os.path.realpath(path)


def stat(path: str) -> FileInfo | None:
    return _system(path).stat(path)


def is_folder(path: str) -> bool:
    return _system(path).is_folder(path)


def walk(folder: str, depth: int | None = None) -> Iterator[FileInfo]:
    return _system(folder).walk(folder, depth)


def open_read(path: str) -> BinaryIO:
    return _system(path).open(path)


def read_ranges(path: str, ranges: Sequence[ByteRange]) -> None:
    _system(path).read_ranges(path, ranges)


def create(path: str) -> AbstractContextManager[BinaryIO]:
    return _system(path).create(path)


def move(source: str, target: str) -> None:
    _system(source).move(source, target)


def remove(path: str) -> None:
    _system(path).remove(path)


def remove_tree(folder: str) -> None:
    _system(folder).remove_tree(folder)


def read_bytes(path: str) -> bytes:
    with open_read(path) as file:
        return file.read()


def write_bytes(path: str, content: bytes) -> None:
    with create(path) as file:
        file.write(content)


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
            for chunk in chunks(info.path):
                file.write(chunk)
