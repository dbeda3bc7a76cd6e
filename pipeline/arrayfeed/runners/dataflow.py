"""Google Cloud Dataflow, with workers from an image that holds this arrayfeed."""

import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from arrayfeed.errors import ArrayfeedError, UsageError
from arrayfeed.progress import Emit, Note
from arrayfeed.runners.base import Build, job_failure
from arrayfeed.runners.jobs import POLL_SECONDS, ClusterJob, ClusterRunner, places

_REQUIRED = {
    "project": "PROJECT",
    "region": "REGION",
    "temp_location": "gs://BUCKET/FOLDER",
    "sdk_container_image": "IMAGE",
}
_DEFAULTS = {
    "sdk_location": "container",
    # Dataflow starts one process per core, and each holds TensorFlow and one task's samples.
    "machine_type": "n2-standard-4",
    "number_of_worker_harness_threads": 1,
    "disk_size_gb": 50,  # The default of 25 GB is tight once the image is unpacked.
}
_SSD = {"disk_type": "compute.googleapis.com/projects//zones//diskTypes/pd-ssd"}
"""Spools and shards pass through the disk, and a standard one of 50 GB sustains about 6 MB/s."""
_TAKE_SSD = ("n1", "n2", "n2d", "e2", "c2", "c2d", "c3", "c3d", "t2d", "m1", "m2", "m3", "custom")
"""Newer families of machines take only Hyperdisk, which is fast enough."""


class DataflowRunner(ClusterRunner):
    name = "DataflowRunner"
    cancel_seconds = 120

    def check_flags(self) -> None:
        super().check_flags()
        missing = [f"--{flag} {what}" for flag, what in _REQUIRED.items() if flag not in self.given]
        if missing:
            raise UsageError(
                f"DataflowRunner needs {', '.join(missing)}. "
                "deploy/dataflow/submit.sh builds the workers' image and passes all of these."
            )
        for flag in ("temp_location", "staging_location"):
            if not self.given.get(flag, "gs://").startswith("gs://"):
                raise UsageError(f"--{flag} is {self.given[flag]}; Dataflow needs a gs:// folder.")

    def check(self, inputs: list[str], output: str, work: str) -> None:
        for key, path in places(inputs, output, work):
            if "://" not in path:
                raise UsageError(
                    f"`{key}` is {path}, on this machine, where Dataflow's workers cannot reach "
                    "it. Use a gs:// path."
                )

    def pipeline(self, name: str) -> Any:
        """An empty `beam.Pipeline` with the options of a job."""
        from arrayfeed.beam_internals import beam

        family = self.given.get("machine_type", _DEFAULTS["machine_type"]).partition("-")[0]
        defaults = _DEFAULTS | (_SSD if family in _TAKE_SSD else {})
        try:
            return beam.Pipeline(self.name, self.options(defaults, job_name=name))
        except ValueError as error:
            raise UsageError(str(error)) from error

    def _run(self, stage: str, build: Build, emit: Emit) -> None:
        pipeline = self.pipeline(name := self.job_name(stage))
        build(pipeline)
        with self.owning(name, emit):
            try:
                job = pipeline.run()
            except Exception as error:
                raise ArrayfeedError(
                    f"Could not submit the {stage} job to Dataflow: {error}\n"
                    "Check the credentials and the roles that docs/guides/dataflow.md lists."
                ) from error
            emit(self.may_still_run(job.job_id(), name))
            report = self._follow(stage, job, emit)
        if report:
            raise job_failure(stage, self._page(job.job_id()), report)

    def _follow(self, stage: str, job: Any, emit: Emit) -> str:
        """Gives what went wrong, once the job has ended. Failing to ask is no fault of the job."""
        emit(Note(f"Watch the {stage} job at {self._page(job.job_id())}"))
        told = False
        while True:
            try:
                state = job.wait_until_finish()
                return "" if state == "DONE" else f"it ended as {state}"
            except Exception as error:
                if job.is_in_terminal_state():
                    return str(error)
            if not told:
                emit(Note(f"Dataflow does not say how the {stage} job is doing. Asking again."))
            told = True
            time.sleep(POLL_SECONDS)

    def _page(self, job_id: str) -> str:
        return (
            "https://console.cloud.google.com/dataflow/jobs/"
            f"{self.given['region']}/{job_id}?project={self.given['project']}"
        )

    def living_jobs(self) -> list[ClusterJob]:
        with self._service() as service:
            found = list(service.active())
        ending = ("JOB_STATE_CANCELLING", "JOB_STATE_RESOURCE_CLEANING_UP")
        return [ClusterJob(job_id, name, state in ending) for job_id, name, state in found]

    def request_cancel(self, job: ClusterJob) -> None:
        with self._service() as service:
            service.cancel(job.id)

    def how_to_cancel(self, job_id: str | None, name: str) -> str:
        where = shlex.join(["--project", self.given["project"], "--region", self.given["region"]])
        listing = f"gcloud dataflow jobs list {where} --status active --filter name={name}"
        which = shlex.quote(job_id) if job_id else f"$({listing} --format 'value(id)')"
        return f"To cancel it: gcloud dataflow jobs cancel {which} {where}"

    @contextmanager
    def _service(self) -> Iterator[Any]:
        from arrayfeed.beam_internals import DataflowJobs

        try:
            yield DataflowJobs(self.options({}))
        except Exception as error:  # Of three libraries, with no base class in common.
            raise OSError(str(error)) from error
