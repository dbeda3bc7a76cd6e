"""Any other storage that fsspec has a driver for. A dataset can be read there, and not built."""

import errno
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO, cast

import fsspec

from arrayfeed.errors import UsageError
from arrayfeed.storage.base import ByteRange, FileInfo
from arrayfeed.storage.remote_file import fill_from


class OtherFiles:
    def __init__(self, folder: str) -> None:
        """All paths start with `folder`, which may be one of fsspec's chains of URLs."""
        try:
            self._files, self._root = fsspec.core.url_to_fs(folder)
        except ImportError as error:
            raise UsageError(f"Reading {folder} needs an fsspec driver. {error}") from error
        except ValueError as error:
            raise UsageError(
                f"Cannot open {folder} ({error}). Give a local, gs:// or s3:// folder."
            ) from error
        self._folder = folder

    @contextmanager
    def _named(self, path: str) -> Iterator[str]:
        """Gives the driver's name for a path. Its errors have no base class in common."""
        try:
            self._files.invalidate_cache()  # A remembered size would cut a rewritten file short.
            yield self._root + path.removeprefix(self._folder)
        except FileNotFoundError as error:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path) from error
        except Exception as error:
            raise OSError(errno.EIO, str(error), path) from error

    def stat(self, path: str) -> FileInfo | None:
        with self._named(path) as name:
            return FileInfo(path, self._files.size(name), "") if self._files.isfile(name) else None

    def is_folder(self, path: str) -> bool:
        with self._named(path) as name:
            return bool(self._files.isdir(name))

    def walk(self, folder: str, depth: int | None = None) -> Iterator[FileInfo]:
        with suppress(FileNotFoundError), self._named(folder) as name:
            levels = None if depth is None else depth + 1
            for path, entry in self._files.find(name, maxdepth=levels, detail=True).items():
                below = path.lstrip("/").removeprefix(name.lstrip("/"))
                yield FileInfo(folder + below, entry["size"], "")

    def open(self, path: str) -> BinaryIO:
        with self._named(path) as name:
            return cast(BinaryIO, self._files.open(name, "rb"))

    def fill(self, ranges: Mapping[str, Sequence[ByteRange]]) -> None:
        # Only an asynchronous driver is sure to be safe in several threads.
        fill_from(self._get, ranges, in_turn=not self._files.async_impl)

    def _get(self, path: str, start: int, stop: int) -> bytes:
        with self._named(path) as name:
            return bytes(self._files.cat_file(name, start=start, end=stop))
