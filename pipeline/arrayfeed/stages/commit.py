"""Commit: a cluster's workers move the files of a large dataset into place."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from arrayfeed import storage
from arrayfeed.beam_internals import beam
from arrayfeed.stages.errands import Errand, do_errands
from arrayfeed.stages.executor import Executor
from arrayfeed.stages.tasks import Handle, Plan, Stage, TaskNumbers
from arrayfeed.stages.work_folder import Checkpoint, Receipt

_ERRANDS_PER_TASK = 2000


@dataclass(frozen=True)
class CommitPlan(Plan):
    """Each task's errands are a file beside the plan, so that no worker loads them all."""

    stage, title, counting = "commit", "Committing", "files"

    errands: int

    @property
    def tasks(self) -> int:
        return math.ceil(self.errands / _ERRANDS_PER_TASK)

    @property
    def samples(self) -> int:
        return self.errands

    def run(self, task: int, checkpoint: Checkpoint) -> Receipt[None]:
        do_errands(json.loads(storage.read_bytes(checkpoint.path("errands", str(task)))))
        return Receipt(None)


class MoveFiles(beam.DoFn):
    def __init__(self, handle: Handle[CommitPlan]) -> None:
        self._handle = handle

    def process(self, task: int) -> Iterator[None]:
        yield from self._handle.run_task(task, CommitPlan.run)


class Commit(Stage[CommitPlan]):
    def expand(self, begin: Any) -> Any:
        return begin | TaskNumbers(self.handle.tasks) | beam.ParDo(MoveFiles(self.handle))


def run_commit(executor: Executor, errands: Sequence[Errand]) -> None:
    """An earlier attempt's receipts are of no use, since what is left to delete has changed."""
    stage_folder = executor.work_folder.path(CommitPlan.stage, "")
    errands = [errand for errand in errands if not errand[0].startswith(stage_folder)]
    plan = CommitPlan(len(errands))
    executor.work_folder.discard(plan.stage)
    checkpoint = executor.checkpoint(plan)

    def hand_out(task: int) -> None:
        # Every n-th, since a bucket limits the rate of requests for neighbouring names.
        content = json.dumps(errands[task :: plan.tasks]).encode()
        storage.write_bytes(checkpoint.path("errands", str(task)), content)

    list(storage.each(hand_out, range(plan.tasks), checkpoint.work))
    list(executor.results(Commit, plan))
