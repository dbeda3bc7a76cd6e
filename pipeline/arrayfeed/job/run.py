"""One run, as its caller sees it: decide whether there is work, have it built, and commit it."""

from collections.abc import Sequence
from dataclasses import dataclass

from arrayfeed.config.model import Config
from arrayfeed.dataset.format.manifest import LINKED, SKIPPED, SOURCES, Manifest
from arrayfeed.dataset.format.sources import SkippedEntry, SourceEntry, SourceFile
from arrayfeed.errors import ArrayfeedError, UsageError, as_expected
from arrayfeed.inputs.file_sets import distinct_inputs
from arrayfeed.job import fingerprint, launch
from arrayfeed.job.output import Moves, OutputFolder, Unfinished
from arrayfeed.job.request import Request, RunOptions
from arrayfeed.progress import Emit, Note
from arrayfeed.sources import memory


def run_job(config: Config, options: RunOptions, emit: Emit) -> Manifest:
    """Bring the output folder up to date, and give its manifest."""
    output = OutputFolder(config.output)
    inputs = [pattern for patterns in distinct_inputs(config) for pattern in patterns]
    work = config.work_dir or config.output
    try:
        options.runner.activate()
        options.runner.check(inputs, config.output, work, config.has_graph)
        output.check_places(inputs, config.work_dir)
        request = Request.of(config, options, output.work_folder(config.work_dir))
        return _Run(request, options, output, emit).complete()
    except OSError as error:
        raise as_expected(error) from error


@dataclass(frozen=True)
class _Run:
    request: Request
    options: RunOptions
    output: OutputFolder
    emit: Emit

    def complete(self) -> Manifest:
        output = self.output
        if output.is_settled():  # Decide without writing, as the folder may be read-only.
            old = output.manifest()
            if old and self._stands(old):
                return old
            output.check_only_own_files(old)
        with output.held():
            recovered = output.finish_commit()
            old = output.manifest()
            if old and recovered and old.fingerprint == self.request.fingerprint:
                self.emit(Note("Finished the commit of an interrupted run."))
                return old
            if old and self._stands(old):
                return old
            output.check_only_own_files(old)
            self._begin()
            moves = self._build()
            output.check_only_own_files(old)
            output.commit(moves, old)
        manifest = output.manifest()
        assert manifest
        return manifest

    def _stands(self, old: Manifest) -> bool:
        """Whether `old` is the dataset asked for. Without --overwrite, any other is an error."""
        request, output = self.request, self.output
        if self.options.overwrite:
            return False
        if damaged := output.damaged_files(old):
            reasons = [f"{damaged[0]} is missing or damaged"]
        elif old.fingerprint != request.fingerprint:
            before = [file for entry in output.listed(SOURCES, SourceEntry) for file in entry.files]
            files = before, fingerprint.source_files(*request.file_sets)
            configs = old.config, request.config.resolved()
            reasons = fingerprint.changes(old.fingerprint, request.fingerprint, configs, files)
        else:
            reasons = fingerprint.changed_links(output.listed(LINKED, SourceFile))
            reasons += fingerprint.no_longer_forbidden(output.listed(SKIPPED, SkippedEntry))
        if reasons:
            raise _needs_overwrite(f"{output.path} already holds a dataset", reasons)
        self.emit(Note("Nothing changed: the dataset is up to date."))
        if output.unfinished():
            advice = "repeat its command to finish it, or delete that folder"
            self.emit(Note(f"{output.state} holds an unfinished --overwrite: {advice}."))
        return True

    def _begin(self) -> None:
        """Each stage finds out for itself whether an earlier run's work still applies."""
        request, earlier = self.request, self.output.unfinished()
        if earlier and not (earlier.refused or self.options.overwrite):
            configs = earlier.config, request.config.resolved()
            reasons = fingerprint.changes(earlier.fingerprint, request.fingerprint, configs, None)
            reasons += fingerprint.changed_links(earlier.work_folder.linked())
            if reasons and earlier.work_folder.finished_tasks():
                raise _needs_overwrite(f"{self.output.path} holds an unfinished run", reasons)
        if not earlier or earlier.work_folder != request.work_folder:
            self.output.discard_work()
        self._record(refused=False)
        request.work_folder.set_linked([])

    def _record(self, *, refused: bool) -> None:
        config, folder = self.request.config.resolved(), self.request.work_folder
        run = Unfinished(self.request.fingerprint, config, folder.work, folder.staged, refused)
        self.output.begin(run)

    def _build(self) -> Moves:
        request, folder = self.request, self.request.work_folder
        resumed = folder.finished_tasks() > 0
        try:
            if request.stash and self.options.arrays:
                memory.stash(self.options.arrays, request.stash.path, request.config.windowed_paths)
            build = launch.build_apart if self.options.isolated else launch.build_here
            moves = build(request, self.emit)
        except BaseException as error:
            if isinstance(error, ArrayfeedError):  # A changed input would explain any failure.
                self._check_unchanged()
            # After a fault in the config or input, a little work is not worth leaving behind. An
            # earlier run's work always stays, since the fault may be a mere slip in the command.
            refused = isinstance(error, UsageError)
            decoded = folder.finished_tasks("read") + folder.finished_tasks("scan")
            keep = decoded > 1 if refused else folder.finished_tasks()
            if not (resumed or keep):
                self.output.discard_work()
            elif refused:
                self._record(refused=True)
                self.emit(Note(f"The finished work stays in {folder.work} for the next run."))
            raise
        self._check_unchanged()
        return moves

    def _check_unchanged(self) -> None:
        try:
            now = self.request.listed_now()
        except UsageError as error:  # A disk may no longer be mounted, so the work stays.
            raise ArrayfeedError(f"The input cannot be reached any more. {error}") from error
        reasons = fingerprint.changed_links(now.work_folder.linked())
        if now.fingerprint != self.request.fingerprint:
            files = (fingerprint.source_files(*one.file_sets) for one in (self.request, now))
            reasons += fingerprint.changed_files(*files) or ["a table"]
        if reasons:
            self.output.discard_work()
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
