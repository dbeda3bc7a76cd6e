"""Google Cloud Dataflow, with workers from an image that holds this arrayfeed."""

from typing import Any

from arrayfeed.errors import ArrayfeedError, UsageError
from arrayfeed.runners.base import Build, Notify, Runner, check_graph_folder, job_failure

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


class DataflowRunner(Runner):
    name = "DataflowRunner"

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

    def check(self, inputs: list[str], output: str, work: str, has_graph: bool) -> None:
        places = [*(("input", path) for path in inputs), ("output", output), ("work_dir", work)]
        for key, path in places:
            if "://" not in path:
                raise UsageError(
                    f"`{key}` is {path}, on this machine, where Dataflow's workers cannot reach "
                    "it. Use a gs:// path."
                )
        if has_graph:
            check_graph_folder(work)

    def pipeline(self, stage: str) -> Any:
        """An empty `beam.Pipeline` with the options of this stage's job."""
        from arrayfeed.beam_internals import beam

        try:
            return beam.Pipeline(self.name, self.options(_DEFAULTS, job_name=self.job_name(stage)))
        except ValueError as error:
            raise UsageError(str(error)) from error

    def _run(self, stage: str, build: Build, notify: Notify) -> None:
        pipeline = self.pipeline(stage)
        build(pipeline)
        try:
            job = pipeline.run()
        except Exception as error:
            raise ArrayfeedError(
                f"Could not submit the {stage} job to Dataflow: {error}\n"
                "Check the credentials and the roles that docs/dataflow.md lists."
            ) from error
        self.follow(stage, job, notify)

    def follow(self, stage: str, job: Any, notify: Notify) -> None:
        """Wait for a submitted job. One that nobody waits for any more must stop costing money."""
        page = (
            "https://console.cloud.google.com/dataflow/jobs/"
            f"{self.given['region']}/{job.job_id()}?project={self.given['project']}"
        )
        try:
            notify(f"Watch the {stage} job at {page}")
            state = job.wait_until_finish()
        except BaseException as error:
            if not job.is_in_terminal_state():
                _cancel(job, page, notify)
            if isinstance(error, Exception):
                raise job_failure(stage, page, str(error)) from error
            raise
        if state != "DONE":
            raise job_failure(stage, page, f"it ended as {state}")


def _cancel(job: Any, page: str, notify: Notify) -> None:
    try:
        job.cancel()
    except Exception as error:
        notify(f"Could not cancel the job ({error}). Cancel it at {page}")
