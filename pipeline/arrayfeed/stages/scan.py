"""Scan: decode, once, the arrays that cannot be read in place. `ReadSamples` reads the same way."""

import logging
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from arrayfeed.beam_internals import beam
from arrayfeed.config.load import load_config
from arrayfeed.errors import UsageError
from arrayfeed.inputs.catalog import Catalog
from arrayfeed.inputs.file_sets import list_file_sets
from arrayfeed.inputs.survey import survey
from arrayfeed.samples.assemble import Assembled, assemble_table
from arrayfeed.samples.copier import Decoded
from arrayfeed.samples.decode import decode_task
from arrayfeed.samples.partition import Partition
from arrayfeed.samples.spans import Span, by_file_set, choose_spans, share_out
from arrayfeed.samples.table import BATCH_BYTES
from arrayfeed.stages import forks
from arrayfeed.stages.executor import Executor
from arrayfeed.stages.tasks import Handle, Plan, Stage, TaskNumbers, count
from arrayfeed.stages.work_folder import Checkpoint, Receipt, Written, attempt_name
from arrayfeed.storage import FileInfo

_READ_SAMPLES_KEYS = (
    "input",
    "features",
    "sample_axis",
    "decode",
    "window",
    "time",
    "recordings",
    "same",
    "accept",
    "allow_pickle",
)


@dataclass(frozen=True)
class ScanPlan(Plan):
    stage, title, result_type = "scan", "Decoding", list[Decoded]

    catalog: Catalog
    spans: Sequence[list[Span]]
    """By task."""
    self_contained: bool = False
    """Each task decodes all that its samples need, also the places that the next one needs too."""

    @property
    def tasks(self) -> int:
        return len(self.spans)

    @property
    def samples(self) -> int:
        return sum(span.count for task in self.spans for span in task)

    def run(self, task: int, checkpoint: Checkpoint) -> Receipt[list[Decoded]]:
        is_last, linked = self.self_contained or task + 1 == self.tasks, set[FileInfo]()
        following = None if is_last else self.spans[task + 1][0]
        folder = checkpoint.path("spool", attempt_name(task))
        watch = partial(checkpoint.advancing, task)
        decoded, spools = decode_task(
            self.catalog, self.spans[task], following, folder, linked, watch
        )
        files = tuple(Written(spool.path, spool.bytes, spool.checksum) for spool in spools)
        return Receipt(decoded, files, tuple(linked))


class ReadArrays(beam.DoFn):
    """Reads MATLAB cell references, .npz entries, HDF5 chunks and every other format in `sources`.

    An element is a task's number. The arrays go to spool files, and `destination` decides what is
    emitted: for `Scan`, where they now lie, and for `ReadSamples`, the samples themselves.
    """

    def __init__(self, destination: "Handle[ScanPlan] | _AsBatches") -> None:
        self._destination = destination

    def process(self, task: int) -> Iterator[list[Decoded] | dict[str, Any]]:
        yield from self._destination.run_task(task, self._read)

    def _read(self, plan: ScanPlan, task: int, checkpoint: Checkpoint) -> Receipt[list[Decoded]]:
        receipt = forks.call(plan.run, task, checkpoint)
        skipped = [entry for decoded in receipt.result for entry in decoded.skipped]
        left_out = {entry.file_set for entry in skipped if entry.place is None}
        planned = sum(span.count for span in plan.spans[task] if span.file_set not in left_out)
        count(
            samples=planned - sum(span.count for one in receipt.result for span in one.lost),
            bytes=sum(file.size for file in receipt.files),
            skipped_inputs=sum(entry.count for entry in skipped),
        )
        return receipt


class Scan(Stage[ScanPlan]):
    """Decodes the sources that cannot be read at random, once, into the work folder."""

    def expand(self, begin: Any) -> Any:
        read = beam.ParDo(ReadArrays(self.handle)).with_output_types(list[Decoded])
        return begin | TaskNumbers(self.handle.tasks) | read


class ReadSamples(beam.PTransform):
    """Reads raw samples in batches: dicts of NumPy arrays by feature, with `_index` beside them.

    `config` has a config's `input` and `features`, and may have `sample_axis`, `decode`,
    `window`, `time`, `recordings`, `same`, `accept` and `allow_pickle`. The files' metadata is
    read at once, so that mistakes show before the job runs. A feature is a list of arrays in the
    batches where its samples differ in shape.
    """

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        if unknown := [key for key in config if key not in _READ_SAMPLES_KEYS]:
            known = ", ".join(_READ_SAMPLES_KEYS)
            raise UsageError(f"ReadSamples takes {known}; it does not take {unknown[0]}.")
        loaded = load_config({**config, "output": "/dev/null"})
        if any(feature.steps or feature.dtype for feature in loaded.features.values()):
            raise UsageError(
                "ReadSamples gives raw samples, so its features take no steps or dtype."
            )
        catalog = survey(loaded, list_file_sets(loaded))
        plan = ScanPlan(
            catalog, share_out(catalog, choose_spans(catalog, None, 0)), self_contained=True
        )
        self._batches = _AsBatches(plan, tuple(loaded.features))

    def expand(self, begin: Any) -> Any:
        read = beam.ParDo(ReadArrays(self._batches)).with_output_types(dict[str, Any])
        return begin | TaskNumbers(self._batches.plan.tasks) | read


@dataclass(frozen=True)
class _AsBatches:
    """Without a work folder, the job carries the plan, and each task reads its own spools back."""

    plan: ScanPlan
    features: tuple[str, ...]

    def run_task(
        self, task: int, work: Callable[[ScanPlan, int, Checkpoint], Receipt[list[Decoded]]]
    ) -> Iterator[dict[str, Any]]:
        with tempfile.TemporaryDirectory(prefix="arrayfeed-") as folder:
            found = {
                one.file_set: [one] for one in work(self.plan, task, Checkpoint(folder, "")).result
            }
            for n, spans in by_file_set(self.plan.spans[task]):
                table, _, warnings = assemble_table(
                    self.plan.catalog, spans, found.get(n, []), self.features
                )
                for warning in warnings:
                    logging.warning(warning)
                batches = Partition.of(table, table.sample_bytes(self.features), BATCH_BYTES)
                for positions in filter(len, map(batches.positions, range(batches.tasks))):
                    yield {
                        **table.read(positions, self.features),
                        "_index": table.indexes(positions),
                    }


def run_scan(
    executor: Executor, catalog: Catalog, spans: list[Span], features: Iterable[str]
) -> Assembled:
    tasks = share_out(catalog, [span for span in spans if catalog.needs_scan(span.file_set)])
    plan = ScanPlan(catalog.without_from_columns(), tasks)
    receipts = list(executor.results(Scan, plan, in_forks=plan.run))
    linked = catalog.linked.union(*(receipt.linked for receipt in receipts))
    executor.work_folder.set_linked(linked)
    decoded = (one for receipt in receipts for one in receipt.result)
    return assemble_table(catalog, spans, decoded, features, linked)
