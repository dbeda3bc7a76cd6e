"""Fit: tf.Transform analyzes the training samples, and exports the graph."""

import importlib
import math
import sys
import tempfile
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from arrayfeed import storage
from arrayfeed.config.split import TRAIN
from arrayfeed.progress import Emit, Note, Progress
from arrayfeed.samples.partition import Partition
from arrayfeed.samples.table import BATCH_BYTES
from arrayfeed.schema import Batch
from arrayfeed.splits.assignment import Assignment
from arrayfeed.stages.executor import Executor
from arrayfeed.stages.tasks import Handle, Plan, Stage, TaskNumbers, count
from arrayfeed.stages.work_folder import Receipt, Written, attempt_name
from arrayfeed_transforms import Recipe
from arrayfeed_transforms.apply import Graph

_SAMPLE_OVERHEAD_BYTES = 64
"""For a sample's position and split, which outweigh the values of a scalar feature."""
_MAX_RECEIPTS = 100
"""A fit cannot be resumed half-way, so its tasks leave receipts only to show progress."""
_GRAPH = "graph"
TENSORFLOW_MODULE = "arrayfeed_transforms.fit.analyze"
"""Importing this loads TensorFlow and tf.Transform, which takes seconds."""

_graphs: dict[str, Graph] = {}
_graphs_lock = threading.Lock()


@dataclass(frozen=True)
class FitPlan(Plan):
    """Each task is one batch of training samples."""

    stage, title = "fit", "Fitting"

    recipe: Recipe
    assignment: Assignment
    partition: Partition
    overwrite: bool
    """With a preprocessing_fn, adding --overwrite fits again, as its imports may have changed."""

    @property
    def tasks(self) -> int:
        return self.partition.tasks if self.recipe.is_fitted else 0

    @property
    def samples(self) -> int:
        counts, names = self.assignment.rule.counts, self.assignment.names
        return int(counts[:, names.index(TRAIN)].sum()) if self.tasks else 0

    @property
    def tasks_per_receipt(self) -> int:
        return max(1, math.ceil(self.tasks / _MAX_RECEIPTS))

    @property
    def receipts(self) -> int:
        return math.ceil(self.tasks / self.tasks_per_receipt)

    def read(self, task: int) -> Batch:
        positions = self.partition.positions(task)
        in_training = self.assignment.splits_of(positions) == self.assignment.names.index(TRAIN)
        count(samples=int(in_training.sum()))
        return self.assignment.table.read(positions[in_training], self.recipe.fit_features)


@dataclass(frozen=True)
class ReadTrainingBatch:
    """Reads a task's training samples. tf.Transform's own DoFn calls this, once in each pass.

    It is no DoFn itself, since its arrays would then be elements, which a runner may store.
    """

    handle: Handle[FitPlan]

    def __call__(self, task: int) -> Batch:
        with self.handle.working() as plan:
            batch = plan.read(task)
        if task % plan.tasks_per_receipt == 0:
            self.handle.checkpoint.publish(task, Receipt(None))
        return batch


class Fit(Stage[FitPlan]):
    """Fits the steps on the training split with tf.Transform, and exports the graph."""

    def __init__(self, handle: Handle[FitPlan], folder: str) -> None:
        super().__init__(handle)
        self._folders = storage.join(folder, "temp"), storage.join(folder, _GRAPH)

    def expand(self, begin: Any) -> Any:
        from arrayfeed_transforms.fit.analyze import FitGraph  # Imports TensorFlow.

        fit = FitGraph(self.handle.plan.recipe, ReadTrainingBatch(self.handle), *self._folders)
        return begin | TaskNumbers(self.handle.tasks) | fit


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
        copy = storage.folder_until_exit("arrayfeed-graph-")
        storage.copy_tree(self.folder, copy)
        return copy


def load_tensorflow(emit: Emit) -> None:
    emit(Progress("Loading TensorFlow"))
    importlib.import_module(TENSORFLOW_MODULE)
    emit(Progress("Loading TensorFlow", ended=True))


def run_fit(
    executor: Executor, recipe: Recipe, assignment: Assignment, overwrite: bool
) -> FittedGraph:
    if not recipe.has_graph:
        return FittedGraph(recipe, "", ())
    # A step such as `one_hot` or `pad_or_crop` can make far more values, of 4 bytes, than are read.
    # A length that is yet to be fitted is -1.
    sizes = [abs(link.result.size) for name in recipe.fit_features for link in recipe.chain(name)]
    read = assignment.table.sample_bytes(recipe.fit_features) + _SAMPLE_OVERHEAD_BYTES
    sample_bytes = np.maximum(read, 4 * max(sizes, default=0))
    partition = Partition.of(assignment.table, sample_bytes, 2 * BATCH_BYTES)
    plan = FitPlan(recipe, assignment, partition, overwrite and bool(recipe.function))
    checkpoint = executor.checkpoint(plan)
    if TENSORFLOW_MODULE not in sys.modules:
        load_tensorflow(executor.emit)
    if receipt := checkpoint.reusable(_GRAPH, None):
        executor.emit(Note("Reused the fitted graph."))
        return FittedGraph(recipe, checkpoint.staged, receipt.files)
    executor.work_folder.discard(plan.stage)
    # TensorFlow reaches few kinds of bucket, so threads of this machine get a folder on its disk.
    with tempfile.TemporaryDirectory() as local:
        shared = local if executor.runner.is_local else checkpoint.path(attempt_name(0))
        executor.run(Fit(Handle.of(plan, checkpoint), shared))
        storage.copy_tree(storage.join(shared, _GRAPH), checkpoint.staged)
    files = tuple(map(Written.of, sorted(info.path for info in storage.walk(checkpoint.staged))))
    checkpoint.publish(_GRAPH, Receipt(None, files))
    return FittedGraph(recipe, checkpoint.staged, files)
