"""What the pipeline asks of a file system. Buckets can do all of it; none of it needs a rename."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import BinaryIO, Protocol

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
