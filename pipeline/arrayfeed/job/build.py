"""The pipeline, from the files' metadata to a staged dataset. docs/architecture.md draws it."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cache, partial

from arrayfeed import storage
from arrayfeed.config.split import TRAIN
from arrayfeed.errors import UsageError
from arrayfeed.inputs.catalog import Catalog, NothingLeftError
from arrayfeed.inputs.file_sets import FileSet
from arrayfeed.inputs.survey import survey
from arrayfeed.job import space
from arrayfeed.job.basis import Basis
from arrayfeed.job.finish import Built, stage_dataset
from arrayfeed.job.folds import FoldFits
from arrayfeed.job.output import Moves
from arrayfeed.job.overlap import while_tensorflow_loads
from arrayfeed.job.request import Request
from arrayfeed.job.reuse import check_table_rows
from arrayfeed.job.step_checks import check_labels, check_padding, to_check_for_rounding
from arrayfeed.progress import Emit, Progress
from arrayfeed.samples.assemble import Assembled
from arrayfeed.samples.partition import Partition
from arrayfeed.samples.spans import choose_spans
from arrayfeed.samples.table import Table
from arrayfeed.samples.timeline import write_timeline
from arrayfeed.schema import FeatureType
from arrayfeed.splits.dealing import Dealer, Dealt
from arrayfeed.splits.selector import Selector
from arrayfeed.stages.executor import Executor
from arrayfeed.stages.fit import run_fit
from arrayfeed.stages.graph import (
    GRAPH_BATCH_BYTES,
    TO_APPLY,
    TO_FIT,
    FittedGraph,
    ensure_tensorflow,
    swelling,
)
from arrayfeed.stages.read import run_read
from arrayfeed.stages.scan import run_scan
from arrayfeed.stages.select import run_select
from arrayfeed.stages.write import WritePlan, run_write
from arrayfeed.storage import FileInfo
from arrayfeed_transforms import FeatureRecipe, Recipe


def build(request: Request, emit: Emit, *, may_fork: bool) -> Moves:
    config, extension = request.config, request.extension
    request.options.runner.activate()
    if request.reused:
        check_table_rows(request.reused.contents, config, request.unread)
    executor = Executor(request.options.runner, request.work_folder, emit, may_fork)

    if may_fork and _steps_need_a_shape(request):
        _check_first_file(request)
    read = partial(_survey_and_scan, request, executor)
    if may_fork and request.has_graph:
        catalog, scanned = while_tensorflow_loads(TO_APPLY if request.basis else TO_FIT, read, emit)
    else:
        catalog, scanned = read()
    table = replace(scanned.table, earlier=extension.first_index if extension else 0)
    recipe = _recipe(request, table.raw)

    division, assignment, folded = _deal(request, executor, catalog, table)
    space.check_before_write(request, assignment, recipe)

    folds = folded.assignment if folded else None
    if request.basis:
        graph = _reused_graph(request, request.basis, recipe, emit)
    else:
        graph = run_fit(executor, recipe, assignment, folds)
        check_labels(config, recipe, graph.load())
    fits = FoldFits.of(graph, len(folds.names) if folds else 0)

    sample_bytes = space.working_bytes(table, graph.load().types, recipe)
    seed = config.seed if config.shuffle else None
    partition = Partition.of(table, sample_bytes, config.shard_mb * 2**20, seed)
    plan = WritePlan(
        graph=graph,
        assignment=assignment,
        partition=partition,
        store_raw=config.stores_raw,
        seed=config.seed,
        skipped_inputs=len(scanned.skipped),
        folds=folds,
        alike_in_folds=fits.alike,
        batch_bytes=GRAPH_BATCH_BYTES / swelling(recipe, table, table.raw),
        rounded=to_check_for_rounding(config, recipe),
    )
    written = run_write(executor, plan)

    found = catalog, scanned.skipped, scanned.warnings
    return stage_dataset(
        request, Built(*found, division, assignment, folded, graph, fits, *written)
    )


def _steps_need_a_shape(request: Request) -> bool:
    steps = (step for feature in request.config.features.values() for step in feature.steps)
    return any(not step.is_pointwise for step in steps)


def _check_first_file(request: Request) -> None:
    """So that a step which does not fit the samples' shape is reported before TensorFlow loads."""
    config = request.config
    if not (request.reader or request.basis or config.where or config.on_error == "skip"):
        with suppress(NothingLeftError):
            _recipe(request, survey(config, request.unread[:1], trial=True).first_types())


