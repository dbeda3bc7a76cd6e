"""One run, as its caller sees it: decide whether there is work, have it built, and commit it."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from arrayfeed import storage
from arrayfeed.config.model import Config
from arrayfeed.errors import ArrayfeedError, UsageError
from arrayfeed.format.manifest import SOURCES, Manifest
from arrayfeed.format.sources import SourceIndex
from arrayfeed.job import child
from arrayfeed.job.events import Emit, Note
from arrayfeed.job.fingerprint import changed_files, changes, digest, files_of, take_fingerprint
from arrayfeed.job.output import OutputFolder, Unfinished
from arrayfeed.job.request import Moves, Request
from arrayfeed.plan.files import ARRAYS, InputFile
from arrayfeed.plan.units import Unit, distinct_inputs, list_units
from arrayfeed.runners import Runner
from arrayfeed.sources import memory
from arrayfeed.transforms import UserFunction
from arrayfeed.version import code_digest

_CANCEL_SECONDS = 4
_CHILD_ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "-1",  # The graph is arithmetic on streams; a GPU is for training.
    "TF_CPP_MIN_LOG_LEVEL": "2",
    # tf.Transform needs Keras 2. Unless told so first, TensorFlow imports Keras 3 as well.
    "TF_USE_LEGACY_KERAS": "1",
    # Beam's threads fill the cores, so each runs its own operations, on data in its own cache.
    "TF_NUM_INTEROP_THREADS": "-1",
    "TF_NUM_INTRAOP_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # glibc would return each batch's buffers to the system, and fault them in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**27),
}


@dataclass(frozen=True)
class Options:
    runner: Runner
    arrays: Mapping[str, Any] | None = None
    sample: float | None = None
    overwrite: bool = False
    debug: bool = False
    isolated: bool = True
    """Build in a process of its own."""


def run_job(config: Config, options: Options, emit: Emit) -> Manifest:
    """Bring the output folder up to date, and give its manifest."""
    try:
        return _Run(config, options, emit).complete()
    except OSError as error:
        raise child.as_expected(error) from error


class _Run:
    def __init__(self, config: Config, options: Options, emit: Emit) -> None:
        self._config, self._options, self._emit = config, options, emit
        self._output = OutputFolder(config.output)
        if options.sample is not None and not 0 < options.sample <= 1:
            raise UsageError(f"--sample is a share above 0 and up to 1, not {options.sample}.")
        self._sample = None if options.sample == 1 else options.sample
        self._function = _read_function(config.preprocessing_fn)
        self._check_places()
        self._stash = _stash_entry(config, options.arrays)
        self._units = list_units(config, self._stash)
        self._fingerprint = self._take_fingerprint(self._units)

    def _check_places(self) -> None:
        config, runner = self._config, self._options.runner
        inputs = [pattern for patterns in distinct_inputs(config) for pattern in patterns]
        has_graph = self._function or any(feature.steps for feature in config.features.values())
        runner.activate()
        runner.check(inputs, config.output, config.work_dir or config.output, bool(has_graph))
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
        if damaged := self._output.damaged_files(old):
            reasons = [f"{damaged[0]} is missing or damaged"]
        elif old.fingerprint == self._fingerprint:
            self._emit(Note("Nothing changed: the dataset is up to date."))
            return True
        else:
            before = SourceIndex(storage.read_bytes(storage.join(self._output.path, SOURCES)))
            files = files_of(before.entries), files_of(self._units)
            configs = old.config, self._config.resolved()
            reasons = changes(old.fingerprint, self._fingerprint, configs, files)
        raise _needs_overwrite(f"{self._output.path} already holds a dataset", reasons)

    def _begin(self) -> Request:
        config, output = self._config, self._output
        key = digest([self._fingerprint, code_digest(), config.output, config.work_dir])[:12]
        workspace = output.workspace(config.work_dir, key)
        earlier = output.unfinished()
        if not earlier or earlier.workspace != workspace:
            if earlier and earlier.workspace.has_finished_work():
                self._abandon(earlier)
            output.discard_work()
            output.begin(
                Unfinished(self._fingerprint, config.resolved(), workspace.work, workspace.staged)
            )
        runner = self._options.runner
        overlap = self._options.isolated and runner.is_local
        return Request(
            config,
            self._units,
            self._function,
            self._sample,
            self._fingerprint,
            runner,
            workspace,
            overlap,
        )

    def _abandon(self, earlier: Unfinished) -> None:
        configs = earlier.config, self._config.resolved()
        reasons = changes(earlier.fingerprint, self._fingerprint, configs, None)
        if reasons and not self._options.overwrite:
            raise _needs_overwrite(f"{self._output.path} holds an unfinished run", reasons)
        cause = "; ".join(reasons) or "arrayfeed or the work folder changed"
        self._emit(Note(f"Discarded the work of an unfinished run: {cause}."))

    def _build(self, request: Request) -> Moves:
        """Work is kept for a rerun, unless the input or config must change before one can work."""
        try:
            with self._inputs_at_rest():
                return self._call(self._with_stash(request))
        except BaseException as error:
            if isinstance(error, UsageError) or not request.workspace.has_finished_work():
                self._output.discard_work()
            raise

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

    def _call(self, request: Request) -> Moves:
        if not self._options.isolated:
            return _build(request, self._emit)
        # Temporary files can be as large as an input, and /tmp is often held in memory.
        work = None if storage.is_remote(request.workspace.work) else request.workspace.work
        if work:
            storage.remove_tree(work := storage.join(work, "temp"))
            os.makedirs(work)
        with tempfile.TemporaryDirectory(dir=work, ignore_cleanup_errors=True) as temp:
            how = child.Isolation(
                {**_CHILD_ENVIRONMENT, "TMPDIR": temp},
                grace=0 if request.runner.is_local else _CANCEL_SECONDS,
                debug=self._options.debug,
            )
            return child.call(_build, request, self._emit, how)

    @contextmanager
    def _inputs_at_rest(self) -> Iterator[None]:
        """A change explains any failure, and spoils any success."""
        try:
            yield
        except ArrayfeedError:
            self._check_unchanged()
            raise
        self._check_unchanged()

    def _check_unchanged(self) -> None:
        try:
            units = list_units(self._config, self._stash)
        except UsageError as error:
            reasons = [str(error).rstrip(".")]
        else:
            if self._take_fingerprint(units) == self._fingerprint:
                return
            reasons = changed_files(files_of(self._units), files_of(units)) or ["a label table"]
        raise UsageError(
            f"The input changed during the run ({'; '.join(reasons)}). "
            "Run again when it is at rest."
        )


def _build(request: Request, emit: Emit) -> Moves:
    from arrayfeed.job.build import build  # Only the process that builds needs all that.

    return build(request, emit)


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
