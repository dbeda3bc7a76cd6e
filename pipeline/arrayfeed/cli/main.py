"""The commands. Each imports what it needs when it runs, so that the others answer at once."""

import itertools
import json
import os
import signal
import sys
import traceback
from typing import Annotated

import typer

from arrayfeed.errors import DamagedDatasetError, UsageError, as_expected
from arrayfeed.installed import require
from arrayfeed.text import printable
from arrayfeed.version import __version__

_INTERRUPTED = 130

app = typer.Typer(
    help="Turn arrays too big for memory into shuffled, split TFRecords, ready to train on.",
    epilog="Start with: arrayfeed inspect YOUR_FILES --config > config.yaml",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Folder = Annotated[str, typer.Argument(metavar="DIR", help="A dataset: local, gs:// or s3://.")]
Debug = Annotated[
    bool, typer.Option("--debug", help="Show tracebacks, and what libraries and your code print.")
]
Append = Annotated[
    bool, typer.Option("--append", help="Add new files; old samples keep their splits.")
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace the dataset once the new one is whole.")
]
Quiet = Annotated[bool, typer.Option("--quiet", help="Print only warnings and errors.")]
Accept = Annotated[
    list[str] | None,
    typer.Option(metavar="CHECK", help="Let through what a check refuses; may be repeated."),
]
_WITH_BEAM_OPTIONS = {"allow_extra_args": True, "ignore_unknown_options": True}


def _words(options: list[str] | None) -> list[str]:
    return [word.strip() for option in options or () for word in option.split(",")]


def _start_importing(context: typer.Context, debug: bool) -> None:
    from arrayfeed.job.child import head_start
    from arrayfeed.job.supervisor import LOCAL_RUN

    context.with_resource(head_start(LOCAL_RUN, debug=debug))


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"arrayfeed {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    pass


@app.command()
def inspect(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Files, folders or globs.")],
    config: Annotated[
        bool, typer.Option("--config", help="Print only a config that runs.")
    ] = False,
    debug: Debug = False,
) -> None:
    """Show what the files hold, and the `path` of each array."""
    from arrayfeed.inspection.result import Inspection

    found = Inspection(paths, debug=debug)
    for note in found.notes if config else ():
        print(note, file=sys.stderr)
    print((found.yaml if config else found.tree).rstrip("\n"))


@app.command(context_settings=_WITH_BEAM_OPTIONS)
def run(
    context: typer.Context,
    config: Annotated[str, typer.Argument(metavar="CONFIG", help="A YAML file.")],
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", metavar="PATH", help="In place of the config's; may be repeated."),
    ] = None,
    output: Annotated[
        str | None, typer.Option(metavar="DIR", help="In place of the config's.")
    ] = None,
    sample: Annotated[
        float | None, typer.Option(metavar="SHARE", help="A trial on a share, such as 0.01.")
    ] = None,
    accept: Accept = None,
    append: Append = False,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
    debug: Debug = False,
) -> None:
    """Build the dataset that a config describes.

    Other options go to Beam, such as `--direct_num_workers 4` or `--runner FlinkRunner`.
    An unknown one is an error.
    """
    require("apache_beam", "`arrayfeed run`")
    _start_importing(context, debug)
    from arrayfeed.config.load import load_config

    if config.startswith("-"):
        raise UsageError(f"Put the config before {config}: arrayfeed run CONFIG [options].")
    loaded = load_config(config, inputs=inputs or (), output=output, accept=_words(accept))

    from arrayfeed.cli.build import build, check_second_fit
    from arrayfeed.job.request import RunOptions
    from arrayfeed.runners import choose_runner

    options = RunOptions(
        choose_runner(context.args), sample=sample, overwrite=overwrite, debug=debug, append=append
    )
    if inputs or output:
        check_second_fit(config, loaded, options)
    build(loaded, options, quiet)


