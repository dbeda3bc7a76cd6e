"""Keeping Python's garbage collector off the thread that talks to buckets.

h5py may hold its lock while it waits for fsspec's one network thread. A collection on that thread
could free an h5py object, which takes the same lock, and both would wait for ever. So while a
bucket's HDF5 file is open, only a thread of its own collects.
"""

import asyncio
import gc
import itertools
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from arrayfeed.progress import repeating

_SECONDS = 0.5
_ROUNDS_PER_FULL_COLLECTION = 120

_lock, _collecting, _rounds = threading.Lock(), ExitStack(), itertools.count(1)
_open_files = 0


@contextmanager
def collecting_apart() -> Iterator[None]:
    global _open_files
    with _lock:
        if not _open_files and gc.isenabled():
            _begin()
        _open_files += 1
    try:
        yield
    finally:
        with _lock:
            _open_files -= 1
            if not _open_files:
                _collecting.close()


def _begin() -> None:
    from fsspec.asyn import get_loop, sync

    gc.disable()
    _collecting.callback(gc.enable)
    sync(get_loop(), asyncio.sleep, 0)  # It may be in the middle of a collection.
    _collecting.enter_context(repeating(_collect, _SECONDS))


def _collect() -> None:
    gc.collect(1 if next(_rounds) % _ROUNDS_PER_FULL_COLLECTION else 2)
