"""What every runner does: refuse early what cannot work, then run one stage at a time."""

import re
import sys
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from arrayfeed.errors import ArrayfeedError, UsageError
from arrayfeed.progress import Emit
from arrayfeed.runners import flags
from arrayfeed.runners.pool import Pool

Build = Callable[[Any], None]
"""Adds a stage's transforms to a `beam.Pipeline`."""

_OWN_FLAGS = {
    "DirectRunner": ("direct_num_workers", "direct_running_mode"),
    "FlinkRunner": (
        *("flink_master", "flink_job_server_jar", "flink_submit_uber_jar", "flink_version"),
        *("parallelism", "job_endpoint", "environment_type", "environment_config"),
        *flags.FLINK_VALUES,
        *flags.FLINK_SWITCHES,
    ),
    "DataflowRunner": ("region", "num_workers", "max_num_workers", "machine_type"),
}


@dataclass(frozen=True)
class Runner(ABC):
    """Beam options and what to do with them. It pickles, and holds nothing of Beam's."""

    name: ClassVar[str]
    is_local: ClassVar[bool] = False
    is_cluster: ClassVar[bool] = False
    cancel_seconds: ClassVar[float] = 0
    """For how long it tries to cancel a job."""

    # Either may hold a secret key.
    args: tuple[str, ...] = field(default=(), repr=False)
    given: Mapping[str, Any] = field(default_factory=dict, repr=False)
    output_tag: str = ""
    """Marks the jobs that write one output, so that a later run can find them."""
    pool: Pool | None = None
    """A local run's workers. Only the driver has them."""

    @property
    def workers(self) -> int | None:
        """How many local workers were asked for."""
        return self.given.get("direct_num_workers") or None

    def check_flags(self) -> None:
        """Refuse options that this runner would ignore, or could not finish a dataset with."""
        for flag in flags.NEVER_FINISH:
            if flag in self.given:
                raise UsageError(
                    f"--{flag} cannot be used: arrayfeed runs a few batch jobs in turn, "
                    "and each needs the results of the one before. Leave it out."
                )
        for owner, names in _OWN_FLAGS.items():
            for flag in names:
                if owner != self.name and flag in self.given:
                    raise UsageError(
                        f"--{flag} has no effect on {self.name}. "
                        f"Pass --runner {owner}, or leave it out."
                    )

    @abstractmethod
    def check(self, inputs: list[str], output: str, work: str) -> None:
        """Refuse, with the remedy, a job whose files the workers could not reach."""

    def wait_for_earlier_jobs(self, emit: Emit) -> None:  # noqa: B027
        """Only a cluster's jobs outlive their run."""

    def activate(self) -> None:
        """Hand the options, such as an S3 endpoint, to this process's bucket clients."""
        if self.args or "apache_beam" in sys.modules:  # An earlier run's options must not stay.
            from arrayfeed.beam_internals import beam

            beam.io.filesystems.FileSystems.set_options(self.options({}))

    def options(self, defaults: Mapping[str, object], **fixed: object) -> Any:
        """PipelineOptions: `fixed` overrides the user's, which override `defaults`."""
        from arrayfeed.beam_internals import beam

        added = [f"--{name}={value}" for name, value in defaults.items() if name not in self.given]
        # That logging runs `pip freeze` for each job, and complains where there is no pip.
        added.append("--experiments=disable_logging_submission_environment")
        return beam.options.pipeline_options.PipelineOptions([*added, *self.args], **fixed)

    def run(self, stage: str, build: Build, emit: Emit) -> None:
        """Run one stage as a Beam job, to its end. An interrupt cancels a remote job."""
        try:
            self._run(stage, build, emit)
        except BaseException as error:
            # A tf.Transform pipeline that is still referenced at exit crashes protobuf.
            traceback.clear_frames(error.__traceback__)
            raise

    @abstractmethod
    def _run(self, stage: str, build: Build, emit: Emit) -> None: ...


def job_failure(stage: str, page: str, report: str) -> ArrayfeedError:
    """One line out of a runner's report, which nests Python's traceback within Java's."""
    causes = re.findall(r"^(?:Caused by: )?([\w.]+(?:Error|Exception): .+)$", report, re.MULTILINE)
    in_python = [cause for cause in causes if not cause.startswith(("java.", "org."))]
    cause = (in_python or causes or [report.strip()])[-1]
    advice = "Run the same command again to continue from the finished work."
    if "No module named" in cause:
        advice = "Install the same arrayfeed on the workers as on this machine."
    elif "FileNotFoundError" in cause:
        advice = "Every worker must see the input, output and work folder at the same paths."
    elif "PermissionError" in cause:
        advice = (
            "The work folder is private. For workers of another user, add `accept: [work_dir]`."
        )
    elif "StatusRuntimeException: CANCELLED" in cause:
        cause = "a Python worker died, most often for lack of memory."
    elif "number of network buffers" in cause:
        advice = "Lower taskmanager.network.sort-shuffle.min-buffers to 16 in Flink's settings."
    return ArrayfeedError(f"The {stage} job failed: {cause}\nIts logs are at {page}\n{advice}")
