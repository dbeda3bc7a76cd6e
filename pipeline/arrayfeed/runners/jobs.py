"""What clusters share: their jobs go on, and cost money, when nobody follows them any more."""

import re
import time
import uuid
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from arrayfeed.errors import ArrayfeedError
from arrayfeed.progress import Emit, Note, PendingWarning
from arrayfeed.runners.base import Runner

POLL_SECONDS = 5.0


def places(inputs: list[str], output: str, work: str) -> list[tuple[str, str]]:
    """The paths that the workers must reach, each with its key in the config."""
    return [*(("input", path) for path in inputs), ("output", output), ("work_dir", work)]


@dataclass(frozen=True)
class ClusterJob:
    """One that has not ended."""

    id: str
    name: str
    is_cancelling: bool = False


class ClusterRunner(Runner):
    is_cluster = True

    @abstractmethod
    def living_jobs(self) -> list[ClusterJob]:
        """Whoever started them. This and `request_cancel` raise OSError if they fail."""

    @abstractmethod
    def request_cancel(self, job: ClusterJob) -> None: ...

    @abstractmethod
    def how_to_cancel(self, job_id: str | None, name: str) -> str:
        """A sentence for the user. The id is not known until the job has been accepted."""

    def job_name(self, stage: str) -> str:
        """Unique, so that no other run's job is taken for it, and in Dataflow's alphabet."""
        prefix = self.given.get("job_name", "arrayfeed")
        name = f"{prefix}-{stage}-{self.output_tag}-{uuid.uuid4().hex[:8]}"
        return re.sub(r"[^a-z0-9]+", "-", name.lower())

    def wait_for_earlier_jobs(self, emit: Emit) -> None:
        """Their finished tasks are kept, so waiting loses nothing."""
        told = set[str]()
        while jobs := [job for job in self._living() if f"-{self.output_tag}-" in job.name]:
            for job in (job for job in jobs if job.id not in told):
                told.add(job.id)
                advice = "" if job.is_cancelling else f" {self.how_to_cancel(job.id, job.name)}"
                emit(Note(f"Waiting for {job.name}, an earlier run's job, to end.{advice}"))
            time.sleep(POLL_SECONDS)

    def _living(self) -> list[ClusterJob]:
        try:
            return self.living_jobs()
        except OSError as error:
            raise ArrayfeedError(
                f"Could not ask {self.name} whether an earlier run's job is still running: {error}"
                "\nCheck the connection and the credentials, and run the same command again."
            ) from error

    def may_still_run(self, job_id: str | None, name: str) -> PendingWarning:
        return PendingWarning(
            f"The job {name} may still be running. {self.how_to_cancel(job_id, name)}"
        )

    @contextmanager
    def owning(self, name: str, emit: Emit) -> Iterator[None]:
        """For submitting and following a job. Unless it has ended by then, it is cancelled."""
        emit(self.may_still_run(None, name))
        try:
            yield
        except BaseException as error:
            if self._cancel(name, emit, patient=not isinstance(error, Exception)):
                emit(PendingWarning(""))
            raise
        emit(PendingWarning(""))

    def _cancel(self, name: str, emit: Emit, *, patient: bool) -> bool:
        """Whether the cluster has confirmed that the job is ending, or that there is none.

        Dataflow refuses to cancel a job that has only just started, so this keeps asking. After an
        interrupt it looks twice, since a submission may still have been on its way.
        """
        deadline, looks, told = time.monotonic() + self.cancel_seconds, 1 + patient, False
        while True:
            with suppress(OSError):
                jobs = [job for job in self.living_jobs() if job.name == name]
                looks = 0 if jobs else looks - 1
                if looks <= 0 and all(job.is_cancelling for job in jobs):
                    return True
                for job in jobs:
                    if not told:
                        emit(self.may_still_run(job.id, name))
                        emit(Note(f"Cancelling {name}. Press Ctrl-C again to stop waiting."))
                    told = True
                    self.request_cancel(job)
            if time.monotonic() > deadline:
                return False
            time.sleep(POLL_SECONDS / 5)
