"""Read: call the config's `reader` on each input file, and keep its recordings for the survey."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from arrayfeed import storage
from arrayfeed.beam_internals import beam
from arrayfeed.config.model import Config
from arrayfeed.inputs.file_sets import FileSet
from arrayfeed.samples.reader import WantedFile, read_files, wanted_files, with_readings
from arrayfeed.sources.readings import Reading
from arrayfeed.stages.executor import Executor
from arrayfeed.stages.tasks import Handle, Plan, Stage, TaskNumbers, count
from arrayfeed.stages.work_folder import Checkpoint, Receipt, Written, attempt_name
from arrayfeed.storage import FileInfo
from arrayfeed_transforms import UserFunction
from arrayfeed_transforms.pickling import users_modules

_TASK_BYTES = 32 * 2**20
_FEWEST_TASKS, _MOST_TASKS = 64, 50_000
"""A reader's cost is unknown, so even a small input is shared among many workers."""
_FILE_COST = 2**17


@dataclass(frozen=True)
class ReadPlan(Plan):
    stage, title, result_type, counting = "read", "Reading", list[Reading], "files"

    reader: UserFunction
    files: Sequence[list[WantedFile]]
    """By task."""
    lenient: bool

    @property
    def tasks(self) -> int:
        return len(self.files)

    @property
    def samples(self) -> int:
        return sum(map(len, self.files))

    def run(self, task: int, checkpoint: Checkpoint) -> Receipt[list[Reading]]:
        folder = checkpoint.path("spool", attempt_name(task))
        readings, spool = read_files(self.reader, self.files[task], folder, lenient=self.lenient)
        written = Written(spool.path, spool.bytes, spool.checksum)
        failed = sum(bool(reading.failure) for reading in readings)
        count(files=len(readings) - failed, bytes=spool.bytes, skipped_inputs=failed)
        return Receipt(readings, (written,), tuple(imported_neighbours(self.reader)))


def imported_neighbours(function: UserFunction | None) -> set[FileInfo]:
    """The modules that a function has imported from its folder, so that a rerun sees a change."""
    if function is None or not function.folder:
        return set()
    folder = function.folder + os.sep
    paths = {str(module.__file__) for module in users_modules()} - {function.filename}
    return {info for path in paths if path.startswith(folder) and (info := storage.stat(path))}


class CallReader(beam.DoFn):
    """Calls the reader on each file of a task, and emits where their recordings now lie."""

    def __init__(self, handle: Handle[ReadPlan]) -> None:
        self._handle = handle

    def process(self, task: int) -> Iterator[list[Reading]]:
        yield from self._handle.run_task(task, ReadPlan.run)


class Read(Stage[ReadPlan]):
    """Calls the config's `reader` once on each input file."""

    def expand(self, begin: Any) -> Any:
        return begin | TaskNumbers(self.handle.tasks) | beam.ParDo(CallReader(self.handle))


def run_read(
    executor: Executor, reader: UserFunction, config: Config, file_sets: Sequence[FileSet]
) -> tuple[list[FileSet], set[FileInfo]]:
    """The file sets with their readings, and the other files that those depend on."""
    plan = ReadPlan(reader, _share_out(wanted_files(config, file_sets)), config.on_error == "skip")
    readings, linked = dict[str, Reading](), set[FileInfo]()
    for files, receipt in zip(plan.files, executor.results(Read, plan), strict=True):
        readings.update(zip((file.path for file, _ in files), receipt.result, strict=True))
        linked.update(receipt.linked)
    return with_readings(file_sets, readings), linked


def _share_out(files: list[WantedFile]) -> list[list[WantedFile]]:
    total = sum(file.size + _FILE_COST for file, _ in files)
    budget = max(min(_TASK_BYTES, total // _FEWEST_TASKS), total // _MOST_TASKS)
    tasks: list[list[WantedFile]] = []
    filled = budget
    for wanted in files:
        if filled >= budget:
            tasks.append([])
            filled = 0
        tasks[-1].append(wanted)
        filled += wanted[0].size + _FILE_COST
    return tasks