def _survey_and_scan(request: Request, executor: Executor) -> tuple[Catalog, Assembled]:
    config, file_sets, linked = request.config, request.unread, set[FileInfo]()
    if request.reader:
        file_sets, linked = run_read(executor, request.reader, config, file_sets)
    catalog = _survey(request, file_sets, executor.emit)
    catalog.linked.update(linked)
    spans = choose_spans(catalog, request.options.sample, config.seed)
    # The first sample may be one that `where` drops for being too short for a step.
    with suppress(UsageError) if config.where and _steps_need_a_shape(request) else nullcontext():
        space.check_before_scan(request, catalog, spans, _recipe(request, catalog.first_types()))
    return catalog, run_scan(executor, catalog, spans, config.features)


def _survey(request: Request, file_sets: Sequence[FileSet], emit: Emit) -> Catalog:
    total, basis = len(file_sets), request.basis
    meanings = basis.meanings if basis else None
    if request.extension and not request.reader:  # An old file may say more than the manifest.
        new = set(file_sets)
        old = next(own for own in request.file_sets if own not in new)
        with suppress(UsageError):
            meanings = survey(request.config, [old], trial=True, meanings=meanings).meanings()

    def progress(done: int) -> None:
        emit(Progress("Planning", done, total, "files", ended=done == total))

    progress(0)
    return survey(
        request.config,
        file_sets,
        trial=bool(request.options.sample),
        expected=basis.raw if basis else None,
        meanings=meanings,
        progress=progress,
    )


def _deal(request: Request, executor: Executor, catalog: Catalog, table: Table) -> Dealt:
    config, times = request.config, request.work_folder.path("times")
    dealer = Dealer(
        config=config,
        table=table,
        select=partial(run_select, executor, table),
        time_role=catalog.time_role,
        has_gaps=catalog.gaps > 0,
        timeline=cache(partial(write_timeline, config, catalog, times)),
        ledger=request.extension.ledger if request.extension else None,
        trial=bool(request.options.sample),
    )
    return dealer.deal()


def _recipe(request: Request, raw: dict[str, FeatureType]) -> Recipe:
    """The features' steps. This also checks whatever else in the config depends on their types."""
    features = {
        name: FeatureRecipe(raw[name], feature.steps, feature.dtype)
        for name, feature in request.config.settled(raw).features.items()
    }
    Selector.of(request.config).check(raw)
    if request.basis:
        return request.basis.recipe(features)
    recipe = Recipe(features, request.function)
    recipe.check()
    check_padding(request.config, recipe)
    split = request.config.split
    if recipe.is_fitted and TRAIN not in split.all_names:
        what = "preprocessing_fn" if request.function else f"{recipe.fit_features[0]!r}"
        raise UsageError(
            f"The steps of {what} are fitted on the split named `train`, and the splits are "
            f"{', '.join(split.all_names)}. Name one of them `train`. For held-out files, use an "
            "earlier dataset's fit: `arrayfeed apply DATASET FILES --output DIR`, or `reuse_fit`."
        )
    return recipe


def _reused_graph(request: Request, basis: Basis, recipe: Recipe, emit: Emit) -> FittedGraph:
    """An append leaves the graph's files where they are."""
    recipe = Recipe({name: recipe.features[name] for name in request.config.features})
    if not request.has_graph:
        return FittedGraph(recipe, "", ())
    ensure_tensorflow(TO_APPLY, emit)
    if request.extension:
        folder, folds = basis.contents.path, range(basis.contents.folds)
    else:
        folder, folds = storage.join(request.work_folder.staged, "graph"), range(0)
    graph = FittedGraph(recipe, folder, basis.graph_files(folder, folds))
    if not request.extension:
        graph.load().check_complete()
    return graph
