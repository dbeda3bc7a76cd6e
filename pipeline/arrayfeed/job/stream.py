"""`read`: new files as batches, through the same survey and decoding as a run's, without Beam.

A child process reads the files, so that a crash cannot end the caller. The caller runs the steps.
"""

import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from arrayfeed import storage
from arrayfeed.config.model import Config
from arrayfeed.dataset.format.example import INDEX
from arrayfeed.dataset.format.manifest import Manifest
from arrayfeed.dataset.read.contents import Contents
from arrayfeed.dataset.read.elements import rebatched
from arrayfeed.dataset.read.provenance import origin_columns
from arrayfeed.errors import SampleError, UsageError
from arrayfeed.inputs.catalog import Catalog, NothingLeftError, Skipped
from arrayfeed.inputs.file_sets import FileSet, list_file_sets
from arrayfeed.inputs.recordings import Located
from arrayfeed.inputs.survey import survey
from arrayfeed.job import child
from arrayfeed.job.request import read_function
from arrayfeed.job.reuse import check_table_rows, unapplied_conditions
from arrayfeed.job.step_checks import to_check_for_rounding
from arrayfeed.job.supervisor import Setup
from arrayfeed.runners import choose_runner
from arrayfeed.runners.pool import Pool
from arrayfeed.samples.batches import decoded_table, in_batches
from arrayfeed.samples.reader import read_files, wanted_files, with_readings
from arrayfeed.samples.sizes import peak_growth, working_bytes
from arrayfeed.samples.spans import choose_spans, share_out
from arrayfeed.samples.table import SampleOrigins, Table
from arrayfeed.schema import Batch, Values
from arrayfeed.splits.selector import Selector
from arrayfeed.text import counted, warn
from arrayfeed_transforms import Recipe
from arrayfeed_transforms.apply.finite import check_finite
from arrayfeed_transforms.apply.rounding import check_rounding

_RECORDINGS_SHOWN = 5


def stream(
    contents: Contents, config: Config, batch_size: int, *, raw: bool, added: Collection[str]
) -> Iterator[Batch]:
    """`added` names `_index` and the origins' keys, as far as they are wanted."""
    outputs = [] if raw else contents.program.results_of(config.features)
    found = located_batches(contents, config, outputs)
    for warning in unapplied_conditions(contents, config):
        warn(warning)

    def with_added(batch: Batch, origins: SampleOrigins, located: Located) -> Batch:
        if INDEX in added:
            batch = batch | {INDEX: origins.indexes}
        if any(name != INDEX for name in added):
            batch = batch | origin_columns(origins.paths, located.recordings, located.starts)
        return batch

    batches = rebatched((with_added(*one) for one in found), batch_size)
    return (_copied(batch) for batch in batches)  # Closing it ends the child.


class LocatedBatch(NamedTuple):
    samples: Batch
    origins: SampleOrigins
    located: Located
    """Its recordings count from the first of each file."""


def located_batches(
    contents: Contents, config: Config, outputs: Sequence[str], *, by_recording: bool = False
) -> Iterator[LocatedBatch]:
    """These transformed features, or without any the raw ones.

    What can be checked without opening a file is checked at once. A caller that goes
    `by_recording` is warned of those that give no sample.
    """
    file_sets = list_file_sets(config)
    check_table_rows(contents, config, file_sets)
    source = _RawBatches(
        config, file_sets, contents.manifest, contents.recipe, outputs, by_recording
    )
    return _transformed(source, contents)


def _transformed(source: "_RawBatches", contents: Contents) -> Iterator[LocatedBatch]:
    rounded = to_check_for_rounding(source.config, source.recipe)
    runner = choose_runner(storage.as_arguments(storage.run_flags()))  # It holds the buckets' keys.
    with child.started(Setup(prepare=runner.activate)) as driver:
        for message in driver.messages(source.send):
            if isinstance(message, str):
                warn(message)
                continue
            batch = raw = message.samples
            if source.outputs:
                try:
                    batch = contents.program.apply(raw, source.outputs)
                    check_finite(contents.program, raw, batch)
                except SampleError as error:
                    raise message.origins.named(error) from None
                for name, linear in rounded.items():
                    check_rounding(name, raw[name], *linear)
            yield message._replace(samples=batch)


