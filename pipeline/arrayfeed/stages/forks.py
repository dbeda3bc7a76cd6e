"""Forks of a local run, which do a stage's tasks for Beam's threads.

Decoding is mostly Python, or inside h5py's one lock, so threads alone would use one core.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import wait
from typing import Any, NoReturn, TypeVar

_T = TypeVar("_T")

_work: Callable[..., Any]
_pool: ProcessPoolExecutor | None = None


@contextmanager
def serving(work: Callable[..., Any], count: int) -> Iterator[None]:
    """Meanwhile, `call` runs `work` in one of `count` forks. No other thread may be at work."""
    global _work, _pool
    _work, forks = work, []
    try:
        with ProcessPoolExecutor(
            count, multiprocessing.get_context("fork"), follow_parent
        ) as _pool:
            _pool.submit(int).result()  # The first call makes all of them.
            forks = multiprocessing.active_children()
            yield
    finally:
        _pool = None
        # Once one has died, the pool terminates the others.
        statuses = {fork.exitcode for fork in forks if fork.exitcode}
        for status in sorted(statuses, key=lambda own: own == -signal.SIGTERM):
            end_as(status)


def call(work: Callable[..., _T], *arguments: object) -> _T:
    """In a fork, if some are serving this work."""
    if _pool is None or work != _work:
        return work(*arguments)
    result: _T = _pool.submit(_serve, *arguments).result()
    return result


def _serve(*arguments: object) -> Any:
    return _work(*arguments)


def follow_parent() -> None:
    """Ends this fork as soon as its parent has ended, or asks it to."""
    parent = multiprocessing.parent_process()
    assert parent

    def follow() -> None:
        wait([parent.sentinel])
        os._exit(0)

    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=follow, daemon=True).start()


def end_as(status: int) -> NoReturn:
    """As a fork of this process has ended, since the run's caller goes by the status."""
    if status < 0:
        os.kill(os.getpid(), -status)
    os._exit(status)
