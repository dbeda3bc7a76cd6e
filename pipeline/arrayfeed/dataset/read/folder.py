"""A dataset's folder as readers reach it: on a disk, or in a bucket through fsspec."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from arrayfeed import storage
from arrayfeed.errors import ArrayfeedError, DamagedDatasetError, UsageError
from arrayfeed.storage import ByteRange

REMEDY = "Restore it from a copy, or build the dataset again; `arrayfeed verify` lists all damage."

_DRIVERS = {"gs": "gcsfs", "s3": "s3fs"}
_GAP_BYTES = 64 * 2**10
"""Fetching this much for nothing takes less time than another request."""


@dataclass(frozen=True, slots=True)
class Folder:
    """On a disk. Paths are relative to it. It holds no open file, so it can be pickled and forked.

    A missing or short file is a DamagedDatasetError, and any other failure an ArrayfeedError.
    """

    path: str

    def sizes(self, subfolder: str) -> dict[str, int]:
        """The size of each file directly in a subfolder; none if that is missing."""
        with _reading(self, subfolder, OSError):
            found = storage.walk(storage.join(self.path, subfolder), depth=0)
            return {os.path.relpath(info.path, self.path): info.size for info in found}

    def exists(self, path: str) -> bool:
        whole = storage.join(self.path, path)
        return bool(storage.stat(whole)) or storage.is_folder(whole)

    def chunks(self, path: str) -> Iterator[bytes]:
        with _reading(self, path, OSError):
            yield from storage.chunks(storage.join(self.path, path))

    def fill(self, ranges: Mapping[str, Sequence[ByteRange]]) -> None:
        for path, own in ranges.items():
            with _reading(self, path, OSError):
                storage.read_ranges(storage.join(self.path, path), own)


def folder_at(location: str | os.PathLike[str]) -> Folder:
    path = os.fspath(location)
    if storage.is_remote(path):
        return BucketFolder(path.rstrip("/"))
    return Folder(os.path.abspath(os.path.expanduser(path)))


class MissingFileError(DamagedDatasetError):
    """A file is not there at all, which for the manifest means something other than damage."""


def damage(folder: Folder, path: str, problem: str) -> DamagedDatasetError:
    return DamagedDatasetError(f"{folder.path}/{path} {problem}. {REMEDY}")


@contextmanager
def _reading(folder: Folder, path: str, failures: type[Exception]) -> Iterator[None]:
    try:
        yield
    except ArrayfeedError:
        raise
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError) as error:
        raise MissingFileError(f"{folder.path}/{path} is missing. {REMEDY}") from error
    except EOFError as error:
        raise damage(folder, path, "is cut short") from error
    except failures as error:
        raise ArrayfeedError(f"Cannot read {folder.path}/{path}: {error}") from error


class BucketFolder(Folder):
    """Each fsspec driver raises its own client's exceptions, which share no narrower base."""

    def sizes(self, subfolder: str) -> dict[str, int]:
        with _reading(self, subfolder, Exception):
            system, root = self._system()
            system.invalidate_cache()
            try:
                listing = system.ls(storage.join(root, subfolder), detail=True)
            except FileNotFoundError:
                return {}
        files = (entry for entry in listing if entry["type"] == "file")
        return {storage.relative(entry["name"], root): entry["size"] for entry in files}

    def exists(self, path: str) -> bool:
        with _reading(self, path, Exception):
            system, root = self._system()
            system.invalidate_cache()
            return bool(system.exists(storage.join(root, path)))

    def chunks(self, path: str) -> Iterator[bytes]:
        with _reading(self, path, Exception):
            system, root = self._system()
            system.invalidate_cache()  # A remembered size would cut a rewritten file short.
            with system.open(storage.join(root, path), "rb", cache_type="none") as file:
                while chunk := file.read(storage.COPY_BYTES):
                    yield chunk

    def fill(self, ranges: Mapping[str, Sequence[ByteRange]]) -> None:
        from arrayfeed.storage.ranges import plan_requests  # Imports NumPy.

        requests = [
            (path, request)
            for path, own in ranges.items()
            for request in plan_requests(own, _GAP_BYTES, storage.COPY_BYTES)
        ]
        with _reading(self, requests[0][0], Exception):
            system, root = self._system()
            answers = system.cat_ranges(  # All at once, where the driver is asynchronous.
                [storage.join(root, path) for path, _ in requests],
                [request.start for _, request in requests],
                [request.stop for _, request in requests],
                on_error="return",
            )
        for (path, request), answer in zip(requests, answers, strict=True):
            with _reading(self, path, Exception):
                if isinstance(answer, Exception):
                    raise answer
                request.fill(answer)

    def _system(self) -> tuple[Any, str]:
        """fsspec keeps one file system for each process, and makes a new one after a fork."""
        import fsspec

        scheme = self.path.partition("://")[0]
        try:
            system, root = fsspec.core.url_to_fs(self.path)
        except ImportError as error:
            remedy = f"Run `pip install {_DRIVERS[scheme]}`." if scheme in _DRIVERS else error
            raise UsageError(f"Reading {self.path} needs an fsspec driver. {remedy}") from error
        except ValueError as error:
            raise UsageError(
                f"Cannot open {self.path} ({error}). Give a local, gs:// or s3:// folder."
            ) from error
        return system, root
