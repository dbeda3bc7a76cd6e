"""Fit: tf.Transform analyzes the training samples, and exports the graph."""

import math
import pickle
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from arrayfeed import storage
from arrayfeed.beam_internals import beam
from arrayfeed.config.split import TRAIN
from arrayfeed.dataset.format.manifest import fold_folder
from arrayfeed.progress import Note
from arrayfeed.runners.local import LocalRunner
from arrayfeed.samples.partition import Partition
from arrayfeed.samples.store import take_batch
from arrayfeed.samples.windows import StandIn
from arrayfeed.schema import Batch, Values
from arrayfeed.splits.assignment import Assignment
from arrayfeed.splits.keys import DROPPED
from arrayfeed.stages.executor import Executor
from arrayfeed.stages.graph import (
    GRAPH_BATCH_BYTES,
    TO_FIT,
    FittedGraph,
    ensure_tensorflow,
    swelling,
)
from arrayfeed.stages.read import neighbours
from arrayfeed.stages.tasks import Handle, Plan, Stage, TaskNumbers, count
from arrayfeed.stages.work_folder import Receipt, Written, attempt_name
from arrayfeed_transforms import Recipe
from arrayfeed_transforms.steps.missing import FillMissing

_SAMPLE_OVERHEAD_BYTES = 64
"""For a sample's position and split, which outweigh the values of a scalar feature."""
_MAX_RECEIPTS = 100
"""A fit cannot be resumed half-way, so its tasks leave receipts only to show progress."""
_GRAPH = "graph"
_ANALYZED = "analyzed-folds"
_METADATA = "transformed_metadata"
_WORKERS_TEMP = "/tmp"
"""The path is part of the job, so it must be one that every worker has."""


@dataclass(frozen=True)
class FitPlan(Plan):
    """Each task is one batch of training samples."""

    stage, title = "fit", "Fitting"

    recipe: Recipe
    assignment: Assignment
    folds: Assignment | None
    partition: Partition
    reads: bool
    """Whether any step needs the samples."""

    @property
    def tasks(self) -> int:
        return self.partition.tasks if self.reads else 0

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

    def read(self, task: int, fold: int | None) -> Batch:
        """The task's samples of `train`, or of one fold's `train`."""
        positions = self.partition.positions(task)
        if self.folds and fold is not None:
            in_training = ~np.isin(self.folds.splits_of(positions), [fold, DROPPED])
        else:
            in_training = self.assignment.splits_of(positions) == self.assignment.names.index(TRAIN)
        count(samples=int(in_training.sum()))
        return self._read(positions[in_training])

    def _read(self, positions: Values) -> Batch:
        names = self.recipe.fit_features
        stand_ins = {name: own for name in names if (own := _stand_in(self.recipe, name))}
        return self.assignment.table.read(positions, names, stand_ins)

    def read_folds(self, task: int, in_train: bool) -> Iterator[tuple[int, Batch]]:
        """The task's samples of each fold's `val`, or of its `train`."""
        assert self.folds
        folds = self.folds.splits_of(positions := self.partition.positions(task))
        positions, folds = positions[folds != DROPPED], folds[folds != DROPPED]
        batch = self._read(positions)
        parts = (np.flatnonzero((folds == n) != in_train) for n in range(len(self.folds.names)))
        return ((fold, take_batch(batch, rows)) for fold, rows in enumerate(parts) if len(rows))


def _stand_in(recipe: Recipe, name: str) -> StandIn | None:
    """A fit skips NaN. But integers have none, and some steps would spread or fill it."""
    feature = recipe.features[name]
    skipping = [position for position, step in enumerate(feature.steps) if step.skips_padding]
    if not skipping or any(step.units == "none" for step in feature.steps):
        return None
    stays = all(
        (step.is_pointwise or step.only_moves) and not isinstance(step, FillMissing)
        for step in feature.steps[: skipping[-1]]
    )
    return "nan" if stays and "float" in feature.raw.dtype and not recipe.function else "mirror"


