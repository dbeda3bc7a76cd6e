"""Where a job's stages run: on this machine's cores, on Flink or on Dataflow."""

from collections.abc import Sequence

from arrayfeed.errors import UsageError
from arrayfeed.runners import flags
from arrayfeed.runners.base import Runner
from arrayfeed.runners.dataflow import DataflowRunner
from arrayfeed.runners.flink import FlinkRunner
from arrayfeed.runners.local import LocalRunner

__all__ = ["Runner", "choose_runner"]

_RUNNERS: dict[str, type[Runner]] = {
    "direct": LocalRunner,
    "flink": FlinkRunner,
    "dataflow": DataflowRunner,
}


def choose_runner(beam_args: Sequence[str]) -> Runner:
    """The runner that Beam's command-line options ask for. Without any, Beam is not imported."""
    if isinstance(beam_args, str):
        raise UsageError(f"beam_args is a list of strings, such as {beam_args.split()}.")
    given = flags.parse(beam_args)
    name = str(given.get("runner", "DirectRunner"))
    kind = _RUNNERS.get(name.lower().removesuffix("runner"))
    if kind is None:
        raise UsageError(
            f"Unknown runner {name!r}. Use --runner DirectRunner (the default), "
            "FlinkRunner or DataflowRunner."
        )
    runner = kind(tuple(beam_args), given)
    runner.check_flags()
    return runner
