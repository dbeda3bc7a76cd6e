"""A dataset's folder as readers reach it, with every failure as one of arrayfeed's errors."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from arrayfeed import storage
from arrayfeed.errors import ArrayfeedError, DamagedDatasetError
from arrayfeed.storage import ByteRange, Flags
from arrayfeed.storage.base import Readable, ShortFileError

REMEDY = "Restore it from a copy, or build the dataset again; `arrayfeed verify` lists all damage."


@dataclass(frozen=True, slots=True)
class Folder:
    """Paths are relative to it. It holds no open file, so it can be pickled and forked.

    A missing or short file is a DamagedDatasetError, and any other failure an ArrayfeedError.
    """

    path: str
    flags: Flags | None = field(default=None, repr=False)
    """How to reach its bucket. None stands for the flags of the run that is under way."""

    def sizes(self, subfolder: str) -> dict[str, int]:
        """The size of each file directly in a subfolder; none if that is missing."""
        with self._reading(subfolder) as files:
            found = files.walk(storage.join(self.path, subfolder), depth=0)
            return {storage.relative(info.path, self.path): info.size for info in found}

    def exists(self, path: str) -> bool:
        whole = storage.join(self.path, path)
        with self._reading(path) as files:
            return bool(files.stat(whole)) or files.is_folder(whole)

    def chunks(self, path: str) -> Iterator[bytes]:
        with self._reading(path) as files, files.open(storage.join(self.path, path)) as file:
            while chunk := file.read(storage.COPY_BYTES):
                yield chunk

    def fill(self, ranges: Mapping[str, Sequence[ByteRange]]) -> None:
        """Every sample comes through here, so it does without `_reading`, which takes 1 µs."""
        try:
            whole = {f"{self.path}/{path}": of_file for path, of_file in ranges.items()}
            storage.readable(self.path, self.flags).fill(whole)
        except (OSError, ShortFileError) as error:
            raise self._explained(error) from error

    @contextmanager
    def _reading(self, path: str) -> Iterator[Readable]:
        try:
            yield storage.readable(self.path, self.flags)
        except (OSError, ShortFileError) as error:
            raise self._explained(error, path) from error

    def _explained(self, error: OSError | ShortFileError, path: str = "") -> ArrayfeedError:
        path = path or storage.relative(str(error.filename), self.path)
        if isinstance(error, ShortFileError):
            return damage(self, path, "is cut short")
        if isinstance(error, FileNotFoundError | NotADirectoryError | IsADirectoryError):
            return MissingFileError(f"{self.path}/{path} is missing. {REMEDY}")
        return ArrayfeedError(f"Cannot read {self.path}/{path}: {error}")


def folder_at(location: str | os.PathLike[str], flags: Flags = ()) -> Folder:
    path = os.fspath(location)
    if storage.is_remote(path):
        return Folder(path.rstrip("/"), flags)
    return Folder(os.path.abspath(os.path.expanduser(path)))


class MissingFileError(DamagedDatasetError):
    """A file is not there at all, which for the manifest means something other than damage."""


def damage(folder: Folder, path: str, problem: str) -> DamagedDatasetError:
    return DamagedDatasetError(f"{folder.path}/{path} {problem}. {REMEDY}")
