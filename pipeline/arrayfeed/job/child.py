"""Call a function in a process of its own.

The caller stays small and can always stop the work. It is spared what Beam and TensorFlow do to a
process: their logs, memory, Keras setting and slow exit. A crash becomes an error, and no child
outlives its caller.
"""

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any, Generic, NoReturn, Self, TypeVar, cast

from arrayfeed.errors import ArrayfeedError, InputError, as_expected
from arrayfeed.progress import Emit, Event, Progress
from arrayfeed.sources.hdf5 import watchdog

_T = TypeVar("_T")
_LOG_LINES = 40


@dataclass(frozen=True)
class Isolation:
    environment: Mapping[str, str] = field(default_factory=dict)
    grace: float = 0
    """Seconds that a stopped child gets for cancelling a remote job."""
    debug: bool = False
    """Let the child's logs through."""


@dataclass(frozen=True)
class Outcome(Generic[_T]):
    """A call's result or its error, for another process."""

    result: Any = None
    error: ArrayfeedError | None = None
    trace: str = ""

    @classmethod
    def of(cls, work: Callable[[], _T]) -> Self:
        try:
            return cls(work())
        except Exception as error:
            return cls(error=as_expected(error), trace=traceback.format_exc())
        except SystemExit as error:  # As from an argument parser, or from the user's own code.
            message = f"The run called sys.exit({error.code!r}). Run it with --debug to see where."
            return cls(error=ArrayfeedError(message), trace=traceback.format_exc())

    def unwrap(self) -> _T:
        if self.error:
            raise self.error from ChildTraceback("\n" + self.trace)
        return cast(_T, self.result)


class ChildTraceback(Exception):
    """Where an error arose, shown as its cause."""


class _ChildLog:
    """The end of what the child printed, and the watchdog's reason, which other logs may follow."""

    def __init__(self) -> None:
        self.tail: deque[str] = deque(maxlen=_LOG_LINES)
        self.why_stuck = "The HDF5 library was stuck."

    def follow(self, output: Iterable[bytes]) -> None:
        for raw in output:
            self.tail.append(line := raw.decode(errors="replace"))
            if watchdog.VERDICT in line:
                self.why_stuck = line.strip()


def call(function: Callable[[Any, Emit], _T], argument: object, emit: Emit, how: Isolation) -> _T:
    """`function(argument, emit)`, where all three and the result can be pickled."""
    log = _ChildLog()
    with _started(how, log, emit) as (process, messages):
        assert process.stdin
        with suppress(BrokenPipeError, EOFError, pickle.UnpicklingError):
            pickle.dump((function, argument), process.stdin)
            process.stdin.flush()
            while not isinstance(message := pickle.load(messages), Outcome):
                emit(message)
            return cast(Outcome[_T], message).unwrap()
        status = process.wait()
    if status == -watchdog.SIGNAL:  # With --debug, the watchdog has printed its reason itself.
        raise InputError(log.why_stuck)
    raise _died(status) from ChildTraceback("\n" + "".join(log.tail))


@contextmanager
def _started(
    how: Isolation, log: _ChildLog, emit: Emit
) -> Iterator[tuple["subprocess.Popen[bytes]", IO[bytes]]]:
    reader, writer = os.pipe()
    with open(reader, "rb") as messages:
        with open(writer, "wb"):
            process = subprocess.Popen(
                # -P keeps the user's own files, such as a keras.py, off the import path.
                [sys.executable, "-P", "-c", _BOOT, str(writer), str(how.grace)],
                stdin=subprocess.PIPE,
                stdout=2 if how.debug else subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[writer],
                env={**os.environ, **how.environment},
                start_new_session=True,
            )
        drain = threading.Thread(target=log.follow, args=[process.stdout or ()], daemon=True)
        drain.start()
        try:
            yield process, messages
        finally:
            _stop(process, how, partial(_pass_on, messages, emit))
            drain.join(1)
            if process.stdout and not drain.is_alive():
                process.stdout.close()


def _pass_on(messages: IO[bytes], emit: Emit) -> None:
    """What a child says while it stops, such as whether its job has been cancelled."""
    with suppress(Exception):  # The interrupt may have come in the middle of a message.
        while not isinstance(message := pickle.load(messages), Outcome):
            if not isinstance(message, Progress):
                emit(message)


def _stop(process: "subprocess.Popen[bytes]", how: Isolation, listen: Callable[[], None]) -> None:
    assert process.stdin
    try:
        with suppress(BrokenPipeError):
            process.stdin.close()  # This tells the child to stop, as the caller's death would.
        if how.grace:
            (listener := threading.Thread(target=listen, daemon=True)).start()
            listener.join(how.grace)
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _died(status: int) -> ArrayfeedError:
    cause = f"exit status {status}"
    advice = "Run the same command again to continue from the finished work, or add --debug."
    if status < 0:
        cause = signal.Signals(-status).name
    if status == -signal.SIGKILL:
        advice += " If memory ran out, lower --direct_num_workers or `shard_mb`."
    return ArrayfeedError(f"A worker process died ({cause}). {advice}")


_BOOT = "from arrayfeed.job.child import serve; serve()"


def serve() -> NoReturn:
    """The child's side."""
    gc.set_threshold(100_000)  # Collecting during the large imports costs a fifth of their time.
    channel, lock = os.fdopen(int(sys.argv[1]), "wb"), threading.Lock()
    os.set_inheritable(channel.fileno(), False)

    def send(message: Event | Outcome[object]) -> None:
        with lock, suppress(BrokenPipeError):
            channel.write(pickle.dumps(message))
            channel.flush()

    def work() -> object:
        function, argument = pickle.load(sys.stdin.buffer)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        threading.Thread(target=_follow_caller, args=[float(sys.argv[2])], daemon=True).start()
        return function(argument, send)

    try:
        send(Outcome.of(work))
    finally:
        os._exit(0)  # Unloading TensorFlow takes a second, and can crash.


def _follow_caller(grace: float) -> None:
    os.read(0, 1)
    if grace:
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(grace)
    os.killpg(0, signal.SIGKILL)
