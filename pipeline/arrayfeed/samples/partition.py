"""How the table is cut into tasks. Each task's positions follow from its number alone."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from arrayfeed import seeded
from arrayfeed.samples.table import Table, positions_in
from arrayfeed.schema import Values

MAX_BLOCKS = 256
"""Places in the input that one task reads from: more mix better, and cost more requests."""


@dataclass(frozen=True)
class Layout:
    """The input is cut into `blocks` equal stretches, and each task gets one block of each."""

    tasks: int
    blocks: int
    seed: int | None
    _positions: Values
    _bytes: Values
    """The bytes that come before each of `_positions`."""

    @classmethod
    def of(
        cls, table: Table, sample_bytes: Values, task_bytes: float, seed: int | None = None
    ) -> Self:
        """`sample_bytes` is by segment. Without a `seed`, the tasks are consecutive runs."""
        sample_bytes = np.maximum(sample_bytes, 1.0)
        weights = np.diff(table.starts) * sample_bytes
        tasks = min(len(table), math.ceil(weights.sum() / task_bytes))
        # A block holds a sample or more, so that chance cannot heap large samples on one task.
        room = int(weights.sum() / tasks / np.average(sample_bytes, weights=weights))
        blocks = 1 if seed is None else max(1, min(MAX_BLOCKS, room))
        return cls(tasks, blocks, seed, table.starts, np.cumsum(np.r_[0, weights]))

    @property
    def task_bytes(self) -> float:
        return float(self._bytes[-1]) / self.tasks

    def positions(self, task: int) -> Values:
        stretches = np.arange(self.blocks)
        chosen: Values = np.full(self.blocks, task)
        if self.seed is not None:
            keys = seeded.scramble(stretches, seeded.key(self.seed, "blocks"))
            chosen = seeded.permute(chosen, np.full(self.blocks, self.tasks), keys)
        numbers = stretches * self.tasks + chosen
        return positions_in(np.stack([self._edges(numbers), self._edges(numbers + 1)], axis=1))

    def _edges(self, numbers: Values) -> Values:
        at = numbers / (self.tasks * self.blocks) * self._bytes[-1]
        edges: Values = np.rint(np.interp(at, self._bytes, self._positions)).astype(np.int64)
        return edges
