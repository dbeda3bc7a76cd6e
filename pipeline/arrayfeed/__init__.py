"""Turn arrays too big for memory into shuffled, split TFRecords, and read them back.

Importing this package, and opening a dataset, loads neither Beam nor TensorFlow.
"""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from arrayfeed.errors import ArrayfeedError
from arrayfeed.installed import require
from arrayfeed.version import __version__

if TYPE_CHECKING:
    from arrayfeed.api.dataset import Dataset
    from arrayfeed.inspection.result import Inspection

__all__ = ["ArrayfeedError", "Dataset", "__version__", "inspect", "open", "run"]


def inspect(path: str | os.PathLike[str], *more: str | os.PathLike[str]) -> "Inspection":
    """Look at files, folders or globs, and guess a first config for them."""
    from arrayfeed.inspection.result import Inspection

    found = Inspection([os.fspath(one) for one in (path, *more)])
    found.tree  # noqa: B018 A wrong path should fail here.
    return found


def run(
    config: str | os.PathLike[str] | Mapping[str, Any],
    *,
    output: str | os.PathLike[str] | None = None,
    arrays: Mapping[str, Any] | None = None,
    sample: float | None = None,
    overwrite: bool = False,
    append: bool = False,
    quiet: bool = False,
    beam_args: Sequence[str] = (),
) -> "Dataset":
    """Build the dataset that a config describes, unless it is there already, and open it.

    Args:
        config: A YAML file, or a dict whose relative paths start at the current folder.
        output: The dataset's folder, in place of the config's.
        arrays: Arrays in memory, by the names that `path` uses. They stand in for `input`.
        sample: A share of the input, such as 0.01, for a quick trial.
        overwrite: Replace what the output folder holds, once the new dataset is complete.
        append: Add the files that the dataset lacks. Its samples keep their splits and values.
        quiet: Show no progress and no warnings on stderr.
        beam_args: Beam's options, such as `["--runner", "FlinkRunner", ...]`.
    """
    require("apache_beam", "`run`")
    from arrayfeed.api.dataset import open_built
    from arrayfeed.config.load import load_config
    from arrayfeed.job.request import RunOptions
    from arrayfeed.job.run import run_and_report
    from arrayfeed.runners import choose_runner

    loaded = load_config(
        config,
        output=output,
        arrays=arrays if isinstance(arrays, Mapping) else (),
    )
    options = RunOptions(
        choose_runner(beam_args), arrays=arrays, sample=sample, overwrite=overwrite, append=append
    )
    run_and_report(loaded, options, quiet)
    return open_built(loaded.output)


def open(path: str | os.PathLike[str]) -> "Dataset":
    """Open a dataset's folder, or one of its `folds/K`: local, gs:// or s3://."""
    from arrayfeed.api.dataset import open_dataset

    return open_dataset(path)


if not TYPE_CHECKING:  # A type checker would take any name for one of this module's.

    def __getattr__(name: str) -> object:
        """`Dataset` is imported at its first use, which keeps `arrayfeed --help` instant."""
        if name != "Dataset":
            raise AttributeError(f"module 'arrayfeed' has no attribute {name!r}")
        from arrayfeed.api.dataset import Dataset

        return Dataset

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
