"""Spans: which samples a run takes from each file set, and how decoding them is shared out."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from arrayfeed import seeded
from arrayfeed.inputs.catalog import Catalog
from arrayfeed.schema import Values

_TASK_BYTES = 32 * 2**20
_MAX_TASKS = 50_000
_SAMPLE_COST = 512
_FILE_COST = 2**17
"""What handling one sample and opening one file count as, in bytes."""
_FEWEST_TRIAL_SPANS, _MOST_TRIAL_SPANS = 32, 1024


@dataclass(frozen=True, slots=True)
class Span:
    """Samples `start` to `stop` of one file set."""

    file_set: int
    start: int
    stop: int

    @property
    def count(self) -> int:
        return self.stop - self.start


def by_file_set(spans: Iterable[Span]) -> Iterator[tuple[int, list[Span]]]:
    return ((n, list(of_set)) for n, of_set in itertools.groupby(spans, lambda span: span.file_set))


def numbers_in(ranges: Values) -> Values:
    """All the integers in rows of (start, stop)."""
    lengths = ranges[:, 1] - ranges[:, 0]
    shifts = np.repeat(ranges[:, 1] - np.cumsum(lengths), lengths)
    numbers: Values = shifts + np.arange(len(shifts))
    return numbers


def is_within(ranges: Values, numbers: Values) -> Values:
    """Whether each number is in one of the ascending, disjoint rows of (start, stop)."""
    inside: Values = np.searchsorted(ranges.reshape(-1), numbers, "right") % 2 == 1
    return inside


def cut_at(ranges: Values, starts: Values) -> Iterator[tuple[int, int, int]]:
    """Cut rows of (start, stop) at `starts`. Gives a start's number, and a range from there."""
    numbers = np.searchsorted(starts, ranges[:, 0], "right") - 1
    for number, (start, stop) in zip(numbers.tolist(), ranges.tolist(), strict=True):
        while start < stop:
            base, end = int(starts[number]), min(stop, int(starts[number + 1]))
            if start < end:
                yield number, start - base, end - base
            number, start = number + 1, end


def choose_spans(catalog: Catalog, share: float | None, seed: int) -> list[Span]:
    """All samples, or the `share` that a trial takes, in input order."""
    firsts = catalog.first_indexes
    ranges = np.array([[0, firsts[-1]]]) if share is None else _trial(catalog, share, seed)
    return list(itertools.starmap(Span, cut_at(ranges, firsts)))


def _trial(catalog: Catalog, share: float, seed: int) -> Values:
    """A range of indexes from each of many equal lanes, as long as a chunk where it can be."""
    firsts = catalog.first_indexes
    total = int(firsts[-1])
    wanted = max(1, round(total * share))
    grains = np.array([catalog.grain(number) for number in range(len(catalog.infos))])
    typical = int(np.median(grains[catalog.counts > 0]))
    lanes = min(wanted, max(_FEWEST_TRIAL_SPANS, min(_MOST_TRIAL_SPANS, wanted // typical)))
    numbers = np.arange(lanes + 1)
    lengths = np.diff(numbers * wanted // lanes)
    slack = np.diff(numbers * (total - wanted) // lanes)
    lows = np.cumsum(lengths + slack) - lengths - slack
    chance = seeded.uniform(numbers[:-1], seeded.key(seed, "trial"))
    starts = lows + (chance * (slack + 1)).astype(np.int64)
    sets = np.searchsorted(firsts, starts, "right") - 1
    # A start at a chunk's edge decodes no more than is used. A whole stream has no such edges.
    grain = np.where(grains[sets] < catalog.counts[sets], grains[sets], 1)
    aligned = starts - (starts - firsts[sets]) % grain
    starts = np.where(aligned >= lows, aligned, starts)
    return np.stack([starts, starts + lengths], axis=1)


def share_out(catalog: Catalog, spans: list[Span]) -> list[list[Span]]:
    """Cut large spans and gather small ones into tasks of a similar size."""
    costs = {span.file_set: catalog.sample_bytes(span.file_set) + _SAMPLE_COST for span in spans}
    total = sum(span.count * costs[span.file_set] for span in spans)
    budget = max(_TASK_BYTES, total // _MAX_TASKS)
    tasks: list[list[Span]] = []
    filled = budget
    for file_set, of_set in by_file_set(spans):
        grain, cost = catalog.grain(file_set), costs[file_set]
        chunk, latest = catalog.chunk(file_set), -1
        for together in _cut_at_multiples(of_set, grain * math.ceil(budget / cost / grain)):
            if filled >= budget and together[0].start // chunk != latest:
                tasks.append([])
                filled = 0
            latest = together[0].start // chunk
            tasks[-1] += together
            filled += sum(span.count for span in together) * cost + _FILE_COST
    return tasks


def _cut_at_multiples(spans: list[Span], step: int) -> Iterator[list[Span]]:
    """The spans between each multiple of `step` and the next."""
    cut = (
        Span(span.file_set, max(span.start, low), min(span.stop, low + step))
        for span in spans
        for low in range(span.start - span.start % step, span.stop, step)
    )
    return (list(group) for _, group in itertools.groupby(cut, lambda span: span.start // step))
