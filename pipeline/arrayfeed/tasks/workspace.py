"""The work folder: plans go to the workers through it, and receipts and errors come back."""

import hashlib
import pickle
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from arrayfeed import storage
from arrayfeed.dataset.format.manifest import describe_file
from arrayfeed.errors import ArrayfeedError

_plans: dict[str, Any] = {}
_plans_lock = threading.Lock()


@dataclass(frozen=True, slots=True)
class Written:
    """A file that a task made."""

    path: str
    size: int
    checksum: str

    @classmethod
    def of(cls, path: str) -> "Written":
        entry = describe_file("", storage.chunks(path))
        return cls(path, entry.bytes, entry.checksum)

    @classmethod
    def write(cls, path: str, content: bytes) -> "Written":
        storage.write_bytes(path, content)
        entry = describe_file("", [content])
        return cls(path, entry.bytes, entry.checksum)

    def is_intact(self) -> bool:
        """A bucket stores an object whole or not at all; a disk may lose its end with the power."""
        info = storage.stat(self.path)
        if info is None or info.size != self.size:
            return False
        return storage.is_remote(self.path) or self == Written.of(self.path)


@dataclass(frozen=True)
class Receipt:
    """One attempt's result and files. Writing it is what finishes a task.

    Each attempt writes files of its own, so a retried or duplicated task cannot mix two.
    """

    result: Any
    files: tuple[Written, ...] = ()


@dataclass(frozen=True)
class Workspace:
    work: str
    staged: str
    """Where the dataset's files wait for the commit, on the output's own file system."""

    def path(self, *names: str) -> str:
        return storage.join(self.work, *names)

    def attempt(self, task: int) -> str:
        return f"{task}-{uuid.uuid4().hex[:12]}"

    def save_plan(self, plan: object) -> str:
        content = pickle.dumps(plan, pickle.HIGHEST_PROTOCOL)
        path = self.path("plans", hashlib.blake2b(content, digest_size=8).hexdigest())
        storage.write_bytes(path, content)
        with _plans_lock:
            _plans.clear()
            _plans[path] = plan
        return path

    def publish(self, phase: str, task: int, receipt: Receipt) -> None:
        storage.write_bytes(self._receipt(phase, task), pickle.dumps(receipt))

    def receipt(self, phase: str, task: int) -> Receipt | None:
        found: Receipt | None = None
        with suppress(FileNotFoundError, EOFError, pickle.UnpicklingError):
            found = pickle.loads(storage.read_bytes(self._receipt(phase, task)))
        return found

    def finished(self, phase: str) -> set[int]:
        names = (info.path.rpartition("/")[2] for info in storage.walk(self.path("done", phase)))
        return {int(name) for name in names if name.isdecimal()}

    def has_finished_work(self) -> bool:
        return next(storage.walk(self.path("done")), None) is not None

    def keep_intact(self, phase: str) -> set[int]:
        """The tasks that an earlier run finished. Those with a damaged file are forgotten."""
        intact = set()
        for task in self.finished(phase):
            receipt = self.receipt(phase, task)
            if receipt and all(file.is_intact() for file in receipt.files):
                intact.add(task)
            else:
                storage.remove(self._receipt(phase, task))
        return intact

    def forget(self, phase: str) -> None:
        storage.remove_tree(self.path("done", phase))

    def _receipt(self, phase: str, task: int) -> str:
        return self.path("done", phase, str(task))

    def linked(self) -> set[storage.FileInfo]:
        """The files that inputs point to, as they were whenever this work read them."""
        receipt = self.receipt("linked", 0)
        return receipt.result if receipt else set()

    def add_linked(self, files: Iterable[storage.FileInfo]) -> None:
        if new := set(files):
            self.publish("linked", 0, Receipt(self.linked() | new))

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Around a task. Runners garble exceptions, so an expected one goes back as a file."""
        if error := self.failure():  # Another task failed, and the rest would be wasted.
            raise error
        try:
            yield
        except ArrayfeedError as error:
            storage.write_bytes(self.path("error"), pickle.dumps(error))
            raise

    def failure(self) -> ArrayfeedError | None:
        if not storage.stat(self.path("error")):
            return None
        error: ArrayfeedError = pickle.loads(storage.read_bytes(self.path("error")))
        return error

    def clear_failure(self) -> None:
        storage.remove(self.path("error"))


def load_plan(path: str) -> Any:
    """A process keeps the one plan that it is working on, for all its threads."""
    with _plans_lock:
        if path not in _plans:
            _plans.clear()
            _plans[path] = pickle.loads(storage.read_bytes(path))
        return _plans[path]
