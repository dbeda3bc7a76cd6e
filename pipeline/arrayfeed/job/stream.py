"""`read`: new files as batches, through the same survey and decoding as a run's, without Beam."""

import tempfile
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from arrayfeed.config.model import Config
from arrayfeed.dataset.format.example import INDEX
from arrayfeed.dataset.read.contents import Contents
from arrayfeed.errors import UsageError
from arrayfeed.inputs.catalog import Catalog, NothingLeftError, Skipped
from arrayfeed.inputs.file_sets import FileSet, list_file_sets
from arrayfeed.inputs.survey import survey
from arrayfeed.job import space
from arrayfeed.job.request import read_function
from arrayfeed.job.reuse import check_table_rows, unapplied_conditions
from arrayfeed.job.step_checks import to_check_for_rounding
from arrayfeed.samples.assemble import assemble_table
from arrayfeed.samples.decode import decode_task
from arrayfeed.samples.partition import Partition
from arrayfeed.samples.reader import read_files, wanted_files, with_readings
from arrayfeed.samples.spans import Span, choose_spans, share_out
from arrayfeed.samples.store import take_batch
from arrayfeed.samples.table import BATCH_BYTES, Table
from arrayfeed.schema import Batch, Samples
from arrayfeed.splits.selector import Selector
from arrayfeed.stages.graph import swelling
from arrayfeed.text import printable
from arrayfeed_transforms.apply.rounding import check_rounding


def stream(
    contents: Contents, config: Config, batch_size: int, *, raw: bool, with_index: bool
) -> Iterator[Batch]:
    """What can be checked without opening a file is checked at once."""
    outputs = None if raw else contents.graph.results_of(config.features)
    reading = _Stream(contents, config, outputs, with_index)
    file_sets = list_file_sets(config)
    check_table_rows(contents, config, file_sets)
    for warning in unapplied_conditions(contents, config):
        reading.warn(warning)
    return _rebatched(reading.batches(file_sets), batch_size)


@dataclass
class _Stream:
    """The dataset fixes every type, so each part of the input can be surveyed and read alone."""

    contents: Contents
    config: Config
    outputs: Sequence[str] | None
    """None for the raw samples."""
    with_index: bool
    _first_index: int = field(default=0, init=False)
    _nothing: UsageError | None = field(default=None, init=False)
    """Why the latest part that had no sample had none."""

    def batches(self, file_sets: Sequence[FileSet]) -> Iterator[Batch]:
        is_empty = True
        for table in self._tables(file_sets):
            for batch in self._batches_of(table):
                is_empty = False
                yield batch
        if is_empty:
            raise self._nothing or UsageError("The dataset's `where` keeps none of the samples.")

    def warn(self, text: str) -> None:
        warnings.warn(printable(text), stacklevel=4)

    def _tables(self, file_sets: Sequence[FileSet]) -> Iterator[Table]:
        config, reader = self.config, read_function("reader", self.config.reader)
        manifest = self.contents.manifest
        meanings = manifest.meanings
        for some in ([own] for own in file_sets) if reader else [file_sets]:
            with tempfile.TemporaryDirectory(prefix="arrayfeed-") as folder:
                if reader:
                    files, lenient = wanted_files(config, some), config.on_error == "skip"
                    readings = read_files(reader, files, folder, lenient=lenient)[0]
                    paths = (file.path for file, _ in files)
                    some = with_readings(some, dict(zip(paths, readings, strict=True)))
                try:
                    catalog = survey(config, some, expected=manifest.raw, meanings=meanings)
                except NothingLeftError as error:
                    self._note(error.skipped, error)
                    continue
                self._note(catalog.skipped)
                meanings = catalog.meanings()
                catalog = replace(catalog, skipped=())
                for spans in share_out(catalog, choose_spans(catalog, None, 0)):
                    yield from self._decoded(catalog, spans)
                self._first_index += int(catalog.first_indexes[-1])

    def _decoded(self, catalog: Catalog, spans: list[Span]) -> Iterator[Table]:
        with tempfile.TemporaryDirectory(prefix="arrayfeed-") as folder:
            decoded = decode_task(catalog, spans, None, folder, set())[0]
            try:
                table, skipped, remarks = assemble_table(
                    catalog, spans, decoded, self.config.features
                )
            except NothingLeftError as error:
                self._note(error.skipped, error)
                return
            self._note(skipped)
            for remark in remarks:
                self.warn(remark)
            yield replace(table, earlier=self._first_index)

    def _note(self, skipped: Sequence[Skipped], nothing: UsageError | None = None) -> None:
        self._nothing = nothing or self._nothing
        for entry in skipped:
            self.warn(f"Skipped: {entry.reason}")

    def _batches_of(self, table: Table) -> Iterator[Batch]:
        types, selector = self.contents.manifest.transformed, Selector.of(self.config)
        recipe = self.contents.recipe
        sample_bytes = space.working_bytes(table, {n: types[n] for n in self.outputs or ()}, recipe)
        batch_bytes = BATCH_BYTES / swelling(recipe, table, table.raw)
        partition = Partition.of(table, sample_bytes, batch_bytes)
        rounded = to_check_for_rounding(self.config, recipe)
        for positions in filter(len, map(partition.positions, range(partition.tasks))):
            if not len(positions := positions[selector.keeps(table, positions)]):
                continue
            batch = table.read(positions, table.raw)
            if self.outputs:
                with table.naming_samples(positions):
                    raw, batch = batch, self.contents.graph.apply(batch, self.outputs)
                    self.contents.graph.check_finite(raw, batch)
                for name, linear in rounded.items():
                    check_rounding(name, raw[name], *linear)
            yield batch | ({INDEX: table.stored_indexes(positions)} if self.with_index else {})


def _rebatched(batches: Iterable[Batch], size: int) -> Iterator[Batch]:
    """Each batch has arrays of its own, which can be written to."""
    parts: list[Batch] = []
    held = 0
    for batch in batches:
        start, count = 0, len(next(iter(batch.values())))
        while start < count:
            rows = np.arange(start, min(count, start + size - held))
            parts.append(take_batch(batch, rows))
            start, held = start + len(rows), held + len(rows)
            if held == size:
                yield _joined(parts)
                parts, held = [], 0
    if parts:
        yield _joined(parts)


def _joined(parts: list[Batch]) -> Batch:
    def join(pieces: list[Samples]) -> Samples:
        if isinstance(pieces[0], list):
            return [np.array(sample) for piece in pieces for sample in piece]
        return np.concatenate(pieces) if pieces[1:] else pieces[0]

    return {name: join([part[name] for part in parts]) for name in parts[0]}
