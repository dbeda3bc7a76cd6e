"""Fit tasks: each is one batch of training samples, which tf.Transform's analyzers read."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from arrayfeed.config.split import TRAIN
from arrayfeed.samples.partition import Layout
from arrayfeed.schema import Batch
from arrayfeed.splits.assignment import Assignment
from arrayfeed.tasks.base import BATCH_BYTES, Handle, Plan
from arrayfeed.tasks.workspace import Receipt
from arrayfeed_transforms import Recipe

_SAMPLE_COST = 64
_MARKS = 100
"""A fit cannot be resumed half-way, so its tasks leave only this many receipts, for progress."""


@dataclass(frozen=True)
class FitPlan(Plan):
    phase = "fit"

    recipe: Recipe
    assignment: Assignment
    layout: Layout

    @classmethod
    def of(cls, recipe: Recipe, assignment: Assignment) -> Self:
        # A step such as `one_hot` or `pad_or_crop` can make far more than is read.
        made = [abs(link.result.size) for n in recipe.fit_features for link in recipe.chain(n)]
        read = assignment.table.sample_bytes(recipe.fit_features) + _SAMPLE_COST
        sample_bytes = np.maximum(read, 4 * max(made, default=0))
        return cls(recipe, assignment, Layout.of(assignment.table, sample_bytes, 2 * BATCH_BYTES))

    @property
    def tasks(self) -> int:
        return self.layout.tasks if self.recipe.is_fitted else 0

    @property
    def samples(self) -> int:
        if not self.recipe.is_fitted:
            return 0
        return int(self.assignment.counts[:, self.assignment.names.index(TRAIN)].sum())

    @property
    def mark_every(self) -> int:
        return max(1, math.ceil(self.tasks / _MARKS))

    def read(self, task: int) -> Batch:
        positions = self.layout.positions(task)
        in_training = self.assignment.splits_of(positions) == self.assignment.names.index(TRAIN)
        return self.assignment.table.read(positions[in_training], self.recipe.fit_features)


@dataclass(frozen=True)
class ReadTraining:
    """Gives a worker the training samples of a task."""

    handle: Handle

    def __call__(self, task: int) -> Batch:
        with self.handle.working() as plan:
            batch: Batch = plan.read(task)
        if task % plan.mark_every == 0:
            self.handle.workspace.publish(plan.phase, task, Receipt(None))
        return batch
