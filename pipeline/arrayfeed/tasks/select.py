"""Select tasks: each reads the values that the splits depend on, for one stretch of the table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from arrayfeed.inputs.file_sets import Unit
from arrayfeed.samples.partition import Layout
from arrayfeed.samples.table import Table
from arrayfeed.splits.keys import Stretch
from arrayfeed.splits.selector import Selector
from arrayfeed.tasks.base import TaskPlan, naming_samples
from arrayfeed.tasks.workspace import Receipt, Workspace, Written

_TASK_BYTES = 64 * 2**20
_SAMPLE_COST = 128
"""The bytes of bookkeeping for each sample of a task."""


@dataclass(frozen=True)
class SelectPlan(TaskPlan):
    phase = "select"

    selector: Selector
    table: Table
    units: Sequence[Unit]
    layout: Layout

    @classmethod
    def of(cls, selector: Selector, table: Table, units: Sequence[Unit]) -> Self:
        sample_bytes = table.sample_bytes(selector.features) + _SAMPLE_COST
        return cls(selector, table, units, Layout.of(table, sample_bytes, _TASK_BYTES))

    @property
    def tasks(self) -> int:
        return self.layout.tasks

    @property
    def samples(self) -> int:
        return len(self.table)

    def run(self, task: int, workspace: Workspace) -> Receipt:
        positions = self.layout.positions(task)
        rows, stretch = np.empty(0), Stretch(0, {})
        if len(positions):
            with naming_samples(self.table, self.units, positions):
                rows, stretch = self.selector.rows(self.table, self.units, positions)
        file = Written.write(workspace.path("keys", str(task)), rows.tobytes())
        return Receipt(replace(stretch, file=file.path), (file,))
