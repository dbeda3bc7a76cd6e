"""The child process of a run. It imports the libraries once, and forks the driver and the workers.

It does no work itself and starts no thread, so it is safe to fork. Arrow's allocator has one, but
prepares for forks. If a fork dies, the caller is told why. If the caller stops or dies, so do all.
"""

import faulthandler
import fcntl
import gc
import importlib
import os
import signal
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, Pipe
from typing import NoReturn

from arrayfeed import watchdog
from arrayfeed.errors import ArrayfeedError, InputError
from arrayfeed.runners.pool import REPLACE_ME, Pool, serve
from arrayfeed.version import code_digest

_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE, signal.SIGILL)


@dataclass(frozen=True, kw_only=True)
class Libraries:
    imports: Sequence[str] = ()
    """The modules that all forks share."""
    unused: Sequence[str] = ()
    """The modules that those would import if they could, and that the run does not need."""


LOCAL_RUN = Libraries(
    imports=["arrayfeed.job.build"],
    unused=[  # Beam and TensorFlow spend most of a second on these. Others can import them later.
        "apache_beam.io.aws.s3filesystem",
        "apache_beam.io.gcp.bigquery",
        "apache_beam.io.gcp.gcsfilesystem",
        "apitools",
        "googleapiclient",
        "pandas",
        "pymongo",
        "scipy",
    ],
)


@dataclass(frozen=True, kw_only=True)
class Setup:
    workers: int = 0
    libraries: Libraries = field(default_factory=Libraries)
    later_imports: Sequence[str] = ()
    """These are imported while the first workers are at work. `Pool.load` waits for them."""
    prepare: Callable[[], object] = tuple
    """This is called before the first fork."""
    grace: float = 0
    """The seconds that a stopped driver gets for cancelling a cluster's job."""


def main() -> NoReturn:
    """The caller sends the Libraries on `channel`, and then the Setup with a temporary folder.

    It closes `lifeline` to stop everything.
    """
    gc.set_threshold(100_000)  # Tracing a graph makes many objects, and little garbage.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If the caller ignores it, `wait` sees no fork.
    channel, lifeline = (Connection(int(descriptor)) for descriptor in sys.argv[1:])
    for connection in (channel, lifeline):
        os.set_inheritable(connection.fileno(), False)
    try:
        _Supervisor(channel.recv(), channel, lifeline).run()
    except Exception:
        traceback.print_exc()
    _kill_all()


class _Supervisor:
    def __init__(self, libraries: Libraries, channel: Connection, lifeline: Connection) -> None:
        self._setup, self._channel, self._lifeline = Setup(libraries=libraries), channel, lifeline
        self._driver = 0
        self._workers: dict[int, Connection] = {}
        self._open_files: dict[int, watchdog.SharedText] = {}
        """What each fork is reading. Both dicts are by process id."""

    def run(self) -> None:
        self._follow_caller()
        self._import(self._setup.libraries.imports)
        self._setup, os.environ["TMPDIR"] = self._channel.recv()
        tempfile.tempdir = None  # An import may have asked for it.
        self._setup.prepare()
        if self._setup.workers:
            code_digest()  # Each fork would read all the source for it.
        pipes = [Pipe() for _ in range(self._setup.workers)]
        self._driver = self._fork(lambda: _drive(self._channel, Pool([end for end, _ in pipes])))
        self._channel.close()
        for drivers_end, workers_end in pipes:
            drivers_end.close()
            self._fork_worker(workers_end)
        self._import(self._setup.later_imports)
        while True:
            process, status = os.wait()
            status = os.waitstatus_to_exitcode(status)
            if status == REPLACE_ME and process in self._workers:
                self._fork_worker(self._workers.pop(process))
            elif process in self._open_files:
                with suppress(ConnectionError):
                    self._lifeline.send(death(status, self._open_files[process].read()))
                return

    def _follow_caller(self) -> None:
        """The lifeline raises a signal when it closes, which even interrupts an import."""

        def check(*_: object) -> None:
            if self._lifeline.poll():
                self._stop()

        signal.signal(signal.SIGIO, check)
        fcntl.fcntl(self._lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(self._lifeline, fcntl.F_SETFL, os.O_ASYNC)
        check()

    def _stop(self) -> None:
        if not (self._driver and self._setup.grace):
            _kill_all()
        signal.signal(signal.SIGIO, signal.SIG_IGN)
        signal.signal(signal.SIGALRM, lambda *_: _kill_all())
        signal.setitimer(signal.ITIMER_REAL, self._setup.grace)
        os.kill(self._driver, signal.SIGTERM)

    def _import(self, modules: Sequence[str]) -> None:
        """A module that fails is left to the fork that needs it, which reports the error."""
        sys.meta_path.insert(0, hiding := _Hiding(self._setup.libraries.unused))
        gc.disable()  # Collecting during the large imports costs a fifth of their time.
        for module in modules:
            with suppress(Exception):
                importlib.import_module(module)
        sys.meta_path.remove(hiding)
        gc.freeze()  # A fork's collector would otherwise write to, and so copy, every object.
        gc.enable()

    def _fork_worker(self, connection: Connection) -> None:
        self._workers[self._fork(lambda: serve(connection))] = connection

    def _fork(self, work: Callable[[], None]) -> int:
        open_files = watchdog.SharedText()
        if process := os.fork():
            self._open_files[process] = open_files
            return process
        try:
            signal.signal(signal.SIGIO, signal.SIG_DFL)
            self._lifeline.close()
            faulthandler.enable()
            watchdog.start(open_files)
            work()
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(1)  # Unloading TensorFlow takes a second, and can crash.


@dataclass(frozen=True)
class _Hiding:
    """An import finder, by which some modules seem not to be installed."""

    names: Sequence[str]

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name in self.names:
            raise ModuleNotFoundError(name, name=name)


def _drive(channel: Connection, pool: Pool) -> None:
    one_at_a_time = threading.Lock()

    def emit(message: object) -> None:
        with one_at_a_time, suppress(ConnectionError):
            channel.send(message)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    serve(channel, emit=emit, pool=pool)


def _kill_all() -> NoReturn:
    """The process group also holds whatever a reader has started."""
    os.killpg(0, signal.SIGKILL)
    os._exit(1)


def death(status: int, open_files: str = "") -> ArrayfeedError:
    """The error for a process that ended with this status while it had these files open."""
    mend = "Copy it again, or leave it out of `input`."
    if status == -watchdog.HANG_SIGNAL:
        return InputError(f"{open_files} is damaged: the HDF5 library made no progress. {mend}")
    cause = signal.Signals(-status).name if status < 0 else f"exit status {status}"
    where = f" while reading {open_files}" if open_files else ""
    died = f"A worker process died ({cause}){where}."
    if open_files and -status in _CRASHES:
        return InputError(f"{died} The file may be damaged. {mend} --debug shows where it died.")
    advice = "Run the same command again to continue from the finished work, or add --debug."
    if status == -signal.SIGKILL:
        advice += " If memory ran out, lower --direct_num_workers or `shard_mb`."
    return ArrayfeedError(f"{died} {advice}")
