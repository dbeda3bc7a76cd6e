"""Run one phase: take over finished tasks, start the Beam job, show progress, pass errors on."""

import importlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from arrayfeed import storage
from arrayfeed.errors import ArrayfeedError
from arrayfeed.job import child
from arrayfeed.job.events import Emit, Note, Progress
from arrayfeed.runners import Runner
from arrayfeed.tasks.base import Handle, Plan
from arrayfeed.tasks.workspace import Receipt, Workspace

_T = TypeVar("_T")
_TITLES = {"scan": "Decoding", "select": "Selecting", "fit": "Fitting", "write": "Writing"}
_LOCAL_POLL_SECONDS, _BUCKET_POLL_SECONDS = 0.2, 5.0


@dataclass(frozen=True)
class _Submission:
    runner: Runner
    handle: Handle
    paths: tuple[str, ...]


class Executor:
    def __init__(self, runner: Runner, workspace: Workspace, emit: Emit) -> None:
        self.runner, self.workspace, self.emit = runner, workspace, emit
        self._loader: threading.Thread | None = None

    def preload_tensorflow(self) -> None:
        """Start importing it, unless that has begun."""

        def load() -> None:
            with suppress(Exception):  # The fit imports it again, and reports what is wrong.
                importlib.import_module("arrayfeed.stages.fit")

        if self._loader is None:
            self._loader = threading.Thread(target=load, daemon=True)
            self._loader.start()

    def call(self, function: Callable[[Any, Emit], _T], argument: object) -> _T:
        """Work that overlaps the import gets a process of its own, and so its own GIL."""
        if self._loader and self._loader.is_alive():
            return child.call(function, argument, self.emit, child.Isolation(nested=True))
        return function(argument, self.emit)

    def await_tensorflow(self) -> None:
        if self._loader and self._loader.is_alive():
            self.emit(Progress("Loading TensorFlow"))
            self._loader.join()
            self.emit(Progress("Loading TensorFlow", ended=True))

    def results(self, plan: Plan) -> Iterator[Any]:
        """Finish a phase that leaves nothing but receipts, and give its tasks' results in order."""
        if len(self.reuse(plan)) < plan.tasks:
            self.run(plan)
        return (receipt.result for receipt in self.receipts(plan))

    def reuse(self, plan: Plan) -> set[int]:
        finished = self.workspace.keep_intact(plan.phase)
        if finished:
            self.emit(
                Note(f"{_TITLES[plan.phase]}: reused {len(finished):,} of {plan.tasks:,} tasks.")
            )
        return finished

    def receipts(self, plan: Plan) -> Iterator[Receipt]:
        for task in range(plan.tasks):
            receipt = self.workspace.receipt(plan.phase, task)
            if receipt is None:
                raise ArrayfeedError(
                    f"The {plan.phase} job ended, but task {task} left no result in "
                    f"{self.workspace.work}. Every worker must see that folder at the same path."
                )
            yield receipt

    def run(self, plan: Plan, *paths: str, receipts: int | None = None) -> None:
        """`paths` go to the phase's transform. It leaves `receipts`, or one for each task."""
        submission = _Submission(self.runner, Handle.save(plan, self.workspace), paths)
        self.workspace.clear_failure()
        try:
            with self._watching(plan, plan.tasks if receipts is None else receipts):
                self.call(_submit, submission)
        except Exception as error:
            if failure := self.workspace.failure():
                raise failure from error
            raise

    @contextmanager
    def _watching(self, plan: Plan, receipts: int) -> Iterator[None]:
        """Counting receipts shows progress on every runner, without relying on its metrics."""
        title, total, over = _TITLES[plan.phase], plan.samples, threading.Event()
        remote = storage.is_remote(self.workspace.work)

        def report() -> None:
            with suppress(OSError):
                share = len(self.workspace.finished(plan.phase)) / max(1, receipts)
                self.emit(Progress(title, round(total * share), total))

        def watch() -> None:
            pause = (_BUCKET_POLL_SECONDS if remote else _LOCAL_POLL_SECONDS) * (
                1 + receipts / 2000
            )
            while not over.wait(pause):
                report()

        report()
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            over.set()
            watcher.join()
        self.emit(Progress(title, total, total, ended=True))


def _submit(submission: _Submission, emit: Emit) -> None:
    from arrayfeed.stages.phases import STAGES  # Imports Beam.

    handle = submission.handle
    submission.runner.activate()
    stage = STAGES[handle.phase](handle, *submission.paths)
    submission.runner.run(handle.phase, stage, lambda text: emit(Note(text)))
