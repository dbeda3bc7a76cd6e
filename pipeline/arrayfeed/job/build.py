"""The pipeline, from metadata to a staged dataset. docs/internals/architecture.md draws it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

from arrayfeed import storage
from arrayfeed.config.split import TRAIN
from arrayfeed.dataset.format.meaning import Meaning
from arrayfeed.encoding import encoding_of
from arrayfeed.errors import UsageError
from arrayfeed.inputs.catalog import Catalog
from arrayfeed.inputs.survey import survey
from arrayfeed.job import space
from arrayfeed.job.describe import Built, stage_dataset
from arrayfeed.job.fit_report import FitReport
from arrayfeed.job.output import Moves
from arrayfeed.job.request import Request
from arrayfeed.job.step_checks import check_labels, check_padding, to_check_for_rounding
from arrayfeed.progress import Note, Progress
from arrayfeed.samples.assemble import Assembled
from arrayfeed.samples.partition import Partition
from arrayfeed.samples.sizes import peak_growth, working_bytes
from arrayfeed.samples.spans import choose_spans
from arrayfeed.samples.stretches import Stretcher
from arrayfeed.samples.table import BATCH_BYTES, Table
from arrayfeed.samples.timeline import write_timeline
from arrayfeed.schema import FeatureType
from arrayfeed.splits.dealing import Dealer, Dealt
from arrayfeed.splits.selector import Selector
from arrayfeed.stages.executor import Executor
from arrayfeed.stages.fit import run_fit
from arrayfeed.stages.graph import FittedGraph
from arrayfeed.stages.read import run_read
from arrayfeed.stages.scan import run_scan
from arrayfeed.stages.select import run_select
from arrayfeed.stages.write import SamplePlan, WritePlan, run_write
from arrayfeed.stages.write_stretches import StretchPlan
from arrayfeed.storage import FileInfo
from arrayfeed_transforms import FeatureRecipe, Recipe


def build(request: Request, executor: Executor) -> Moves:
    catalog = _survey(request, executor)
    scanned = _scan(request, executor, catalog)
    recipe = _recipe(request, scanned.table.raw)
    dealt = _divide(request, executor, catalog, scanned.table)
    if advice := space.about_overlap(request, scanned.table):
        executor.emit(Note(advice))
    space.check_before_write(request, dealt.assignment, recipe)
    graph = _fit(request, executor, recipe, dealt)
    report = executor.pool.call(FitReport.of, graph, dealt.fold_count)
    plan = _write_plan(request, scanned, recipe=recipe, dealt=dealt, graph=graph, report=report)
    outputs, statistics = run_write(executor, plan)
    built = Built(
        catalog=catalog,
        scanned=scanned,
        dealt=dealt,
        graph=graph,
        fit=report,
        plan=plan,
        outputs=outputs,
        statistics=statistics,
    )
    return stage_dataset(request, built)


def _survey(request: Request, executor: Executor) -> Catalog:
    config, file_sets, linked = request.config, request.unread, set[FileInfo]()
    if request.reader:
        file_sets, linked = run_read(executor, request.reader, config, file_sets)

    def progress(done: int) -> None:
        total = len(file_sets)
        executor.emit(Progress("Planning", done, total, "files", ended=done == total))

    progress(0)
    catalog = survey(
        config,
        file_sets,
        trial=bool(request.options.sample),
        expected=request.prior.raw,
        meanings=_prior_meanings(request),
        pool=executor.pool,
        progress=progress,
    )
    catalog.linked.update(linked)
    return catalog


def _prior_meanings(request: Request) -> Mapping[str, tuple[Meaning, ...]]:
    """A file that the dataset already has may say more about its arrays than the manifest does."""
    prior = request.prior
    first = next((file_set for file_set in request.file_sets if file_set in prior.file_sets), None)
    if first and not request.reader:
        with suppress(UsageError):
            return survey(request.config, [first], trial=True, meanings=prior.meanings).meanings()
    return prior.meanings


def _scan(request: Request, executor: Executor, catalog: Catalog) -> Assembled:
    """The steps are first checked on one sample, so that a mistake in them costs no decoding."""
    config = request.config
    spans = choose_spans(catalog, request.options.sample, config.seed)
    first = catalog.first_types()
    try:
        space.check_before_scan(request, catalog, spans, _recipe(request, first))
    except UsageError:
        steps = (step for feature in config.features.values() for step in feature.steps)
        # That sample may be an empty one, or one which `where` drops for being too short.
        may_be_dropped = config.where and not all(step.is_pointwise for step in steps)
        if not may_be_dropped and all(kind.size for kind in first.values()):
            raise
    scanned = run_scan(executor, catalog, spans, config.features)
    return scanned._replace(table=replace(scanned.table, index_offset=request.prior.next_index))


def _recipe(request: Request, raw: dict[str, FeatureType]) -> Recipe:
    """The features' steps. This also checks whatever else in the config depends on their types."""
    config, fitted = request.config, request.prior.features
    Selector.of(config).check(raw)
    features = {
        name: FeatureRecipe(raw[name], feature.steps, feature.dtype)
        for name, feature in config.settled(raw).features.items()
    }
    unfitted = {name: feature for name, feature in features.items() if name not in fitted}
    recipe = Recipe(unfitted, None if fitted else request.function, config.stores_raw)
    recipe.check()
    check_padding(config, recipe)
    if recipe.is_fitted and TRAIN not in config.split.all_names:
        what = "preprocessing_fn" if request.function else f"{recipe.fit_features[0]!r}"
        raise UsageError(
            f"The steps of {what} are fitted on the split named `train`, and the splits are "
            f"{', '.join(config.split.all_names)}. Name one of them `train`. For held-out files, "
            "use an earlier dataset's fit: `arrayfeed apply DATASET FILES --output DIR`, or "
            "`reuse_fit`."
        )
    # A fitted feature that this run leaves out may still be one that another is `like`.
    return replace(recipe, features={**features, **fitted})


