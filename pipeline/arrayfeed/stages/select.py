"""Select: read the values that `where`, `group_by` and `stratify_by` depend on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from arrayfeed.beam_internals import beam
from arrayfeed.config.split import TRAIN
from arrayfeed.samples.partition import Partition
from arrayfeed.samples.table import Table
from arrayfeed.schema import Values
from arrayfeed.splits.assignment import Assignment
from arrayfeed.splits.keys import DROPPED, ROW, Keys, Tally
from arrayfeed.splits.selector import Selector
from arrayfeed.stages.executor import Executor
from arrayfeed.stages.tasks import Handle, Plan, Stage, TaskNumbers, count
from arrayfeed.stages.work_folder import Checkpoint, Receipt, Written

_TASK_BYTES = 64 * 2**20
_SAMPLE_COST = 128
"""The bytes of bookkeeping for each sample of a task."""


@dataclass(frozen=True)
class SelectPlan(Plan):
    stage, title, result_type = "select", "Selecting", Tally

    selector: Selector
    table: Table
    partition: Partition

    def _among(self, positions: Values) -> Values:
        """Which of the samples are to be divided."""
        return np.ones(len(positions), bool)

    @property
    def tasks(self) -> int:
        return self.partition.tasks

    @property
    def samples(self) -> int:
        return len(self.table)

    def run(self, task: int, checkpoint: Checkpoint) -> Receipt[Tally]:
        positions = self.partition.positions(task)
        rows, tally = np.full(len(positions), DROPPED, ROW), Tally(0, [])
        if (among := self._among(positions)).any():
            with self.table.naming_samples(positions[among]):
                rows[among], tally = self.selector.rows(self.table, positions[among])
        file = Written.write(checkpoint.path("keys", str(task)), rows.tobytes())
        return Receipt(replace(tally, size=len(positions), file=file.path), (file,))


@dataclass(frozen=True)
class GroupPlan(SelectPlan):
    """The same again, where the samples that `where` keeps have called for other keys."""

    stage, title = "groups", "Grouping"


@dataclass(frozen=True)
class FoldPlan(SelectPlan):
    """The same again for the training samples alone, to divide them into folds."""

    stage, title = "folds", "Folding"

    assignment: Assignment

    def _among(self, positions: Values) -> Values:
        in_train: Values = self.assignment.splits_of(positions) == self.assignment.names.index(
            TRAIN
        )
        return in_train


class TallyKeys(beam.DoFn):
    """Writes the key of each sample of a task to a file, and emits how many have each key."""

    def __init__(self, handle: Handle[SelectPlan]) -> None:
        self._handle = handle

    def process(self, task: int) -> Iterator[Tally]:
        for tally in self._handle.run_task(task, SelectPlan.run):
            count(samples=tally.size)
            yield tally


class Select(Stage[SelectPlan]):
    """Reads the values that `where`, `group_by` and `stratify_by` depend on."""

    def expand(self, begin: Any) -> Any:
        return begin | TaskNumbers(self.handle.tasks) | beam.ParDo(TallyKeys(self.handle))


def run_select(
    executor: Executor,
    table: Table,
    selector: Selector,
    *,
    again: bool = False,
    splits: Assignment | None = None,
) -> Keys:
    """Every sample's key or, given the `splits`, that of every training sample."""
    if not (selector.reads_samples(table) or splits):
        return Keys.of(selector.tallies_by_file(table))
    sample_bytes = table.sample_bytes(selector.features) + _SAMPLE_COST
    parts = selector, table, Partition.of(table, sample_bytes, _TASK_BYTES)
    plan = FoldPlan(*parts, splits) if splits else (GroupPlan if again else SelectPlan)(*parts)
    return Keys.of(receipt.result for receipt in executor.results(Select, plan))
