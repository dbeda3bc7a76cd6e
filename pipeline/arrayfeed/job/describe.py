"""Describe the staged shards: the manifest, and the small files beside it."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass

from arrayfeed import storage
from arrayfeed.config.split import TRAIN
from arrayfeed.config.view import View
from arrayfeed.dataset.format import manifest as names
from arrayfeed.dataset.format.manifest import FileEntry, Manifest, Shard, SplitEntry
from arrayfeed.dataset.format.records import index_path, shard_path
from arrayfeed.dataset.format.relocation import Relocation
from arrayfeed.dataset.format.sources import SkippedEntry, SourceFile, to_lines
from arrayfeed.dataset.format.tfds import tfds_files
from arrayfeed.errors import ArrayfeedError
from arrayfeed.inputs.catalog import Catalog
from arrayfeed.inputs.file_sets import describe_aliases
from arrayfeed.job.append import labels_digest, without_skipped
from arrayfeed.job.copies import check_copies
from arrayfeed.job.fit_report import FitReport
from arrayfeed.job.folds import describe_folds, fold_files, write_tags
from arrayfeed.job.graph_folders import graph_folders
from arrayfeed.job.origins import source_entries, write_starts
from arrayfeed.job.output import Moves
from arrayfeed.job.request import Request
from arrayfeed.job.reuse import unapplied_conditions
from arrayfeed.samples.assemble import Assembled
from arrayfeed.splits.account import entered, method_in_words, split_warnings
from arrayfeed.splits.dealing import Dealt
from arrayfeed.splits.ledger import Ledger
from arrayfeed.splits.selector import Selector
from arrayfeed.stages.graph import FittedGraph
from arrayfeed.stages.work_folder import Written
from arrayfeed.stages.write import StagedShard, TaskOutput, WritePlan
from arrayfeed.stages.write_stretches import StretchPlan
from arrayfeed.stats.document import statistics_files
from arrayfeed.stats.report.page import render_report
from arrayfeed.stats.report.readme import render_readme
from arrayfeed.stats.saved import save_statistics
from arrayfeed.stats.statistics import Statistics
from arrayfeed.stats.warnings import find_warnings
from arrayfeed.version import __version__


@dataclass(frozen=True, kw_only=True)
class Built:
    """What the stages of this run have made."""

    catalog: Catalog
    scanned: Assembled
    dealt: Dealt
    graph: FittedGraph
    fit: FitReport
    plan: WritePlan
    outputs: Sequence[TaskOutput]
    statistics: Statistics

    def shards(self, split: str) -> list[StagedShard]:
        return [task.shards[split] for task in self.outputs if split in task.shards]


def stage_dataset(request: Request, built: Built) -> Moves:
    return _Describer(request, built).stage()


class _Describer:
    """Each part describes this run's samples, and adds that to what the prior says of its own."""

    def __init__(self, request: Request, built: Built) -> None:
        self._request, self._config, self._prior = request, request.config, request.prior
        self._built, self._dealt = built, built.dealt
        self._moves: Moves = {}
        self._files: list[FileEntry] = []
        self._skipped = [*self._prior.skipped, *self._newly_skipped()]
        linked = (SourceFile(*astuple(file)) for file in request.work_folder.linked())
        self._linked = list(dict.fromkeys([*self._prior.linked, *linked]))
        self._ledger = self._merged_ledger()

    def stage(self) -> Moves:
        config, built, dealt = self._config, self._built, self._dealt
        manifest = self._with_folds(self._manifest())
        statistics = self._prior.statistics().merge(built.statistics)
        training = self._prior.training_statistics()
        if "copies" not in config.accept:
            check_copies(statistics, manifest, dealt)
        manifest = self._with_warnings(manifest, statistics, training)
        relative = self._relative_paths(manifest)
        manifest, name = manifest.relocated(relative), posixpath.basename(config.output)
        constants = built.fit.constants
        files: dict[str, Written | bytes] = {
            names.README: render_readme(manifest, name),
            **statistics_files(statistics, manifest, constants),
            **dict(fold_files(built.fit, statistics, manifest)),
            **tfds_files(manifest, name),
            names.REPORT: render_report(statistics, manifest, constants, name, training),
            **self._lists(relative),
            names.GATHERED: save_statistics(statistics),
            **({names.TRAINING: save_statistics(training)} if training else {}),
            names.LEDGER: self._ledger.serialize(),
            **dict(graph_folders(built.graph, built.fit, manifest)),
        }
        for path, file in files.items():
            self._add_file(path, file)
        if config.event_paths:
            path, before = self._staged(names.STARTS), self._prior.about_samples(names.STARTS)
            self._add_file(names.STARTS, write_starts(dealt.assignment.table, path, before))
        content = manifest.model_copy(update={"files": tuple(self._files)}).serialize()
        self._move(names.MANIFEST, Written.write(self._staged(names.MANIFEST), content))
        return self._moves

    def _relative_paths(self, manifest: Manifest) -> Relocation:
        paths = [*manifest.outside_paths(), *(file.path for file in self._linked)]
        return Relocation.to_relative(self._config.output, paths)

    def _staged(self, name: str) -> str:
        return storage.join(self._request.work_folder.staged, "files", name)

    def _move(self, name: str, file: Written) -> FileEntry:
        """Has the commit move a file to its name in the dataset."""
        self._moves[name] = file.path
        return FileEntry(path=name, bytes=file.size, checksum=file.checksum)

    def _add_file(self, name: str, file: Written | bytes) -> None:
        staged = Written.write(self._staged(name), file) if isinstance(file, bytes) else file
        self._files.append(self._move(name, staged))

    def _newly_skipped(self) -> Iterator[SkippedEntry]:
        for entry in self._built.scanned.skipped:
            file = self._built.catalog.file_sets[entry.file_set].files[0]
            yield SkippedEntry(str(file), entry.sample, entry.reason, entry.count)

    def _merged_ledger(self) -> Ledger:
        dealt, folded, prior = self._dealt, self._dealt.folded, self._prior.ledger
        used = without_skipped(self._request.file_sets, self._skipped)
        return Ledger(
            splits=entered(prior.splits, dealt.division, dealt.assignment),
            folds=entered(prior.folds, folded.division, folded.assignment)
            if folded
            else prior.folds,
            labels=labels_digest(self._config, used),
            met=prior.met.union(dealt.assignment.rule.keys.met),
        )

    def _manifest(self) -> Manifest:
        config, built, assignment = self._config, self._built, self._dealt.assignment
        written = sum(shard.samples for task in built.outputs for shard in task.shards.values())
        if written != assignment.kept:
            raise ArrayfeedError(
                f"{written:,} samples were written where {assignment.kept:,} were planned, so "
                "nothing is committed. This is a defect of arrayfeed; please report it."
            )
        table, raw = assignment.table, assignment.table.raw
        stretches = built.plan.stretcher.layout if isinstance(built.plan, StretchPlan) else None
        places = {
            name: View().shape_of_any(store.place_shapes)
            for column, store in table.columns_of(table.excerpts)
            for name in column.views
        }
        return Manifest(
            arrayfeed_version=__version__,
            features=dict(built.plan.types),
            encodings=dict(built.plan.encodings),
            raw=raw,
            transformed=built.fit.types,
            store="recordings" if stretches else "raw" if config.stores_raw else "transformed",
            stretches=stretches,
            places=places,
            has_graph=bool(built.graph.files),
            splits={name: self._split(name) for name in assignment.names},
            split_method=method_in_words(self._ledger.splits, config.split),
            chosen_groups=self._ledger.splits.choice.get("group_by"),
            gaps=self._prior.gaps + built.catalog.gaps,
            left_over=self._prior.left_over + built.catalog.left_over(),
            fit=self._prior.fit_entry,
            meanings=built.catalog.meanings(),
            sample=self._request.options.sample,
            skipped_files=sum(entry.place is None for entry in self._skipped),
            skipped_samples=sum(entry.count for entry in self._skipped if entry.place is not None),
            config=config.settled(raw).resolved(),
            fingerprint=self._request.fingerprint,
        )

    def _split(self, name: str) -> SplitEntry:
        """The prior's shards move too if their numbers need more digits."""
        output, shards = self._config.output, list[Shard]()
        staged = [
            StagedShard(shard.count, _in_place(shard, output), _in_place(shard.index, output))
            for shard in self._prior.shards.get(name, ())
        ]
        staged += self._built.shards(name)
        for number, shard in enumerate(staged):
            records = self._move(shard_path(name, number, len(staged)), shard.records)
            index = self._move(index_path(name, number, len(staged)), shard.index)
            shards.append(Shard(**dict(records), count=shard.count, index=index))
        reach = self._ledger.splits.reaches.get(name)
        count = self._prior.counts.get(name, 0) + sum(shard.samples for shard in staged)
        if self._config.stores_stretches:
            path = names.window_counts_path(name)
            parts = [shard.windows.path for shard in staged if shard.windows]
            added = storage.each(storage.read_bytes, parts, self._request.work_folder.staged)
            self._add_file(path, b"".join([self._prior.about_samples(path), *added]))
        return SplitEntry(count=count, shards=tuple(shards), covers=str(reach) if reach else None)

    def _with_folds(self, manifest: Manifest) -> Manifest:
        if not (folded := self._dealt.folded):
            return manifest
        parts = [shard.folds for shard in self._built.shards(TRAIN) if shard.folds]
        path, before = self._staged(names.FOLD_TAGS), self._prior.about_samples(names.FOLD_TAGS)
        tags, sizes = write_tags(parts, path, before, self._dealt.fold_count)
        self._add_file(names.FOLD_TAGS, tags)
        described = describe_folds(folded, self._ledger.folds, sizes, manifest.counts[TRAIN])
        return manifest.model_copy(update=described)

    def _with_warnings(
        self, manifest: Manifest, statistics: Statistics, training: Statistics | None
    ) -> Manifest:
        of_input = (*self._prior.input_warnings, *self._input_warnings(manifest))
        of_dataset = (
            *find_warnings(statistics, manifest, training),
            *self._config_warnings(manifest),
        )
        return manifest.model_copy(
            update={
                "input_warnings": tuple(dict.fromkeys(of_input)),
                "warnings": tuple(dict.fromkeys(of_input + of_dataset)),
            }
        )

    def _input_warnings(self, manifest: Manifest) -> Iterator[str]:
        """What only the run that reads a file can find out."""
        dealt = self._dealt
        yield from self._built.scanned.warnings
        yield from describe_aliases(self._built.catalog.file_sets)
        yield from split_warnings(dealt.division, dealt.assignment, manifest.counts)
        if dealt.folded:
            yield from split_warnings(dealt.folded.division, dealt.folded.assignment, {})

    def _config_warnings(self, manifest: Manifest) -> Iterator[str]:
        config = self._config
        if manifest.gaps and config.split.until and not config.split.until_dates:
            yield (
                "`until` counts places from the start of every recording, and so again after each "
                "gap in time. For one border in the whole series, give dates."
            )
        yield from Selector.of(config).unmet(self._ledger.met)
        yield from self._built.fit.warnings
        if self._prior.reused:
            yield from unapplied_conditions(self._prior.reused, config)

    def _lists(self, relative: Relocation) -> dict[str, bytes]:
        sources = source_entries(self._built.catalog, self._prior.next_index)
        lists = {
            names.SOURCES: to_lines([*self._prior.sources, *sources], relative),
            names.LINKED: to_lines(self._linked, relative),
            names.SKIPPED: to_lines(self._skipped, relative),
        }
        return {name: lines for name, lines in lists.items() if lines}


def _in_place(entry: FileEntry, output: str) -> Written:
    return Written(storage.join(output, entry.path), entry.bytes, entry.checksum)
