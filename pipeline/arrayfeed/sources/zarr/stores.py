"""A folder or a zip as a store for the Zarr library, through the run's own file systems."""

import asyncio
import copy
import os
import posixpath
import zipfile
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any, NoReturn, Self

from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype

from arrayfeed import storage
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.inflation import HARMLESS_BYTES, check_inflated
from arrayfeed.sources.streams import FileBytes
from arrayfeed.sources.zips import open_member


class ReadOnlyStore(Store):
    """The library only fetches keys from it, several at once and in threads of its own."""

    supports_writes = supports_deletes = supports_listing = False

    def __init__(self) -> None:
        super().__init__(read_only=True)
        self._limit = HARMLESS_BYTES

    def up_to(self, limit: int) -> Self:
        """The same store, for values that may have this many bytes."""
        store = copy.copy(self)
        store._limit = max(limit, HARMLESS_BYTES)
        return store

    @abstractmethod
    def fetch(self, key: str, part: slice | None = None) -> bytes | None:
        """None if there is no such key."""

    @abstractmethod
    def keys_below(self, folder: str, depth: int | None = None) -> Iterator[tuple[str, int]]:
        """Each with its size, relative to `folder` and up to `depth` levels further down."""

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        part = _as_slice(byte_range) if byte_range else None
        content = await asyncio.to_thread(self.fetch, key, part)
        return None if content is None else prototype.buffer.from_bytes(content)

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return [await self.get(key, prototype, part) for key, part in key_ranges]

    def __eq__(self, other: object) -> bool:
        return self is other

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("This store only fetches keys.")

    exists = set = delete = list = list_prefix = list_dir = _refuse


def _as_slice(part: ByteRequest) -> slice:
    if isinstance(part, RangeByteRequest):
        return slice(part.start, part.end)
    return slice(part.offset if isinstance(part, OffsetByteRequest) else -part.suffix, None)


class FolderStore(ReadOnlyStore):
    def __init__(self, folder: str) -> None:
        super().__init__()
        self._folder = folder

    def fetch(self, key: str, part: slice | None = None) -> bytes | None:
        path = storage.join(self._folder, key)
        try:
            with closing(FileBytes(path)) as file:
                run = range(file.size)[part or slice(None)]
                check_inflated(len(run), self._limit)
                return file.read(run.start, len(run))
        except (FileNotFoundError, NotADirectoryError):
            # git-annex leaves such links, which must not read as the fill value.
            if os.path.islink(path):
                raise ArrayOrigin(path).error("is a link to nothing. Restore that file.") from None
            return None

    def keys_below(self, folder: str, depth: int | None = None) -> Iterator[tuple[str, int]]:
        top = storage.join(self._folder, folder).rstrip("/")
        return ((storage.relative(info.path, top), info.size) for info in storage.walk(top, depth))


class ZippedStore(ReadOnlyStore):
    def __init__(self, path: str, members: list[zipfile.ZipInfo], top: str) -> None:
        """A key that was written again occurs twice, and the later one counts."""
        super().__init__()
        self._path, self._top = path, top
        self._members = {info.filename: info for info in members if not info.is_dir()}
        self._latest: tuple[str, bytes] = ("", b"")
        """A compressed shard is asked for once for each of its chunks."""

    def fetch(self, key: str, part: slice | None = None) -> bytes | None:
        if (info := self._members.get(posixpath.join(self._top, key))) is None:
            return None
        known, content = self._latest
        if known != key:
            with closing(FileBytes(self._path)) as file:
                member = open_member(file, info, ArrayOrigin(self._path, key))
                if part and member.verbatim:
                    run = range(member.size)[part]
                    return file.read(member.verbatim[1] + run.start, len(run))
                check_inflated(member.size, self._limit)
                content = member.read(0, member.size)
                member.verify()
        if part:
            self._latest = key, content
        return content[part or slice(None)]

    def keys_below(self, folder: str, depth: int | None = None) -> Iterator[tuple[str, int]]:
        prefix = posixpath.join(self._top, folder, "")
        for name, info in self._members.items():
            if name.startswith(prefix) and (depth is None or name.count("/", len(prefix)) <= depth):
                yield name[len(prefix) :], info.file_size
