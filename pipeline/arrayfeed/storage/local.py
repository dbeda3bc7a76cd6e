"""The machine's own disks, and shared ones mounted on it."""

import os
import shutil
import stat
import sys
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO, TypeVar

from arrayfeed.storage.base import ByteRange, FileInfo, ShortFileError

_Result = TypeVar("_Result")

_HEADER_BYTES = 2**12
_FROM_CACHE: int = getattr(os, "RWF_NOWAIT", 0)


class LocalFileSystem:
    """Beam's own local file system would do, but importing Beam costs every command seconds."""

    def stat(self, path: str) -> FileInfo | None:
        try:
            found = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if not stat.S_ISREG(found.st_mode):
            return None
        return FileInfo(path, found.st_size, str(found.st_mtime_ns))

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def folders(self, folder: str) -> list[str]:
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as listing:
            return [entry.path for entry in listing if entry.is_dir()]
        return []

    def walk(self, folder: str, depth: int | None = None) -> Iterator[FileInfo]:
        return self._walk(folder, depth, frozenset())

    def _walk(self, folder: str, depth: int | None, above: frozenset[str]) -> Iterator[FileInfo]:
        real = os.path.realpath(folder)
        if real in above:  # A link that leads back up.
            return
        try:
            with os.scandir(folder) as listing:
                entries = list(listing)
        except (FileNotFoundError, NotADirectoryError):
            return
        for entry in entries:
            if entry.is_dir():
                if depth != 0:
                    yield from self._walk(entry.path, depth and depth - 1, above | {real})
            elif info := self.stat(entry.path):
                yield info
            elif entry.is_symlink():  # Dangling: listed, so that a missing input is noticed.
                yield FileInfo(entry.path, 0, "")

    def open(self, path: str) -> BinaryIO:
        return open(path, "rb")

    def read_bytes(self, path: str) -> bytes:
        with open(path, "rb") as file:
            return file.read()

    def fill(self, ranges: Mapping[str, Sequence[ByteRange]]) -> None:
        """All ranges are asked for before any is waited for, so the disk works on many at once."""
        asked = []
        for path, of_file in ranges.items():
            if rest := _on_file(_fill_or_ask, path, of_file):
                asked.append((path, rest))
        for path, rest in asked:
            _on_file(_fill, path, rest)

    @contextmanager
    def create(self, path: str) -> Iterator[BinaryIO]:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        partial = f"{path}.{uuid.uuid4().hex}.partial"
        try:
            with open(partial, "wb") as file:
                yield file
            os.replace(partial, path)
        finally:
            self.remove(partial)

    def write_bytes(self, path: str, content: bytes) -> None:
        with self.create(path) as file:
            file.write(content)

    def write_if(self, path: str, content: bytes, version: str | None) -> None:
        """A disk cannot compare and write at once, so two that try together may both write."""
        info = self.stat(path)
        if (info and info.version) == version:
            self.write_bytes(path, content)

    def move(self, source: str, target: str) -> None:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.replace(source, target)

    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError):
            os.remove(path)

    def remove_tree(self, folder: str) -> None:
        if os.path.isdir(folder):
            shutil.rmtree(folder)


def _on_file(
    act: Callable[[int, Sequence[ByteRange]], _Result], path: str, ranges: Sequence[ByteRange]
) -> _Result:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return act(descriptor, ranges)
    except EOFError:
        raise ShortFileError(path) from None
    except OSError as error:
        error.filename = path
        raise
    finally:
        os.close(descriptor)


def _fill_or_ask(descriptor: int, ranges: Sequence[ByteRange]) -> Sequence[ByteRange]:
    """Fills the first ranges from the page cache, and gives the others, which it has asked for."""
    if sys.platform != "linux":
        return ranges
    done = 0
    try:
        for offset, buffer in ranges:
            if os.preadv(descriptor, (buffer,), offset, _FROM_CACHE) < len(buffer):
                break
            done += 1
    except OSError:  # It would have to wait, or the file system cannot tell.
        pass
    for offset, buffer in (rest := ranges[done:]):
        os.posix_fadvise(descriptor, offset, len(buffer), os.POSIX_FADV_WILLNEED)
    return rest


def _fill(descriptor: int, ranges: Sequence[ByteRange]) -> None:
    for offset, buffer in ranges:
        filled = 0
        while filled < len(buffer):
            if not (count := os.preadv(descriptor, [buffer[filled:]], offset + filled)):
                raise EOFError
            filled += count


def expect(path: str) -> None:
    """Has the disk start on the file's beginning. Whoever opens it next meets any failure."""
    if sys.platform == "linux":
        with suppress(OSError):
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                os.posix_fadvise(descriptor, 0, _HEADER_BYTES, os.POSIX_FADV_WILLNEED)
            finally:
                os.close(descriptor)


def write_behind(file: BinaryIO) -> None:
    """Has the disk start on what is written, and frees the memory of what it has finished.

    The next writes then reuse those pages. Otherwise the output would push the input out of the
    page cache, and a virtual machine would have to get every page from its host.
    """
    if sys.platform == "linux":
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
