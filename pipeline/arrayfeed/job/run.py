"""One run, as its caller sees it: decide whether there is work, have it built, and commit it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from arrayfeed import storage
from arrayfeed.config.model import Config
from arrayfeed.dataset.format.manifest import Manifest
from arrayfeed.errors import ArrayfeedError, UsageError, as_expected
from arrayfeed.inputs.file_sets import FileSet, distinct_inputs, list_file_sets
from arrayfeed.inputs.files import ARRAYS, InputFile
from arrayfeed.job import launch
from arrayfeed.job.fingerprint import (
    changed_files,
    changed_links,
    changes,
    files_of,
    take_fingerprint,
)
from arrayfeed.job.output import OutputFolder, Unfinished, check_can_be_folder
from arrayfeed.job.request import Moves, Request
from arrayfeed.progress import Emit, Note
from arrayfeed.runners import Runner
from arrayfeed.sources import memory
from arrayfeed.stages.work_folder import WorkFolder
from arrayfeed_transforms import UserFunction


@dataclass(frozen=True)
class RunOptions:
    runner: Runner
    arrays: Mapping[str, Any] | None = None
    sample: float | None = None
    overwrite: bool = False
    debug: bool = False
    isolated: bool = True
    """Build in a process of its own."""


def run_job(config: Config, options: RunOptions, emit: Emit) -> Manifest:
    """Bring the output folder up to date, and give its manifest."""
    try:
        return _Run(config, options, emit).complete()
    except OSError as error:
        raise as_expected(error) from error


class _Run:
    def __init__(self, config: Config, options: RunOptions, emit: Emit) -> None:
        self._config, self._options, self._emit = config, options, emit
        self._output = OutputFolder(config.output)
        if options.sample is not None and not 0 < options.sample <= 1:
            raise UsageError(f"--sample is a share above 0 and up to 1, not {options.sample}.")
        self._sample = None if options.sample == 1 else options.sample
        self._function = _read_function(config.preprocessing_fn)
        self._has_graph = bool(self._function) or any(f.steps for f in config.features.values())
        self._check_places()
        self._windowed = {feature.path for feature in config.features.values() if config.window}
        self._stash = _stash_entry(options.arrays, self._windowed)
        self._file_sets = list_file_sets(config, self._stash)
        self._fingerprint = self._take_fingerprint(self._file_sets)

    def _check_places(self) -> None:
        config, runner = self._config, self._options.runner
        inputs = [pattern for patterns in distinct_inputs(config) for pattern in patterns]
        runner.activate()
        runner.check(inputs, config.output, config.work_dir or config.output, self._has_graph)
        check_can_be_folder(config.output, "output")
        check_can_be_folder(config.work_dir or config.output, "`work_dir`")
        self._output.check_apart_from(inputs)
        if config.work_dir and self._output.holds(config.work_dir):
            raise UsageError(
                f"`work_dir` is within the output {config.output}. Leave it out, since the work "
                "goes there by default, or name a folder elsewhere."
            )

    def _take_fingerprint(self, file_sets: Sequence[FileSet]) -> dict[str, str]:
        return take_fingerprint(self._config, file_sets, self._function, self._sample)

    def complete(self) -> Manifest:
        output = self._output
        if output.is_settled():  # Decide without writing, as the folder may be read-only.
            old = output.manifest()
            if old and self._stands(old):
                return old
            output.check_only_own_files(old)
        with output.held():
            recovered = output.finish_commit()
            old = output.manifest()
            if old and recovered and old.fingerprint == self._fingerprint:
                self._emit(Note("Finished the commit of an interrupted run."))
                return old
            if old and self._stands(old):
                return old
            output.check_only_own_files(old)
            moves = self._build(self._begin())
            output.check_only_own_files(old)
            output.commit(moves, old)
        manifest = output.manifest()
        assert manifest
        return manifest

    def _stands(self, old: Manifest) -> bool:
        """Whether `old` is the dataset asked for. Without --overwrite, any other is an error."""
        if self._options.overwrite:
            return False
        output = self._output
        if damaged := output.damaged_files(old):
            reasons = [f"{damaged[0]} is missing or damaged"]
        elif old.fingerprint != self._fingerprint:
            files = files_of(output.sources()), files_of(self._file_sets)
            configs = old.config, self._config.resolved()
            reasons = changes(old.fingerprint, self._fingerprint, configs, files)
        elif not (reasons := changed_links(output.linked()) + output.no_longer_forbidden()):
            self._emit(Note("Nothing changed: the dataset is up to date."))
            if output.unfinished():
                advice = "repeat its command to finish it, or delete that folder"
                self._emit(Note(f"{output.state} holds an unfinished --overwrite: {advice}."))
            return True
        raise _needs_overwrite(f"{output.path} already holds a dataset", reasons)

    def _begin(self) -> Request:
        """Each stage finds out for itself whether an earlier run's work still applies."""
        config, output, options = self._config, self._output, self._options
        work_folder, earlier = output.work_folder(config.work_dir), output.unfinished()
        if earlier and not (earlier.refused or options.overwrite):
            configs = earlier.config, config.resolved()
            reasons = changes(earlier.fingerprint, self._fingerprint, configs, None)
            reasons += changed_links(earlier.work_folder.linked())
            if reasons and earlier.work_folder.finished_tasks():
                raise _needs_overwrite(f"{output.path} holds an unfinished run", reasons)
        if not earlier or earlier.work_folder != work_folder:
            output.discard_work()
        self._record(work_folder)
        work_folder.set_linked([])
        return Request(
            config=config,
            file_sets=self._file_sets,
            function=self._function,
            sample=self._sample,
            fingerprint=self._fingerprint,
            runner=options.runner,
            work_folder=work_folder,
            overwrite=options.overwrite,
        )

    def _record(self, folder: WorkFolder, *, refused: bool = False) -> None:
        config = self._config.resolved()
        self._output.begin(
            Unfinished(self._fingerprint, config, folder.work, folder.staged, refused)
        )

    def _build(self, request: Request) -> Moves:
        folder = request.work_folder
        resumed = folder.finished_tasks() > 0
        try:
            moves = self._launch(self._with_stash(request))
        except BaseException as error:
            if isinstance(error, ArrayfeedError):  # A changed input would explain any failure.
                self._check_unchanged(request)
            # After a fault in the config or input, a little work is not worth leaving behind. An
            # earlier run's work always stays, since the fault may be a mere slip in the command.
            refused = isinstance(error, UsageError)
            worth_keeping = (
                folder.finished_tasks("scan") > 1 if refused else folder.finished_tasks()
            )
            if not (resumed or worth_keeping):
                self._output.discard_work()
            elif refused:
                self._record(folder, refused=True)
                self._emit(Note(f"The finished work stays in {folder.work} for the next run."))
            raise
        self._check_unchanged(request)
        return moves

    def _with_stash(self, request: Request) -> Request:
        if not (self._stash and self._options.arrays):
            return request
        stash = replace(self._stash, path=request.work_folder.path("arrays"))
        memory.stash(self._options.arrays, stash.path, self._windowed)
        file_sets = [
            replace(file_set, files=tuple(stash if f == self._stash else f for f in file_set.files))
            for file_set in request.file_sets
        ]
        return replace(request, file_sets=file_sets)

    def _launch(self, request: Request) -> Moves:
        if self._options.isolated:
            return launch.build_apart(request, self._emit, debug=self._options.debug)
        return launch.build_here(request, self._emit)

    def _check_unchanged(self, request: Request) -> None:
        try:
            file_sets = list_file_sets(self._config, self._stash)
            fingerprint = self._take_fingerprint(file_sets)
        except UsageError as error:  # As when a disk is no longer mounted. The work stays.
            raise ArrayfeedError(f"The input cannot be reached any more. {error}") from error
        reasons = changed_links(request.work_folder.linked())
        if fingerprint != self._fingerprint:
            reasons += changed_files(files_of(self._file_sets), files_of(file_sets)) or ["a table"]
        if reasons:
            self._output.discard_work()
            raise UsageError(
                f"The input changed during the run ({'; '.join(reasons)}). "
                "Run again when it is at rest."
            )


def _needs_overwrite(situation: str, reasons: Sequence[str]) -> UsageError:
    return UsageError(
        f"{situation}, and since then:\n"
        + "".join(f"  - {reason}\n" for reason in reasons)
        + "Pass --overwrite (overwrite=True in Python) to replace it, or choose another output."
    )


def _read_function(location: str | None) -> UserFunction | None:
    if location is None:
        return None
    path, _, name = location.rpartition(":")
    try:
        function = UserFunction(storage.read_bytes(path).decode("utf-8-sig"), path, name)
    except (OSError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise UsageError(f"Cannot read the preprocessing_fn's file {path}: {cause}.") from error
    function.check()
    return function


def _stash_entry(arrays: Mapping[str, Any] | None, windowed: set[str | None]) -> InputFile | None:
    if arrays is None:
        return None
    if not (isinstance(arrays, Mapping) and arrays and all(isinstance(k, str) for k in arrays)):
        raise UsageError('`arrays` is a dict of arrays by name, such as {"images": x}.')
    return InputFile(ARRAYS, "", 0, memory.digest(arrays, windowed), "")
