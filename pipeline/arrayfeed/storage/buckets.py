"""gs:// and s3:// as file systems."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import BinaryIO, cast

from arrayfeed.storage.base import ByteRange, FileInfo, Flags
from arrayfeed.storage.drivers import driver_for
from arrayfeed.storage.drivers.base import Address
from arrayfeed.storage.parallel import overlapped
from arrayfeed.storage.remote_file import RemoteFile, fill_from

_SMALL_BYTES = 8 * 2**20
"""A larger upload goes in parts, from a temporary file."""


@dataclass(frozen=True)
class BucketFileSystem:
    """It holds no connection, so it can be pickled and forked."""

    flags: Flags = field(repr=False)

    def stat(self, path: str) -> FileInfo | None:
        driver = driver_for(path, self.flags)
        if path.endswith("/") or not Address.of(path).key:
            return None
        try:
            return driver.head(path)
        except FileNotFoundError:
            return None

    def is_folder(self, path: str) -> bool:
        try:
            first = next(driver_for(path, self.flags).list(_prefix(path), deep=True, page=1), None)
        except FileNotFoundError:
            return False
        return first is not None or not Address.of(path).key

    def folders(self, folder: str) -> list[str]:
        return [entry[:-1] for entry in self._list(folder, deep=False) if isinstance(entry, str)]

    def walk(self, folder: str, depth: int | None = None) -> Iterator[FileInfo]:
        below = []
        for entry in self._list(folder, deep=depth is None):
            if isinstance(entry, str):
                below.append(entry)
            elif not entry.path.endswith("/"):  # Consoles and TensorFlow mark folders so.
                yield entry
        if depth:
            threads = 16 if depth == 1 else 1  # Only the last level, or they would multiply.
            for files in overlapped(
                lambda below: list(self.walk(below, depth - 1)), below, threads
            ):
                yield from files

    def _list(self, folder: str, deep: bool) -> Iterator[FileInfo | str]:
        with suppress(FileNotFoundError):
            yield from driver_for(folder, self.flags).list(_prefix(folder), deep=deep)

    def open(self, path: str) -> BinaryIO:
        driver = driver_for(path, self.flags)
        return cast(BinaryIO, RemoteFile(driver, driver.head(path)))

    def read_bytes(self, path: str) -> bytes:
        return driver_for(path, self.flags).get_whole(path)

    def fill(self, ranges: Mapping[str, Sequence[ByteRange]]) -> None:
        fill_from(lambda path, *run: driver_for(path, self.flags).get(path, *run), ranges)

    @contextmanager
    def create(self, path: str) -> Iterator[BinaryIO]:
        with tempfile.NamedTemporaryFile() as file:
            yield cast(BinaryIO, file)
            size = file.seek(0, os.SEEK_END)
            file.seek(0)
            if size <= _SMALL_BYTES:
                driver_for(path, self.flags).put(path, file.read())
            else:
                driver_for(path, self.flags).put_file(path, file.name)

    def write_bytes(self, path: str, content: bytes) -> None:
        if len(content) <= _SMALL_BYTES:
            driver_for(path, self.flags).put(path, content)
        else:
            with self.create(path) as file:
                file.write(content)

    def write_if(self, path: str, content: bytes, version: str | None) -> None:
        driver_for(path, self.flags).put_if(path, content, version)

    def move(self, source: str, target: str) -> None:
        if source != target:
            driver_for(source, self.flags).copy(source, target)
            self.remove(source)

    def remove(self, path: str) -> None:
        driver_for(path, self.flags).delete(path)

    def remove_tree(self, folder: str) -> None:
        """One request for each object: older S3 stores reject botocore's way to delete many."""
        paths = (entry.path for entry in self._list(folder, True) if isinstance(entry, FileInfo))
        for _ in overlapped(self.remove, paths):
            pass


def _prefix(folder: str) -> str:
    return folder if folder.endswith("/") else f"{folder}/"
