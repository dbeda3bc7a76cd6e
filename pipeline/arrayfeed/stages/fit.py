"""Fit: tf.Transform analyzes the training samples, and exports the graph.

Each training subset gets one such job: `train`, and then the `train` of each fold. Since folds
share most of their samples, their steps are analyzed together beforehand. So are those of `train`
if one of them is `robust_scale`, whose number of passes no job could know in advance.
"""

import itertools
import math
import pickle
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from arrayfeed import storage
from arrayfeed.beam_internals import beam
from arrayfeed.config.split import TRAIN
from arrayfeed.dataset.format.manifest import TRANSFORM_FN, fold_folder
from arrayfeed.progress import Note
from arrayfeed.runners.local import LocalRunner
from arrayfeed.samples.partition import Partition
from arrayfeed.samples.sizes import peak_growth
from arrayfeed.samples.store import take_batch
from arrayfeed.samples.table import BATCH_BYTES
from arrayfeed.samples.windows import StandIn
from arrayfeed.schema import Batch, Values
from arrayfeed.splits.assignment import Assignment
from arrayfeed.splits.keys import DROPPED
from arrayfeed.stages.executor import Executor
from arrayfeed.stages.graph import FittedGraph
from arrayfeed.stages.read import imported_neighbours
from arrayfeed.stages.tasks import Handle, Plan, Stage, TaskNumbers, count
from arrayfeed.stages.work_folder import Receipt, Written, attempt_name
from arrayfeed_transforms import Recipe
from arrayfeed_transforms.chains import Analyzed, is_final
from arrayfeed_transforms.steps.missing import FillMissing
from arrayfeed_transforms.steps.scaling import RobustScale

_SAMPLE_OVERHEAD_BYTES = 64
"""For a sample's position and split, which outweigh the values of a scalar feature."""
_MAX_RECEIPTS = 100
"""A fit cannot be resumed half-way, so its tasks leave receipts only to show progress."""
_GRAPH = "graph"
_ANALYZED = "analyzed"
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

    @property
    def tasks(self) -> int:
        return self.partition.tasks

    @property
    def samples(self) -> int:
        counts, names = self.assignment.rule.counts, self.assignment.names
        return int(counts[:, names.index(TRAIN)].sum())

    @property
    def tasks_per_receipt(self) -> int:
        return max(1, math.ceil(self.tasks / _MAX_RECEIPTS))

    @property
    def receipts(self) -> int:
        return math.ceil(self.tasks / self.tasks_per_receipt)

    @property
    def analyzed_first(self) -> list[int | None]:
        """The folds, and None if all of `train` is analyzed before tf.Transform's job too."""
        steps = (self.recipe.link(step_id).step for step_id in self.recipe.fitted_steps)
        whole = [None] if any(isinstance(step, RobustScale) for step in steps) else []
        return [*whole, *range(len(self.folds.names) if self.folds else 0)]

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
        stand_ins = {name: found for name in names if (found := _stand_in(self.recipe, name))}
        return self.assignment.table.read(positions, names, stand_ins)

    def read_subsets(self, task: int, in_train: bool) -> Iterator[tuple[int | None, Batch]]:
        """The task's samples of `train`, and of each fold's `val` or its `train`."""
        positions = self.partition.positions(task)
        splits = self.assignment.splits_of(positions)
        positions = positions[splits == self.assignment.names.index(TRAIN)]
        batch, parts = self._read(positions), {}
        folds = self.folds.splits_of(positions) if self.folds else np.zeros(len(positions))
        for subset in self.analyzed_first:
            is_inside = (folds != DROPPED) & ((folds == subset) != in_train)
            parts[subset] = np.flatnonzero(is_inside | (subset is None))
        return ((subset, take_batch(batch, rows)) for subset, rows in parts.items() if len(rows))


