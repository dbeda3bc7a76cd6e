"""Reading parts of objects: ranges that are known beforehand, and a file that can be sought in."""

import bisect
import errno
import io
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from arrayfeed.storage.base import ByteRange, FileInfo, ShortFileError
from arrayfeed.storage.drivers.base import BucketDriver
from arrayfeed.storage.parallel import overlapped
from arrayfeed.storage.ranges import RangeRequest, merge_nearby, plan_requests

MIN_FETCH_BYTES = 64 * 2**10
MAX_FETCH_BYTES = 8 * 2**20
MAX_GAP_BYTES = 32 * 2**10
"""Ranges closer than this share a request: the bytes between cost less than another one."""
KEPT_BYTES = 12 * 2**20
KEPT_ANSWERS = 64
MAX_EXPECTED_BYTES = 64 * 2**20
_EXPECTED_GAP_BYTES = 4 * 2**10
"""Smaller, since these gaps are kept in memory."""
_RANGES_AT_ONCE = 32


def fill_from(
    get: Callable[[str, int, int], bytes],
    ranges: Mapping[str, Sequence[ByteRange]],
    *,
    in_turn: bool = False,
) -> None:
    """`get` gives an object's bytes from a start to a stop."""

    def fetch(wanted: tuple[str, RangeRequest]) -> None:
        path, request = wanted
        answer = get(path, request.start, request.stop)
        if len(answer) != request.stop - request.start:
            raise ShortFileError(path)
        request.fill(answer)

    requests = [
        (path, request)
        for path, of_file in ranges.items()
        for request in plan_requests(of_file, MAX_GAP_BYTES, MAX_FETCH_BYTES)
    ]
    in_turn = in_turn or len(requests) < 2
    list(map(fetch, requests) if in_turn else overlapped(fetch, requests, _RANGES_AT_ONCE))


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

    def __init__(self, driver: BucketDriver, info: FileInfo) -> None:
        self.name = info.path
        self._driver, self._info = driver, info
        self._position = 0
        self._fetched: deque[_Fetched] = deque(maxlen=KEPT_ANSWERS)  # The last used comes first.
        self._expected: list[_Fetched] = []  # In order of both their starts and their stops.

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
            at = self._position
            fetched = self._held(at) or self._read_ahead(at, wanted - filled)
            part = memoryview(fetched.content)[at - fetched.start :][: wanted - filled]
            target.cast("B")[filled : filled + len(part)] = part
            filled += len(part)
            self._position += len(part)
        return filled

    def expect(self, runs: Sequence[range]) -> None:
        """Fetch these bytes now and together, and hold them until the next call.

        This only spares later reads their wait, so what exceeds the file or the limit is left out.
        """
        held: dict[int, _Fetched] = {}
        missing, room = [], MAX_EXPECTED_BYTES
        for run in runs:
            start, stop = run.start, min(run.stop, self._info.size)
            while start < stop and (fetched := self._held(start)):
                held[id(fetched)], start = fetched, fetched.stop
            if 0 <= start < stop and (room := room - (stop - start) - _EXPECTED_GAP_BYTES) >= 0:
                missing.append((start, stop))
        self._expected = []
        for fetched in sorted([*held.values(), *self._fetch_all(missing)], key=_start):
            if not self._expected or fetched.stop > self._expected[-1].stop:
                self._expected.append(fetched)

    def close(self) -> None:
        self._fetched.clear()
        self._expected.clear()
        super().close()

    def _held(self, position: int) -> _Fetched | None:
        for place, fetched in enumerate(self._fetched):
            if fetched.start <= position < fetched.stop:
                del self._fetched[place]
                self._fetched.appendleft(fetched)
                return fetched
        after = bisect.bisect(self._expected, position, key=_start)
        is_held = after and position < self._expected[after - 1].stop
        return self._expected[after - 1] if is_held else None

    def _fetch_all(self, missing: list[tuple[int, int]]) -> list[_Fetched]:
        if not missing:
            return []
        starts, stops = np.array(sorted(missing)).T
        merged, _ = merge_nearby(starts, np.maximum.accumulate(stops), _EXPECTED_GAP_BYTES)
        parts = [
            range(start, min(start + MAX_FETCH_BYTES, stop))
            for first, stop in merged.tolist()
            for start in range(first, stop, MAX_FETCH_BYTES)
        ]
        if len(parts) == 1:
            return [self._read_ahead(parts[0].start, len(parts[0]))]
        return list(overlapped(self._fetch, parts, _RANGES_AT_ONCE))

    def _read_ahead(self, start: int, wanted: int) -> _Fetched:
        runs = (kept.run for kept in self._fetched if 0 <= start - kept.stop < MIN_FETCH_BYTES)
        run = max(runs, default=0)
        size = min(max(wanted, run // 2, MIN_FETCH_BYTES), MAX_FETCH_BYTES, self._info.size - start)
        fetched = self._fetch(range(start, start + size), run)
        self._fetched.appendleft(fetched)
        while sum(len(kept.content) for kept in self._fetched) > KEPT_BYTES:
            self._fetched.pop()
        return fetched

    def _fetch(self, part: range, run: int = 0) -> _Fetched:
        content = self._driver.get(self.name, part.start, part.stop, self._info.version)
        if len(content) != len(part):
            raise OSError(errno.ESTALE, "The file changed while it was being read", self.name)
        return _Fetched(part.start, content, run + len(part))


def _start(fetched: _Fetched) -> int:
    return fetched.start
