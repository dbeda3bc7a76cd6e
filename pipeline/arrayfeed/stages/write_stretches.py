"""Write under `store: recordings`: a task takes consecutive windows, and stores each value once.

So that the work does not grow with the windows' overlap, the statistics measure each place once
where the steps allow it, and only some of the windows are searched for copies.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from arrayfeed import seeded
from arrayfeed.dataset.format.records import ShardWriter
from arrayfeed.errors import SampleError
from arrayfeed.samples.placewise import (
    Among,
    OnePlace,
    places_of,
    places_per_window,
    read_singly,
)
from arrayfeed.samples.stretches import Stretcher
from arrayfeed.samples.windows import read_windows
from arrayfeed.schema import Values
from arrayfeed.splits.assignment import Assignment
from arrayfeed.splits.keys import DROPPED
from arrayfeed.stages.work_folder import Checkpoint, Receipt
from arrayfeed.stages.write import ShardOrder, TaskOutput, TaskWriter, WritePlan
from arrayfeed.stats.digests import hash_samples
from arrayfeed.stats.statistics import fold_part

_SEARCHED_BYTES = 64 * 2**20
"""Up to this many bytes of windows, all are searched for copies."""
_NEIGHBOURS = (1, 2, 4)


@dataclass(frozen=True, kw_only=True)
class StretchPlan(WritePlan):
    stretcher: Stretcher
    edges: Values
    """The first position of each task, and then the end."""

    @property
    def tasks(self) -> int:
        return len(self.edges) - 1

    def run(self, task: int, checkpoint: Checkpoint) -> Receipt[TaskOutput]:
        return _StretchWriter(self, checkpoint, task).write()


class _StretchWriter(TaskWriter):
    def __init__(self, plan: StretchPlan, checkpoint: Checkpoint, task: int) -> None:
        self._all = np.arange(*plan.edges[task : task + 2])
        super().__init__(plan, checkpoint, task, self._all)
        self._stretcher = plan.stretcher

    def _fill(self, split: str, rows: Values, writer: ShardWriter) -> Iterator[ShardOrder]:
        self._measure(split, rows)
        self._search(split, rows)
        for batch in self._stretcher.batches(self._positions[rows]):
            with self._table.naming_samples(batch.positions[np.cumsum(batch.counts) - 1]):
                writer.write(batch.indexes, batch.fields)
            yield ShardOrder(np.searchsorted(self._positions, batch.positions), batch.counts)

    def _measure(self, split: str, rows: Values) -> None:
        assignment, folds = self._plan.assignment, self._plan.folds
        parts = {split: (rows, partial(_is_in, assignment, assignment.names.index(split)))}
        if folds and (tags := self._folds_of(split, rows)) is not None:
            for fold in np.unique(tags[tags != DROPPED]).tolist():
                parts[fold_part(fold)] = rows[tags == fold], partial(_is_in, folds, fold)
        by_windows = list(self._table.raw)
        for features in self._placewise():
            try:
                for part, (of_part, among) in parts.items():
                    self._measure_places(part, len(of_part), among, features, part != split)
            except SampleError:  # Its windows will tell which sample is at fault.
                continue
            by_windows = [name for name in by_windows if name not in features]
        for some in self._in_batches(rows, by_windows) if by_windows else ():
            raw = self._table.read(self._positions[some], by_windows)
            with self._table.naming_samples(self._positions[some]):
                self._measure_samples(split, some, raw, self._checked(raw))

    def _placewise(self) -> Iterator[dict[str, OnePlace]]:
        """The features whose steps all work value by value, by the part of a window they hold."""
        table, graph = self._table, self._graph
        if {(n, out.feature) for n, out in graph.outputs.items()} != {(n, n) for n in table.raw}:
            return  # A preprocessing_fn takes whole samples.
        sources = {n for name in table.raw for n in graph.sources([name]) if n != name}
        found: dict[object, dict[str, OnePlace]] = defaultdict(dict)
        for name, excerpt in table.excerpts.items():
            one, steps = OnePlace.of(table, name), graph.recipe.features[name].steps
            if not one or name in sources:
                continue
            if len(graph.recipe.placewise(name, one.window_axes)) == len(steps):
                found[excerpt.start, excerpt.size][name] = one
        yield from found.values()

    def _measure_places(
        self, part: str, windows: int, among: Among, features: dict[str, OnePlace], is_fold: bool
    ) -> None:
        table, plan = self._table, self._plan
        ranges = places_of(table, self._all, among, table.excerpts[next(iter(features))])
        names = [name for name in features if not is_fold or name in plan.alike_in_folds]
        batches = (
            (raw, self._checked(raw, self._graph.apply_steps(raw, names)))
            for raw in read_singly(table, ranges, features, plan.batch_bytes)
        )
        first = None if is_fold else int(self._indexes[0])
        forms = [(name, "raw") for name in features] + [(name, "transformed") for name in names]
        self._collector.measure_places(part, first, batches, forms, windows)

    def _search(self, split: str, rows: Values) -> None:
        """Takes in the report's examples, and the windows that copies are looked for among."""
        table, positions, window = self._table, self._positions[rows], self._table.window
        shown = rows[self._collector.example_rows(self._indexes[rows])]
        if window.pad == "zero":  # No place has the padding's value, which a step may refuse.
            located = table.windows(positions)
            ends = located.starts + window.sizes
            is_padded = ((located.starts < 0) | (ends > located.lengths)).any(axis=1)
            shown = np.union1d(shown, rows[is_padded][:1])
        raw = table.read(self._positions[shown], table.raw)
        with table.naming_samples(self._positions[shown]):
            self._collector.add_examples(split, self._indexes[shown], raw, self._checked(raw))
        overlap = math.prod(window.sizes) / places_per_window(table)
        whole = float(np.diff(table.starts) @ table.sample_bytes(table.excerpts))
        if (one_in := max(1, round(min(overlap, whole / _SEARCHED_BYTES)))) > 1:
            rows = self._drawn_by_content(rows, one_in)
        for some in self._in_batches(rows, list(table.raw)):
            raw = table.read(self._positions[some], table.raw)
            folds = self._folds_of(split, some)
            self._collector.add_digests(split, self._indexes[some], raw, folds, one_in)

    def _drawn_by_content(self, rows: Values, one_in: int) -> Values:
        """By their first values, so that a window's copy is drawn too, wherever it lies."""
        table, window = self._table, self._table.window
        store = max(
            (s for _, s in table.columns_of(table.excerpts)), key=lambda s: s.place_bytes[0]
        )
        corner = window.model_copy(update={"size": (1,) * window.rank})
        step = max(1, int(self._plan.batch_bytes / max(1, store.place_bytes.max())))
        parts = np.split(self._positions[rows], range(step, len(rows), step))
        hashes = np.concatenate(
            [hash_samples(read_windows(store, corner, table.windows(some))) for some in parts]
        )
        for shift in () if window.at else _NEIGHBOURS:  # One place alone may take few values.
            hashes = seeded.rehash(hashes) ^ np.roll(hashes, -shift)
        drawn = rows[seeded.rehash(hashes) < 2**64 // one_in]
        return drawn[:: 1 + len(drawn) // (4 * len(rows) // one_in + 64)]  # Blanks all hash alike.

    def _in_batches(self, rows: Values, features: Sequence[str]) -> Iterator[Values]:
        size = max(1, int(self._table.sample_bytes(features).max()))
        step = max(1, int(self._plan.batch_bytes / size))
        return (rows[start : start + step] for start in range(0, len(rows), step))


def _is_in(assignment: Assignment, split: int, positions: Values) -> Values:
    is_in: Values = assignment.splits_of(positions) == split
    return is_in
