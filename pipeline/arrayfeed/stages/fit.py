"""Fit: tf.Transform analyzes the training samples, and exports the graph.

Each training subset gets one such job: `train`, and then the `train` of each fold. Since folds
share most of their samples, their steps are analyzed together beforehand. So are those of `train`
if one of them is `robust_scale`, whose number of passes no job could know in advance. Before all
that, `fit_plans.PlacesPlan` fits the steps that can count each value of overlapping windows once.
"""

import itertools
import pickle
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from arrayfeed import storage
from arrayfeed.beam_internals import beam
from arrayfeed.dataset.format.manifest import TRANSFORM_FN, fold_folder
from arrayfeed.progress import Note
from arrayfeed.runners.local import LocalRunner
from arrayfeed.schema import Batch
from arrayfeed.splits.assignment import Assignment
from arrayfeed.stages.executor import Executor
from arrayfeed.stages.fit_plans import FitPlan, PlacesPlan
from arrayfeed.stages.graph import FittedGraph
from arrayfeed.stages.read import imported_neighbours
from arrayfeed.stages.tasks import Handle, Stage, TaskNumbers
from arrayfeed.stages.work_folder import Receipt, Written, attempt_name
from arrayfeed_transforms import Recipe
from arrayfeed_transforms.chains import Analyzed, is_final

_GRAPH = "graph"
_ANALYZED = "analyzed"
_WORKERS_TEMP = "/tmp"
"""The path is part of the job, so it must be one that every worker has."""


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
            yield from plan.read_subsets(task, in_train)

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
        read = ReadTrainingBatch(handle).by_subset
        by_val = handle.plan.merges_folds and not self._passes_done
        return (
            begin
            | TaskNumbers(handle.tasks)
            | AnalyzeSubsets(handle.plan.recipe, read, known, by_val=by_val)
            | "Save" >> beam.Map(_save, path)
        )


def _save(content: bytes, path: str) -> None:
    storage.write_bytes(path, content)


def _upload(_: None, folder: str, target: str) -> None:
    storage.copy_tree(folder, target)


def _analyzed(handle: Handle[FitPlan], passes: int) -> dict[int | None, Analyzed]:
    """For each subset, what is known after this many passes."""
    return dict(pickle.loads(storage.read_bytes(handle.checkpoint.path(_ANALYZED, str(passes)))))


def run_fit(
    executor: Executor, recipe: Recipe, assignment: Assignment, folds: Assignment | None
) -> FittedGraph:
    places = PlacesPlan.if_needed(recipe, assignment, folds)
    plan = FitPlan.of(recipe, assignment, folds, places.recipe.fitted_steps if places else [])
    checkpoint = executor.checkpoint(plan)
    if receipt := checkpoint.reusable(_GRAPH, None):
        executor.emit(Note("Reused the fitted graph."))
    else:
        executor.work_folder.discard(plan.stage)
        known: dict[int | None, Analyzed] = {subset: {} for subset in plan.subsets}
        if places:
            known = _analyze(executor, Handle.of(places, executor.checkpoint(places)), known)
        handle = Handle.of(plan, checkpoint)
        known |= _analyze(executor, handle, {one: known[one] for one in plan.analyzed_first})
        for subset in itertools.starmap(_Subset, known.items()):
            _fit(executor, handle, subset)
        paths = sorted(info.path for info in storage.walk(checkpoint.staged))
        imported = executor.pool.call_everywhere(partial(imported_neighbours, recipe.function))
        receipt = Receipt(None, tuple(map(Written.of, paths)), tuple(set().union(*imported)))
        checkpoint.publish(_GRAPH, receipt)
    executor.work_folder.add_linked(receipt.linked)
    return FittedGraph(recipe, checkpoint.staged, receipt.files)


def _analyze(
    executor: Executor, handle: Handle[FitPlan], known: dict[int | None, Analyzed]
) -> dict[int | None, Analyzed]:
    """Runs passes until these subsets have all the plan's steps fitted."""
    plan, passes = handle.plan, 0
    steps = len(plan.recipe.fitted_steps)
    while any(sum(map(is_final, of_subset.values())) < steps for of_subset in known.values()):
        if not passes:
            _save(pickle.dumps(known), handle.checkpoint.path(_ANALYZED, "0"))
        title = "Fitting folds" if plan.folds else plan.title
        of = " on the recordings" if isinstance(plan, PlacesPlan) else ""
        _run(executor, FitSubsets(handle, passes), f"{title}{of}, pass {passes + 1}")
        known = _analyzed(handle, passes := passes + 1)
    return known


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
