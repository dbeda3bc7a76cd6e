"""One run at a time for each output folder."""

import fcntl
import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from arrayfeed import storage
from arrayfeed.errors import ArrayfeedError, UsageError
from arrayfeed.progress import repeating

LEASE_SECONDS = 60
_SETTLE_SECONDS = 0.5
"""Where a store ignores conditions, two runs may both write. After this, both read whose it is."""


class LostLockError(ArrayfeedError):
    """The output is another run's now, so this one must change nothing more in it."""


class Hold:
    """On a lock that the kernel keeps, and that therefore cannot be lost."""

    def check(self, *, ask: bool = False) -> None:
        """Raises LostLockError if it is lost. Unless told to `ask`, a recent renewal suffices."""


def locked(path: str, output: str) -> AbstractContextManager[Hold]:
    """Holds the lock file at `path`, and removes it afterwards."""
    return _Lease(path, output).held() if storage.is_remote(path) else _file_lock(path, output)


def _busy(output: str, advice: str = "") -> UsageError:
    return UsageError(
        f"Another arrayfeed run is writing {output}. Wait for it to end, or stop it.{advice}"
    )


@contextmanager
def _file_lock(path: str, output: str) -> Iterator[Hold]:
    """The kernel lets go of it when its holder dies, however that happens."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # A run that just ended has removed the file that was opened here.
            held = os.path.samestat(os.fstat(file.fileno()), os.stat(path))
        except (BlockingIOError, FileNotFoundError):
            held = False
        except OSError:  # Some network file systems have no locks.
            with _Lease(path, output).held() as lease:
                yield lease
            return
        if not held:
            raise _busy(output)
        try:
            yield Hold()
        finally:
            storage.remove(path)


class _Lease(Hold):
    """A file that its holder keeps renewing. It lapses when the holder has died or is asleep.

    Each write is conditional on the version that was read, so of two runs only one can take it.
    """

    def __init__(self, path: str, output: str) -> None:
        self._path, self._output = path, output
        self._own = {"run": uuid.uuid4().hex, "host": socket.gethostname(), "process": os.getpid()}
        self._renewed = 0.0  # By the wall clock: the monotonic one stops while a laptop sleeps.
        self._one_at_a_time = threading.Lock()

    @contextmanager
    def held(self) -> Iterator[Hold]:
        version, holder = self._read()
        if holder and _is_live(holder):
            lapse = f" If it has died, its hold lapses within {LEASE_SECONDS} seconds."
            raise _busy(self._output, lapse)
        if not self._write(version, _SETTLE_SECONDS):
            raise _busy(self._output)
        try:
            with repeating(self._keep, LEASE_SECONDS / 8):
                yield self
        finally:
            with suppress(LostLockError):
                self.check(ask=True)
                storage.remove(self._path)

    def check(self, *, ask: bool = False) -> None:
        with self._one_at_a_time:
            is_recent = 0 <= time.time() - self._renewed < LEASE_SECONDS / 4
            if is_recent and not ask:
                return
            version, holder = self._read()
            if not (self._is_own(holder) and (is_recent or self._write(version))):
                self._renewed = 0
                raise LostLockError(
                    f"Another arrayfeed run took over {self._output} while this one was asleep or "
                    "cut off, so this one stops. Run the same command again once that has ended."
                )

    def _keep(self) -> None:
        with suppress(LostLockError):  # The run finds out at its own next check.
            self.check()

    def _write(self, version: str | None, pause: float = 0) -> bool:
        content = json.dumps({**self._own, "time": time.time()}).encode()
        storage.write_if(self._path, content, version)
        time.sleep(pause)
        if is_own := self._is_own(holder := self._read()[1]):
            self._renewed = holder["time"]
        return is_own

    def _is_own(self, holder: dict[str, Any]) -> bool:
        return bool(holder.get("run") == self._own["run"])

    def _read(self) -> tuple[str | None, dict[str, Any]]:
        """The version comes first, so that it is never newer than the content."""
        info = storage.stat(self._path)
        with suppress(FileNotFoundError, ValueError):
            if info:
                return info.version, dict(json.loads(storage.read_bytes(self._path)))
        return info.version if info else None, {}


def _is_live(holder: dict[str, Any]) -> bool:
    if holder["host"] == socket.gethostname():
        try:
            os.kill(holder["process"], 0)
        except ProcessLookupError:
            return False
        except PermissionError:
            pass
    return time.time() - float(holder["time"]) < LEASE_SECONDS
