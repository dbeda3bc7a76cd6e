"""What a format tells the registry about itself."""

from collections.abc import Callable
from dataclasses import dataclass

from arrayfeed.sources.base import Source
from arrayfeed.sources.streams import FileBytes
from arrayfeed.storage import FileInfo


@dataclass(frozen=True, slots=True)
class OpenOptions:
    root: str
    """The input's folder, within which a file may point to others."""
    allow_pickle: bool
    linked: set[FileInfo]
    """Receives the other files that the source turns to."""


@dataclass(frozen=True, slots=True)
class Format:
    extensions: tuple[str, ...]
    """Lower case. They decide only whether a file that nothing recognises is worth an error."""
    recognises: Callable[[FileBytes], bool]
    open: Callable[[FileBytes, OpenOptions], Source]
    """The source takes over the open file."""


@dataclass(frozen=True, slots=True)
class FolderFormat:
    """A folder that acts as one file."""

    markers: tuple[str, ...]
    """A file of any of these names marks its folder."""
    open: Callable[[str], Source]