def _stand_in(recipe: Recipe, name: str) -> StandIn | None:
    """A fit skips NaN. But integers have none, and some steps would spread or fill it."""
    feature = recipe.features[name]
    skipping = [link.id[1] for link in recipe.chain(name) if link.skips_padding]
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

    def by_subset(self, task: int, in_train: bool) -> Iterator[tuple[int | None, Batch]]:
        with self._working(task) as plan:
            return plan.read_subsets(task, in_train)

    @contextmanager
    def _working(self, task: int) -> Iterator[FitPlan]:
        with self.handle.working() as plan:
            yield plan
        if task % plan.tasks_per_receipt == 0:
            self.handle.checkpoint.publish(task, Receipt(None))


class _Subset(NamedTuple):
    fold: int | None
    """None stands for all of `train`."""
    known: Analyzed


class Fit(Stage[FitPlan]):
    """Fits the steps on the training samples with tf.Transform, and exports the graph."""

    def __init__(
        self, handle: Handle[FitPlan], subset: _Subset, folder: str, upload: str = ""
    ) -> None:
        """The workers share `folder`, unless the graph is to go from there to `upload`."""
        super().__init__(handle)
        self._subset, self.folder, self._upload = subset, folder, upload

    def expand(self, begin: Any) -> Any:
        from arrayfeed_transforms.fit.analyze import FitGraph  # Imports TensorFlow.
        from arrayfeed_transforms.fit.unshared import WithoutSharedFolder

        numbers = begin | TaskNumbers(self.handle.tasks)
        read = ReadTrainingBatch(self.handle, self._subset.fold)
        temp, output = (storage.join(self.folder, name) for name in ("temp", _GRAPH))
        fit = FitGraph(self.handle.plan.recipe, read, temp, output, self._subset.known)
        if not self._upload:
            return numbers | fit
        exported = numbers | WithoutSharedFolder(fit)
        shutil.rmtree(self.folder)  # Workers on this machine may be another user's.
        return exported | "Upload" >> beam.Map(_upload, output, self._upload)


class FitSubsets(Fit):
    """One pass over `train`, which analyzes the next fitted step of each chain for all subsets."""

    def __init__(self, handle: Handle[FitPlan], passes_done: int) -> None:
        Stage.__init__(self, handle)
        self._passes_done = passes_done

    def expand(self, begin: Any) -> Any:
        from arrayfeed_transforms.fit.subsets import AnalyzeSubsets

        handle, known = self.handle, partial(_analyzed, self.handle, self._passes_done)
        path = handle.checkpoint.path(_ANALYZED, str(self._passes_done + 1))
        return (
            begin
            | TaskNumbers(handle.tasks)
            | AnalyzeSubsets(handle.plan.recipe, ReadTrainingBatch(handle).by_subset, known)
            | "Save" >> beam.Map(_save, path)
        )


def _save(content: bytes, path: str) -> None:
    storage.write_bytes(path, content)


def _upload(_: None, folder: str, target: str) -> None:
    storage.copy_tree(folder, target)


def _analyzed(handle: Handle[FitPlan], passes: int) -> dict[int | None, Analyzed]:
    """For each subset, what this many passes have found."""
    if not passes:
        return {subset: {} for subset in handle.plan.analyzed_first}
    return dict(pickle.loads(storage.read_bytes(handle.checkpoint.path(_ANALYZED, str(passes)))))


def run_fit(
    executor: Executor, recipe: Recipe, assignment: Assignment, folds: Assignment | None
) -> FittedGraph:
    partition = Partition.of(assignment.table, _sample_bytes(recipe, assignment), BATCH_BYTES)
    plan = FitPlan(recipe, assignment, folds if recipe.is_fitted else None, partition)
    checkpoint = executor.checkpoint(plan)
    if receipt := checkpoint.reusable(_GRAPH, None):
        executor.emit(Note("Reused the fitted graph."))
    else:
        executor.work_folder.discard(plan.stage)
        handle = Handle.of(plan, checkpoint)
        for subset in _subsets(executor, handle):
            _fit(executor, handle, subset)
        paths = sorted(info.path for info in storage.walk(checkpoint.staged))
        imported = executor.pool.call_everywhere(partial(imported_neighbours, recipe.function))
        receipt = Receipt(None, tuple(map(Written.of, paths)), tuple(set().union(*imported)))
        checkpoint.publish(_GRAPH, receipt)
    executor.work_folder.add_linked(receipt.linked)
    return FittedGraph(recipe, checkpoint.staged, receipt.files)


