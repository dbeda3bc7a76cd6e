"""Describe the staged shards: the manifest, and the small files beside it."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

from arrayfeed import storage
from arrayfeed.dataset.format import manifest as names
from arrayfeed.dataset.format.manifest import FileEntry, Manifest, Shard, SplitEntry, describe_file
from arrayfeed.dataset.format.records import index_path, shard_path
from arrayfeed.dataset.format.sources import SkippedEntry, SourceFile, format_version, to_lines
from arrayfeed.dataset.format.tfds import tfds_files
from arrayfeed.errors import ArrayfeedError
from arrayfeed.inputs.catalog import Catalog, Skipped
from arrayfeed.job.origins import source_entries, write_starts
from arrayfeed.job.output import Moves
from arrayfeed.job.request import Request
from arrayfeed.splits.account import method_in_words, split_warnings
from arrayfeed.splits.assignment import Assignment
from arrayfeed.splits.division import Division
from arrayfeed.splits.selector import Selector
from arrayfeed.stages.fit import FittedGraph
from arrayfeed.stages.work_folder import Written
from arrayfeed.stages.write import TaskOutput
from arrayfeed.stats.document import statistics_files
from arrayfeed.stats.report.page import render_report
from arrayfeed.stats.statistics import Statistics
from arrayfeed.stats.warnings import find_warnings
from arrayfeed.version import __version__


@dataclass(frozen=True)
class Built:
    catalog: Catalog
    skipped: Sequence[Skipped]
    input_warnings: Sequence[str]
    division: Division
    assignment: Assignment
    graph: FittedGraph
    outputs: Sequence[TaskOutput]
    statistics: Statistics


def stage_dataset(request: Request, built: Built) -> Moves:
    moves: Moves = {}
    graph = built.graph.load()
    config, table = request.config, built.assignment.table
    sources = list(source_entries(built.catalog))
    manifest = _manifest(request, built, format_version(sources), moves)
    counts = {name: split.count for name, split in manifest.splits.items()}
    warnings = (
        *built.input_warnings,
        *find_warnings(built.statistics, manifest),
        *split_warnings(config, built.division, built.assignment, counts),
        *Selector.of(config).unmet(built.assignment.rule.keys),
        *graph.warnings,
    )
    manifest = manifest.model_copy(update={"warnings": warnings})
    contents = {
        **statistics_files(built.statistics, manifest, graph.fitted),
        **tfds_files(manifest),
        names.REPORT: render_report(built.statistics, manifest, graph.fitted, config.output),
        names.SOURCES: to_lines(sources),
    }
    if linked := request.work_folder.linked():
        contents[names.LINKED] = to_lines(SourceFile(*astuple(file)) for file in linked)
    if built.skipped:
        contents[names.SKIPPED] = to_lines(
            SkippedEntry(str(request.file_sets[entry.file_set].files[0]), entry.place, entry.reason)
            for entry in built.skipped
        )
    files = [describe_file(name, [content]) for name, content in contents.items()]
    files += [
        _enter(file, storage.relative(file.path, built.graph.folder), moves)
        for file in built.graph.files
    ]
    if config.event_paths:
        starts = write_starts(table, storage.join(request.work_folder.staged, names.STARTS))
        files.append(_enter(starts, names.STARTS, moves))
    contents[names.MANIFEST] = manifest.model_copy(update={"files": tuple(files)}).serialize()
    for name, content in contents.items():
        moves[name] = storage.join(request.work_folder.staged, name)
        storage.write_bytes(moves[name], content)
    return moves


def _enter(file: Written, name: str, moves: Moves) -> FileEntry:
    moves[name] = file.path
    return FileEntry(path=name, bytes=file.size, checksum=file.checksum)


def _manifest(request: Request, built: Built, version: int, moves: Moves) -> Manifest:
    config, raw, transformed = request.config, built.assignment.table.raw, built.graph.load().types
    splits = {name: _split(name, built.outputs, moves) for name in built.assignment.names}
    written, planned = sum(split.count for split in splits.values()), built.assignment.kept
    if written != planned:
        raise ArrayfeedError(
            f"{written:,} samples were written where {planned:,} were planned, so nothing is "
            "committed. This is a defect of arrayfeed; please report it."
        )
    return Manifest(
        format_version=version,
        arrayfeed_version=__version__,
        features=raw if config.store == "raw" else transformed,
        raw=raw,
        transformed=transformed,
        store=config.store,
        has_graph=bool(built.graph.files),
        splits=splits,
        split_method=method_in_words(built.division, built.assignment),
        sample=request.options.sample,
        skipped_files=sum(entry.place is None for entry in built.skipped),
        skipped_samples=sum(entry.place is not None for entry in built.skipped),
        config=config.resolved(),
        fingerprint=request.fingerprint,
    )


def _split(name: str, outputs: Sequence[TaskOutput], moves: Moves) -> SplitEntry:
    shards = []
    for number, staged in enumerate(task.shards[name] for task in outputs if name in task.shards):
        records = _enter(staged.records, shard_path(name, number), moves)
        index = _enter(staged.index, index_path(name, number), moves)
        shards.append(Shard(**dict(records), count=staged.count, index=index))
    return SplitEntry(count=sum(shard.count for shard in shards), shards=tuple(shards))
