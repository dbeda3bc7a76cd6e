"""A phase's plan, and the small handle to it that a Beam job carries."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from arrayfeed.errors import ArrayfeedError, SampleError, UsageError
from arrayfeed.inputs.file_sets import Unit
from arrayfeed.samples.table import Table
from arrayfeed.schema import Values
from arrayfeed.tasks.workspace import Receipt, Workspace, load_plan
from arrayfeed.version import __version__, code_digest

BATCH_BYTES = 4 * 2**20
"""Samples move in batches of about this size: calls are cheap beside it, and copies are small."""


class Plan(ABC):
    """Everything that a phase's numbered tasks depend on."""

    phase: ClassVar[str]

    @property
    @abstractmethod
    def tasks(self) -> int: ...

    @property
    @abstractmethod
    def samples(self) -> int:
        """In all tasks together, for showing progress."""


class TaskPlan(Plan):
    """A phase whose tasks each end in a receipt, so that another run can take them over."""

    @abstractmethod
    def run(self, task: int, workspace: Workspace) -> Receipt: ...


@dataclass(frozen=True)
class Handle:
    """All that a job holds of its plan, so that its size does not depend on the input."""

    phase: str
    tasks: int
    workspace: Workspace
    path: str
    version: str
    code: str

    @classmethod
    def save(cls, plan: Plan, workspace: Workspace) -> Self:
        path = workspace.save_plan(plan)
        return cls(plan.phase, plan.tasks, workspace, path, __version__, code_digest())

    @contextmanager
    def working(self) -> Iterator[Any]:
        """Gives a worker the plan, and passes its expected errors back to the driver."""
        with self.workspace.reporting():
            if code_digest() != self.code:
                raise ArrayfeedError(
                    f"A worker has arrayfeed {__version__} ({code_digest()}), but the job comes "
                    f"from {self.version} ({self.code}). Install the same build on both; for "
                    "Dataflow, build the worker image again."
                )
            yield load_plan(self.path)

    def finish(self, task: int) -> Receipt:
        """Run a task, unless an earlier run or attempt has finished it."""
        receipt = self.workspace.receipt(self.phase, task)
        if receipt is None:
            with self.working() as plan:
                receipt = plan.run(task, self.workspace)
            self.workspace.publish(self.phase, task, receipt)
        return receipt


@contextmanager
def naming_samples(table: Table, units: Sequence[Unit], positions: Values) -> Iterator[None]:
    """Turns an error about a row of a batch into one about a sample of a file."""
    try:
        yield
    except SampleError as error:
        position = positions[error.row : error.row + 1]
        [unit], [place] = table.locate(position)
        inputs = [column.input for column in table.columns if error.feature in column.views]
        file = units[unit].files[inputs[0] if inputs else 0]
        raise UsageError(
            f"Feature {error.feature!r}, sample {place} (from 0) of {file}, "
            f"`_index` {table.indexes(position)[0]}: {error.problem}"
        ) from None
