"""Select: read the values that `where`, `group_by` and `stratify_by` depend on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from arrayfeed.beam_internals import beam
from arrayfeed.samples.partition import Partition
from arrayfeed.samples.table import Table
from arrayfeed.splits.keys import Keys, Tally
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

    @property
    def tasks(self) -> int:
        return self.partition.tasks

    @property
    def samples(self) -> int:
        return len(self.table)

    def run(self, task: int, checkpoint: Checkpoint) -> Receipt[Tally]:
        positions = self.partition.positions(task)
        rows, tally = np.empty(0), Tally(0, [])
        if len(positions):
            with self.table.naming_samples(positions):
                rows, tally = self.selector.rows(self.table, positions)
        file = Written.write(checkpoint.path("keys", str(task)), rows.tobytes())
        return Receipt(replace(tally, file=file.path), (file,))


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


def run_select(executor: Executor, selector: Selector, table: Table) -> Keys:
    """Every sample's key. No job is needed where the keys follow from the files alone."""
    if not selector.features:
        return Keys.of(selector.tallies_by_file(table))
    partition = Partition.of(
        table, table.sample_bytes(selector.features) + _SAMPLE_COST, _TASK_BYTES
    )
    receipts = executor.results(Select, SelectPlan(selector, table, partition))
    return Keys.of(receipt.result for receipt in receipts)
