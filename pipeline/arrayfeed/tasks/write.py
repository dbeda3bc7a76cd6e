"""Write tasks: each reads blocks from across the input and writes one shard of every split."""

import pickle
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from arrayfeed import seeded, storage
from arrayfeed.dataset.format.records import ShardWriter
from arrayfeed.inputs.file_sets import Unit
from arrayfeed.samples.partition import Layout
from arrayfeed.samples.table import select
from arrayfeed.schema import Batch, Values
from arrayfeed.splits.assignment import Assignment
from arrayfeed.splits.keys import DROPPED
from arrayfeed.stats.collect import Collector
from arrayfeed.stats.statistics import Statistics
from arrayfeed.tasks.base import BATCH_BYTES, TaskPlan, naming_samples
from arrayfeed.tasks.workspace import Receipt, Workspace, Written
from arrayfeed_transforms import Recipe
from arrayfeed_transforms.apply import Graph

_graphs: dict[str, Graph] = {}
_graphs_lock = threading.Lock()


@dataclass(frozen=True)
class FittedGraph:
    """A recipe, and the files that tf.Transform made of it."""

    recipe: Recipe
    folder: str
    files: tuple[Written, ...]

    def load(self) -> Graph:
        """Loading takes a second, so a process does it once for all its threads."""
        if not self.files:
            return Graph.for_writing(self.recipe, None)
        key = repr((self.files, self.recipe))
        with _graphs_lock:
            if key not in _graphs:
                _graphs.clear()
                _graphs[key] = Graph.for_writing(self.recipe, self._local_folder())
            return _graphs[key]

    def _local_folder(self) -> str:
        if not storage.is_remote(self.folder):
            return self.folder
        copy = tempfile.mkdtemp(prefix="arrayfeed-graph-")
        storage.copy_tree(self.folder, copy)
        return copy


@dataclass(frozen=True, slots=True)
class StagedShard:
    count: int
    records: Written
    index: Written


@dataclass(frozen=True)
class Wrote:
    shards: Mapping[str, StagedShard]
    """By split. A split that got no sample from the task has none."""
    summary_file: str

    def summary(self) -> Statistics:
        summary: Statistics = pickle.loads(storage.read_bytes(self.summary_file))
        return summary


@dataclass(frozen=True)
class WritePlan(TaskPlan):
    phase = "write"

    graph: FittedGraph
    assignment: Assignment
    units: Sequence[Unit]
    layout: Layout
    store_raw: bool
    seed: int

    @property
    def tasks(self) -> int:
        return self.layout.tasks

    @property
    def samples(self) -> int:
        return self.assignment.kept

    def run(self, task: int, workspace: Workspace) -> Receipt:
        return _Writer(self, workspace, task).write()


class _Writer:
    def __init__(self, plan: WritePlan, workspace: Workspace, task: int) -> None:
        self._plan, self._workspace, self._attempt = plan, workspace, workspace.attempt(task)
        self._table, self._graph = plan.assignment.table, plan.graph.load()
        positions = plan.layout.positions(task)
        self._batch_rows = max(1, int(len(positions) * BATCH_BYTES / plan.layout.task_bytes))
        splits = plan.assignment.splits_of(positions)
        self._positions, self._splits = positions[splits != DROPPED], splits[splits != DROPPED]
        self._indexes = self._table.indexes(self._positions)
        self._raw = self._table.read(self._positions, self._table.raw)
        self._collector = Collector(self._table.raw, self._graph.types, self._changed(), plan.seed)

    def _changed(self) -> frozenset[str]:
        computed = self._plan.graph.recipe.graph_features
        return frozenset(
            name
            for name, type_ in self._graph.types.items()
            if name in computed or type_ != self._table.raw.get(name)
        )

    def write(self) -> Receipt:
        shards = {
            name: self._write_shard(name, rows)
            for number, name in enumerate(self._plan.assignment.names)
            if len(rows := np.flatnonzero(self._splits == number))
        }
        content = pickle.dumps(self._collector.statistics())
        summary = Written.write(self._workspace.path("statistics", self._attempt), content)
        files = [file for shard in shards.values() for file in (shard.records, shard.index)]
        return Receipt(Wrote(shards, summary.path), (*files, summary))

    def _write_shard(self, split: str, rows: Values) -> StagedShard:
        path = storage.join(self._workspace.staged, "shards", f"{split}-{self._attempt}")
        types = self._table.raw if self._plan.store_raw else self._graph.types
        with storage.create(path) as file:
            writer = ShardWriter(file, types, split)
            for some in self._in_batches(rows):
                with naming_samples(self._table, self._plan.units, self._positions[some]):
                    writer.write(self._indexes[some], self._stored(split, some))
        index = Written.write(f"{path}.index", writer.record_index())
        return StagedShard(writer.count, Written(path, writer.bytes, writer.checksum), index)

    def _in_batches(self, rows: Values) -> Iterator[Values]:
        if self._plan.layout.seed is not None:
            rows = rows[seeded.shuffled(self._indexes[rows], seeded.key(self._plan.seed, "order"))]
        for start in range(0, len(rows), self._batch_rows):
            yield rows[start : start + self._batch_rows]

    def _stored(self, split: str, rows: Values) -> Batch:
        """The graph runs under `store: raw` too: for the statistics, and to find what fails."""
        raw = {name: select(samples, rows) for name, samples in self._raw.items()}
        transformed = self._graph.apply(raw)
        self._graph.check_finite(raw, transformed)
        self._collector.add(split, self._indexes[rows], raw, transformed)
        return raw if self._plan.store_raw else transformed
