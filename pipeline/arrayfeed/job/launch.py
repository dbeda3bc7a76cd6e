"""Start the build, usually in a process that is set up for it."""

import os
import tempfile

from arrayfeed import storage
from arrayfeed.job import child, lean
from arrayfeed.job.events import Emit
from arrayfeed.job.request import Moves, Request

_CANCEL_SECONDS = 4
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
    # It keeps that much for each arena, and the threads of every phase would get new ones.
    "MALLOC_ARENA_MAX": "1",
}


def build_here(request: Request, emit: Emit) -> Moves:
    from arrayfeed.job.build import build  # Only the process that builds needs all that.

    return build(request, emit)


def build_apart(request: Request, emit: Emit, *, debug: bool) -> Moves:
    parent = None
    if not storage.is_remote(request.workspace.work):
        # Temporary files can be as large as an input, and /tmp is often held in memory.
        parent = request.workspace.path("temp")
        storage.remove_tree(parent)
        os.makedirs(parent)
    with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as temp:
        grace = 0 if request.runner.is_local else _CANCEL_SECONDS
        environment = {**_CHILD_ENVIRONMENT, "TMPDIR": temp}
        environment[lean.SWITCH] = "1" if _is_self_contained(request) else ""
        return child.call(build_here, request, emit, child.Isolation(environment, grace, debug))


def _is_self_contained(request: Request) -> bool:
    """Whether the run needs no cluster or bucket, and runs no code of the user's."""
    config, workspace = request.config, request.workspace
    paths = [
        workspace.work,
        workspace.staged,
        *(feature.table or "" for feature in config.features.values()),
        *(file.path for unit in request.units for file in unit.files),
    ]
    runs_users_code = request.function or config.allow_pickle
    return request.runner.is_local and not (runs_users_code or any(map(storage.is_remote, paths)))
