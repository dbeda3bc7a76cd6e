"""All that relies on Beam's private parts. tests/internals fails if one of them changes.

Import `beam` from here: that spares the dozen notices which it and Google's clients print.
"""

import argparse
import functools
import logging
import shutil
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.reduction import ForkingPickler
from typing import Any, Self

__all__ = ["beam"]

_SAMPLING_MS = 10

_disabled = logging.root.manager.disable
logging.disable(logging.WARNING)
try:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import apache_beam as beam
        from apache_beam.portability import common_urns, python_urns
        from apache_beam.portability.api import beam_fn_api_pb2, beam_runner_api_pb2
        from apache_beam.runners.portability.fn_api_runner import fn_runner
        from apache_beam.runners.portability.fn_api_runner import worker_handlers as handlers
        from apache_beam.runners.worker import statesampler
        from apache_beam.transforms.environments import EmbeddedPythonEnvironment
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


def as_job(build: Callable[[Any], None], options: Any) -> Any:
    """The pipeline that `build` fills, as the message that a runner takes."""
    pipeline = beam.Pipeline(fn_runner.FnApiRunner(), options)
    try:
        build(pipeline)
        pipeline.visit(beam.runners.pipeline_utils.group_by_key_input_visitor())
        return pipeline.to_runner_api(default_environment=EmbeddedPythonEnvironment.default())
    finally:
        shutil.rmtree(pipeline.local_tempdir, ignore_errors=True)


def run_job(job: Any, options: Any, *, workers: int, call: Callable[..., Any]) -> None:
    """Runs it on the direct runner's batch engine. `DirectRunner` itself first downloads Prism.

    The engine cuts each fused step into a bundle of elements for each worker, and its threads
    pass these to `call`. Beam's own `multi_processing` would start new processes for each job,
    listen on every network interface, and wait for ever if one of them died.
    """
    # A user's own analyzer may keep state between bundles, which only the engine itself has.
    is_stateful = common_urns.requirements.REQUIRES_STATEFUL_PROCESSING.urn in job.requirements
    engine = fn_runner.FnApiRunner(provision_info=None if is_stateful else _Provision(call))
    engine._num_workers = workers
    engine.run_via_runner_api(job, options)


_MESSAGES = (
    beam_runner_api_pb2.Pipeline,
    beam_fn_api_pb2.ProcessBundleDescriptor,
    beam_fn_api_pb2.InstructionRequest,
    beam_fn_api_pb2.InstructionResponse,
    beam_fn_api_pb2.Elements.Data,
)
"""These travel to and from workers. Pickle cannot find their module by the name that they give."""


def _parse(kind: int, content: bytes) -> Any:
    return _MESSAGES[kind].FromString(content)


def _reduce(message: Any) -> Any:
    return _parse, (_MESSAGES.index(type(message)), message.SerializeToString())


for _kind in _MESSAGES:
    ForkingPickler.register(_kind, _reduce)


class _Provision(fn_runner.ExtendedProvisionInfo):
    """The one object that the engine passes on to its handlers."""

    def __init__(self, call: Callable[..., Any]) -> None:
        super().__init__()
        self.call = call

    def for_environment(self, environment: Any) -> Self:
        return self


@handlers.WorkerHandler.register_environment(python_urns.EMBEDDED_PYTHON, None)
def _handler(payload: None, state: Any, provision: Any, manager: Any) -> Any:
    """Every pipeline but ours still gets Beam's own handler."""
    kind = _Forwarder if isinstance(provision, _Provision) else handlers.EmbeddedWorkerHandler
    return kind(payload, state, provision, manager)


class _Forwarder(handlers.EmbeddedWorkerHandler):
    """Has a bundle processed elsewhere, with its inputs and a copy of the side inputs."""

    def push(self, request: Any) -> Any:
        inputs = list(self.data_conn.inverse().input_elements(request.instruction_id, ()))
        response = beam_fn_api_pb2.InstructionResponse(process_bundle={})
        if inputs:
            name = request.process_bundle.process_bundle_descriptor_id
            descriptor = self.bundle_processor_cache.fns[name]
            response, self.data_conn._inputs = self.provision_info.call(
                _process_bundle, request, descriptor, inputs, self.state._state
            )
        return handlers.ControlFuture(request.instruction_id, response)


def _process_bundle(request: Any, descriptor: Any, inputs: list[Any], state: Any) -> Any:
    # A bundle ends only when the thread that times it next wakes, by default within 200 ms.
    statesampler.StateSampler.__init__.__defaults__ = (_SAMPLING_MS,)
    manager = handlers.WorkerHandlerManager({}, None)
    manager.register_process_bundle_descriptor(descriptor)
    manager.state_servicer._state = state
    handler = handlers.EmbeddedWorkerHandler(None, manager.state_servicer, None, manager)
    handler.data_conn.inverse()._inputs = inputs
    try:
        return handler.push(request).get(), handler.data_conn._inputs
    except RuntimeError as error:  # Beam wraps a task's OSError, which says what to mend.
        raise (error.__context__ if isinstance(error.__context__, OSError) else error) from None
    finally:
        handler.close()


class DataflowJobs:
    """The service's jobs in one region. Beam's own calls sleep through failures for minutes."""

    def __init__(self, options: Any) -> None:
        from apache_beam.runners.dataflow.internal import apiclient

        client = apiclient.DataflowApplicationClient(options)
        client._client.num_retries = 1
        self._jobs, self._messages = client._client.projects_locations_jobs, apiclient.dataflow
        google = client.google_cloud_options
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
