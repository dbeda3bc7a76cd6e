"""What the pipeline asks of a file system, and of a kind of bucket that stands in for one."""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import IO, BinaryIO, Protocol

CONNECTIONS = 32
"""Kept open by each client: enough for the shared request threads and their callers."""

_ERRNO = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT}

ByteRange = tuple[int, memoryview]
"""An offset in a file, and the buffer that is to be filled from there."""


@dataclass(frozen=True, slots=True)
class FileInfo:
    path: str
    size: int
    version: str
    """Changes whenever the content does: a modification time, a generation or an ETag."""


class FileSystem(Protocol):
    """Failures are OSErrors, and a missing file is a FileNotFoundError."""

    def stat(self, path: str) -> FileInfo | None:
        """The file at `path`; None if there is nothing, or a folder."""

    def is_folder(self, path: str) -> bool: ...

    def walk(self, folder: str, depth: int | None = None) -> Iterator[FileInfo]:
        """The files in `folder` and up to `depth` levels below, in any order; none if missing."""

    def open(self, path: str) -> BinaryIO:
        """A seekable reader that fetches little more than what is read from it."""

    def read_ranges(self, path: str, ranges: Sequence[ByteRange]) -> None:
        """Fill each buffer of bytes from its offset. Raises EOFError if the file ends first."""

    def create(self, path: str) -> AbstractContextManager[BinaryIO]:
        """A writer whose file appears whole on a clean exit, or not at all. Makes its folders."""

    def move(self, source: str, target: str) -> None:
        """Replace `target`, which is never seen half-written. A crash may leave `source` too."""

    def remove(self, path: str) -> None:
        """Delete a file if it exists."""

    def remove_tree(self, folder: str) -> None:
        """Delete a folder and all in it, if it exists."""


class ObjectStore(Protocol):
    """Objects by URL. Failures are OSErrors, and a missing object is a FileNotFoundError."""

    def head(self, url: str) -> FileInfo: ...

    def list(self, prefix: str, *, deep: bool, page: int = 1000) -> Iterator[FileInfo | str]:
        """The objects that start with `prefix`. Unless `deep`, subfolders come as prefixes."""

    def get(self, url: str, start: int, stop: int, version: str | None = None) -> bytes:
        """One request's worth of bytes, fewer if the object ends first."""

    def put(self, url: str, content: IO[bytes], size: int) -> None:
        """Replace the object, all at once."""

    def copy(self, source: str, target: str) -> None: ...

    def delete(self, url: str) -> None: ...


def split(url: str) -> tuple[str, str]:
    """The bucket and the key. Not urllib's, since `?` and `#` are ordinary in a key."""
    bucket, _, key = url.partition("://")[2].partition("/")
    return bucket, key


def failure(url: str, status: int | None, detail: object) -> OSError:
    """The OSError for an HTTP status, or for no answer at all."""
    if status == 412:
        return OSError(errno.ESTALE, "The file changed while it was being read", url)
    if code := _ERRNO.get(status or 0):
        advice = "; docs/buckets.md explains credentials" if code == errno.EACCES else ""
        return OSError(code, f"{os.strerror(code)} ({detail}){advice}", url)
    return ConnectionError(errno.EIO, f"The bucket request failed ({detail})", url)
