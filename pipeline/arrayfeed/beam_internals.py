"""All that relies on Beam's private parts. tests/internals fails if one of them changes.

Import `beam` from here: that spares the dozen notices which it and Google's clients print.
"""

import argparse
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

__all__ = ["beam"]

_disabled = logging.root.manager.disable
logging.disable(logging.WARNING)
try:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import apache_beam as beam
finally:
    logging.disable(_disabled)


def declare_options(parser: argparse.ArgumentParser) -> None:
    """Add all of Beam's command-line options to a parser."""
    for group in beam.options.pipeline_options.PipelineOptions.__subclasses__():
        if group.__module__.startswith("apache_beam."):
            group._add_argparse_args(parser)


def file_system_options() -> Any:
    """What `FileSystems.set_options` was last given, as Beam does on every worker; or None."""
    return beam.io.filesystems.FileSystems._pipeline_options


def local_engine() -> Any:
    """The direct runner's batch engine. `DirectRunner` itself first tries to download Prism."""
    return beam.runners.create_runner("apache_beam.runners.portability.fn_api_runner.FnApiRunner")


@contextmanager
def own_job_server(pipeline: Any) -> Iterator[None]:
    """Stops the job server, a Java process, afterwards. Beam keeps one for each job until exit."""
    start, servers = pipeline.runner.default_job_server, []

    def remember(options: Any) -> Any:
        servers.append(start(options))
        return servers[-1]

    pipeline.runner.default_job_server = remember
    try:
        yield
    finally:
        for server in servers:
            server.stop()
