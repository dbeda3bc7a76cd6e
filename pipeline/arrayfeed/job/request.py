"""What a run is asked to build: the config and the options, and the inputs that they mean now."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

from arrayfeed import storage
from arrayfeed.config.model import Config
from arrayfeed.dataset.read.contents import Contents
from arrayfeed.dataset.read.folder import Folder
from arrayfeed.errors import UsageError
from arrayfeed.inputs.file_sets import FileSet, list_file_sets
from arrayfeed.inputs.files import InputFile
from arrayfeed.job.adoption import adopt
from arrayfeed.job.fingerprint import take_fingerprint
from arrayfeed.job.prior import Prior, fit_digest
from arrayfeed.runners import Runner
from arrayfeed.sources import memory
from arrayfeed.stages.work_folder import WorkFolder
from arrayfeed_transforms import UserFunction


@dataclass(frozen=True)
class RunOptions:
    runner: Runner
    _: KW_ONLY
    arrays: Mapping[str, Any] | None = None
    sample: float | None = None
    overwrite: bool = False
    debug: bool = False
    append: bool = False
    isolated: bool = True
    """Build in a process of its own."""


@dataclass(frozen=True, kw_only=True)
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
    prior: Prior

    @property
    def unread(self) -> Sequence[FileSet]:
        return [file_set for file_set in self.file_sets if file_set not in self.prior.file_sets]

    @property
    def has_function(self) -> bool:
        return bool(self.function) or self.prior.has_function

    @property
    def tensorflow(self) -> str:
        """The module that a graph needs: TensorFlow, or tf.Transform too if it is to be fitted."""
        return "tensorflow" if self.prior.dataset else "arrayfeed_transforms.fit.analyze"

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
        prior = Prior()
        if config.reuse_fit:
            reused = Contents.of(Folder(config.reuse_fit))
            _check_apart(config.output, reused.folder.path)
            config, prior = adopt(reused, config, function), Prior.with_fit_of(reused)
        unlisted = cls(
            config=config,
            options=options,
            work_folder=work_folder,
            function=function,
            reader=reader,
            stash=stash,
            file_sets=(),
            fingerprint={},
            prior=prior,
        )
        return unlisted.listed_now()

    def listed_now(self) -> Self:
        file_sets, reused = list_file_sets(self.config, self.stash), self.prior.reused
        fingerprint = take_fingerprint(
            self.config,
            file_sets,
            function=self.function,
            reader=self.reader,
            sample=self.options.sample,
            reused=fit_digest(reused, with_graph=self.has_graph) if reused else None,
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
        source = storage.read_bytes(path).decode("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise UsageError(f"Cannot read the {key}'s file {path}: {cause}.") from error
    function = UserFunction(source, path, name, key, folder=posixpath.dirname(path))
    function.check()
    return function