@dataclass(frozen=True)
class ReadTrainingBatch:
    """Reads a task's training samples. tf.Transform's own DoFn calls this, once in each pass.

    It is no DoFn itself, since its arrays would then be elements, which a runner may store.
    """

    handle: Handle[FitPlan]
    fold: int | None = None

    def __call__(self, task: int) -> Batch:
        with self._working(task) as plan:
            return plan.read(task, self.fold)

    def by_fold(self, task: int, in_train: bool) -> Iterator[tuple[int, Batch]]:
        with self._working(task) as plan:
            return plan.read_folds(task, in_train)

    @contextmanager
    def _working(self, task: int) -> Iterator[FitPlan]:
        with self.handle.working() as plan:
            yield plan
        if task % plan.tasks_per_receipt == 0:
            self.handle.checkpoint.publish(task, Receipt(None))


class Fit(Stage[FitPlan]):
    """Fits the steps on the training split with tf.Transform, and exports the graph.

    With folds, the same job makes their first pass. Given a `fold`, it fits the rest of that one.
    """

    def __init__(
        self, handle: Handle[FitPlan], folder: str, fold: int | None = None, upload: str = ""
    ) -> None:
        """The workers share `folder`, unless the graph is to go from there to `upload`."""
        super().__init__(handle)
        self._folder, self._fold, self._upload = folder, fold, upload

    def expand(self, begin: Any) -> Any:
        from arrayfeed_transforms.fit.analyze import FitGraph  # Imports TensorFlow.
        from arrayfeed_transforms.fit.unshared import WithoutSharedFolder

        plan, read = self.handle.plan, ReadTrainingBatch(self.handle, self._fold)
        numbers, known = begin | TaskNumbers(self.handle.tasks), None
        if self._fold is not None:
            known = _analyzed(self.handle, 1)[self._fold]
        elif plan.folds:
            self._analyze_folds(numbers, 0)
        temp, output = (storage.join(self._folder, name) for name in ("temp", _GRAPH))
        fit = FitGraph(plan.recipe, read, temp, output, known)
        if not self._upload:
            return numbers | fit
        exported = numbers | WithoutSharedFolder(fit)
        shutil.rmtree(self._folder)  # Workers on this machine may be another user's.
        return exported | "Upload" >> beam.Map(_upload, output, self._upload)

    def _analyze_folds(self, numbers: Any, passes: int) -> Any:
        from arrayfeed_transforms.fit.folds import AnalyzeFolds

        handle, known = self.handle, partial(_analyzed, self.handle, passes)
        found = numbers | AnalyzeFolds(handle.plan.recipe, ReadTrainingBatch(handle).by_fold, known)
        path = handle.checkpoint.path(_ANALYZED, str(passes + 1))
        return found | "SaveFolds" >> beam.Map(_save, path)


class FitFolds(Fit):
    """One more pass for all folds, for the steps that follow a fit."""

    def __init__(self, handle: Handle[FitPlan], passes: int) -> None:
        super().__init__(handle, "")
        self._passes = passes

    def expand(self, begin: Any) -> Any:
        return self._analyze_folds(begin | TaskNumbers(self.handle.tasks), self._passes)


def _save(content: bytes, path: str) -> None:
    storage.write_bytes(path, content)


def _upload(_: None, folder: str, target: str) -> None:
    storage.copy_tree(folder, target)


def _analyzed(handle: Handle[FitPlan], passes: int) -> list[Any]:
    """For each fold, what this many passes have found."""
    if passes:
        return list(
            pickle.loads(storage.read_bytes(handle.checkpoint.path(_ANALYZED, str(passes))))
        )
    assert handle.plan.folds
    return [{} for _ in handle.plan.folds.names]


