"""All that relies on Beam's private parts. tests/internals fails if one of them changes.

Import `beam` from here: that spares the dozen notices which it and Google's clients print.
"""

import argparse
import functools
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


def bucket_flags() -> tuple[tuple[str, Any], ...]:
    """From what `FileSystems.set_options` was last given, as Beam does on every worker."""
    options = beam.io.filesystems.FileSystems._pipeline_options
    return _bucket_flags(options) if options else ()


@functools.lru_cache(maxsize=4)
def _bucket_flags(options: Any) -> tuple[tuple[str, Any], ...]:
    groups = beam.options.pipeline_options
    s3, google = options.view_as(groups.S3Options), options.view_as(groups.GoogleCloudOptions)
    found = {name: getattr(s3, name) for name in dir(s3) if name.startswith("s3_")}
    found |= {name: getattr(google, name) for name in ("impersonate_service_account", "project")}
    return tuple(item for item in found.items() if item[1])


def local_engine() -> Any:
    """The direct runner's batch engine. `DirectRunner` itself first tries to download Prism."""
    return beam.runners.create_runner("apache_beam.runners.portability.fn_api_runner.FnApiRunner")


class DataflowJobs:
    """The service's jobs in one region. Beam's own calls sleep through failures for minutes."""

    def __init__(self, options: Any) -> None:
        from apache_beam.runners.dataflow.internal import apiclient

        own = apiclient.DataflowApplicationClient(options)
        own._client.num_retries = 1
        self._jobs, self._messages = own._client.projects_locations_jobs, apiclient.dataflow
        google = own.google_cloud_options
        self._region = {"projectId": google.project, "location": google.region}

    def active(self) -> Iterator[tuple[str, str, str]]:
        """Each one's id, name and state."""
        request = self._messages.DataflowProjectsLocationsJobsListRequest(**self._region)
        request.filter = request.FilterValueValuesEnum.ACTIVE
        while True:
            page = self._jobs.List(request)
            yield from ((job.id, job.name, str(job.currentState)) for job in page.jobs)
            if not page.nextPageToken:
                return
            request.pageToken = page.nextPageToken

    def cancel(self, job_id: str) -> None:
        job = self._messages.Job()
        job.requestedState = job.RequestedStateValueValuesEnum.JOB_STATE_CANCELLED
        request = self._messages.DataflowProjectsLocationsJobsUpdateRequest
        self._jobs.Update(request(jobId=job_id, job=job, **self._region))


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
