"""Which processes a run gets, and what the driver among them is asked to do."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from arrayfeed import storage
from arrayfeed.job import child
from arrayfeed.job.output import Moves
from arrayfeed.job.request import Request
from arrayfeed.job.supervisor import LOCAL_RUN, Setup
from arrayfeed.progress import Emit
from arrayfeed.runners import Runner
from arrayfeed.runners.pool import Pool, affordable_workers
from arrayfeed.stages.errands import Errand
from arrayfeed.stages.work_folder import WorkFolder

_Result = TypeVar("_Result")


def build(request: Request, emit: Emit) -> Moves:
    temp = None
    if not storage.is_remote(request.work_folder.work):
        # Temporary files can be as large as an input, and /tmp is often held in memory.
        temp = request.work_folder.path("temp")
        storage.remove_tree(temp)
        os.makedirs(temp)
    return _call(partial(_build, request), request, emit, temp)


def commit_on_cluster(request: Request, errands: list[Errand], emit: Emit) -> None:
    _call(partial(_commit, request.options.runner, request.work_folder, errands), request, emit)


def _call(
    work: Callable[..., _Result], request: Request, emit: Emit, temp: str | None = None
) -> _Result:
    if not request.options.isolated:
        return work(emit=emit, pool=Pool())
    with child.started(_setup(request), temp_in=temp, debug=request.options.debug) as driver:
        return driver.call(work, emit)


def _setup(request: Request) -> Setup:
    runner = request.options.runner
    if not runner.is_local:
        return Setup(prepare=runner.activate, grace=runner.cancel_seconds * 1.25)
    return Setup(
        workers=runner.workers or affordable_workers(request.config.shard_mb * 2**20),
        libraries=LOCAL_RUN,
        later_imports=[request.tensorflow] if request.has_graph else [],
        prepare=runner.activate,
    )


def _build(request: Request, *, emit: Emit, pool: Pool) -> Moves:
    from arrayfeed.job.build import build  # The caller is spared Beam.
    from arrayfeed.stages.executor import Executor

    runner = replace(request.options.runner, pool=pool)
    return build(request, Executor(runner, request.work_folder, emit))


def _commit(
    runner: Runner, work_folder: WorkFolder, errands: list[Errand], *, emit: Emit, pool: Pool
) -> None:
    from arrayfeed.stages.commit import run_commit
    from arrayfeed.stages.executor import Executor

    run_commit(Executor(runner, work_folder, emit), errands)
