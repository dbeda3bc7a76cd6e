"""Write: each task reads from all over the table, shuffles, and writes a shard of every split."""

import pickle
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from arrayfeed import seeded, storage
from arrayfeed.beam_internals import beam
from arrayfeed.config.split import TRAIN
from arrayfeed.dataset.format.example import lay_out
from arrayfeed.dataset.format.manifest import FOLD_TAG, NO_FOLD
from arrayfeed.dataset.format.records import ShardWriter
from arrayfeed.encoding import Encoding
from arrayfeed.samples.partition import Partition
from arrayfeed.samples.store import take_batch
from arrayfeed.samples.table import BATCH_BYTES
from arrayfeed.schema import Batch, Values
from arrayfeed.splits.assignment import Assignment
from arrayfeed.splits.keys import DROPPED
from arrayfeed.stages.executor import Executor
from arrayfeed.stages.graph import FittedGraph
from arrayfeed.stages.tasks import Handle, Plan, Stage, TaskNumbers, count
from arrayfeed.stages.work_folder import Checkpoint, Receipt, Written, attempt_name
from arrayfeed.stats.statistics import Collector, Statistics
from arrayfeed_transforms.apply.finite import check_finite
from arrayfeed_transforms.apply.rounding import Linear, check_rounding

_MERGED = "merged-statistics"


@dataclass(frozen=True, slots=True)
class StagedShard:
    count: int
    records: Written
    index: Written
    folds: Written | None = None
    """For a shard of `train`, its part of the folds' tags."""


@dataclass(frozen=True)
class TaskOutput:
    shards: dict[str, StagedShard]
    """By split. A split that got no sample from the task has none."""
    statistics_file: str


@dataclass(frozen=True, kw_only=True)
class WritePlan(Plan):
    stage, title, result_type = "write", "Writing", TaskOutput

    graph: FittedGraph
    assignment: Assignment
    partition: Partition
    store_raw: bool
    encodings: Mapping[str, Encoding]
    seed: int
    skipped_inputs: int
    folds: Assignment | None = None
    alike_in_folds: tuple[str, ...] = ()
    """The transformed features that are the same in every fold, and so can be measured for each."""
    batch_bytes: float = BATCH_BYTES
    rounded: Mapping[str, Linear] = field(default_factory=dict)
    """The features whose signal is checked to survive float32, each with what its steps do."""

    @property
    def tasks(self) -> int:
        return self.partition.tasks

    @property
    def samples(self) -> int:
        return self.assignment.kept

    def run(self, task: int, checkpoint: Checkpoint) -> Receipt[TaskOutput]:
        return _Writer(self, checkpoint, task).write()


