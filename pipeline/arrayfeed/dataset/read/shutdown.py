"""Keeping tf.data's threads out of Python while the interpreter exits.

A thread that wants the interpreter's lock by then never comes back, and an iterator that is still
alive waits for it for ever. A script that ended in the middle of an epoch hung that way.
"""

import atexit
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_SETTLE_SECONDS = 0.05
"""For a thread that was about to call in, and has to be told to stop."""
_PATIENCE_SECONDS = 30


class _Gate:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._inside = 0
        self._open = True
        self._process = os.getpid()

    @contextmanager
    def entering(self) -> Iterator[bool]:
        """False once Python is exiting: the caller must then end its pass."""
        with self._changed:
            self._inside += 1
        try:
            yield self._open
        finally:
            with self._changed:
                self._inside -= 1
                self._changed.notify_all()

    def close(self) -> None:
        if os.getpid() != self._process:  # A fork has none of the threads.
            return
        self._open = False
        with self._changed:
            self._changed.wait_for(lambda: not self._inside, _PATIENCE_SECONDS)
        time.sleep(_SETTLE_SECONDS)


GATE = _Gate()
atexit.register(GATE.close)
