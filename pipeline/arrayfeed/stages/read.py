"""Read: call the config's `reader` on each input file, and keep its recordings for the survey."""

import errno
import os
import posixpath
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from arrayfeed import storage
from arrayfeed.beam_internals import beam
from arrayfeed.config.base import listed
from arrayfeed.config.model import Config
from arrayfeed.errors import ArrayfeedError, InputError
from arrayfeed.inputs.columns import columns_of
from arrayfeed.inputs.file_sets import FileSet
from arrayfeed.inputs.files import InputFile
from arrayfeed.samples.spool import Spool, spooling
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.readings import Reading, encode_recordings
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
_MACHINE_FAULTS = (
    *(errno.EIO, errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.ENOMEM),
    *(errno.ESTALE, errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH),
)

_Wanted = tuple[InputFile, tuple[str, ...]]
"""A file, and the paths that features take from its recordings."""


@dataclass(frozen=True)
class ReadPlan(Plan):
    stage, title, result_type, counting = "read", "Reading", list[Reading], "files"

    reader: UserFunction
    files: Sequence[list[_Wanted]]
    """By task."""
    lenient: bool

    @property
    def tasks(self) -> int:
        return len(self.files)

    @property
    def samples(self) -> int:
        return sum(map(len, self.files))

    def run(self, task: int, checkpoint: Checkpoint) -> Receipt[list[Reading]]:
        with spooling(checkpoint.path("spool", attempt_name(task)), {0: "uint8"}) as spools:
            spool = spools[0]
            readings = [self._read(*wanted, spool) for wanted in self.files[task]]
        written = Written(spool.path, spool.bytes, spool.checksum)
        failed = sum(bool(reading.failure) for reading in readings)
        count(files=len(readings) - failed, bytes=spool.bytes, skipped_inputs=failed)
        return Receipt(readings, (written,), tuple(_neighbours(self.reader)))

    def _read(self, file: InputFile, paths: tuple[str, ...], spool: Spool) -> Reading:
        try:
            with _on_disk(file.path) as local:
                recordings = self._recordings(file.path, local)
                for piece in encode_recordings(
                    recordings, paths, ArrayOrigin(file.path), spool.bytes
                ):
                    spool.write(piece)
        except InputError as error:
            if not self.lenient:
                raise
            return Reading(failure=str(error))
        return Reading(spool.path, spool.bytes - len(piece), len(piece) // 8 // len(paths), paths)

    def _recordings(self, path: str, local: str) -> Iterator[object]:
        read = self.reader.load()
        try:
            found = read(local)
            yield from found if isinstance(found, Iterator | list | tuple) else [found]
        except (Exception, SystemExit) as error:
            message = f"{path}: the {self.reader.failure(error)}"
            raise (ArrayfeedError if _is_not_the_files_fault(error) else InputError)(
                message
            ) from error


def _is_not_the_files_fault(error: BaseException) -> bool:
    of_machine = isinstance(error, OSError) and error.errno in _MACHINE_FAULTS
    return of_machine or isinstance(
        error, MemoryError | ImportError | ConnectionError | TimeoutError
    )


@contextmanager
def _on_disk(path: str) -> Iterator[str]:
    """A bucket's file is fetched under its own name and folder's, which a reader may parse."""
    if not storage.is_remote(path):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="arrayfeed-") as folder:
        local = storage.join(folder, *[part for part in path.split("/") if part != ".."][2:])
        if storage.stat(path):
            with storage.create(local) as file:
                file.writelines(storage.chunks(path))
        else:
            storage.copy_tree(path, local)
        yield local


def _neighbours(reader: UserFunction) -> Iterator[FileInfo]:
    """The modules that a reader imports from its own folder, so that a rerun sees a change."""
    folder = posixpath.dirname(reader.filename) + os.sep
    for module in () if reader.pickled else users_modules():
        if str(module.__file__).startswith(folder) and (info := storage.stat(str(module.__file__))):
            yield info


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
    plan = ReadPlan(reader, _share_out(_wanted(config, file_sets)), config.on_error == "skip")
    readings, linked = dict[str, Reading](), set[FileInfo]()
    for files, receipt in zip(plan.files, executor.results(Read, plan), strict=True):
        readings.update(zip((file.path for file, _ in files), receipt.result, strict=True))
        linked.update(receipt.linked)
    return [
        replace(own, files=tuple(replace(f, reading=readings.get(f.path)) for f in own.files))
        for own in file_sets
    ], linked


def _wanted(config: Config, file_sets: Sequence[FileSet]) -> list[_Wanted]:
    columns = [column for column in columns_of(config) if column.opens_file]
    files: dict[str, InputFile] = {}
    paths: Mapping[str, set[str]] = defaultdict(set)
    for file_set in file_sets:
        for column in columns:
            file = files.setdefault((own := file_set.files[column.input]).path, own)
            paths[file.path].update(filter(None, map(file_set.fill, listed(column.path))))
    return [(file, tuple(sorted(paths[path]))) for path, file in files.items()]


def _share_out(files: list[_Wanted]) -> list[list[_Wanted]]:
    total = sum(file.size + _FILE_COST for file, _ in files)
    budget = max(min(_TASK_BYTES, total // _FEWEST_TASKS), total // _MOST_TASKS)
    tasks: list[list[_Wanted]] = []
    filled = budget
    for wanted in files:
        if filled >= budget:
            tasks.append([])
            filled = 0
        tasks[-1].append(wanted)
        filled += wanted[0].size + _FILE_COST
    return tasks
