"""What a kind of bucket must offer. buckets.py makes a file system of it."""

import errno
import os
from collections.abc import Iterator
from typing import IO, Protocol

from arrayfeed.storage.base import FileInfo

CONNECTIONS = 32
"""Kept open by each client: enough for the shared request threads and their callers."""

_ERRNO = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT}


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
