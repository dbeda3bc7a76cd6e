"""The machine's own disks, and shared ones mounted on it."""

import os
import shutil
import stat
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO

from arrayfeed.storage.base import ByteRange, FileInfo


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

    def read_ranges(self, path: str, ranges: Sequence[ByteRange]) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            for offset, buffer in ranges:
                filled = 0
                while filled < len(buffer):
                    count = os.preadv(descriptor, [buffer[filled:]], offset + filled)
                    if not count:
                        raise EOFError(f"{path} ends at byte {offset + filled}")
                    filled += count
        finally:
            os.close(descriptor)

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

    def move(self, source: str, target: str) -> None:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.replace(source, target)

    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError):
            os.remove(path)

    def remove_tree(self, folder: str) -> None:
        if os.path.isdir(folder):
            shutil.rmtree(folder)
