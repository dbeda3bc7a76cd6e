"""What a run is asked to build: the config and the options, and the inputs that they mean now."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from arrayfeed import storage
from arrayfeed.config.model import Config
from arrayfeed.errors import UsageError
from arrayfeed.inputs.file_sets import FileSet, list_file_sets
from arrayfeed.inputs.files import InputFile
from arrayfeed.job.append import Extension
from arrayfeed.job.basis import Basis
from arrayfeed.job.fingerprint import take_fingerprint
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
    append: bool = False
    isolated: bool = True
    """Build in a process of its own."""


@dataclass(frozen=True)
class Request:
    config: Config
    options: RunOptions
    work_folder: WorkFolder
    function: UserFunction | None
    reader: UserFunction | None
    stash: InputFile | None
    """What stands for the arrays in memory."""
    file_sets: Sequence[FileSet]
    fingerprint: dict[str, str]
    reused: Basis | None = None
    """What `reuse_fit` names."""
    extension: Extension | None = None
    """Set for an append."""

    @property
    def basis(self) -> Basis | None:
        """The dataset whose graph is used, if the run fits none."""
        return Basis(self.extension.contents) if self.extension else self.reused

    @property
    def unread(self) -> Sequence[FileSet]:
        """The file sets that this run has to read."""
        return self.extension.file_sets if self.extension else self.file_sets

    @property
    def has_function(self) -> bool:
        return bool(self.basis.contents.manifest.has_function if self.basis else self.function)

    @property
    def has_graph(self) -> bool:
        return self.has_function or self.config.has_graph

    @classmethod
    def of(cls, config: Config, options: RunOptions, work_folder: WorkFolder) -> Self:
        arrays, stash = options.arrays, None
        if options.sample is not None and not 0 < options.sample <= 1:
            raise UsageError(f"--sample is a share above 0 and up to 1, not {options.sample}.")
        if options.append and (options.overwrite or options.sample is not None):
            raise UsageError(
                "--append adds to a dataset, so it goes with no --overwrite or --sample."
            )
        if arrays is not None:
            if not (
                isinstance(arrays, Mapping) and arrays and all(isinstance(k, str) for k in arrays)
            ):
                raise UsageError('`arrays` is a dict of arrays by name, such as {"images": x}.')
            digest = memory.digest(arrays, config.windowed_paths)
            stash = InputFile(work_folder.path("arrays"), "", 0, digest, "")
        options = replace(
            options, arrays=None, sample=None if options.sample == 1 else options.sample
        )
        function = read_function("preprocessing_fn", config.preprocessing_fn)
        reader = read_function("reader", config.reader)
        if reused := Basis.at(config.reuse_fit) if config.reuse_fit else None:
            _check_apart(config.output, reused.contents.folder.path)
            config = reused.adopt(config, function)
        request = cls(config, options, work_folder, function, reader, stash, (), {}, reused)
        return request.listed_now()

    def listed_now(self) -> Self:
        file_sets = list_file_sets(self.config, self.stash)
        fingerprint = take_fingerprint(
            self.config,
            file_sets,
            self.function,
            self.reader,
            self.options.sample,
            self.reused.digest(with_graph=self.has_graph) if self.reused else None,
        )
        return replace(self, file_sets=file_sets, fingerprint=fingerprint)


def _check_apart(output: str, reused: str) -> None:
    if f"{storage.real(output)}/".startswith(f"{storage.real(reused)}/"):
        raise UsageError(
            f"The output {output} would replace or be within {reused}, whose fit it uses. Name "
            "another folder or, to add files to that dataset, run its config with --append."
        )


def read_function(key: str, location: str | UserFunction | None) -> UserFunction | None:
    if not isinstance(location, str):
        return location
    path, _, name = location.rpartition(":")
    try:
        function = UserFunction(storage.read_bytes(path).decode("utf-8-sig"), path, name, key)
    except (OSError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise UsageError(f"Cannot read the {key}'s file {path}: {cause}.") from error
    function.check()
    return function
