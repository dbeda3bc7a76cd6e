"""Describe the staged shards: the manifest, and the small files beside it."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass

from arrayfeed import storage
from arrayfeed.config.split import TRAIN
from arrayfeed.dataset.format import manifest as names
from arrayfeed.dataset.format.manifest import FileEntry, Manifest, Shard, SplitEntry
from arrayfeed.dataset.format.records import index_path, shard_path
from arrayfeed.dataset.format.sources import (
    SkippedEntry,
    SourceEntry,
    SourceFile,
    to_lines,
)
from arrayfeed.dataset.format.tfds import tfds_files
from arrayfeed.errors import ArrayfeedError
from arrayfeed.inputs.catalog import Catalog, Skipped
from arrayfeed.inputs.file_sets import describe_aliases
from arrayfeed.job.append import labels_digest
from arrayfeed.job.basis import Basis
from arrayfeed.job.copies import check_copies
from arrayfeed.job.folds import FoldFits, describe_folds, write_tags
from arrayfeed.job.origins import source_entries, write_starts
from arrayfeed.job.output import Moves
from arrayfeed.job.request import Request
from arrayfeed.job.reuse import unapplied_conditions
from arrayfeed.splits.account import method_in_words, placed, split_warnings
from arrayfeed.splits.assignment import Assignment
from arrayfeed.splits.division import Division
from arrayfeed.splits.folds import Folded
from arrayfeed.splits.ledger import Ledger
from arrayfeed.splits.selector import Selector
from arrayfeed.stages.graph import FittedGraph
from arrayfeed.stages.work_folder import Written
from arrayfeed.stages.write import StagedShard, TaskOutput
from arrayfeed.stats.document import statistics_files
from arrayfeed.stats.report.page import render_report
from arrayfeed.stats.saved import save_statistics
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
    folded: Folded | None
    graph: FittedGraph
    fold_fits: FoldFits
    outputs: Sequence[TaskOutput]
    statistics: Statistics


def stage_dataset(request: Request, built: Built) -> Moves:
    return _Staging(request, built).moves()


class _Staging:
    """For an append, all that it writes describes the old samples and the new ones together."""

    def __init__(self, request: Request, built: Built) -> None:
        self._request, self._built, self._extension = request, built, request.extension
        self._old = request.extension.contents.manifest if request.extension else None
        self._moves: Moves = {}
        self._files: list[FileEntry] = []

    def moves(self) -> Moves:
        request, built = self._request, self._built
        sources = list(source_entries(built.catalog, built.assignment.table.earlier))
        ledger = self._ledger()
        manifest = self._with_folds(self._manifest(ledger), ledger)
        training = request.reused.training() if request.reused else None
        statistics, carried = self._statistics(training)
        if "copies" not in request.config.accept:
            folds = built.folded.division if built.folded else None
            check_copies(statistics, manifest, built.division, folds)
        warnings = (
            *carried,
            *built.input_warnings,
            *find_warnings(statistics, manifest, training),
            *self._warnings(manifest, ledger),
        )
        manifest = manifest.model_copy(update={"warnings": tuple(dict.fromkeys(warnings))})
        fitted = built.graph.load().fitted
        contents = {
            **statistics_files(statistics, manifest, fitted),
            **dict(built.fold_fits.files(statistics, manifest)),
            **tfds_files(manifest),
            names.REPORT: render_report(
                statistics, manifest, fitted, request.config.output, training
            ),
            **self._lists(sources),
            names.GATHERED: save_statistics(statistics),
            **({names.TRAINING: save_statistics(training)} if training else {}),
            names.LEDGER: ledger.serialize(),
        }
        for name, content in contents.items():
            self._files.append(self._enter(Written.write(self._staged(name), content), name))
        for file in built.graph.files:
            self._files.append(self._enter(file, storage.relative(file.path, built.graph.folder)))
        if request.config.event_paths:
            table, path = built.assignment.table, self._staged(names.STARTS)
            starts = write_starts(table, path, self._earlier(names.STARTS))
            self._files.append(self._enter(starts, names.STARTS))
        content = manifest.model_copy(update={"files": tuple(self._files)}).serialize()
        self._enter(Written.write(self._staged(names.MANIFEST), content), names.MANIFEST)
        return self._moves

    def _staged(self, name: str) -> str:
        return storage.join(self._request.work_folder.staged, "files", name)

    def _earlier(self, name: str) -> bytes:
        return self._extension.earlier(name) if self._extension else b""

    def _enter(self, file: Written, name: str) -> FileEntry:
        self._moves[name] = file.path
        return FileEntry(path=name, bytes=file.size, checksum=file.checksum)

    def _ledger(self) -> Ledger:
        request, built, folded = self._request, self._built, self._built.folded
        old = self._extension.ledger if self._extension else None
        folds = None
        if folded:
            folds = placed(folded.division, folded.assignment, old.folds if old else None)
        return Ledger(
            placed(built.division, built.assignment, old.splits if old else None),
            folds,
            labels_digest(request.config, request.file_sets),
            frozenset(built.assignment.rule.keys.met).union(old.met if old else ()),
        )

    def _manifest(self, ledger: Ledger) -> Manifest:
        request, built, old = self._request, self._built, self._old
        config, raw, graph = request.config, built.assignment.table.raw, built.graph.load()
        written = sum(shard.count for task in built.outputs for shard in task.shards.values())
        if written != (planned := built.assignment.kept):
            raise ArrayfeedError(
                f"{written:,} samples were written where {planned:,} were planned, so nothing is "
                "committed. This is a defect of arrayfeed; please report it."
            )
        whole_files = sum(entry.place is None for entry in built.skipped)
        samples = sum(entry.count for entry in built.skipped if entry.place is not None)
        return Manifest(
            arrayfeed_version=__version__,
            features=raw if config.stores_raw else graph.types,
            raw=raw,
            transformed=graph.types,
            store="raw" if config.stores_raw else "transformed",
            has_graph=bool(built.graph.files),
            splits={name: self._split(name, ledger) for name in built.assignment.names},
            split_method=method_in_words(ledger.splits, config.split),
            gaps=built.catalog.gaps + (old.gaps if old else 0),
            fit=request.reused.entry if request.reused else None,
            meanings=built.catalog.meanings(),
            sample=request.options.sample,
            skipped_files=whole_files + (old.skipped_files if old else 0),
            skipped_samples=samples + (old.skipped_samples if old else 0),
            config=config.settled(raw).resolved(),
            fingerprint=request.fingerprint,
        )

    def _shards(self, split: str) -> list[StagedShard]:
        return [task.shards[split] for task in self._built.outputs if split in task.shards]

    def _split(self, name: str, ledger: Ledger) -> SplitEntry:
        output, added, shards = self._request.config.output, self._shards(name), list[Shard]()
        earlier = [
            StagedShard(shard.count, _in_place(shard, output), _in_place(shard.index, output))
            for shard in (self._old.splits[name].shards if self._old else ())
        ]
        total = len(earlier) + len(added)
        for number, staged in enumerate([*earlier, *added]):
            records = self._enter(staged.records, shard_path(name, number, total))
            index = self._enter(staged.index, index_path(name, number, total))
            shards.append(Shard(**dict(records), count=staged.count, index=index))
        reach = ledger.splits.reaches.get(name)
        count = sum(shard.count for shard in shards)
        return SplitEntry(count=count, shards=tuple(shards), covers=str(reach) if reach else None)

    def _with_folds(self, manifest: Manifest, ledger: Ledger) -> Manifest:
        if not ((folded := self._built.folded) and ledger.folds):
            return manifest
        parts = [shard.folds for shard in self._shards(TRAIN) if shard.folds]
        path, earlier = self._staged(names.FOLD_TAGS), self._earlier(names.FOLD_TAGS)
        tags, sizes = write_tags(parts, path, earlier, len(folded.assignment.names))
        self._files.append(self._enter(tags, names.FOLD_TAGS))
        described = describe_folds(folded, ledger.folds, sizes, manifest.counts[TRAIN])
        return manifest.model_copy(update=described)

    def _statistics(self, training: Statistics | None) -> tuple[Statistics, list[str]]:
        """Also gives the earlier warnings that cannot be found again."""
        if not (self._extension and self._old):
            return self._built.statistics, []
        earlier = Basis(self._extension.contents).statistics()
        unmet = Selector.of(self._request.config).unmet(self._extension.ledger.met)
        renewed = {*find_warnings(earlier, self._old, training), *unmet}
        carried = [warning for warning in self._old.warnings if warning not in renewed]
        return earlier.merge(self._built.statistics), carried

    def _warnings(self, manifest: Manifest, ledger: Ledger) -> Iterator[str]:
        config, built, reused = self._request.config, self._built, self._request.reused
        yield from split_warnings(built.division, built.assignment, manifest.counts)
        if folded := built.folded:
            yield from split_warnings(folded.division, folded.assignment, {})
        if manifest.gaps and config.split.until and not config.split.until_dates:
            yield (
                "`until` counts places from the start of every recording, and so again after each "
                "gap in time. For one border in the whole series, give dates."
            )
        yield from Selector.of(config).unmet(ledger.met)
        yield from describe_aliases(self._request.unread)
        yield from built.graph.load().warnings
        if reused:
            yield from unapplied_conditions(reused.contents, config)

    def _lists(self, sources: Sequence[SourceEntry]) -> dict[str, bytes]:
        file_sets, linked = self._request.unread, self._request.work_folder.linked()
        added = {
            names.SOURCES: to_lines(sources),
            names.LINKED: to_lines(SourceFile(*astuple(file)) for file in linked),
            names.SKIPPED: to_lines(
                SkippedEntry(str(file_sets[entry.file_set].files[0]), *astuple(entry)[1:])
                for entry in self._built.skipped
            ),
        }
        lists = {name: self._earlier(name) + lines for name, lines in added.items()}
        return {name: lines for name, lines in lists.items() if lines}


def _in_place(entry: FileEntry, output: str) -> Written:
    return Written(storage.join(output, entry.path), entry.bytes, entry.checksum)
