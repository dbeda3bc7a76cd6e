"""The pipeline, from the files' metadata to a staged dataset. docs/architecture.md draws it."""

from collections.abc import Sequence
from functools import partial

from arrayfeed.config.split import TRAIN
from arrayfeed.errors import UsageError
from arrayfeed.inputs.catalog import Catalog
from arrayfeed.inputs.file_sets import FileSet
from arrayfeed.inputs.survey import survey
from arrayfeed.job import space
from arrayfeed.job.finish import Built, stage_dataset
from arrayfeed.job.output import Moves
from arrayfeed.job.overlap import while_tensorflow_loads
from arrayfeed.job.request import Request
from arrayfeed.progress import Emit, Progress
from arrayfeed.samples.assemble import Assembled
from arrayfeed.samples.partition import Partition
from arrayfeed.samples.spans import choose_spans
from arrayfeed.schema import FeatureType
from arrayfeed.splits.assignment import assign
from arrayfeed.splits.division import divide
from arrayfeed.splits.overlap import windows_overlap
from arrayfeed.splits.selector import Selector
from arrayfeed.stages.executor import Executor
from arrayfeed.stages.fit import run_fit
from arrayfeed.stages.read import run_read
from arrayfeed.stages.scan import run_scan
from arrayfeed.stages.select import run_select
from arrayfeed.stages.write import WritePlan, run_write
from arrayfeed.storage import FileInfo
from arrayfeed_transforms import FeatureRecipe, Recipe


def build(request: Request, emit: Emit, *, may_fork: bool) -> Moves:
    config = request.config
    request.options.runner.activate()
    executor = Executor(request.options.runner, request.work_folder, emit)

    read = partial(_survey_and_scan, request, executor)
    overlap = may_fork and config.has_graph
    catalog, scanned = while_tensorflow_loads(read, emit) if overlap else read()
    table, skipped, warnings = scanned
    recipe = _recipe(request, table.raw)

    division = divide(config, catalog, overlap=windows_overlap(config, table))
    keys = run_select(executor, Selector(config.where, division), table)
    assignment = assign(config, division, table, keys, trial=bool(request.options.sample))
    space.check_before_write(request, assignment, recipe)

    graph = run_fit(executor, recipe, assignment, request.options.overwrite)

    sample_bytes = space.working_bytes(table, graph.load().types)
    seed = config.seed if config.shuffle else None
    partition = Partition.of(table, sample_bytes, config.shard_mb * 2**20, seed)
    plan = WritePlan(graph, assignment, partition, config.store == "raw", config.seed, len(skipped))
    outputs, statistics = run_write(executor, plan)

    built = Built(catalog, skipped, warnings, division, assignment, graph, outputs, statistics)
    return stage_dataset(request, built)


def _survey_and_scan(request: Request, executor: Executor) -> tuple[Catalog, Assembled]:
    config, file_sets, linked = request.config, request.file_sets, set[FileInfo]()
    if request.reader:
        file_sets, linked = run_read(executor, request.reader, config, file_sets)
    catalog = _survey(request, file_sets, executor.emit)
    catalog.linked.update(linked)
    spans = choose_spans(catalog, request.options.sample, config.seed)
    if config.window and config.window.overlaps:  # A split that would leak fails before the scan.
        divide(config, catalog, overlap=True)
    space.check_before_scan(request, catalog, spans, _recipe(request, catalog.first_types()))
    return catalog, run_scan(executor, catalog, spans, config.features)


def _survey(request: Request, file_sets: Sequence[FileSet], emit: Emit) -> Catalog:
    total = len(file_sets)

    def progress(done: int) -> None:
        emit(Progress("Planning", done, total, "files", ended=done == total))

    progress(0)
    return survey(request.config, file_sets, trial=bool(request.options.sample), progress=progress)


def _recipe(request: Request, raw: dict[str, FeatureType]) -> Recipe:
    """The features' steps. This also checks whatever else in the config depends on their types."""
    features = {
        name: FeatureRecipe(raw[name], feature.steps, feature.dtype)
        for name, feature in request.config.features.items()
    }
    recipe = Recipe(features, request.function)
    recipe.check()
    Selector.of(request.config).check(raw)
    split = request.config.split
    if recipe.is_fitted and TRAIN not in split.all_names:
        what = "preprocessing_fn" if request.function else f"{recipe.fit_features[0]!r}"
        raise UsageError(
            f"The steps of {what} are fitted on the split named `train`, and the splits are "
            f"{', '.join(split.all_names)}. Name one of them `train`."
        )
    return recipe