def run_fit(
    executor: Executor,
    recipe: Recipe,
    assignment: Assignment,
    folds: Assignment | None,
) -> FittedGraph:
    if not recipe.has_graph:
        return FittedGraph(recipe, "", ())
    # A step such as `one_hot` or `pad_or_crop` can make far more values, of 4 bytes, than are read.
    # A length that is yet to be fitted is -1.
    sizes = [abs(link.result.size) for name in recipe.fit_features for link in recipe.chain(name)]
    read = assignment.table.sample_bytes(recipe.fit_features) + _SAMPLE_OVERHEAD_BYTES
    swollen = read * swelling(recipe, assignment.table, recipe.fit_features)
    sample_bytes = np.maximum(swollen.astype(np.int64), 4 * max(sizes, default=0))
    partition = Partition.of(assignment.table, sample_bytes, GRAPH_BATCH_BYTES)
    ensure_tensorflow(TO_FIT, executor.emit)
    from arrayfeed_transforms.fit.analyze import has_analyzers

    reads = recipe.is_fitted
    if executor.runner.is_cluster and not (reads := has_analyzers(recipe)):
        # Only tracing is left, which is not worth starting workers for.
        executor = replace(executor, runner=LocalRunner(executor.runner.args))
    folds = folds if recipe.is_fitted else None
    plan = FitPlan(recipe, assignment, folds, partition, reads)
    checkpoint = executor.checkpoint(plan)
    if receipt := checkpoint.reusable(_GRAPH, None):
        executor.emit(Note("Reused the fitted graph."))
    else:
        executor.work_folder.discard(plan.stage)
        handle = Handle.of(plan, checkpoint)
        _fit(executor, handle, None, checkpoint.staged)
        if folds:
            _fit_folds(executor, handle)
        paths = sorted(info.path for info in storage.walk(checkpoint.staged))
        linked = tuple(neighbours(recipe.function)) if recipe.function else ()
        checkpoint.publish(_GRAPH, receipt := Receipt(None, tuple(map(Written.of, paths)), linked))
    if receipt.linked:
        executor.work_folder.set_linked({*executor.work_folder.linked(), *receipt.linked})
    return FittedGraph(recipe, checkpoint.staged, receipt.files)


def _fit(executor: Executor, handle: Handle[FitPlan], fold: int | None, target: str) -> None:
    """TensorFlow is only ever given a folder on a disk, since it has bucket clients of its own."""
    title = None if fold is None else f"Fitting fold {fold}"
    shared = handle.checkpoint.path(attempt_name(0))
    with ExitStack() as stack:
        if executor.runner.is_local:
            shared = stack.enter_context(tempfile.TemporaryDirectory())
        stage = Fit(handle, shared, fold)
        if storage.is_remote(shared):
            own = storage.join(_WORKERS_TEMP, f"arrayfeed-fit-{attempt_name(0)}")
            stack.callback(shutil.rmtree, own, ignore_errors=True)
            stage = Fit(handle, own, fold, upload=storage.join(shared, _GRAPH))
        executor.run(stage, title)
        storage.copy_tree(storage.join(shared, _GRAPH), target)


def _fit_folds(executor: Executor, handle: Handle[FitPlan]) -> None:
    """Only tf.Transform knows a preprocessing_fn's analyzers, so then each fold needs a job."""
    from arrayfeed_transforms.fit.analyze import export_graph

    recipe, checkpoint = handle.plan.recipe, handle.checkpoint
    analyzed = _analyzed(handle, 1)
    for passes in range(1, 0 if recipe.function else len(recipe.fit_places)):
        if len(analyzed[0]) < len(recipe.fit_places):
            storage.remove_tree(checkpoint.path("done"))
            executor.run(FitFolds(handle, passes), f"Fitting folds, pass {passes + 1}")
            analyzed = _analyzed(handle, passes + 1)
    for fold, known in enumerate(analyzed):
        target = storage.join(checkpoint.staged, fold_folder(fold))
        if recipe.function:
            storage.remove_tree(checkpoint.path("done"))
            _fit(executor, handle, fold, target)
            continue
        with tempfile.TemporaryDirectory() as local:
            export_graph(recipe, known, local)
            storage.copy_tree(local, target)
        storage.copy_tree(*(storage.join(own, _METADATA) for own in (checkpoint.staged, target)))
