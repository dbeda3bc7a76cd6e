"""Start the build, usually in a process that is set up for it."""

import os
import sys
import tempfile
import traceback
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

from arrayfeed import storage
from arrayfeed.job import child
from arrayfeed.job.output import Moves
from arrayfeed.job.request import Request, RunOptions
from arrayfeed.progress import Emit
from arrayfeed.runners import Runner
from arrayfeed.stages.errands import Errand
from arrayfeed.stages.work_folder import WorkFolder

_OPTIONAL = ("apitools.", "boto3.", "google.auth.", "google.cloud.", "pymongo.", "scipy.")
"""Beam and TensorFlow import these if they can. docs/performance.md has what that costs."""
_CHILD_ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "-1",  # The graph is arithmetic on streams; a GPU is for training.
    "TF_CPP_MIN_LOG_LEVEL": "2",
    # tf.Transform needs Keras 2. Unless told so first, TensorFlow imports Keras 3 as well.
    "TF_USE_LEGACY_KERAS": "1",
    # Beam's threads fill the cores, so each runs its own operations, on data in its own cache.
    "TF_NUM_INTEROP_THREADS": "-1",
    "TF_NUM_INTRAOP_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # glibc would return each batch's buffers to the system, and fault them in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**27),
    # It keeps that much for each arena, and the threads of every stage would get new ones.
    "MALLOC_ARENA_MAX": "1",
}


def build_here(request: Request, emit: Emit, *, may_fork: bool = False) -> Moves:
    from arrayfeed.job.build import build  # Only the process that builds needs all that.

    return build(request, emit, may_fork=may_fork)


def build_apart(request: Request, emit: Emit) -> Moves:
    parent = None
    if not storage.is_remote(request.work_folder.work):
        # Temporary files can be as large as an input, and /tmp is often held in memory.
        parent = request.work_folder.path("temp")
        storage.remove_tree(parent)
        os.makedirs(parent)
    with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as temp:
        build = _build_lean if _is_self_contained(request) else build_here
        return child.call(build, request, emit, _isolation(request.options, TMPDIR=temp))


def commit_on_cluster(request: Request, errands: list[Errand], emit: Emit) -> None:
    order = request.options.runner, request.work_folder, errands
    if request.options.isolated:
        child.call(_commit_here, order, emit, _isolation(request.options))
    else:
        _commit_here(order, emit)


def _commit_here(order: tuple[Runner, WorkFolder, list[Errand]], emit: Emit) -> None:
    from arrayfeed.stages.commit import run_commit
    from arrayfeed.stages.executor import Executor

    runner, work_folder, errands = order
    runner.activate()
    run_commit(Executor(runner, work_folder, emit), errands)


def _isolation(options: RunOptions, **variables: str) -> child.Isolation:
    grace = options.runner.cancel_seconds * 1.25
    return child.Isolation(_CHILD_ENVIRONMENT | variables, grace, options.debug)


def _build_lean(request: Request, emit: Emit) -> Moves:
    """From here on, the libraries in _OPTIONAL are missing to all but the file formats."""
    sys.meta_path[:] = [_LeanFinder if one is PathFinder else one for one in sys.meta_path]
    # Neither a bucket's connections nor the system libraries of macOS survive a fork.
    return build_here(request, emit, may_fork=sys.platform == "linux")


class _LeanFinder(PathFinder):
    @classmethod
    def find_spec(cls, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        hidden = f"{fullname}.".startswith(_OPTIONAL) and not _a_format_wants(fullname)
        return None if hidden else super().find_spec(fullname, path, target)


def _a_format_wants(module: str) -> bool:
    """Some are read through SciPy. Once it is there, all of it must be."""
    callers = (str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(None))
    return module.startswith("scipy") and (
        "scipy" in sys.modules or any(name.startswith("arrayfeed.sources.") for name in callers)
    )


def _is_self_contained(request: Request) -> bool:
    """Whether the run needs no cluster or bucket, and runs no code of the user's."""
    config, work_folder = request.config, request.work_folder
    paths = [
        work_folder.work,
        work_folder.staged,
        config.reuse_fit or "",
        *(feature.table or "" for feature in config.features.values()),
        *(file.path for file_set in request.file_sets for file in file_set.files),
    ]
    runs_users_code = request.function or request.reader or config.allow_pickle
    return request.options.runner.is_local and not (
        runs_users_code or any(map(storage.is_remote, paths))
    )
