"""Write: each task reads from all over the table, shuffles, and writes a shard of every split."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from arrayfeed import seeded, storage
from arrayfeed.beam_internals import beam
from arrayfeed.config.split import TRAIN
from arrayfeed.dataset.format.example import lay_out
from arrayfeed.dataset.format.manifest import FOLD_TAG, NO_FOLD
from arrayfeed.dataset.format.records import ShardWriter
from arrayfeed.dataset.format.stretches import WINDOW_COUNT
from arrayfeed.encoding import Encoding
from arrayfeed.samples.partition import Partition
from arrayfeed.samples.store import take_batch
from arrayfeed.samples.table import BATCH_BYTES
from arrayfeed.schema import Batch, FeatureType, Values
from arrayfeed.splits.assignment import Assignment
from arrayfeed.splits.keys import DROPPED
from arrayfeed.stages.executor import Executor
from arrayfeed.stages.graph import FittedGraph
from arrayfeed.stages.tasks import Handle, Plan, Stage, TaskNumbers, count
from arrayfeed.stages.work_folder import Checkpoint, Receipt, Written, attempt_name
from arrayfeed.stats.statistics import Collector, Statistics, fold_part
from arrayfeed_transforms.apply.finite import check_finite
from arrayfeed_transforms.apply.fused import fused_features
from arrayfeed_transforms.apply.rounding import Linear, check_rounding
from arrayfeed_transforms.apply.subnormal import check_subnormal

_MERGED = "merged-statistics"


@dataclass(frozen=True, slots=True)
class StagedShard:
    count: int
    """Of its records."""
    records: Written
    index: Written
    samples: int = 0
    folds: Written | None = None
    """For a shard of `train`, its part of the folds' tags."""
    windows: Written | None = None
    """For a shard of stretches, its part of their window counts."""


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
    types: Mapping[str, FeatureType]
    """Of the records' fields."""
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
    def samples(self) -> int:
        return self.assignment.kept

    @abstractmethod
    def run(self, task: int, checkpoint: Checkpoint) -> Receipt[TaskOutput]: ...


@dataclass(frozen=True, kw_only=True)
class SamplePlan(WritePlan):
    """A record for each sample."""

    partition: Partition
    store_raw: bool

    @property
    def tasks(self) -> int:
        return self.partition.tasks

    def run(self, task: int, checkpoint: Checkpoint) -> Receipt[TaskOutput]:
        return _SampleWriter(self, checkpoint, task).write()


class ShardOrder(NamedTuple):
    """Some samples of a task, in the order in which they were written."""

    rows: Values
    windows: "Values | None" = None
    """How many each record has, if the records are stretches."""


