"""A seekable reader of one object, for callers that jump about as well as for those that stream."""

import errno
import io
from collections import deque
from dataclasses import dataclass
from typing import Any

from arrayfeed.storage.base import FileInfo, ObjectStore

MIN_FETCH_BYTES = 64 * 2**10
MAX_FETCH_BYTES = 8 * 2**20
KEPT_BYTES = 12 * 2**20
KEPT_ANSWERS = 64


@dataclass(frozen=True, slots=True)
class _Fetched:
    start: int
    content: bytes
    run: int
    """Bytes fetched in a row up to its end."""

    @property
    def stop(self) -> int:
        return self.start + len(self.content)


class RemoteFile(io.RawIOBase):
    """Reads ahead by half of what was just read in a row, so it wastes a third at most.

    Beam's streams fetch 16 MiB at every jump, and HDF5 jumps between its index and its chunks.
    """

    def __init__(self, store: ObjectStore, info: FileInfo) -> None:
        self.name = info.path
        self._store, self._info = store, info
        self._position = 0
        self._fetched: deque[_Fetched] = deque(maxlen=KEPT_ANSWERS)  # The last used comes first.

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._info.size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, "Seek before the start of the file", self.name)
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        left = max(self._info.size - self._position, 0)
        buffer = bytearray(left if size is None or size < 0 else min(size, left))
        self.readinto(buffer)
        return bytes(buffer)

    def readall(self) -> bytes:
        return self.read()

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer)
        wanted = max(min(target.nbytes, self._info.size - self._position), 0)
        filled = 0
        while filled < wanted:
            fetched = self._kept() or self._fetch(wanted - filled)
            part = memoryview(fetched.content)[self._position - fetched.start :][: wanted - filled]
            target.cast("B")[filled : filled + len(part)] = part
            filled += len(part)
            self._position += len(part)
        return filled

    def close(self) -> None:
        self._fetched.clear()
        super().close()

    def _kept(self) -> _Fetched | None:
        for place, fetched in enumerate(self._fetched):
            if fetched.start <= self._position < fetched.stop:
                del self._fetched[place]
                self._fetched.appendleft(fetched)
                return fetched
        return None

    def _fetch(self, wanted: int) -> _Fetched:
        start = self._position
        runs = (kept.run for kept in self._fetched if 0 <= start - kept.stop < MIN_FETCH_BYTES)
        run = max(runs, default=0)
        size = min(max(wanted, run // 2, MIN_FETCH_BYTES), MAX_FETCH_BYTES, self._info.size - start)
        content = self._store.get(self.name, start, start + size, self._info.version)
        if len(content) != size:
            raise OSError(errno.ESTALE, "The file changed while it was being read", self.name)
        fetched = _Fetched(start, content, run + size)
        self._fetched.appendleft(fetched)
        while sum(len(kept.content) for kept in self._fetched) > KEPT_BYTES:
            self._fetched.pop()
        return fetched
