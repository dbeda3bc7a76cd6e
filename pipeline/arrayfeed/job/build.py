"""The pipeline, from the files' metadata to a staged dataset. docs/architecture.md draws it."""

import math
import pickle
import tempfile

from arrayfeed import storage
from arrayfeed.config.model import Config
from arrayfeed.config.split import TRAIN, Split
from arrayfeed.errors import UsageError
from arrayfeed.inputs.survey import Survey, take_survey
from arrayfeed.job import space
from arrayfeed.job.events import Emit, Note, Progress
from arrayfeed.job.executor import Executor
from arrayfeed.job.finish import Built, stage_dataset
from arrayfeed.job.request import Moves, Request
from arrayfeed.samples.assemble import assemble_table
from arrayfeed.samples.partition import Layout
from arrayfeed.samples.spans import choose_pieces, scan_tasks
from arrayfeed.samples.table import Table
from arrayfeed.schema import FeatureType
from arrayfeed.splits.assignment import Assignment, assign, describe, settle_split
from arrayfeed.splits.keys import Keys
from arrayfeed.splits.selector import Selector
from arrayfeed.stats.statistics import Statistics
from arrayfeed.tasks.fit import FitPlan
from arrayfeed.tasks.scan import ScanPlan
from arrayfeed.tasks.select import SelectPlan
from arrayfeed.tasks.workspace import Receipt, Written
from arrayfeed.tasks.write import FittedGraph, WritePlan, Wrote
from arrayfeed_transforms import FeatureRecipe, Recipe

_GRAPH = "graph"
_MANY_FILES = 2000
"""Planning these takes longer than starting a process for it."""


def build(request: Request, emit: Emit) -> Moves:
    config = request.config
    request.runner.activate()
    executor = Executor(request.runner, request.workspace, emit)

    if request.overlap_import and len(request.units) > _MANY_FILES:
        executor.preload_tensorflow()
    survey = executor.call(_survey, request)
    pieces = choose_pieces(survey, request.sample, config.seed)
    split = settle_split(config, survey)
    first_look = _recipe(request, survey.first_types(), split)
    space.check_before_scan(request, survey, pieces, first_look)
    if request.overlap_import:
        executor.preload_tensorflow()

    scanned = executor.results(ScanPlan(survey, scan_tasks(survey, pieces)))
    decoded = [piece for task in scanned for piece in task]
    request.workspace.add_linked(survey.linked.union(*(piece.linked for piece in decoded)))
    table, skipped = assemble_table(survey, pieces, decoded, config.features)
    recipe = _recipe(request, table.raw, split)

    assignment = _assign(executor, config, split, survey, table)
    space.check_before_write(request, assignment, recipe)
    graph = _fit(executor, recipe, assignment)
    wrote, summary = _write(executor, request, graph, assignment)

    built = Built(survey, skipped, assignment, describe(config, split), graph, wrote, summary)
    return stage_dataset(request, built)


def _survey(request: Request, emit: Emit) -> Survey:
    request.runner.activate()  # This may be a process of its own, without the buckets' options.
    total = len(request.units)

    def progress(done: int) -> None:
        emit(Progress("Planning", done, total, "files", ended=done == total))

    progress(0)
    return take_survey(request.config, request.units, trial=bool(request.sample), progress=progress)


def _recipe(request: Request, raw: dict[str, FeatureType], split: Split) -> Recipe:
    """Checked along with all else that depends on the features' types."""
    features = {
        name: FeatureRecipe(raw[name], feature.steps, feature.dtype)
        for name, feature in request.config.features.items()
    }
    recipe = Recipe(features, request.function)
    recipe.check()
    Selector(request.config.where, split).check(raw)
    if recipe.is_fitted and TRAIN not in split.all_names:
        what = "preprocessing_fn" if request.function else f"{recipe.fit_features[0]!r}"
        raise UsageError(
            f"The steps of {what} are fitted on the split named `train`, and the splits are "
            f"{', '.join(split.all_names)}. Name one of them `train`."
        )
    return recipe


def _assign(
    executor: Executor, config: Config, split: Split, survey: Survey, table: Table
) -> Assignment:
    selector = Selector(config.where, split)
    if selector.features:
        stretches = executor.results(SelectPlan.of(selector, table, survey.units))
    else:
        stretches = selector.stretches_by_file(table, survey.units)
    return assign(config, split, survey, table, Keys.of(stretches))


def _fit(executor: Executor, recipe: Recipe, assignment: Assignment) -> FittedGraph:
    workspace = executor.workspace
    folder = storage.join(workspace.staged, _GRAPH)
    if not recipe.has_graph:
        return FittedGraph(recipe, folder, ())
    executor.await_tensorflow()
    if workspace.keep_intact(_GRAPH) and (receipt := workspace.receipt(_GRAPH, 0)):
        executor.emit(Note("Reused the fitted graph."))
        return FittedGraph(recipe, folder, receipt.files)
    for phase in (WritePlan.phase, FitPlan.phase):  # Shards of another fit must not be kept.
        workspace.forget(phase)
    # TensorFlow reaches few kinds of bucket, so threads of this machine get a folder on its disk.
    with tempfile.TemporaryDirectory() as local:
        shared = local if executor.runner.is_local else workspace.path("fit", workspace.attempt(0))
        plan, exported = FitPlan.of(recipe, assignment), storage.join(shared, _GRAPH)
        marks = math.ceil(plan.tasks / plan.mark_every)
        executor.run(plan, storage.join(shared, "temp"), exported, receipts=marks)
        storage.remove_tree(folder)
        storage.copy_tree(exported, folder)
    files = tuple(map(Written.of, sorted(info.path for info in storage.walk(folder))))
    workspace.publish(_GRAPH, 0, Receipt(None, files))
    return FittedGraph(recipe, folder, files)


def _write(
    executor: Executor, request: Request, graph: FittedGraph, assignment: Assignment
) -> tuple[list[Wrote], Statistics]:
    config, table = request.config, assignment.table
    sample_bytes = space.working_bytes(table, graph.load().types)
    seed = config.seed if config.shuffle else None
    layout = Layout.of(table, sample_bytes, config.shard_mb * 2**20, seed)
    plan = WritePlan(graph, assignment, request.units, layout, config.store == "raw", config.seed)
    summary_file = executor.workspace.path("summary")
    executor.reuse(plan)
    executor.run(plan, summary_file)
    wrote = [receipt.result for receipt in executor.receipts(plan)]
    return wrote, pickle.loads(storage.read_bytes(summary_file))
