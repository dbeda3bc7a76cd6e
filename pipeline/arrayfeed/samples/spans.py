"""Pieces: which samples the run takes from each unit, and how scanning them is shared out."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from arrayfeed import seeded
from arrayfeed.inputs.column_info import Part
from arrayfeed.inputs.columns import size_in_bytes
from arrayfeed.inputs.survey import Survey
from arrayfeed.samples.table import cut
from arrayfeed.schema import Values

_TASK_BYTES = 32 * 2**20
_MAX_TASKS = 50_000
_SAMPLE_COST = 512
_FILE_COST = 2**17
"""What handling one sample and opening one file count as, in bytes."""
_FEWEST_RUNS, _MOST_RUNS = 32, 1024

Range = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Piece:
    unit: int
    ranges: tuple[Range, ...]
    """Ascending (start, stop) pairs of the unit's samples."""

    @property
    def count(self) -> int:
        return sum(stop - start for start, stop in self.ranges)


def choose_pieces(survey: Survey, share: float | None, seed: int) -> list[Piece]:
    """One piece for each unit that has samples: all of them, or those of a trial."""
    if share is None:
        return [Piece(n, ((0, count),)) for n, count in enumerate(survey.counts.tolist()) if count]
    ranges = defaultdict(list)
    for unit, start, stop in cut(_trial_runs(survey, share, seed), survey.first_indexes):
        if start < stop:
            ranges[unit].append((start, stop))
    return [Piece(unit, tuple(own)) for unit, own in ranges.items()]


def _trial_runs(survey: Survey, share: float, seed: int) -> Values:
    """One run from each of many equal stretches of the input, as long as a chunk where it can."""
    firsts = survey.first_indexes
    total = int(firsts[-1])
    wanted = max(1, round(total * share))
    grains = np.array([_grain(parts) for parts in survey.parts])
    typical = int(np.median(grains[survey.counts > 0]))
    runs = min(wanted, max(_FEWEST_RUNS, min(_MOST_RUNS, wanted // typical)))
    numbers = np.arange(runs + 1)
    lengths = np.diff(numbers * wanted // runs)
    slack = np.diff(numbers * (total - wanted) // runs)
    lows = np.cumsum(lengths + slack) - lengths - slack
    chance = seeded.uniform(numbers[:-1], seeded.key(seed, "trial"))
    starts = lows + (chance * (slack + 1)).astype(np.int64)
    units = np.searchsorted(firsts, starts, "right") - 1
    # A start at a chunk's edge decodes no more than is used. A whole stream has no such edges.
    grain = np.where(grains[units] < survey.counts[units], grains[units], 1)
    aligned = starts - (starts - firsts[units]) % grain
    starts = np.where(aligned >= lows, aligned, starts)
    return np.stack([starts, starts + lengths], axis=1)


def _grain(parts: tuple[Part, ...]) -> int:
    return max((part.grain for part in parts), default=1)


def needs_scan(parts: tuple[Part, ...]) -> bool:
    return any(part.extent is None for part in parts)


def decoded_bytes(survey: Survey, unit: int, *, spooled_only: bool = False) -> int:
    """About how much each further sample of a unit adds, judging by its first array."""
    return sum(
        size_in_bytes(part.type) * column.window_step
        for part, column in zip(survey.parts[unit], survey.columns, strict=True)
        if part.type and not (spooled_only and part.extent)
    )


def scan_tasks(survey: Survey, pieces: list[Piece]) -> list[tuple[Piece, ...]]:
    return cut_into_tasks(survey, [p for p in pieces if needs_scan(survey.parts[p.unit])])


def cut_into_tasks(survey: Survey, pieces: list[Piece]) -> list[tuple[Piece, ...]]:
    """Cut large pieces and gather small ones into tasks of a similar size."""
    costs = {piece.unit: decoded_bytes(survey, piece.unit) + _SAMPLE_COST for piece in pieces}
    total = sum(piece.count * costs[piece.unit] for piece in pieces)
    budget = max(_TASK_BYTES, total // _MAX_TASKS)
    tasks: list[list[Piece]] = []
    filled = budget
    for whole in pieces:
        grain, cost = _grain(survey.parts[whole.unit]), costs[whole.unit]
        for piece in _cut(whole, grain * math.ceil(budget / cost / grain)):
            if filled >= budget:
                tasks.append([])
                filled = 0
            tasks[-1].append(piece)
            filled += piece.count * cost + _FILE_COST
    return [tuple(task) for task in tasks]


def _cut(piece: Piece, step: int) -> Iterator[Piece]:
    by_step = defaultdict(list)
    for start, stop in piece.ranges:
        for number in range(start // step, (stop - 1) // step + 1):
            by_step[number].append((max(start, number * step), min(stop, (number + 1) * step)))
    return (Piece(piece.unit, tuple(ranges)) for ranges in by_step.values())
