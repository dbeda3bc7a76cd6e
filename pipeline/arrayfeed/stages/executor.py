"""The driver's side of a stage: take over finished tasks, run the job, and show its progress."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from arrayfeed import storage
from arrayfeed.errors import ArrayfeedError
from arrayfeed.progress import Emit, Note, Progress, repeating
from arrayfeed.runners import Runner
from arrayfeed.runners.pool import Pool
from arrayfeed.stages.tasks import Handle, Plan, SomePlan, Stage
from arrayfeed.stages.work_folder import Checkpoint, Receipt, WorkFolder

_LOCAL_POLL_SECONDS, _BUCKET_POLL_SECONDS = 0.2, 5.0


@dataclass(frozen=True)
class Executor:
    runner: Runner
    work_folder: WorkFolder
    emit: Emit

    @property
    def pool(self) -> Pool:
        """For work outside a job. Without local workers, that is done in the driver."""
        return self.runner.pool or Pool()

    def load_tensorflow(self, module: str) -> None:
        """`module` imports TensorFlow, or tf.Transform too. Either takes seconds."""
        if not self.pool.has_loaded(module):
            self.emit(Progress("Loading TensorFlow"))
            self.pool.load(module)
            self.emit(Progress("Loading TensorFlow", ended=True))

    def checkpoint(self, plan: Plan) -> Checkpoint:
        """The plan's folders. What another plan of its stage left is removed."""
        checkpoint = self.work_folder.checkpoint(plan.stage, plan)
        if not storage.is_folder(checkpoint.work):
            if self.work_folder.finished_tasks(plan.stage):
                self.emit(Note(f"{plan.title}: starting again, as what it depends on has changed."))
            self.work_folder.discard(plan.stage)
        return checkpoint

    def results(self, stage: type[Stage[SomePlan]], plan: SomePlan) -> Iterator[Receipt[Any]]:
        """For a stage that leaves nothing but receipts. Its job runs only if one is missing."""
        if not plan.tasks:  # The digest of a plan with many files takes long.
            self.work_folder.discard(plan.stage)
            return iter(())
        checkpoint = self.checkpoint(plan)
        if self.reuse(plan, checkpoint) < plan.tasks:
            self.run(stage(Handle.of(plan, checkpoint)))
        return self.receipts(plan, checkpoint)

    def reuse(self, plan: Plan, checkpoint: Checkpoint, *, check: bool = True) -> int:
        """How many tasks an earlier run has finished. Damaged work is forgotten, if `check`ed."""
        kept = len(finished := checkpoint.finished())
        if check:
            reusable = partial(checkpoint.reusable, result_type=plan.result_type)
            kept = sum(map(bool, storage.each(reusable, finished, checkpoint.work)))
        if kept:
            self.emit(Note(f"{plan.title}: reused {kept:,} of {plan.tasks:,} tasks."))
        return kept

    def receipts(self, plan: Plan, checkpoint: Checkpoint) -> Iterator[Receipt[Any]]:
        read = partial(checkpoint.receipt, result_type=plan.result_type)
        for task, receipt in enumerate(storage.each(read, range(plan.tasks), checkpoint.work)):
            if not receipt:
                raise ArrayfeedError(
                    f"The {plan.stage} job ended, but task {task} left no result in "
                    f"{self.work_folder.work}. Every worker must see that folder at the same path."
                )
            yield receipt

    def run(self, stage: Stage[Any], title: str | None = None) -> None:
        """Run a stage's job to its end."""
        plan = stage.handle.plan
        try:
            with self._watching(title or plan.title, stage.handle):
                self.runner.run(plan.stage, stage, self.emit)
        except Exception as error:
            if failure := stage.handle.failure():
                raise failure from error
            raise

    @contextmanager
    def _watching(self, title: str, handle: Handle[Plan]) -> Iterator[None]:
        """Counting receipts shows progress on every runner, without relying on its metrics."""
        plan, checkpoint = handle.plan, handle.checkpoint
        total, receipts = plan.samples if handle.tasks else 0, plan.receipts
        pause = _BUCKET_POLL_SECONDS if storage.is_remote(checkpoint.work) else _LOCAL_POLL_SECONDS

        def report() -> None:
            share = checkpoint.done() / max(1, receipts)
            self.emit(Progress(title, round(total * share), total, plan.counting))

        with suppress(OSError):
            report()
        # Each report lists the receipts, so a job with many is polled less often.
        with repeating(report, pause * (1 + receipts / 2000)):
            yield
        self.emit(Progress(title, total, total, plan.counting, ended=True))