@dataclass
class _RawBatches:
    """The dataset fixes every type, so each part of the input can be surveyed and read alone."""

    config: Config
    file_sets: Sequence[FileSet]
    manifest: Manifest
    recipe: Recipe
    outputs: Sequence[str]
    """The features that the steps will compute. There are none if the raw samples are wanted."""
    by_recording: bool
    _why_empty: UsageError | None = None

    def send(self, *, emit: Callable[[LocatedBatch | str], None], pool: Pool) -> None:
        """Runs in the child, and emits batches and warnings."""
        types = {name: self.manifest.transformed[name] for name in self.outputs}
        selector, is_empty = Selector.of(self.config), True
        for table, has_sample in self._tables(emit):
            growth = peak_growth(self.recipe, table, table.raw)
            for positions in in_batches(table, growth * working_bytes(table, types, self.recipe)):
                if len(kept := positions[selector.keeps(table, positions)]):
                    origins, located = table.origins(kept), table.windows(kept)
                    has_sample[located.recordings] = True
                    in_file = located.recordings - table.first_recordings[origins.file_sets]
                    located = located._replace(recordings=in_file)
                    emit(LocatedBatch(table.read(kept, table.raw), origins, located))
                    is_empty = False
        if is_empty:
            raise self._why_empty or UsageError("The dataset's `where` keeps none of the samples.")

    def _tables(self, emit: Callable[[str], None]) -> Iterator[tuple[Table, Values]]:
        """Each comes with a flag for each recording, to set where that gives a sample."""
        config, meanings, offset = self.config, self.manifest.meanings, 0

        def note(skipped: Sequence[Skipped], why_empty: UsageError | None = None) -> None:
            self._why_empty = why_empty or self._why_empty
            for entry in skipped:
                emit(f"Skipped: {entry.reason}")

        for file_sets in self._parts():
            try:
                catalog = survey(config, file_sets, expected=self.manifest.raw, meanings=meanings)
            except NothingLeftError as error:
                note(error.skipped, error)
                continue
            note(catalog.skipped)
            if (left := catalog.left_over()).small_files:
                emit(left.about_small_files())
            meanings, catalog = catalog.meanings(), replace(catalog, skipped=())
            has_sample = np.zeros(catalog.recordings.firsts["recording"][-1], bool)
            for spans in share_out(catalog, choose_spans(catalog, None, 0)):
                try:
                    with decoded_table(catalog, spans, config.features) as decoded:
                        note(decoded.skipped)
                        for warning in decoded.warnings:
                            emit(warning)
                        yield replace(decoded.table, index_offset=offset), has_sample
                except NothingLeftError as error:
                    note(error.skipped, error)
            if self.by_recording and not has_sample.all():
                emit(_about_recordings(catalog, np.flatnonzero(~has_sample)))
            offset += int(catalog.first_indexes[-1])

    def _parts(self) -> Iterator[Sequence[FileSet]]:
        """All file sets at once or, since a reader's results take room, one at a time."""
        if not (reader := read_function("reader", self.config.reader)):
            yield self.file_sets
            return
        for file_set in self.file_sets:
            with tempfile.TemporaryDirectory(prefix="arrayfeed-") as folder:
                files, lenient = (
                    wanted_files(self.config, [file_set]),
                    self.config.on_error == "skip",
                )
                readings, _ = read_files(reader, files, folder, lenient=lenient)
                paths = (file.path for file, _ in files)
                yield with_readings([file_set], dict(zip(paths, readings, strict=True)))


def _about_recordings(catalog: Catalog, numbers: Values) -> str:
    firsts = catalog.recordings.firsts["recording"][catalog.first_rows]
    file_sets = np.searchsorted(firsts, shown := numbers[:_RECORDINGS_SHOWN], "right") - 1
    names = ", ".join(
        f"{catalog.file_sets[file_set].files[0].name} (recording {number - firsts[file_set]})"
        for file_set, number in zip(file_sets, shown, strict=True)
    )
    return (
        f"No result for {counted(len(numbers), 'recording')}, since each is shorter than a window "
        f"or `where` drops all its samples: {names}{' and more' * (len(numbers) > len(shown))}."
    )


def _copied(batch: Batch) -> Batch:
    """Each batch has arrays of its own, which can be written to."""
    return {
        name: list(map(np.array, samples)) if isinstance(samples, list) else np.array(samples)
        for name, samples in batch.items()
    }
