"""What arrayfeed asks of a file system."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import BinaryIO, Protocol

ByteRange = tuple[int, memoryview]
"""An offset in a file, and the buffer that is to be filled from there."""

Flags = tuple[tuple[str, str | bool], ...]
"""Those of Beam's options that say how to reach a bucket, such as `s3_endpoint_url`."""


@dataclass(frozen=True, slots=True)
class FileInfo:
    path: str
    size: int
    version: str
    """Changes whenever the content does: a modification time, a generation or an ETag."""


class ShortFileError(EOFError):
    """A file ends before the bytes that were asked for."""

    def __init__(self, filename: str) -> None:
        super().__init__(filename)
        self.filename = filename

    def __str__(self) -> str:
        return f"{self.filename} ends early"


class Readable(Protocol):
    """Failures are OSErrors that name the file, and a missing one is a FileNotFoundError."""

    def stat(self, path: str) -> FileInfo | None:
        """The file at `path`; None if there is nothing, or a folder."""

    def is_folder(self, path: str) -> bool: ...

    def walk(self, folder: str, depth: int | None = None) -> Iterator[FileInfo]:
        """The files in `folder` and up to `depth` levels below, in any order; none if missing."""

    def open(self, path: str) -> BinaryIO:
        """A seekable reader that fetches little more than what is read from it."""

    def fill(self, ranges: Mapping[str, Sequence[ByteRange]]) -> None:
        """Fill each buffer from its offset in its file, or raise ShortFileError."""


class FileSystem(Readable, Protocol):
    def folders(self, folder: str) -> list[str]:
        """Those directly in `folder`; none if it is missing."""

    def read_bytes(self, path: str) -> bytes: ...

    def create(self, path: str) -> AbstractContextManager[BinaryIO]:
        """A writer whose file appears whole on a clean exit, or not at all. Makes its folders."""

    def write_bytes(self, path: str, content: bytes) -> None: ...

    def write_if(self, path: str, content: bytes, version: str | None) -> None:
        """Write only over this version of the file or, given None, only where there is no file.

        It does not tell whether it wrote, since a request that is sent again after a lost answer
        is refused for its own first attempt. Read the file to find out.
        """

    def move(self, source: str, target: str) -> None:
        """Replace `target`, which is never seen half-written. A crash may leave `source` too."""

    def remove(self, path: str) -> None:
        """Delete a file if it exists."""

    def remove_tree(self, folder: str) -> None:
        """Delete a folder and all in it, if it exists."""
