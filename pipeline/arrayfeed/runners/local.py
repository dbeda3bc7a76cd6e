"""Threads of this process, scheduled by the batch engine of Beam's direct runner."""

from arrayfeed.errors import UsageError
from arrayfeed.progress import Emit
from arrayfeed.runners.base import Build, Runner


class LocalRunner(Runner):
    name = "DirectRunner"
    is_local = True

    def check_flags(self) -> None:
        super().check_flags()
        if self.given.get("direct_running_mode") == "multi_processing":
            raise UsageError(
                "--direct_running_mode multi_processing is not supported: Beam waits for ever if "
                "such a worker dies, and each one imports TensorFlow again for every stage. "
                "Leave it out, and set the number of threads with --direct_num_workers."
            )
        if self.workers < 1:
            raise UsageError(f"--direct_num_workers is {self.workers}; expected 1 or more.")

    def check(self, inputs: list[str], output: str, work: str) -> None:
        """Threads reach whatever their process does."""

    def _run(self, stage: str, build: Build, emit: Emit) -> None:
        from arrayfeed.beam_internals import beam, local_engine

        # With no running mode, each worker is a thread that the engine calls directly. The mode
        # `multi_threading` puts gRPC between them, on four open ports of every network interface.
        options = self.options({}, direct_num_workers=self.workers, direct_running_mode=None)
        pipeline = beam.Pipeline(local_engine(), options)
        build(pipeline)
        try:
            pipeline.run().wait_until_finish()
        except RuntimeError as error:  # Beam wraps a task's OSError, which says what to mend.
            raise (error.__context__ if isinstance(error.__context__, OSError) else error) from None
