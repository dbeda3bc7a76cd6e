"""The pool of worker processes, which does the tasks of every stage of a local run.

This is the driver's side and the workers' loop. `job/supervisor.py` starts the processes, and ends
the run if one of them dies, so no call here has to look out for that.
"""

import importlib
import os
import pickle
import queue
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, ParamSpec, Self, TypeVar

from arrayfeed.errors import ArrayfeedError, as_expected

_P = ParamSpec("_P")
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

REPLACE_ME = 75
"""The exit status by which a worker asks the supervisor for a successor."""
_LIBRARY_BYTES, _WORKER_BYTES = 2**30, 256 * 2**20
"""The memory that all processes share, and what each worker needs besides its task's samples."""


class Pool:
    """Each call goes to an idle worker. A pool without workers makes its calls in this process."""

    def __init__(self, workers: Sequence[Connection] = ()) -> None:
        self.size = len(workers)
        # The worker that finished last comes first, since it has the plan and the graph loaded.
        self._idle: queue.LifoQueue[Connection] = queue.LifoQueue()
        for worker in workers:
            self._idle.put(worker)

    def call(
        self, function: Callable[_P, _Result], *args: _P.args, **keywords: _P.kwargs
    ) -> _Result:
        """The function, its arguments and its result must pickle. Any thread may call this."""
        work = partial(function, *args, **keywords)
        if not self.size:
            return work()
        with self._idle_worker() as worker:
            result: _Result = _ask(worker, work)
        return result

    def map(
        self, function: Callable[[_Item], _Result], items: Iterable[_Item]
    ) -> Iterator[_Result]:
        if not self.size:
            yield from map(function, items)
            return
        with ThreadPoolExecutor(self.size) as threads:
            yield from threads.map(lambda item: self.call(function, item), items)

    def call_everywhere(self, work: Callable[[], _Result]) -> list[_Result]:
        with self._all_workers() as workers:
            return [_ask(worker, work) for worker in workers] or [work()]

    def has_loaded(self, module: str) -> bool:
        return self.call(_is_loaded, module)

    def load(self, module: str) -> None:
        """Replaces the workers by forks of the supervisor, which has been importing `module`.

        The workers thus share one import, and their predecessors could work while it went on.
        """
        with self._all_workers() as workers:
            for worker in workers:
                worker.send(partial(os._exit, REPLACE_ME))
        self.call(_import, module)

    @contextmanager
    def _idle_worker(self) -> Iterator[Connection]:
        worker = self._idle.get()
        try:
            yield worker
        finally:
            self._idle.put(worker)

    @contextmanager
    def _all_workers(self) -> Iterator[list[Connection]]:
        with ExitStack() as stack:
            yield [stack.enter_context(self._idle_worker()) for _ in range(self.size)]


def _ask(worker: Connection, work: Callable[[], object]) -> Any:
    worker.send(work)
    return worker.recv().unwrap()


def _is_loaded(module: str) -> bool:
    return module in sys.modules


def _import(module: str) -> None:
    importlib.import_module(module)


def serve(connection: Connection, **arguments: object) -> None:
    """Calls each function that arrives with `arguments`, and sends the outcome back."""

    def work(request: bytes) -> object:
        return pickle.loads(request)(**arguments)

    with suppress(EOFError, ConnectionError):
        while True:
            connection.send(Outcome.of(partial(work, connection.recv_bytes())))


@dataclass(frozen=True)
class Outcome:
    """A call's result or its error, for another process."""

    result: Any = None
    error: ArrayfeedError | None = None
    trace: str = ""

    @classmethod
    def of(cls, work: Callable[[], object]) -> Self:
        try:
            return cls(work())
        except Exception as error:
            return cls(error=as_expected(error), trace=traceback.format_exc())
        except SystemExit as error:  # As from an argument parser, or from the user's own code.
            message = f"The run called sys.exit({error.code!r}). Run it with --debug to see where."
            return cls(error=ArrayfeedError(message), trace=traceback.format_exc())

    def unwrap(self) -> Any:
        if self.error:
            raise self.error from RemoteTraceback("\n" + self.trace)
        return self.result


class RemoteTraceback(Exception):
    """Where an error arose in another process, shown as its cause."""


def affordable_workers(task_bytes: float) -> int:
    """One for each core that this process may use, or as many as its memory has room for."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):  # There is no container, or its limit is "max".
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, -(-quota // period))
    with suppress(OSError, ValueError):
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return max(1, min(cores, int((memory - _LIBRARY_BYTES) / (_WORKER_BYTES + task_bytes))))
