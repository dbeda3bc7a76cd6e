"""The caller's side of the child process, in which all input is read and all datasets are built.

The caller stays small and can always stop the work. It is spared what Beam, TensorFlow and HDF5 do
to a process: their logs, memory, Keras setting, slow exit and crashes.
"""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Pipe, wait
from typing import Any, TypeVar, cast

from arrayfeed.job.supervisor import Libraries, Setup, death
from arrayfeed.progress import Emit, Progress
from arrayfeed.runners.pool import Outcome, RemoteTraceback

_Result = TypeVar("_Result")

_LOG_LINES = 40
_ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "-1",  # The graph is arithmetic on streams; a GPU is for training.
    "TF_CPP_MIN_LOG_LEVEL": "2",
    # tf.Transform needs Keras 2. Unless told so first, TensorFlow imports Keras 3 as well.
    "TF_USE_LEGACY_KERAS": "1",
    # The workers fill the cores, so each runs its operations alone, on data in its own cache.
    "TF_NUM_INTEROP_THREADS": "-1",
    "TF_NUM_INTRAOP_THREADS": "1",
    "XLA_FLAGS": "--xla_cpu_prefer_vector_width=512",  # Twice as quick where there is AVX-512.
    "OPENBLAS_NUM_THREADS": "1",
    "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES",  # macOS aborts forks that use its frameworks.
    # glibc would return each batch's buffers to the system, and fault them in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**25),
    "MALLOC_ARENA_MAX": "1",
}


_ahead: list["Child"] = []


@contextmanager
def head_start(libraries: Libraries, *, debug: bool) -> Iterator[None]:
    """Has a child import while the caller reads the config and lists the files.

    `started` takes that child if it suits. If there turns out to be no work, it is killed.
    """
    _ahead.append(Child(libraries, debug))
    try:
        yield
    finally:
        while _ahead:
            _ahead.pop().kill()


@contextmanager
def started(setup: Setup, *, temp_in: str | None = None, debug: bool = False) -> Iterator["Child"]:
    """A child whose temporary files are within `temp_in`. With `debug`, its logs are shown."""
    with tempfile.TemporaryDirectory("", "arrayfeed-", temp_in, ignore_cleanup_errors=True) as temp:
        suits = _ahead and (_ahead[0].libraries, _ahead[0].debug) == (setup.libraries, debug)
        child = _ahead.pop() if suits else Child(setup.libraries, debug)
        try:
            child.begin(setup, temp)
            yield child
        finally:
            child.kill()


class Child:
    """The supervisor, with the driver that takes calls and the pool that it has for them."""

    def __init__(self, libraries: Libraries, debug: bool) -> None:
        self.libraries, self.debug, self.is_idle, self._grace = libraries, debug, True, 0.0
        (self._channel, channel), (self._lifeline, lifeline) = Pipe(), Pipe()
        with channel, lifeline:
            descriptors = channel.fileno(), lifeline.fileno()
            boot = "from arrayfeed.job.supervisor import main; main()"
            self._process = subprocess.Popen(
                # -P keeps the user's own files, such as a keras.py, off the import path.
                [sys.executable, "-P", "-c", boot, *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                stdout=2 if debug else subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=descriptors,
                env=os.environ | _ENVIRONMENT,
                start_new_session=True,
            )
        self._log: deque[bytes] = deque(maxlen=_LOG_LINES)
        self._logging = threading.Thread(target=self._keep_log, daemon=True)
        self._logging.start()
        self._send(libraries)

    def begin(self, setup: Setup, temp: str) -> None:
        """Has it fork the driver and the workers, whose temporary files go into `temp`."""
        self._grace = setup.grace
        self._send((setup, temp))

    def call(self, function: Callable[..., _Result], emit: Emit) -> _Result:
        """`function(emit=emit, pool=pool)` in the driver. It and its result must pickle."""
        messages = self.messages(function)
        try:
            while True:
                emit(next(messages))
        except StopIteration as end:
            return cast(_Result, end.value)
        except BaseException:
            if self._grace and not self.is_idle:
                self._let_it_cancel(emit)
            raise

    def messages(self, function: Callable[..., object]) -> Generator[Any, None, Any]:
        """What such a call emits. The driver waits while its messages are not taken."""
        self.is_idle = False
        self._send(function)
        while not isinstance(message := self._receive(), Outcome):
            yield message
        self.is_idle = True
        return message.unwrap()

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._channel.close()
        self._lifeline.close()
        self._logging.join(1)

    def _send(self, message: object) -> None:
        with suppress(ConnectionError):  # Receiving finds out why.
            self._channel.send(message)

    def _receive(self) -> Any:
        with suppress(EOFError, OSError):
            if self._channel in wait([self._channel, self._lifeline]):
                return self._channel.recv()
        try:
            error = self._lifeline.recv()
        except (EOFError, OSError):  # The supervisor itself has died.
            error = death(self._process.wait())
        self._logging.join(1)
        raise error from RemoteTraceback("\n" + b"".join(self._log).decode(errors="replace"))

    def _let_it_cancel(self, emit: Emit) -> None:
        """Stops the driver, and passes on what it says about its cluster's job meanwhile."""
        self._lifeline.close()
        deadline = time.monotonic() + self._grace
        with suppress(Exception):  # The interrupt may have come in the middle of a message.
            while self._channel.poll(max(0, deadline - time.monotonic())):
                if not isinstance(message := self._channel.recv(), Progress | Outcome):
                    emit(message)

    def _keep_log(self) -> None:
        if self._process.stdout:
            with self._process.stdout as lines:
                self._log.extend(lines)