def _divide(request: Request, executor: Executor, catalog: Catalog, table: Table) -> Dealt:
    config, times = request.config, request.work_folder.path("times")
    dealer = Dealer(
        config=config,
        table=table,
        select=partial(run_select, executor, table),
        time_role=catalog.time_role,
        has_gaps=catalog.gaps > 0,
        timeline=cache(partial(write_timeline, config, catalog, times)),
        ledger=request.prior.ledger,
        trial=bool(request.options.sample),
    )
    return dealer.deal()


def _fit(request: Request, executor: Executor, recipe: Recipe, dealt: Dealt) -> FittedGraph:
    recipe = replace(recipe, features={n: recipe.features[n] for n in request.config.features})
    if not request.has_graph:
        return FittedGraph(recipe, "", ())
    executor.load_tensorflow(request.tensorflow)
    if request.prior.dataset:
        staging = storage.join(request.work_folder.staged, "graph")
        return FittedGraph(recipe, *request.prior.graph_files(staging))
    graph = run_fit(executor, recipe, dealt.assignment, dealt.folds)
    executor.pool.call(check_labels, request.config, graph)
    return graph


def _write_plan(
    request: Request,
    scanned: Assembled,
    *,
    recipe: Recipe,
    dealt: Dealt,
    graph: FittedGraph,
    report: FitReport,
) -> WritePlan:
    config, table, prior = request.config, scanned.table, request.prior
    shared: dict[str, Any] = {
        "graph": graph,
        "assignment": dealt.assignment,
        "seed": config.seed,
        "skipped_inputs": len(scanned.skipped),
        "folds": dealt.folds,
        "alike_in_folds": report.alike_in_folds,
        "batch_bytes": BATCH_BYTES / peak_growth(recipe, table, table.raw),
        "rounded": to_check_for_rounding(config, recipe),
    }
    if config.stores_stretches:
        stretcher = Stretcher.of(table, prior.fields)
        return StretchPlan(
            types=stretcher.types,
            encodings=stretcher.encodings,
            stretcher=stretcher,
            edges=stretcher.task_edges(config.shard_mb * 2**20),
            **shared,
        )
    sample_bytes = working_bytes(table, report.types, recipe)
    seed = config.seed if config.shuffle else None
    stored = table.raw if config.stores_raw else report.types
    return SamplePlan(
        types=stored,
        encodings=prior.encodings or {name: encoding_of(kind) for name, kind in stored.items()},
        partition=Partition.of(table, sample_bytes, config.shard_mb * 2**20, seed),
        store_raw=config.stores_raw,
        **shared,
    )
