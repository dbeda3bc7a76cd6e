"""Scan: decode, once, the arrays that cannot be read in place."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from arrayfeed.beam_internals import beam
from arrayfeed.inputs.catalog import Catalog
from arrayfeed.samples.assemble import Assembled, assemble_table
from arrayfeed.samples.copier import Decoded
from arrayfeed.samples.decode import decode_task, tally_decoding
from arrayfeed.samples.spans import Span, share_out
from arrayfeed.stages.executor import Executor
from arrayfeed.stages.tasks import Handle, Plan, Stage, TaskNumbers, count
from arrayfeed.stages.work_folder import Checkpoint, Receipt, Written, attempt_name
from arrayfeed.storage import FileInfo


@dataclass(frozen=True)
class ScanPlan(Plan):
    stage, title, result_type = "scan", "Decoding", list[Decoded]

    catalog: Catalog
    spans: Sequence[list[Span]]
    """By task."""

    @property
    def tasks(self) -> int:
        return len(self.spans)

    @property
    def samples(self) -> int:
        return sum(span.count for task in self.spans for span in task)

    def run(self, task: int, checkpoint: Checkpoint) -> Receipt[list[Decoded]]:
        linked = set[FileInfo]()
        following = self.spans[task + 1][0] if task + 1 < self.tasks else None
        folder = checkpoint.path("spool", attempt_name(task))
        watch = partial(checkpoint.advancing, task)
        decoded, spools = decode_task(
            self.catalog, self.spans[task], following, folder, linked, watch
        )
        files = tuple(Written(spool.path, spool.bytes, spool.checksum) for spool in spools)
        count(**tally_decoding(self.spans[task], decoded, spools))
        return Receipt(decoded, files, tuple(linked))


class ReadArrays(beam.DoFn):
    """Reads MATLAB cell references, .npz entries, HDF5 chunks and every other format in `sources`.

    An element is a task's number. The arrays go to spool files, and where they lie is emitted.
    """

    def __init__(self, handle: Handle[ScanPlan]) -> None:
        self._handle = handle

    def process(self, task: int) -> Iterator[list[Decoded]]:
        yield from self._handle.run_task(task, ScanPlan.run)


class Scan(Stage[ScanPlan]):
    """Decodes the sources that cannot be read at random, once, into the work folder."""

    def expand(self, begin: Any) -> Any:
        read = beam.ParDo(ReadArrays(self.handle)).with_output_types(list[Decoded])
        return begin | TaskNumbers(self.handle.tasks) | read


def run_scan(
    executor: Executor, catalog: Catalog, spans: list[Span], features: Iterable[str]
) -> Assembled:
    tasks = share_out(catalog, [span for span in spans if catalog.needs_scan(span.file_set)])
    plan = ScanPlan(catalog.without_from_columns(), tasks)
    receipts = list(executor.results(Scan, plan))
    linked = catalog.linked.union(*(receipt.linked for receipt in receipts))
    executor.work_folder.set_linked(linked)
    decoded = (one for receipt in receipts for one in receipt.result)
    return assemble_table(catalog, spans, decoded, features, linked)
