"""The batch engine of Beam's direct runner, whose threads hand their work to the pool."""

from arrayfeed.errors import UsageError
from arrayfeed.progress import Emit
from arrayfeed.runners.base import Build, Runner
from arrayfeed.runners.pool import Pool


class LocalRunner(Runner):
    name = "DirectRunner"
    is_local = True

    def check_flags(self) -> None:
        super().check_flags()
        if self.given.get("direct_running_mode") == "multi_processing":
            raise UsageError(
                "--direct_running_mode multi_processing is not needed: a local run has a worker "
                "process for each core. Leave it out, or set their number with "
                "--direct_num_workers."
            )
        if self.workers and self.workers < 1:
            raise UsageError(f"--direct_num_workers is {self.workers}; expected 1 or more.")

    def check(self, inputs: list[str], output: str, work: str) -> None:
        """Workers on this machine reach whatever their caller does."""

    def _run(self, stage: str, build: Build, emit: Emit) -> None:
        from arrayfeed.beam_internals import as_job, run_job

        pool, options = self.pool or Pool(), self.options({})
        # A worker builds the job too, so that the driver never needs TensorFlow.
        job = pool.call(as_job, build, options)
        run_job(job, options, workers=self.workers or max(1, pool.size), call=pool.call)