class _Writer:
    def __init__(self, plan: WritePlan, checkpoint: Checkpoint, task: int) -> None:
        self._plan, self._checkpoint, self._attempt = plan, checkpoint, attempt_name(task)
        self._table, self._graph = plan.assignment.table, plan.graph.load()
        positions = plan.partition.positions(task)
        self._batch_rows = max(
            1, int(len(positions) * plan.batch_bytes / plan.partition.task_bytes)
        )
        splits = plan.assignment.splits_of(positions)
        self._positions, self._splits = positions[splits != DROPPED], splits[splits != DROPPED]
        self._indexes = self._table.stored_indexes(self._positions)
        self._raw = self._table.read(self._positions, self._table.raw)
        self._folds = plan.folds.splits_of(self._positions) if plan.folds else None
        graph = self._graph
        kinds = {name: graph.axis_kinds(name) for name in graph.types}
        self._collector = Collector(self._table.raw, graph.types, graph.computed, plan.seed, kinds)

    def write(self) -> Receipt[TaskOutput]:
        shards = {
            name: self._write_shard(name, rows)
            for number, name in enumerate(self._plan.assignment.names)
            if len(rows := np.flatnonzero(self._splits == number))
        }
        content = pickle.dumps(self._collector.statistics())
        statistics = Written.write(self._checkpoint.path("statistics", self._attempt), content)
        files = [
            f for shard in shards.values() for f in (shard.records, shard.index, shard.folds) if f
        ]
        return Receipt(TaskOutput(shards, statistics.path), (*files, statistics))

    def _write_shard(self, split: str, rows: Values) -> StagedShard:
        path = storage.join(self._checkpoint.staged, "shards", f"{split}-{self._attempt}")
        types = self._table.raw if self._plan.store_raw else self._graph.types
        if self._plan.partition.seed is not None:
            rows = rows[seeded.shuffled(self._indexes[rows], seeded.key(self._plan.seed, "order"))]
        with storage.create(path) as file:
            writer = ShardWriter(file, lay_out(types, self._plan.encodings, split))
            for some in np.split(rows, range(self._batch_rows, len(rows), self._batch_rows)):
                with self._table.naming_samples(self._positions[some]):
                    writer.write(self._indexes[some], self._stored(split, some))
                storage.write_behind(path, file)
        index = Written.write(f"{path}.index", writer.record_index())
        records, folds = Written(path, writer.bytes, writer.checksum), None
        if self._folds is not None and split == TRAIN:
            tags = np.where(self._folds[rows] == DROPPED, NO_FOLD, self._folds[rows])
            folds = Written.write(f"{path}.folds", tags.astype(FOLD_TAG).tobytes())
        return StagedShard(writer.count, records, index, folds)

    def _stored(self, split: str, rows: Values) -> Batch:
        """The graph runs under `store: raw` too: for the statistics, and to find what fails."""
        raw = take_batch(self._raw, rows)
        transformed = self._graph.apply(raw)
        check_finite(self._graph, raw, transformed)
        for name, linear in self._plan.rounded.items():
            check_rounding(name, raw[name], *linear)
        folds = self._folds[rows] if self._folds is not None and split == TRAIN else None
        self._collector.add(split, self._indexes[rows], raw, transformed, folds)
        if folds is not None:
            alike = {name: transformed[name] for name in self._plan.alike_in_folds}
            for fold in np.unique(folds[folds != DROPPED]).tolist():
                in_fold = np.flatnonzero(folds == fold)
                self._collector.add_to_fold(
                    fold, take_batch(raw, in_fold), take_batch(alike, in_fold)
                )
        return raw if self._plan.store_raw else transformed


def _workers_check(checkpoint: Checkpoint) -> bool:
    """Whether an earlier run's shards are still there. In a bucket, each takes a request."""
    return storage.is_remote(checkpoint.staged)


class WriteShards(beam.DoFn):
    """Writes a task's shards, and emits their statistics."""

    def __init__(self, handle: Handle[WritePlan]) -> None:
        self._handle = handle

    def process(self, task: int) -> Iterator[Statistics]:
        check = _workers_check(self._handle.checkpoint)
        for output in self._handle.run_task(task, WritePlan.run, check=check):
            count(
                samples=sum(shard.count for shard in output.shards.values()),
                bytes=sum(shard.records.size for shard in output.shards.values()),
                skipped_inputs=self._handle.plan.skipped_inputs if task == 0 else 0,
            )
            yield pickle.loads(storage.read_bytes(output.statistics_file))


class MergeStatistics(beam.CombineFn):
    def create_accumulator(self) -> Statistics:
        return Statistics()

    def add_input(self, merged: Statistics, statistics: Statistics) -> Statistics:
        return merged.merge(statistics)

    def merge_accumulators(self, accumulators: Iterable[Statistics]) -> Statistics:
        return reduce(Statistics.merge, accumulators, Statistics())

    def extract_output(self, merged: Statistics) -> Statistics:
        return merged


def _save(statistics: Statistics, path: str) -> None:
    storage.write_bytes(path, pickle.dumps(statistics))


class Write(Stage[WritePlan]):
    """Writes the shuffled shards, and merges their statistics into one file."""

    def expand(self, begin: Any) -> Any:
        return (
            begin
            | TaskNumbers(self.handle.tasks)
            | beam.ParDo(WriteShards(self.handle))
            | beam.CombineGlobally(MergeStatistics()).without_defaults()
            | "SaveStatistics" >> beam.Map(_save, self.handle.checkpoint.path(_MERGED))
        )


def run_write(executor: Executor, plan: WritePlan) -> tuple[list[TaskOutput], Statistics]:
    """The job runs even if every task is finished, since it also merges the statistics."""
    checkpoint = executor.checkpoint(plan)
    executor.reuse(plan, checkpoint, check=not _workers_check(checkpoint))
    executor.run(Write(Handle.of(plan, checkpoint)))
    outputs = [receipt.result for receipt in executor.receipts(plan, checkpoint)]
    return outputs, pickle.loads(storage.read_bytes(checkpoint.path(_MERGED)))
