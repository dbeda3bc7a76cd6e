"""One run, as its caller sees it: decide whether there is work, have it built, and commit it."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from arrayfeed.config.model import Config
from arrayfeed.dataset.format.manifest import SKIPPED, Manifest
from arrayfeed.dataset.format.sources import SkippedEntry
from arrayfeed.dataset.read.contents import Contents
from arrayfeed.dataset.read.folder import Folder
from arrayfeed.errors import ArrayfeedError, UsageError, as_expected
from arrayfeed.inputs.catalog import NothingLeftError
from arrayfeed.inputs.file_sets import distinct_inputs
from arrayfeed.job import fingerprint, launch
from arrayfeed.job.append import CannotAppendError, appending
from arrayfeed.job.as_built import as_built, fingerprint_of
from arrayfeed.job.moved_inputs import (
    found_again,
    has_same_inputs,
    linked_now,
    looks_copied,
    sources_now,
)
from arrayfeed.job.output import Delegate, Moves, OutputFolder, Unfinished
from arrayfeed.job.private import check_work_dir, make_private
from arrayfeed.job.request import Request, RunOptions
from arrayfeed.job.reuse import check_table_rows
from arrayfeed.progress import Emit, Event, Note, Progress, disclosing, display
from arrayfeed.sources import memory
from arrayfeed.stages.errands import Errand

_OVERWRITE = "Pass --overwrite (overwrite=True in Python) to replace it, or choose another output."


def run_and_report(config: Config, options: RunOptions, quiet: bool) -> None:
    """`run_job`, with its progress and warnings on stderr."""
    with display(quiet) as emit:
        for warning in run_job(config, options, emit).warnings:
            emit(Note(f"Warning: {warning}"))


def run_job(config: Config, options: RunOptions, emit: Emit) -> Manifest:
    """Bring the output folder up to date, and give its manifest."""
    output = OutputFolder(config.output)
    inputs = [pattern for patterns in distinct_inputs(config) for pattern in patterns]
    work = config.work_dir or config.output
    options = replace(options, runner=replace(options.runner, output_tag=output.tag))
    with disclosing(emit) as emit:
        try:
            options.runner.activate()
            options.runner.check(inputs, config.output, work)
            output.check_places(inputs, config.work_dir)
            if config.work_dir and "work_dir" not in config.accept:
                check_work_dir(config.work_dir)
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
            old = self._dataset()
            if old and self._with_defaults_of(old)._is_up_to_date(old):
                return old.manifest
            output.check_only_own_files(old.manifest if old else None)
        with output.held(private=self._is_private):
            self.options.runner.wait_for_earlier_jobs(self.emit)
            recovered = output.finish_commit(self._delegate)
            old = self._dataset()
            comparable = self._with_defaults_of(old) if old else self
            if old and recovered and self._fingerprint(old) == comparable.request.fingerprint:
                self.emit(Note("Finished the commit of an interrupted run."))
                return old.manifest
            if old and comparable._is_up_to_date(old):
                return old.manifest
            replaced = old.manifest if old else None
            output.check_only_own_files(replaced)
            run = comparable._appending(old) if old and self.options.append else self
            run._begin()
            moves = run._build()
            output.check_only_own_files(replaced)
            output.commit(moves, replaced, self._delegate)
        manifest = output.manifest()
        assert manifest
        return manifest

    @property
    def _is_private(self) -> bool:
        return "work_dir" not in self.request.config.accept

    @property
    def _delegate(self) -> Delegate | None:
        return self._commit_on_cluster if self.options.runner.is_cluster else None

    def _commit_on_cluster(self, errands: list[Errand]) -> None:
        self.output.hold.check(ask=True)
        launch.commit_on_cluster(self.request, errands, self._emit_and_check)
        self.output.hold.check()
        self.request.work_folder.discard("commit")

    def _emit_and_check(self, event: Event) -> None:
        """A run that has lost its hold stops its child at the next sign of life."""
        self.emit(event)
        if self.options.isolated and isinstance(event, Progress):
            self.output.hold.check()

    def _dataset(self) -> Contents | None:
        """The one that the output holds now."""
        if not (manifest := self.output.manifest()):
            return None
        return found_again(Contents(Folder(self.output.path), manifest), self.request)

    def _with_defaults_of(self, old: Contents) -> "_Run":
        """What the config leaves open is taken from `old`, so that the two can be compared."""
        return replace(self, request=as_built(self.request, old))

    def _fingerprint(self, old: Contents) -> dict[str, str]:
        digests = fingerprint_of(old)
        if has_same_inputs(old, self.request):
            digests["inputs"] = self.request.fingerprint["inputs"]
        return digests

    def _is_up_to_date(self, old: Contents) -> bool:
        """Whether `old` is the dataset asked for. Without --overwrite, any other is an error."""
        request, output = self.request, self.output
        if self.options.overwrite:
            return False
        situation = f"{output.path} already holds a dataset"
        if damaged := output.damaged_files(old.manifest):
            raise _needs_overwrite(situation, [f"{damaged[0]} is missing or damaged"], _OVERWRITE)
        advice, digests = _OVERWRITE, self._fingerprint(old)
        mended = fingerprint.no_longer_forbidden(old.listed(SKIPPED, SkippedEntry))
        configs = old.manifest.config, request.config.resolved()
        if digests == request.fingerprint and not (mended and self.options.append):
            reasons = fingerprint.changed_links(linked_now(old, request)) + mended
        elif self.options.append:
            if self._appending(old).request.unread:
                return False
            reasons = fingerprint.changed_descriptions(configs)
        else:
            advice = self._advice(old)
            before = [file for entry in sources_now(old, request) for file in entry.files]
            files = before, fingerprint.source_files(*request.file_sets)
            reasons = fingerprint.changes(digests, request.fingerprint, configs, files)
            reasons += looks_copied(*files)
        if reasons:
            raise _needs_overwrite(situation, reasons, advice)
        self.emit(Note("Nothing changed: the dataset is up to date."))
        if output.unfinished():
            advice = "repeat its command to finish it, or delete that folder"
            self.emit(
                Note(f"{output.state} holds an unfinished --overwrite or --append: {advice}.")
            )
        return True

    def _appending(self, old: Contents) -> "_Run":
        try:
            return replace(self, request=appending(self.request, old))
        except CannotAppendError as error:
            raise UsageError(
                f"Cannot append to {self.output.path}:\n{_bulleted(error.reasons)}"
                f"--overwrite builds it again and splits anew.\n{self._to_apply()}".rstrip()
            ) from None

    def _advice(self, old: Contents) -> str:
        """What to do about a dataset that was made from something else."""
        anew = "--overwrite (overwrite=True) splits anew, so old samples may change their split."
        try:
            if appending(self.request, old).unread:
                return (
                    "Pass --append (append=True in Python) to add the new files: old samples keep "
                    f"their split, and the steps their fit.\n{anew}\n{self._to_apply()}"
                ).rstrip()
        except CannotAppendError as error:
            if error.only_added:
                cause = error.reasons[0]
                return f"--append cannot add them: {cause}.\n{anew}\n{self._to_apply()}".rstrip()
        except UsageError:  # A label table has lost an old file's row.
            pass
        if has_same_inputs(old, self.request):
            return _OVERWRITE
        return f"{_OVERWRITE}\n{self._to_apply()}".rstrip()

    def _to_apply(self) -> str:
        return apply_advice(self.output.path) if self.request.config.fits else ""

    def _begin(self) -> None:
        """Each stage finds out for itself whether an earlier run's work still applies."""
        request, begun = self.request, self.output.unfinished()
        if begun and not (begun.refused or self.options.overwrite or request.prior.has_samples):
            configs = begun.config, request.config.resolved()
            reasons = fingerprint.changes(begun.fingerprint, request.fingerprint, configs, None)
            reasons += fingerprint.changed_links(begun.work_folder.linked())
            if reasons and begun.work_folder.finished_tasks():
                raise _needs_overwrite(
                    f"{self.output.path} holds an unfinished run", reasons, _OVERWRITE
                )
        if not begun or begun.work_folder != request.work_folder:
            self.output.discard_work()
        if self._is_private:
            make_private(request.work_folder.work)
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
            if reused := request.prior.reused:
                check_table_rows(reused, request.config, request.unread)
            moves = launch.build(request, self._emit_and_check)
        except BaseException as error:
            if isinstance(error, ArrayfeedError):  # A changed input would explain any failure.
                self._check_unchanged()
            # After a fault in the config or input, a little work is not worth leaving behind. An
            # earlier run's work always stays, since the fault may be a mere slip in the command.
            refused = isinstance(error, UsageError)
            decoded = folder.finished_tasks("read") + folder.finished_tasks("scan")
            keep = (
                max(decoded, folder.finished_tasks("write")) > 1
                if refused
                else folder.finished_tasks()
            )
            job_may_live = self.options.runner.is_cluster and not isinstance(error, Exception)
            if not (resumed or keep or job_may_live):
                self.output.discard_work()
            elif refused:
                self._record(refused=True)
                self.emit(Note(f"The finished work stays in {folder.work} for the next run."))
            if request.prior.has_samples and isinstance(error, NothingLeftError):
                raise UsageError(
                    f"Nothing was appended, since the new files give no sample. {error}"
                ) from error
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


def apply_advice(dataset: str) -> str:
    return (
        "To convert held-out files with its fit, use: "
        f"arrayfeed apply {shlex.quote(dataset)} FILES --output DIR"
    )


def _needs_overwrite(situation: str, reasons: Sequence[str], advice: str) -> UsageError:
    return UsageError(f"{situation}, and since then:\n{_bulleted(reasons)}{advice}")


def _bulleted(reasons: Sequence[str]) -> str:
    return "".join(f"  - {reason}\n" for reason in reasons)
