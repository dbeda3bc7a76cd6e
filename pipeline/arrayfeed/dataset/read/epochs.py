"""Numbering the passes over a loader, also where a DataLoader's workers make them.

Each worker has a copy of the loader, which is dropped after the pass. So workers claim an epoch in
a temporary folder, where those of one pass find the same number and the next pass finds it taken.
"""

import itertools
import os
import secrets
import shutil
import tempfile
import threading
import weakref
from contextlib import suppress

from arrayfeed.dataset.read.pytorch import LoaderWorker

_counting = threading.Lock()


class Epochs:
    def __init__(self) -> None:
        self._next = 0
        self._name = f"arrayfeed-epochs-{secrets.token_hex(12)}"
        weakref.finalize(self, _remove, self._name, os.getpid())

    def begin(self, worker: LoaderWorker | None = None) -> int:
        """The number of a pass that starts now."""
        if worker:
            return self._claim(worker)
        with _counting:
            epoch = self._next
            if os.path.isdir(_path(self._name)):  # Workers have made passes, and may make more.
                epoch = self._claim(LoaderWorker(number=0, workers=0, seed=0))
            self._next = epoch + 1
            return epoch

    def _claim(self, worker: LoaderWorker) -> int:
        """A link is made in one step, with its content, and only if it does not exist."""
        os.makedirs(_path(self._name), 0o700, exist_ok=True)
        team = f"{worker.seed}-{worker.workers}"
        for epoch in itertools.count(self._next):
            with suppress(FileExistsError):
                os.symlink(team, _path(self._name, epoch))
            with suppress(FileExistsError):  # Workers that persist or are seeded alike come again.
                if os.readlink(_path(self._name, epoch)) == team:
                    os.symlink(team, _path(self._name, f"{epoch}.{worker.number}"))
                    break
        return epoch


def _path(name: str, entry: object = "") -> str:
    return os.path.join(tempfile.gettempdir(), name, str(entry))


def _remove(name: str, process: int) -> None:
    if os.getpid() == process:
        shutil.rmtree(_path(name), ignore_errors=True)
