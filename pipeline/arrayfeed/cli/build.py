"""What the commands that build a dataset print."""

import sys

from arrayfeed import storage
from arrayfeed.cli.summary import summarize, warnings_of
from arrayfeed.config.load import load_config
from arrayfeed.config.model import Config
from arrayfeed.dataset.format.manifest import MANIFEST
from arrayfeed.dataset.read.contents import Contents
from arrayfeed.dataset.read.folder import Folder
from arrayfeed.errors import UsageError
from arrayfeed.job.request import RunOptions
from arrayfeed.job.run import apply_advice, run_job
from arrayfeed.progress import display
from arrayfeed.text import printable_name


def build(config: Config, options: RunOptions, quiet: bool) -> None:
    with display(quiet) as emit:
        manifest = run_job(config, options, emit)
    sys.stderr.write(warnings_of(manifest))
    if not quiet:
        print(summarize(Contents(Folder(config.output), manifest)))


def warn_of_a_second_fit(path: str, config: Config, options: RunOptions) -> None:
    """--input and --output are also what people try for a held-out set, which they would spoil."""

    def holds_dataset(folder: str) -> bool:
        return bool(storage.stat(storage.join(folder, MANIFEST)))

    try:
        options.runner.activate()
        own = load_config(path).output
        builds = options.overwrite or not holds_dataset(config.output)
        if not (config.fits and builds and holds_dataset(own)):
            return
    except (UsageError, OSError):  # The config has no output of its own, or that is out of reach.
        return
    warning = (
        f"This run fits the steps again, so its values and ids will not match those of {own}. "
        + apply_advice(own)
    )
    print(f"Warning: {printable_name(warning)}", file=sys.stderr)
