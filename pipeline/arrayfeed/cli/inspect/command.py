"""`inspect` reads files that nobody has checked, so it does that in a child process."""

import sys
from collections.abc import Callable
from functools import partial

from arrayfeed.job import child
from arrayfeed.job.supervisor import Setup
from arrayfeed.progress import Note
from arrayfeed.runners.pool import Pool


def inspect_apart(paths: list[str], *, as_config: bool, debug: bool) -> str:
    with child.started(Setup(), debug=debug) as driver:
        return driver.call(partial(_inspect, paths, as_config), _print_note)


def _print_note(event: object) -> None:
    if isinstance(event, Note):
        print(event.text, file=sys.stderr)


def _inspect(paths: list[str], as_config: bool, *, emit: Callable[[Note], None], pool: Pool) -> str:
    if as_config:
        from arrayfeed.cli.inspect.config import suggest_config

        return suggest_config(paths, lambda text: emit(Note(text)))
    from arrayfeed.cli.inspect.tree import describe

    return describe(paths)
