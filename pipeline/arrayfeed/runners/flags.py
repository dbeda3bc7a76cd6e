"""Beam's command-line options, read strictly: Beam itself only warns of one it does not know."""

import argparse
import difflib
from collections.abc import Sequence
from typing import Any, NoReturn

from arrayfeed.errors import UsageError

FLINK_VALUES = (
    "execution_mode_for_batch",
    "execution_retry_delay",
    "flink_conf_dir",
    "max_bundle_size",
    "max_bundle_time_mills",
    "number_of_execution_retries",
)
FLINK_SWITCHES = ("disable_metrics", "faster_copy", "object_reuse")
"""Batch options of the Flink runner that are declared in Java, where Python cannot see them."""
NEVER_FINISH = ("streaming", "no_wait_until_finish", "dry_run", "template_location", "update")
"""With these, a job would not have written its results when Beam returns."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"Bad Beam option: {message}.")

    def add_value_provider_argument(self, *names: str, **settings: Any) -> None:
        self.add_argument(*names, **settings)


def parse(args: Sequence[str]) -> dict[str, Any]:
    """The options that `args` set, by Beam's names for them."""
    if not args:
        return {}
    parser = _parser()
    # argparse fills in no default where the namespace has a value already.
    unset = dict.fromkeys(action.dest for action in parser._actions)
    found, unknown = parser.parse_known_args(args, argparse.Namespace(**unset))
    if unknown:
        name = unknown[0].partition("=")[0]
        usable = [
            option for option in parser._option_string_actions if option[2:] not in NEVER_FINISH
        ]
        close = difflib.get_close_matches(name, usable, n=1, cutoff=0.75)
        advice = f"Did you mean {close[0]}?" if close else "See `arrayfeed run --help`."
        raise UsageError(f"{name} is not an option of arrayfeed or of Beam. {advice}")
    return {name: value for name, value in vars(found).items() if value is not None}


def _parser() -> _Parser:
    from arrayfeed.beam_internals import declare_options  # Imports Beam.

    parser = _Parser(add_help=False, allow_abbrev=False, conflict_handler="resolve")
    declare_options(parser)
    for name in FLINK_VALUES:
        parser.add_argument(f"--{name}")
    for name in FLINK_SWITCHES:
        parser.add_argument(f"--{name}", action="store_true")
    return parser
