"""How the table is cut into tasks. Each task's positions follow from its number alone."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from arrayfeed import seeded
from arrayfeed.samples.spans import numbers_in
from arrayfeed.samples.table import Table
from arrayfeed.schema import Values

MAX_LANES = 256
"""More lanes mix better, and cost more requests."""


@dataclass(frozen=True)
class Partition:
    """The table is cut into equal lanes, and each task gets consecutive samples from each lane."""

    tasks: int
    lanes: int
    seed: int | None
    _positions: Values
    _bytes: Values
    """The bytes that come before each of `_positions`."""

    @classmethod
    def of(
        cls, table: Table, sample_bytes: Values, task_bytes: float, seed: int | None = None
    ) -> Self:
        """`sample_bytes` is by span. Without a `seed`, there is one lane, taken in order."""
        sample_bytes = np.maximum(sample_bytes, 1.0)
        weights = np.diff(table.starts) * sample_bytes
        tasks = min(len(table), math.ceil(weights.sum() / task_bytes))
        # Each lane gives a task a sample or more, so that chance cannot heap large ones on it.
        room = int(weights.sum() / tasks / np.average(sample_bytes, weights=weights))
        lanes = 1 if seed is None else max(1, min(MAX_LANES, room))
        return cls(tasks, lanes, seed, table.starts, np.cumsum(np.r_[0, weights]))

    @property
    def task_bytes(self) -> float:
        return float(self._bytes[-1]) / self.tasks

    def positions(self, task: int) -> Values:
        lanes = np.arange(self.lanes)
        chosen: Values = np.full(self.lanes, task)
        if self.seed is not None:
            keys = seeded.scramble(lanes, seeded.key(self.seed, "blocks"))
            chosen = seeded.permute(chosen, np.full(self.lanes, self.tasks), keys)
        numbers = lanes * self.tasks + chosen
        return numbers_in(np.stack([self._edges(numbers), self._edges(numbers + 1)], axis=1))

    def starts(self) -> Values:
        """Each task's first position, if there is one lane."""
        starts: Values = np.minimum(self._edges(np.arange(self.tasks)), self._positions[-1] - 1)
        return starts

    def _edges(self, numbers: Values) -> Values:
        at = numbers / (self.tasks * self.lanes) * self._bytes[-1]
        edges: Values = np.rint(np.interp(at, self._bytes, self._positions)).astype(np.int64)
        return edges
