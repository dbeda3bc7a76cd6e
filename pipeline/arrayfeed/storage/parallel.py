"""Overlapping calls that spend their time waiting for a bucket."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

REQUESTS = 64
"""In flight at a time. At 50 ms each, more would only wait for the client's one interpreter."""


def overlapped(
    call: Callable[[_Item], _Result], items: Iterable[_Item], threads: int = REQUESTS
) -> Iterator[_Result]:
    """As `map`, a bounded way ahead. No call is still running when it ends or raises."""
    started: deque[Future[_Result]] = deque()
    pool = ThreadPoolExecutor(threads, thread_name_prefix="bucket")
    try:
        for item in items:
            started.append(pool.submit(call, item))
            if len(started) >= 8 * threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
