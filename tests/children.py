"""Real child processes that outlast a run, so that the tests import Beam and TensorFlow once.

Before each run, such a child takes on what a new one would have inherited from its caller.
"""

import importlib
import os
import site
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from arrayfeed.job import child
from arrayfeed.runners.pool import Pool
from arrayfeed_transforms import function

start_afresh = child.started
_ROOT = str(Path(__file__).parent.parent)
_WORKERS = 2
_original_constants = {}


class KeptChildren:
    def __init__(self, temp):
        self.constants = {}
        """By module and name, what the current test has changed."""
        self._temp, self._idle = str(temp), {True: [], False: []}

    @contextmanager
    def started(self, setup, *, temp_in=None, debug=False):
        if setup.grace or debug:
            with start_afresh(setup, temp_in=temp_in, debug=debug) as fresh:
                yield fresh
            return
        idle = self._idle[bool(setup.workers)]
        kept = idle.pop() if idle else self._start(setup)
        try:
            state = _State(os.getcwd(), dict(os.environ), self.constants, setup.prepare, self._temp)
            kept.call(state.take_on_everywhere, print)
            yield kept
        finally:
            idle.append(kept) if kept.is_idle else kept.kill()

    def _start(self, setup):
        setup = replace(setup, prepare=partial(site.addsitedir, _ROOT))
        if setup.workers:
            imports = [*setup.libraries.imports, "arrayfeed_transforms.fit.analyze"]
            libraries = replace(setup.libraries, imports=imports)
            setup = replace(setup, workers=_WORKERS, libraries=libraries, later_imports=())
        kept = child.Child(setup.libraries, debug=False)
        kept.begin(setup, tempfile.mkdtemp(dir=self._temp))
        return kept

    def kill(self):
        for kept in (*self._idle[True], *self._idle[False]):
            kept.kill()


@dataclass
class _State:
    folder: str
    environment: dict
    constants: dict
    prepare: object
    tests_temp: str

    def take_on_everywhere(self, *, emit, pool):
        self.take_on()
        pool.call_everywhere(self.take_on)

    def take_on(self):
        os.chdir(self.folder)
        os.environ.clear()
        os.environ |= self.environment
        for (module, name), value in (_original_constants | self.constants).items():
            found = importlib.import_module(module)
            _original_constants.setdefault((module, name), getattr(found, name))
            setattr(found, name, value)
        self._forget_users_code()
        self.prepare()

    def _forget_users_code(self):
        function._load.cache_clear()
        if any(entry.startswith(self.tests_temp) for entry in sys.path):
            sys.path[:] = [entry for entry in sys.path if not entry.startswith(self.tests_temp)]
            for name, module in list(sys.modules.items()):
                if str(vars(module).get("__file__")).startswith(self.tests_temp):
                    del sys.modules[name]


class InProcess:
    """In place of a child, for the tests that put a fault into one of its functions."""

    @classmethod
    @contextmanager
    def started(cls, setup, **options):
        yield cls()

    def call(self, work, emit):
        return work(emit=emit, pool=Pool())
