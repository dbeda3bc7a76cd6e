"""What a process is reading, so that a crash can name the file and a hang can end the process.

The HDF5 library may spin for ever on a corrupt file, and hold the GIL meanwhile. So a timer of the
kernel ends the process, unless a thread keeps winding it up. That thread stops doing so while a
read uses processor time without moving on. Waiting for a slow disk uses none.

Nothing is watched until `start` is called, which never happens in a user's own process.
"""

import mmap
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from arrayfeed.text import printable_name, some_of

HANG_SIGNAL = signal.SIGVTALRM
PATIENCE_SECONDS, MAX_PATIENCE_SECONDS = 20, 600
_SLOWEST_BYTES_PER_SECOND = 2**20
"""A file gets more time for its size, since one call may decompress all of it."""


class SharedText:
    """A few lines in memory that a fork shares with its parent, which can read them afterwards."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, 2**14)

    def write(self, text: str) -> None:
        content = text.encode()[: len(self._memory) - 1] + b"\0"
        self._memory[: len(content)] = content

    def read(self) -> str:
        return self._memory[:].partition(b"\0")[0].decode(errors="replace")


def _processor_clock() -> int:
    """This thread's or, where the system has none for threads, the process's."""
    of_thread = getattr(time, "pthread_getcpuclockid", None)
    return of_thread(threading.get_ident()) if of_thread else time.CLOCK_PROCESS_CPUTIME_ID


@dataclass(eq=False)
class _OpenFile:
    name: str
    timed_bytes: int | None
    thread: int = field(default_factory=threading.get_ident)
    clock: int = field(default_factory=_processor_clock)


_open_files: list[_OpenFile] = []
_lock = threading.Lock()
_names: SharedText | None = None


def start(names: SharedText | None = None) -> None:
    """Watch this process from now on. `names` always holds the names of its open files."""
    global _names
    if _names is None:
        _names = names or SharedText()
        threading.Thread(target=_follow_progress, daemon=True).start()


@contextmanager
def reading(name: str, *, timed_bytes: int | None = None) -> Iterator[None]:
    """Wraps the work on one file. Given the file's size in `timed_bytes`, it must not hang."""
    _open_files.append(file := _OpenFile(printable_name(name), timed_bytes))
    _update()
    try:
        yield
    finally:
        _open_files.remove(file)
        _update()


def _update() -> None:
    """Publishes the names, and winds the timer up."""
    if _names is None:
        return
    with _lock:
        files = list(_open_files)
        _names.write(some_of(list(dict.fromkeys(file.name for file in reversed(files))), 3))
        sizes = [file.timed_bytes for file in files if file.timed_bytes is not None]
        seconds = PATIENCE_SECONDS + sum(sizes) / _SLOWEST_BYTES_PER_SECOND
        signal.setitimer(signal.ITIMER_VIRTUAL, min(seconds, MAX_PATIENCE_SECONDS) if sizes else 0)


def _follow_progress() -> None:
    before: dict[int, tuple[object, float]] = {}
    while True:
        time.sleep(PATIENCE_SECONDS / 20)
        now = _positions()
        if not any(_spins(before[thread], now[thread]) for thread in before.keys() & now):
            _update()
        before = now


def _spins(before: tuple[object, float], now: tuple[object, float]) -> bool:
    """Whether a thread has used processor time, and is still at one instruction of one call."""
    return now[0] == before[0] and now[1] > before[1]


def _positions() -> dict[int, tuple[object, float]]:
    """Where each thread with a timed file is, and its processor time."""
    positions: dict[int, tuple[object, float]] = {}
    for file in list(_open_files):
        # A variable with all frames would include this one, and that cycle would keep arrays alive.
        if file.timed_bytes is not None and (frame := sys._current_frames().get(file.thread)):
            with suppress(OSError):  # The thread has ended.
                positions[file.thread] = (frame, frame.f_lasti), time.clock_gettime(file.clock)
    return positions
