"""Reading the inputs while TensorFlow loads. docs/performance.md has what that saves.

Importing and decoding are both nearly all Python, so two threads would gain nothing. A fork has a
GIL of its own, and unlike a new interpreter it need not import Beam again.
"""

import importlib
import multiprocessing
import os
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import TypeVar

from arrayfeed.job.child import Outcome
from arrayfeed.progress import Emit
from arrayfeed.stages.forks import end_as, follow_parent
from arrayfeed.stages.graph import load_tensorflow

_T = TypeVar("_T")


def while_tensorflow_loads(module: str, work: Callable[[], _T], emit: Emit) -> _T:
    """Does `work` in a fork of the child process, which must not have begun any work itself."""
    ours, theirs = multiprocessing.Pipe()
    fork = multiprocessing.get_context("fork").Process(target=_answer, args=[work, theirs])
    fork.start()
    theirs.close()
    threading.Thread(target=importlib.import_module, args=[module], daemon=True).start()
    try:
        outcome: Outcome[_T] = ours.recv()
    except (EOFError, OSError):
        fork.join()
        end_as(fork.exitcode or 1)
    result = outcome.unwrap()
    load_tensorflow(module, emit)  # Two threads that import at once can see half-made modules.
    fork.join()
    return result


def _answer(work: Callable[[], object], parent: Connection) -> None:
    follow_parent()
    parent.send(Outcome.of(work))
    os._exit(0)
