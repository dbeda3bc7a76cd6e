"""One run at a time for each output folder."""

import fcntl
import json
import os
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from arrayfeed import storage
from arrayfeed.errors import UsageError
from arrayfeed.progress import repeating

LEASE_SECONDS = 60
_SETTLE_SECONDS = 0.5
"""Two runs that write a lease at once both wait this long, and then read whose it is."""


def locked(path: str, output: str) -> AbstractContextManager[None]:
    """Holds the lock file at `path`, and removes it afterwards."""
    return _lease(path, output) if storage.is_remote(path) else _file_lock(path, output)


def _busy(output: str, advice: str = "") -> UsageError:
    return UsageError(
        f"Another arrayfeed run is writing {output}. Wait for it to end, or stop it.{advice}"
    )


@contextmanager
def _file_lock(path: str, output: str) -> Iterator[None]:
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
            with _lease(path, output):
                yield
            return
        if not held:
            raise _busy(output)
        try:
            yield
        finally:
            storage.remove(path)


@contextmanager
def _lease(path: str, output: str) -> Iterator[None]:
    """A file that its holder keeps renewing. It lapses when the holder has died."""
    holder = _read(path)
    if holder and _is_live(holder):
        raise _busy(output, f" If it has died, its hold lapses within {LEASE_SECONDS} seconds.")
    own = {"run": uuid.uuid4().hex, "host": socket.gethostname(), "process": os.getpid()}

    def renew() -> None:
        storage.write_bytes(path, json.dumps({**own, "time": time.time()}).encode())

    renew()
    time.sleep(_SETTLE_SECONDS)
    if _read(path).get("run") != own["run"]:
        raise _busy(output)
    try:
        with repeating(renew, LEASE_SECONDS / 4):
            yield
    finally:
        storage.remove(path)


def _read(path: str) -> dict[str, object]:
    try:
        return dict(json.loads(storage.read_bytes(path)))
    except (FileNotFoundError, ValueError):
        return {}


def _is_live(holder: dict[str, object]) -> bool:
    if holder["host"] == socket.gethostname():
        try:
            os.kill(int(str(holder["process"])), 0)
        except ProcessLookupError:
            return False
        except PermissionError:
            pass
    return time.time() - float(str(holder["time"])) < LEASE_SECONDS
