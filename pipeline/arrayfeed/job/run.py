"""One run, as its caller sees it: decide whether there is work, have it built, and commit it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from arrayfeed import storage
from arrayfeed.config.model import Config
from arrayfeed.dataset.format.manifest import Manifest
from arrayfeed.errors import ArrayfeedError, UsageError
from arrayfeed.inputs.file_sets import Unit, distinct_inputs, list_units
from arrayfeed.inputs.files import ARRAYS, InputFile
from arrayfeed.job import child, launch
from arrayfeed.job.events import Emit, Note
from arrayfeed.job.fingerprint import (
    changed_files,
    changed_links,
    changes,
    digest,
    files_of,
    linked_files,
    take_fingerprint,
)
from arrayfeed.job.output import OutputFolder, Unfinished, check_can_be_folder
from arrayfeed.job.request import Moves, Request
from arrayfeed.runners import Runner
from arrayfeed.sources import memory
from arrayfeed.version import code_digest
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
        raise child.as_expected(error) from error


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
        self._stash = _stash_entry(config, options.arrays)
        self._units = list_units(config, self._stash)
        self._fingerprint = self._take_fingerprint(self._units)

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

    def _take_fingerprint(self, units: Sequence[Unit]) -> dict[str, str]:
        return take_fingerprint(self._config, units, self._function, self._sample)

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
        """Whether the dataset is the one asked for. Past another, only --overwrite goes on."""
        if self._options.overwrite:
            return False
        output = self._output
        if damaged := output.damaged_files(old):
            reasons = [f"{damaged[0]} is missing or damaged"]
        elif old.fingerprint != self._fingerprint:
            files = files_of(output.sources()), files_of(self._units)
            configs = old.config, self._config.resolved()
            reasons = changes(old.fingerprint, self._fingerprint, configs, files)
        elif not (reasons := changed_links(output.linked())):
            self._emit(Note("Nothing changed: the dataset is up to date."))
            if output.unfinished():
                advice = "repeat its command to finish it, or delete that folder"
                self._emit(Note(f"{output.state} holds an unfinished --overwrite: {advice}."))
            return True
        raise _needs_overwrite(f"{output.path} already holds a dataset", reasons)

    def _begin(self) -> Request:
        config, output, options = self._config, self._output, self._options
        # What a preprocessing_fn imports or reads is not compared, so adding --overwrite refits.
        afresh = bool(self._function and options.overwrite)
        key = digest([self._fingerprint, code_digest(), config.output, config.work_dir, afresh])
        workspace = output.workspace(config.work_dir, key[:12])
        earlier = output.unfinished()
        relinked = changed_links(linked_files(workspace))
        if not earlier or earlier.workspace != workspace or relinked:
            if earlier and earlier.workspace.has_finished_work():
                self._abandon(earlier, relinked)
            output.discard_work()
            output.begin(
                Unfinished(self._fingerprint, config.resolved(), workspace.work, workspace.staged)
            )
        return Request(
            config=config,
            units=self._units,
            function=self._function,
            sample=self._sample,
            fingerprint=self._fingerprint,
            runner=options.runner,
            workspace=workspace,
            overlap_import=self._has_graph and options.isolated and options.runner.is_local,
        )

    def _abandon(self, earlier: Unfinished, relinked: list[str]) -> None:
        configs = earlier.config, self._config.resolved()
        reasons = changes(earlier.fingerprint, self._fingerprint, configs, None) + relinked
        if reasons and not self._options.overwrite:
            raise _needs_overwrite(f"{self._output.path} holds an unfinished run", reasons)
        cause = "; ".join(reasons) or "arrayfeed, `work_dir` or --overwrite changed"
        self._emit(Note(f"Discarded the work of an unfinished run: {cause}."))

    def _build(self, request: Request) -> Moves:
        """Work is kept for a rerun, unless the input or config must change before one can work."""
        resumed = request.workspace.has_finished_work()  # Then a wrong flag may be all it is.
        try:
            moves = self._launch(self._with_stash(request))
        except BaseException as error:
            if isinstance(error, ArrayfeedError):  # A changed input would explain any failure.
                self._check_unchanged(request)
            hopeless = isinstance(error, UsageError) and not resumed
            if hopeless or not request.workspace.has_finished_work():
                self._output.discard_work()
            raise
        self._check_unchanged(request)
        return moves

    def _with_stash(self, request: Request) -> Request:
        if not (self._stash and self._options.arrays):
            return request
        stash = replace(self._stash, path=request.workspace.path("arrays"))
        memory.stash(self._options.arrays, stash.path)
        units = [
            replace(unit, files=tuple(stash if f == self._stash else f for f in unit.files))
            for unit in request.units
        ]
        return replace(request, units=units)

    def _launch(self, request: Request) -> Moves:
        if self._options.isolated:
            return launch.build_apart(request, self._emit, debug=self._options.debug)
        return launch.build_here(request, self._emit)

    def _check_unchanged(self, request: Request) -> None:
        reasons = changed_links(linked_files(request.workspace))
        try:
            units = list_units(self._config, self._stash)
            if self._take_fingerprint(units) != self._fingerprint:
                reasons += changed_files(files_of(self._units), files_of(units)) or ["a table"]
        except UsageError as error:
            if isinstance(error.__cause__, OSError):  # A passing fault must not cost the work.
                raise error.__cause__ from None
            reasons.append(str(error).rstrip("."))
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


def _stash_entry(config: Config, arrays: Mapping[str, Any] | None) -> InputFile | None:
    if arrays is None:
        return None
    if not (isinstance(arrays, Mapping) and arrays and all(isinstance(k, str) for k in arrays)):
        raise UsageError('`arrays` is a dict of arrays by name, such as {"images": x}.')
    return InputFile(ARRAYS, "", 0, memory.digest(arrays), "")
