"""What all stages share: a plan of numbered tasks, and the handle by which workers reach it."""

import json
import pickle
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from arrayfeed import storage, watchdog
from arrayfeed.beam_internals import beam
from arrayfeed.errors import ArrayfeedError, UsageError
from arrayfeed.stages.work_folder import Checkpoint, Receipt, Result
from arrayfeed.version import __version__, code_digest


class Plan(ABC):
    """A frozen dataclass with everything that a stage's tasks depend on."""

    stage: ClassVar[str]
    title: ClassVar[str]
    """How progress names the stage."""
    counting: ClassVar[str] = "samples"
    """What `samples` counts."""
    result_type: ClassVar[Any] = None
    """The type of one task's result, by which its receipt is read back."""

    @property
    @abstractmethod
    def tasks(self) -> int: ...

    @property
    @abstractmethod
    def samples(self) -> int:
        """In all tasks together, for showing progress."""

    @property
    def receipts(self) -> int:
        """How many the tasks leave."""
        return self.tasks


SomePlan = TypeVar("SomePlan", bound=Plan)

_plans: dict[str, Any] = {}
"""A process keeps the one plan that it is working on, for all its threads."""
_plans_lock = threading.Lock()


@dataclass(frozen=True)
class Handle(Generic[SomePlan]):
    """All that a job holds of its plan, so that the job's size does not depend on the input."""

    checkpoint: Checkpoint
    tasks: int
    build: str
    """The arrayfeed that made the plan."""

    @classmethod
    def of(cls, plan: SomePlan, checkpoint: Checkpoint) -> "Handle[SomePlan]":
        storage.write_bytes(checkpoint.path("plan"), pickle.dumps(plan, pickle.HIGHEST_PROTOCOL))
        storage.remove(checkpoint.path("error"))
        with _plans_lock:
            _plans.clear()
            _plans[checkpoint.work] = plan
        return cls(checkpoint, plan.tasks, _this_build())

    @property
    def plan(self) -> SomePlan:
        if self.build != _this_build():
            raise ArrayfeedError(
                f"A worker has arrayfeed {_this_build()}, but the job comes from {self.build}. "
                "Install the same build on both; for Dataflow, build the worker image again."
            )
        with _plans_lock:
            if self.checkpoint.work not in _plans:
                watchdog.start()  # The plan's maker has it already, so only workers get here.
                _plans.clear()
                content = storage.read_bytes(self.checkpoint.path("plan"))
                _plans[self.checkpoint.work] = pickle.loads(content)
            plan: SomePlan = _plans[self.checkpoint.work]
        return plan

    @contextmanager
    def working(self) -> Iterator[SomePlan]:
        """Wraps a task. Runners garble exceptions, so an expected one also goes back as a file."""
        if error := self.failure():  # Another task failed, and the rest would be wasted.
            raise error
        try:
            yield self.plan
        except ArrayfeedError as error:
            report = json.dumps([str(error), isinstance(error, UsageError)])
            storage.write_bytes(self.checkpoint.path("error"), report.encode())
            raise

    def failure(self) -> ArrayfeedError | None:
        if not storage.stat(self.checkpoint.path("error")):
            return None
        message, is_usage = json.loads(storage.read_bytes(self.checkpoint.path("error")))
        return UsageError(message) if is_usage else ArrayfeedError(message)

    def run_task(
        self,
        task: int,
        work: Callable[[SomePlan, int, Checkpoint], Receipt[Result]],
        *,
        check: bool = False,
    ) -> Iterator[Result]:
        """Gives a task's result. `work` is called unless an earlier run or attempt has it.

        With `check`, such a result counts only if its files are intact.
        """
        with self.working() as plan:
            receipt = self.checkpoint.receipt(task, plan.result_type)
            if receipt is None or (check and not receipt.still_holds()):
                receipt = work(plan, task, self.checkpoint)
                self.checkpoint.publish(task, receipt)
        count(**{f"{plan.stage}_tasks": 1})
        yield receipt.result


def _this_build() -> str:
    return f"{__version__} ({code_digest()})"


def count(**amounts: int) -> None:
    """Add to Beam counters, which a runner shows by step. docs/guides/beam.md lists them."""
    for name, amount in amounts.items():
        beam.metrics.Metrics.counter("arrayfeed", name).inc(amount)


class TaskNumbers(beam.PTransform):
    """The integers below `tasks`, spread over the workers. The job does not list them."""

    def __init__(self, tasks: int) -> None:
        super().__init__()
        self._tasks = tasks

    def expand(self, begin: Any) -> Any:
        return (
            begin
            | beam.Impulse()
            | "Count" >> beam.FlatMap(_numbers_below, self._tasks)
            # Flink deals a Reshuffle out evenly, which it does not do for a GroupByKey.
            | "Spread" >> beam.Reshuffle()
        )


def _numbers_below(_: bytes, tasks: int) -> Iterator[int]:
    yield from range(tasks)


class Stage(beam.PTransform, Generic[SomePlan]):
    """A whole Beam job. It starts a pipeline, and holds only a handle to its plan."""

    def __init__(self, handle: Handle[SomePlan]) -> None:
        super().__init__()
        self.handle = handle

    def __call__(self, pipeline: Any) -> None:
        """Add this stage to a pipeline, as a runner does."""
        _ = pipeline | self
