"""Merging reads that lie close together, since a read or a request costs more than a small gap."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from arrayfeed.schema import Values
from arrayfeed.storage.base import ByteRange


def merge_nearby(starts: Values, stops: Values, gap: "float | Values") -> tuple[Values, Values]:
    """Merge ascending ranges that have at most `gap` between them.

    `gap` may be given for each pair of neighbours, where -inf keeps the two apart. The results are
    a row of (start, stop) for each merged range, and the number of the first range in each.
    """
    firsts = np.flatnonzero(np.r_[True, starts[1:] - stops[:-1] > gap])
    return np.stack([starts[firsts], np.maximum.reduceat(stops, firsts)], axis=1), firsts


@dataclass(frozen=True, slots=True)
class RangeRequest:
    """Bytes `start` to `stop` of an object in a bucket, and the buffers that they fill."""

    start: int
    stop: int
    ranges: Sequence[ByteRange]

    def fill(self, answer: bytes) -> None:
        for offset, buffer in self.ranges:
            buffer[:] = memoryview(answer)[offset - self.start :][: len(buffer)]


def plan_requests(ranges: Sequence[ByteRange], gap: int, limit: int) -> Iterator[RangeRequest]:
    """Requests of at most `limit` bytes each that cover ranges of one object."""
    lowest = min((offset for offset, _ in ranges), default=0)
    pieces = []
    for offset, buffer in ranges:
        while buffer:  # No piece crosses a multiple of `limit`, counted from the lowest offset.
            room = limit - (offset - lowest) % limit
            pieces.append((offset, buffer[:room]))
            offset, buffer = offset + room, buffer[room:]
    if not pieces:
        return
    pieces.sort(key=lambda piece: piece[0])
    starts, sizes = np.array([(offset, len(buffer)) for offset, buffer in pieces]).T
    gaps = np.where(np.diff((starts - lowest) // limit), -np.inf, gap)
    merged, firsts = merge_nearby(starts, starts + sizes, gaps)
    for (start, stop), (a, b) in zip(merged.tolist(), pairwise([*firsts, None]), strict=True):
        yield RangeRequest(start, stop, pieces[a:b])
