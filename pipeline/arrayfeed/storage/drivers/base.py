"""What the drivers share: fsspec's own calls, their errors as OSErrors, and patience."""

import errno
import os
import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Self, TypeVar

from arrayfeed.errors import UsageError
from arrayfeed.storage.base import FileInfo

_T = TypeVar("_T")

ANONYMOUS, REQUESTER_PAYS = "anonymous", "requester-pays"
UNCACHED = {"skip_instance_cache": True, "use_listings_cache": False}
"""Other processes write where this one lists, and the user's own fsspec keeps its settings."""
PATIENCE_SECONDS = 300
"""For a service that is busy or down. The libraries' own retries end much sooner."""
_LONGEST_PAUSE_SECONDS = 15
_PASSING = (None, 408, 409, 429, 500, 502, 503, 504)
"""HTTP statuses after which to try again. None stands for no answer, or a broken one."""

Page = tuple[list[FileInfo | str], str | None]
"""A listing's objects and subfolders, and the token for its next page."""


class Address(NamedTuple):
    """`scheme://access@bucket/key`. Not urllib's, since `?` and `#` are ordinary in a key."""

    scheme: str
    access: str
    bucket: str
    key: str

    @classmethod
    def of(cls, url: str) -> Self:
        scheme, _, rest = url.partition("://")
        authority, _, key = rest.partition("/")
        access, _, bucket = authority.rpartition("@")
        return cls(scheme, access, bucket, key)

    @property
    def name(self) -> str:
        """As fsspec takes it."""
        return f"{self.bucket}/{self.key}"

    def url(self, key: str) -> str:
        """Of another object in the bucket, reached in the same way."""
        access = f"{self.access}@" if self.access else ""
        return f"{self.scheme}://{access}{self.bucket}/{key}"


class BucketDriver(ABC):
    """Every call may be repeated without harm, and is, until the service answers it.

    A subclass sends, through its fsspec file system, the requests for which fsspec has no call: a
    read of one version, a conditional write, and a listing that comes in pages.
    """

    def __init__(self, scheme: str, access: str, flags: Mapping[str, Any]) -> None:
        mode, _, project = access.partition(":")
        if mode not in ("", ANONYMOUS, REQUESTER_PAYS):  # It may be a secret, so it is not shown.
            raise UsageError(
                f"Before a bucket's name, {scheme}:// takes only {ANONYMOUS}@ or "
                f"{REQUESTER_PAYS}@. docs/guides/buckets.md explains credentials."
            )
        self._has_answered = False
        self._files = self._persist(f"{scheme}://", lambda: self._connect(mode, project, flags))
        self._has_answered = False  # Making the client sent nothing.

    @abstractmethod
    def _connect(self, mode: str, project: str, flags: Mapping[str, Any]) -> Any: ...

    @abstractmethod
    def _status(self, error: Exception) -> int | None:
        """The HTTP status that one of the library's errors stands for."""

    @abstractmethod
    def _upload_options(self, size: int) -> dict[str, int]:
        """Those that bound the memory of `put_file`, for a file of this size."""

    @abstractmethod
    def _head(self, at: Address) -> FileInfo: ...

    @abstractmethod
    def _page(self, at: Address, deep: bool, size: int, token: str | None) -> Page: ...

    @abstractmethod
    def _get(self, at: Address, byte_range: str | None, version: str | None) -> bytes: ...

    @abstractmethod
    def _put(self, at: Address, content: bytes, version: str | None) -> None:
        """In one request. Only over `version`, if one is given; the empty one means no object."""

    def head(self, url: str) -> FileInfo:
        return self._persist(url, self._head, Address.of(url))

    def list(self, prefix: str, *, deep: bool, page: int = 1000) -> Iterator[FileInfo | str]:
        """The objects that start with `prefix`. Unless `deep`, subfolders come as prefixes."""
        token = None
        while True:
            found, token = self._persist(prefix, self._page, Address.of(prefix), deep, page, token)
            yield from found
            if not token:
                return

    def get_whole(self, url: str) -> bytes:
        return self._persist(url, self._get, Address.of(url), None, None)

    def get(self, url: str, start: int, stop: int, version: str | None = None) -> bytes:
        """One request's worth of bytes, fewer if the object ends first."""
        byte_range = f"bytes={start}-{stop - 1}"
        try:
            content = self._persist(url, self._get, Address.of(url), byte_range, version)
        except OSError as error:
            if error.errno == errno.ERANGE:
                return b""
            raise
        if len(content) > stop - start:
            raise OSError(errno.EIO, "The store sent the whole object for a part of it", url)
        return content

    def put(self, url: str, content: bytes) -> None:
        self._persist(url, self._put, Address.of(url), content, None)

    def put_file(self, url: str, local: str) -> None:
        options = self._upload_options(os.path.getsize(local))
        self._persist(url, lambda: self._files.put_file(local, Address.of(url).name, **options))

    def put_if(self, url: str, content: bytes, version: str | None) -> None:
        try:
            self._persist(url, self._put, Address.of(url), content, version or "")
        except OSError as error:
            was_refused = error.errno == errno.ESTALE or (version and error.errno == errno.ENOENT)
            if not (was_refused or error.errno == errno.ENOSYS):
                raise
            # Older S3 stores lack conditions, and Ceph refuses even an ETag that matches.
            if not was_refused or (version and self._version(url) == version):
                self.put(url, content)

    def _version(self, url: str) -> str | None:
        with suppress(FileNotFoundError):
            return self.head(url).version
        return None

    def copy(self, source: str, target: str) -> None:
        self._persist(source, self._files.cp_file, Address.of(source).name, Address.of(target).name)

    def delete(self, url: str) -> None:
        with suppress(FileNotFoundError):
            self._persist(url, self._files.rm_file, Address.of(url).name)

    def _persist(self, url: str, call: Callable[..., _T], *arguments: object) -> _T:
        """A server that has never answered is more likely a wrong address than a passing fault."""
        pause, deadline = 0.2, time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                result = call(*arguments)
                self._has_answered = True
                return result
            except Exception as error:  # Of five libraries, with no base class in common.
                status = self._status(error)
                self._has_answered |= status is not None
                if status not in _PASSING or not self._has_answered or time.monotonic() > deadline:
                    raise _failure(url, status, error) from error
            time.sleep(random.uniform(0, pause))
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def _failure(url: str, status: int | None, error: Exception) -> OSError:
    detail = " ".join(str(error).split()) or type(error).__name__
    if status in (401, 403):
        at = Address.of(url)
        public, paid = (at._replace(access=mode).url("") for mode in (ANONYMOUS, REQUESTER_PAYS))
        advice = f"; a public bucket is {public}, and one that charges its readers {paid}"
        advice = f"{advice * (not at.access)}; docs/guides/buckets.md explains credentials"
        return OSError(errno.EACCES, f"Permission denied ({detail}){advice}", url)
    if status == 412:
        return OSError(errno.ESTALE, "The file changed while it was being read", url)
    if code := {404: errno.ENOENT, 416: errno.ERANGE, 501: errno.ENOSYS}.get(status or 0):
        return OSError(code, os.strerror(code), url)
    return ConnectionError(errno.EIO, f"The bucket request failed ({detail})", url)
