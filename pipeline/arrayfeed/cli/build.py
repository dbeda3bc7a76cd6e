"""What the commands that build a dataset print."""

import sys
from collections.abc import Sequence
from contextlib import suppress

from arrayfeed import storage
from arrayfeed.cli.summary import summarize, warnings_of
from arrayfeed.config.load import load_config
from arrayfeed.config.model import Config
from arrayfeed.dataset.format.sources import SourceEntry
from arrayfeed.dataset.read.contents import Contents
from arrayfeed.dataset.read.folder import Folder
from arrayfeed.errors import ArrayfeedError, UsageError, to_accept
from arrayfeed.inputs.file_sets import list_file_sets
from arrayfeed.job.fingerprint import source_files
from arrayfeed.job.output import OutputFolder
from arrayfeed.job.request import RunOptions
from arrayfeed.job.run import apply_advice, run_job
from arrayfeed.progress import display


def build(config: Config, options: RunOptions, quiet: bool) -> None:
    with display(quiet) as emit:
        manifest = run_job(config, options, emit)
    sys.stderr.write(warnings_of(manifest))
    if not quiet:
        print(summarize(Contents(Folder(config.output), manifest)))


def check_second_fit(path: str, config: Config, options: RunOptions) -> None:
    """--input and --output are also what people try for a held-out set, which they would spoil."""
    if "refit" in config.accept or not config.fits:
        return
    try:
        options.runner.activate()
        original = OutputFolder(load_config(path).output)
        manifest = original.manifest()
        if storage.real(original.path) == storage.real(config.output) or not manifest:
            return
        if OutputFolder(config.output).manifest() and not options.overwrite:
            return  # Nothing is fitted: that dataset stands, or grows by an append.
        entries: Sequence[SourceEntry] = ()
        with suppress(UsageError):  # A shared copy may not say what it was built from.
            entries = Contents(Folder(original.path), manifest).sources.entries
        built_from = {file.path for entry in entries for file in entry.files}
        if built_from == {file.path for file in source_files(*list_file_sets(config))}:
            return
    except (ArrayfeedError, OSError):  # The config has no output of its own, or it is out of reach.
        return
    raise UsageError(
        f"This run would fit the steps again on other files, so its values and ids would not match "
        f"those of {original.path}.\n{apply_advice(original.path)}\n{to_accept('refit')}"
    )