class TaskWriter(ABC):
    """A *row* is a sample's number among those that the task keeps."""

    def __init__(
        self, plan: WritePlan, checkpoint: Checkpoint, task: int, positions: Values
    ) -> None:
        self._plan, self._checkpoint, self._attempt = plan, checkpoint, attempt_name(task)
        self._table, self._graph = plan.assignment.table, plan.graph.load()
        splits = plan.assignment.splits_of(positions)
        self._positions, self._splits = positions[splits != DROPPED], splits[splits != DROPPED]
        self._indexes = self._table.stored_indexes(self._positions)
        self._folds = plan.folds.splits_of(self._positions) if plan.folds else None
        graph = self._graph
        kinds = {name: graph.axis_kinds(name) for name in graph.types}
        self._collector = Collector(self._table.raw, graph.types, graph.computed, plan.seed, kinds)

    @abstractmethod
    def _fill(self, split: str, rows: Values, writer: ShardWriter) -> Iterator[ShardOrder]:
        """Writes and measures these samples, and pauses after each batch."""

    def write(self) -> Receipt[TaskOutput]:
        shards = {
            name: self._write_shard(name, rows)
            for number, name in enumerate(self._plan.assignment.names)
            if len(rows := np.flatnonzero(self._splits == number))
        }
        content = pickle.dumps(self._collector.statistics())
        statistics = Written.write(self._checkpoint.path("statistics", self._attempt), content)
        files = [f for s in shards.values() for f in (s.records, s.index, s.folds, s.windows) if f]
        return Receipt(TaskOutput(shards, statistics.path), (*files, statistics))

    def _write_shard(self, split: str, rows: Values) -> StagedShard:
        path = storage.join(self._checkpoint.staged, "shards", f"{split}-{self._attempt}")
        written = []
        with storage.create(path) as file:
            writer = ShardWriter(file, lay_out(self._plan.types, self._plan.encodings, split))
            for batch in self._fill(split, rows, writer):
                written.append(batch)
                storage.write_behind(path, file)
        rows, tags, windows = np.concatenate([batch.rows for batch in written]), None, None
        if (folds := self._folds_of(split, rows)) is not None:
            content = np.where(folds == DROPPED, NO_FOLD, folds).astype(FOLD_TAG).tobytes()
            tags = Written.write(f"{path}.folds", content)
        if counts := [batch.windows for batch in written if batch.windows is not None]:
            content = np.concatenate(counts).astype(WINDOW_COUNT).tobytes()
            windows = Written.write(f"{path}.windows", content)
        return StagedShard(
            count=writer.count,
            records=Written(path, writer.bytes, writer.checksum),
            index=Written.write(f"{path}.index", writer.record_index()),
            samples=len(rows),
            folds=tags,
            windows=windows,
        )

    def _folds_of(self, split: str, rows: Values) -> "Values | None":
        return self._folds[rows] if self._folds is not None and split == TRAIN else None

    def _checked(self, raw: Batch, transformed: "Batch | None" = None) -> Batch:
        """The steps run for a raw store too: for the statistics, and to find what fails."""
        transformed = self._graph.apply(raw) if transformed is None else transformed
        check_subnormal(self._graph, raw, transformed)
        check_finite(self._graph, raw, transformed)
        for name in self._plan.rounded.keys() & raw.keys():
            check_rounding(name, raw[name], *self._plan.rounded[name])
        return transformed

    def _measure_samples(self, split: str, rows: Values, raw: Batch, transformed: Batch) -> None:
        self._collector.measure(split, int(self._indexes[rows[0]]), raw, transformed)
        if (folds := self._folds_of(split, rows)) is not None:
            alike = {n: transformed[n] for n in self._plan.alike_in_folds if n in transformed}
            for fold in np.unique(folds[folds != DROPPED]).tolist():
                in_fold = np.flatnonzero(folds == fold)
                parts = take_batch(raw, in_fold), take_batch(alike, in_fold)
                self._collector.measure(fold_part(fold), None, *parts)


class _SampleWriter(TaskWriter):
    def __init__(self, plan: SamplePlan, checkpoint: Checkpoint, task: int) -> None:
        partition, positions = plan.partition, plan.partition.positions(task)
        super().__init__(plan, checkpoint, task, positions)
        self._store_raw, self._shuffles = plan.store_raw, partition.seed is not None
        self._fused = fused_features(self._graph, len(self._table))
        typical = len(self._table) / plan.tasks if self._fused else len(positions)
        self._batch_rows = max(1, int(typical * plan.batch_bytes / partition.task_bytes))
        self._raw = self._table.read(self._positions, self._table.raw)

    def _fill(self, split: str, rows: Values, writer: ShardWriter) -> Iterator[ShardOrder]:
        if self._shuffles:
            rows = rows[seeded.shuffled(self._indexes[rows], seeded.key(self._plan.seed, "order"))]
        for some in np.split(rows, range(self._batch_rows, len(rows), self._batch_rows)):
            with self._table.naming_samples(self._positions[some]):
                raw, indexes = take_batch(self._raw, some), self._indexes[some]
                computed = self._graph.apply_fused(raw, self._fused, self._batch_rows)
                transformed = self._checked(raw, computed)
                self._measure_samples(split, some, raw, transformed)
                self._collector.add_digests(split, indexes, raw, self._folds_of(split, some))
                self._collector.add_examples(split, indexes, raw, transformed)
                writer.write(indexes, raw if self._store_raw else transformed)
            yield ShardOrder(some)


def _workers_check(checkpoint: Checkpoint) -> bool:
    """Whether an earlier run's shards are still there. In a bucket, each takes a request."""
    return storage.is_remote(checkpoint.staged)


def _write(plan: WritePlan, task: int, checkpoint: Checkpoint) -> Receipt[TaskOutput]:
    return plan.run(task, checkpoint)


class WriteShards(beam.DoFn):
    """Writes a task's shards, and emits their statistics."""

    def __init__(self, handle: Handle[WritePlan]) -> None:
        self._handle = handle

    def process(self, task: int) -> Iterator[Statistics]:
        check = _workers_check(self._handle.checkpoint)
        for output in self._handle.run_task(task, _write, check=check):
            count(
                samples=sum(shard.samples for shard in output.shards.values()),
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
