"""The work folder, where finished work waits for the next stage or for a rerun."""

import dataclasses
import hashlib
import json
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

import numpy as np
import xxhash
from pydantic import BaseModel, TypeAdapter

from arrayfeed import storage
from arrayfeed.dataset.format.manifest import describe_file
from arrayfeed.progress import repeating
from arrayfeed.samples.sealed import Sealed
from arrayfeed.storage import FileInfo
from arrayfeed.version import code_digest

_DIGESTED = 1024

Result = TypeVar("Result")

_LOCAL_REPORT_SECONDS, _BUCKET_REPORT_SECONDS = 0.25, 120.0


@dataclass(frozen=True, slots=True)
class Written:
    """A file that a task made."""

    path: str
    size: int
    checksum: str

    @classmethod
    def of(cls, path: str, chunks: Iterable[bytes] | None = None) -> "Written":
        entry = describe_file("", chunks or storage.chunks(path))
        return cls(path, entry.bytes, entry.checksum)

    @classmethod
    def write(cls, path: str, content: bytes) -> "Written":
        storage.write_bytes(path, content)
        return cls.of(path, [content])

    def is_intact(self) -> bool:
        """A bucket stores an object whole or not at all; a disk may lose its end with the power."""
        info = storage.stat(self.path)
        if info is None or info.size != self.size:
            return False
        return storage.is_remote(self.path) or self == Written.of(self.path)


@dataclass(frozen=True)
class Receipt(Generic[Result]):
    """One attempt's result and files. Writing it is what finishes a task.

    Each attempt writes files of its own, so a retried or duplicated task cannot mix two.
    """

    result: Result
    files: tuple[Written, ...] = ()
    linked: tuple[FileInfo, ...] = ()
    """The files that the task's inputs turned out to point to, as they were when it read them."""

    def still_holds(self) -> bool:
        unchanged = all(storage.stat(file.path) == file for file in self.linked)
        return unchanged and all(file.is_intact() for file in self.files)


@dataclass(frozen=True)
class Checkpoint:
    """The folders of one plan. They are named after its digest, so no other plan finds its work."""

    work: str
    staged: str

    def path(self, *names: str) -> str:
        return storage.join(self.work, *names)

    def publish(self, task: int | str, receipt: Receipt[Any]) -> None:
        storage.write_bytes(self.path("done", str(task)), _to_json(receipt))

    def receipt(self, task: int | str, result_type: Any) -> Receipt[Any] | None:
        try:
            fields = json.loads(storage.read_bytes(self.path("done", str(task))))
        except (FileNotFoundError, ValueError):  # A power cut can leave it empty.
            return None
        return _receipts_of(result_type).validate_python(fields)

    def finished(self) -> set[int]:
        names = (info.path.rpartition("/")[2] for info in storage.walk(self.path("done")))
        return {int(name) for name in names if name.isdecimal()}

    @contextmanager
    def advancing(self, task: int, share: Callable[[], float]) -> Iterator[None]:
        """Meanwhile, a task that takes long leaves word of how much of it is done."""
        path = self.path("under-way", str(task))
        seconds = _BUCKET_REPORT_SECONDS if storage.is_remote(path) else _LOCAL_REPORT_SECONDS
        with repeating(lambda: storage.write_bytes(path, b"%.4f" % share()), seconds):
            yield

    def done(self) -> float:
        """The finished tasks, and the finished shares of those that are under way."""
        finished, total = self.finished(), 0.0
        for file in storage.walk(self.path("under-way")):
            with suppress(ValueError):  # It is being written.
                if int(file.path.rpartition("/")[2]) not in finished:
                    total += min(1, float(storage.read_bytes(file.path)))
        return len(finished) + total

    def reusable(self, task: int | str, result_type: Any) -> Receipt[Any] | None:
        """An earlier run's receipt. One that no longer holds is removed."""
        receipt = self.receipt(task, result_type)
        if receipt and receipt.still_holds():
            return receipt
        storage.remove(self.path("done", str(task)))
        return None


@dataclass(frozen=True)
class WorkFolder:
    work: str
    staged: str
    """Where the dataset's files wait for the commit, on the output's own file system."""

    def path(self, *names: str) -> str:
        return storage.join(self.work, *names)

    def checkpoint(self, stage: str, plan: object) -> Checkpoint:
        """The plan is all that a stage's tasks are given, so its digest covers all their inputs."""
        key = hashlib.blake2b(_to_json([code_digest(), plan]), digest_size=8).hexdigest()
        return Checkpoint(self.path(stage, key), storage.join(self.staged, stage, key))

    def discard(self, stage: str) -> None:
        storage.remove_tree(self.path(stage))
        storage.remove_tree(storage.join(self.staged, stage))

    def finished_tasks(self, stage: str = "") -> int:
        """Of any plan of a stage, or of all stages."""
        stages = [self.path(stage)] if stage else storage.folders(self.work)
        plans = (plan for folder in stages for plan in storage.folders(folder))
        return sum(1 for plan in plans for _ in storage.walk(storage.join(plan, "done"), 0))

    def linked(self) -> list[FileInfo]:
        """The files that inputs point to, as they were when they were read."""
        with suppress(FileNotFoundError, ValueError):
            return [FileInfo(*row) for row in json.loads(storage.read_bytes(self.path("linked")))]
        return []

    def set_linked(self, files: Iterable[FileInfo]) -> None:
        storage.write_bytes(self.path("linked"), _to_json(sorted(map(dataclasses.astuple, files))))

    def add_linked(self, files: Collection[FileInfo]) -> None:
        if files:
            self.set_linked({*self.linked(), *files})


def attempt_name(task: int) -> str:
    return f"{task}-{uuid.uuid4().hex[:12]}"


@cache
def _receipts_of(result_type: Any) -> TypeAdapter[Receipt[Any]]:
    return TypeAdapter(Receipt[result_type])


def _to_json(value: object) -> bytes:
    return json.dumps(value, default=_plain).encode()


@cache
def _compared_fields(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind) if field.compare]


def _plain(value: Any) -> object:
    """The same for equal values in any process, which a pickle is not."""
    if dataclasses.is_dataclass(value):
        kind: Any = type(value)
        return {"class": kind.__name__, **{n: getattr(value, n) for n in _compared_fields(kind)}}
    if isinstance(value, BaseModel):
        return [type(value).__name__, value.model_dump()]
    if isinstance(value, Sealed):  # In parts, since all of its text would be tens of megabytes.
        parts = (value[start : start + _DIGESTED] for start in range(0, len(value), _DIGESTED))
        return [xxhash.xxh3_128_hexdigest(_to_json(part)) for part in parts]
    if isinstance(value, set):
        return sorted(value, key=repr)
    if isinstance(value, np.ndarray):
        content = repr(value.tolist()).encode() if value.dtype == object else value.tobytes()
        return [value.dtype.str, value.shape, xxhash.xxh3_128_hexdigest(content)]
    raise TypeError(f"A plan or a receipt cannot hold a {type(value).__name__}")