@app.command(context_settings=_WITH_BEAM_OPTIONS)
def apply(
    context: typer.Context,
    folder: Annotated[str, typer.Argument(metavar="DATASET", help="The fitted dataset.")],
    words: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="Files, folders or globs.")
    ],
    output: Annotated[str, typer.Option(metavar="DIR", help="The new dataset's folder.")],
    split: Annotated[str, typer.Option(metavar="NAME", help="The split of all samples.")] = "test",
    features: Annotated[
        str | None, typer.Option(metavar="X,Y", help="Only these, if the files lack labels.")
    ] = None,
    table: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="A label table in place of the dataset's."),
    ] = None,
    reader: Annotated[
        str | None, typer.Option(metavar="FILE.py:FUNCTION", help="If the dataset had one.")
    ] = None,
    allow_pickle: Annotated[
        bool, typer.Option("--allow-pickle", help="Read object arrays, which can run code.")
    ] = False,
    accept: Accept = None,
    append: Append = False,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
    debug: Debug = False,
) -> None:
    """Convert new files as a dataset's own were, with its fitted steps.

    Other options go to Beam, and come after the inputs.
    """
    require("apache_beam", "`arrayfeed apply`")
    _start_importing(context, debug)
    from arrayfeed.cli.build import build
    from arrayfeed.config.locations import absolute
    from arrayfeed.dataset.read.contents import Contents
    from arrayfeed.dataset.read.folder import Folder as DatasetFolder
    from arrayfeed.job.request import RunOptions
    from arrayfeed.job.reuse import config_for
    from arrayfeed.runners import choose_runner

    inputs = list(itertools.takewhile(lambda word: not word.startswith("-"), words))
    if folder.startswith("-") or not inputs:
        raise UsageError("Put Beam's options last: arrayfeed apply DATASET INPUT... [options].")
    runner = choose_runner(words[len(inputs) :])
    runner.activate()
    contents = Contents.of(DatasetFolder(absolute(folder)))
    names = None if features is None else _words([features])
    config = config_for(
        contents,
        inputs,
        output,
        split=split,
        features=names,
        table=table,
        reader=reader,
        allow_pickle=allow_pickle,
        accept=_words(accept),
    )
    build(config, RunOptions(runner, overwrite=overwrite, debug=debug, append=append), quiet)


@app.command()
def info(
    folder: Folder,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    debug: Debug = False,
) -> None:
    """Show a dataset's splits, folds, features, classes and fitted constants."""
    from arrayfeed.cli.summary import facts, summarize, warnings_of
    from arrayfeed.dataset.read.contents import Contents
    from arrayfeed.dataset.read.folder import folder_at

    contents = Contents.of(folder_at(folder))
    if as_json:
        print(json.dumps(facts(contents), indent=2))
    else:
        sys.stderr.write(warnings_of(contents.manifest))
        print(summarize(contents, in_detail=True))


@app.command()
def verify(folder: Folder, debug: Debug = False) -> None:
    """Check every file of a dataset against its checksum and count."""
    from arrayfeed.dataset.read.verify import verify as find_problems
    from arrayfeed.progress import Progress, display

    with display(quiet=not sys.stderr.isatty()) as emit:
        problems = find_problems(
            folder,
            lambda done, total: emit(
                Progress("Checking", done // 10**6, total // 10**6, "MB", done == total)
            ),
        )
    if problems:
        print(printable("\n".join(problems)))
        raise DamagedDatasetError(
            f"{folder} is damaged. Restore these files from a copy, or build it again with "
            "--overwrite."
        )
    print(printable(f"{folder} is whole: every checksum and count is right."))


@app.command()
def schema() -> None:
    """Print the config's JSON Schema, for editors."""
    from arrayfeed.config.model import Config

    print(json.dumps(Config.model_json_schema(), indent=2))


class _Interrupted(BaseException):
    """In place of KeyboardInterrupt, which Typer would end on without a word."""


def _interrupt(*_: object) -> None:
    raise _Interrupted


def _print_notes(error: BaseException) -> None:
    for note in getattr(error, "__notes__", ()):
        print(printable(f"Warning: {note}"), file=sys.stderr)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):  # A name may not fit the terminal's encoding.
        getattr(stream, "reconfigure", dict)(errors="backslashreplace")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    try:
        app(prog_name="arrayfeed")
    except _Interrupted as interrupt:
        builds = sys.argv[1:2] in (["run"], ["apply"])
        resume = " The same command continues from here." if builds else ""
        print(f"Interrupted.{resume}", file=sys.stderr)
        _print_notes(interrupt)
        sys.exit(_INTERRUPTED)
    except BrokenPipeError:
        os._exit(1)
    except Exception as error:
        if "--debug" in sys.argv:
            traceback.print_exc()
        expected = as_expected(error)
        print(printable(f"Error: {expected}"), file=sys.stderr)
        _print_notes(error)
        sys.exit(expected.exit_status)
