"""What a run is asked to build: the config and the options, and the inputs that they mean now."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from arrayfeed import storage
from arrayfeed.config.model import Config
from arrayfeed.errors import UsageError
from arrayfeed.inputs.file_sets import FileSet, list_file_sets
from arrayfeed.inputs.files import InputFile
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

    @classmethod
    def of(cls, config: Config, options: RunOptions, work_folder: WorkFolder) -> Self:
        arrays, stash = options.arrays, None
        if options.sample is not None and not 0 < options.sample <= 1:
            raise UsageError(f"--sample is a share above 0 and up to 1, not {options.sample}.")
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
        function = _read_function("preprocessing_fn", config.preprocessing_fn)
        reader = _read_function("reader", config.reader)
        return cls(config, options, work_folder, function, reader, stash, (), {}).listed_now()

    def listed_now(self) -> Self:
        file_sets = list_file_sets(self.config, self.stash)
        fingerprint = take_fingerprint(
            self.config, file_sets, self.function, self.reader, self.options.sample
        )
        return replace(self, file_sets=file_sets, fingerprint=fingerprint)


def _read_function(key: str, location: str | UserFunction | None) -> UserFunction | None:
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