def _sample_bytes(recipe: Recipe, assignment: Assignment) -> Values:
    """A step such as `one_hot` can make far more values, of 4 bytes each, than are read."""
    table, names = assignment.table, recipe.fit_features
    # A length that is yet to be fitted is -1.
    sizes = [abs(link.result.size) for name in names for link in recipe.chain(name)]
    read = table.sample_bytes(names) + _SAMPLE_OVERHEAD_BYTES
    grown = (read * peak_growth(recipe, table, names)).astype(np.int64)
    larger: Values = np.maximum(grown, 4 * max(sizes, default=0))
    return larger


def _subsets(executor: Executor, handle: Handle[FitPlan]) -> Iterator[_Subset]:
    steps = len(handle.plan.recipe.fitted_steps)
    if None not in handle.plan.analyzed_first:
        yield _Subset(None, {})
    for passes in itertools.count():
        by_subset = _analyzed(handle, passes)
        if all(sum(map(is_final, known.values())) == steps for known in by_subset.values()):
            break
        title = "Fitting folds" if handle.plan.folds else handle.plan.title
        _run(executor, FitSubsets(handle, passes), f"{title}, pass {passes + 1}")
    yield from itertools.starmap(_Subset, by_subset.items())


def _fit(executor: Executor, handle: Handle[FitPlan], subset: _Subset) -> None:
    """TensorFlow is only ever given a folder on a disk, since it has bucket clients of its own."""
    title, target = handle.plan.title, handle.checkpoint.staged
    if subset.fold is not None:
        title, target = (
            f"Fitting fold {subset.fold}",
            storage.join(target, fold_folder(subset.fold)),
        )
    if not executor.pool.call(_needs_samples, handle.plan.recipe, subset.known):
        handle = replace(handle, tasks=0)
        if executor.runner.is_cluster:  # Only tracing is left, which is not worth starting workers.
            executor = replace(executor, runner=LocalRunner(executor.runner.args))
    shared = handle.checkpoint.path(attempt_name(0))
    with ExitStack() as stack:
        if executor.runner.is_local:
            shared = stack.enter_context(tempfile.TemporaryDirectory())
        stage = Fit(handle, subset, shared)
        if storage.is_remote(shared):
            unshared = storage.join(_WORKERS_TEMP, f"arrayfeed-fit-{attempt_name(0)}")
            stack.callback(shutil.rmtree, unshared, ignore_errors=True)
            stage = Fit(handle, subset, unshared, upload=storage.join(shared, _GRAPH))
        _run(executor, stage, title)
        _copy_graph(storage.join(shared, _GRAPH), target, hidden=stage.folder)


def _copy_graph(source: str, target: str, *, hidden: str) -> None:
    """TensorFlow names a lookup table after its temporary file, and so after the user's folders.

    Those are overwritten by as many other bytes, which keeps the message valid.
    """
    spellings = hidden.encode(), repr(hidden.encode())[2:-1].encode()
    storage.copy_tree(source, target)
    model = storage.join(target, TRANSFORM_FN, "saved_model.pb")
    content = original = storage.read_bytes(model)
    for spelling in spellings:
        content = content.replace(spelling, b"_" * len(spelling))
    if content != original:
        storage.write_bytes(model, content)


def _run(executor: Executor, stage: Fit, title: str) -> None:
    storage.remove_tree(stage.handle.checkpoint.path("done"))  # Each job counts its own progress.
    executor.run(stage, title)


def _needs_samples(recipe: Recipe, known: Analyzed) -> bool:
    from arrayfeed_transforms.fit.analyze import has_analyzers

    return has_analyzers(recipe, known)
