"""Ending a process in which the HDF5 library spins on a corrupt file.

A thread cannot be stopped within the library, and it may hold the GIL. So a second process watches,
running this file as a script. It counts a thread's processor time, which waiting for a slow disk
does not use, from the last moment at which the thread was seen to have moved on. It needs /proc.
"""

import functools
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

SIGNAL = signal.SIGVTALRM
"""Ends the watched process, after a line on its standard error that holds VERDICT."""
VERDICT = "is damaged: the HDF5 library made no progress"

PATIENCE_SECONDS, MAX_PATIENCE_SECONDS = 20, 600
_SLOWEST_BYTES_PER_SECOND = 2**20
"""A file gets more time for its size, since one call may decompress all of it."""

_files: dict[threading.Thread, list[tuple[str, int]]] = {}
_lock = threading.Lock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


@contextmanager
def watching(path: str, size: int) -> Iterator[None]:
    """Watches this thread while it has a file open. `path` must be safe to print."""
    thread = threading.current_thread()
    _files.setdefault(thread, []).append((path, size))
    _report(thread)
    try:
        yield
    finally:
        _files[thread].remove((path, size))
        _report(thread)
        if not _files[thread]:
            del _files[thread]


def _report(thread: threading.Thread) -> None:
    """Tell the watcher which files a thread has open, and so start its clock again."""
    if sys.platform == "linux":
        with _lock:
            files = list(_files.get(thread, ()))
            extra = sum(size for _, size in files) / _SLOWEST_BYTES_PER_SECOND
            seconds = min(PATIENCE_SECONDS + extra, MAX_PATIENCE_SECONDS)
            line = json.dumps([thread.native_id, " or ".join(path for path, _ in files), seconds])
            with suppress(BrokenPipeError):
                os.write(_watcher(os.getpid()), line.encode() + b"\n")


@functools.cache
def _watcher(pid: int) -> int:
    """The pipe to a watcher of this process, which ends when the pipe closes."""
    reader, writer = os.pipe()
    command = [sys.executable, "-I", "-S", __file__, str(pid)]
    actions = [(os.POSIX_SPAWN_DUP2, reader, 0)]
    os.posix_spawn(
        sys.executable, command, os.environ, file_actions=actions, setsigmask=[signal.SIGINT]
    )
    os.close(reader)
    threading.Thread(target=_report_progress, daemon=True).start()
    return writer


def _report_progress() -> None:
    """A thread has moved on if it is in another call, or at another instruction, than before."""
    before: dict[int, object] = {}
    while True:
        time.sleep(1)
        now = {ident: (frame, frame.f_lasti) for ident, frame in sys._current_frames().items()}
        watched = {thread.ident or 0: thread for thread in list(_files)}
        for ident, thread in watched.items():
            if now.get(ident) != before.get(ident):
                _report(thread)
        before = {ident: now.get(ident) for ident in watched}
        del now  # A frame keeps its arrays in memory.


def _watch(pid: int) -> None:
    """The watcher's side. A thread's processor time counts from the first look after its report."""
    threads: dict[int, list[Any]] = {}

    def listen() -> None:
        for line in sys.stdin:
            thread, *threads[thread] = json.loads(line)
        os._exit(0)

    threading.Thread(target=listen).start()
    while True:
        time.sleep(1)
        for thread, entry in list(threads.items()):
            with suppress(OSError):  # The thread has ended.
                fields = Path(f"/proc/{pid}/task/{thread}/stat").read_text().rpartition(")")[2]
                used = int(fields.split()[11]) / os.sysconf("SC_CLK_TCK")
                files, seconds, first = entry[:] = [*entry, used][:3]
                if files and used - first > seconds:
                    sys.stderr.write(  # One write, so that no other log can enter the line.
                        f"\n{files} {VERDICT} in it for {seconds:.0f} s. "
                        "Copy it again, or leave it out of `input`.\n"
                    )
                    os.kill(pid, SIGNAL)
                    os._exit(0)


if __name__ == "__main__":
    _watch(int(sys.argv[1]))
