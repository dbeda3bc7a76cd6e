import gc
import os
import tempfile

# Set before any client is imported: each would otherwise ask a cloud's metadata server.
os.environ |= {"NO_GCE_CHECK": "true", "AWS_EC2_METADATA_DISABLED": "true"}
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from arrayfeed.inputs import column_info
from arrayfeed.job import child
from arrayfeed.samples import spans
from tests import children

gc.set_threshold(100_000)  # Collecting among TensorFlow's many objects is slow.

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _kept_children(tmp_path_factory):
    """Runs take the way that a user's do, in children that are kept from one test to the next.

    The libraries' temporary files go where pytest removes them.
    """
    kept, temp = children.KeptChildren(tmp_path_factory.getbasetemp()), tmp_path_factory.mktemp("t")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", str(temp))
        patch.setattr(tempfile, "tempdir", str(temp))
        patch.setattr(child, "started", kept.started)
        yield kept
    kept.kill()


@pytest.fixture
def set_constant(monkeypatch, _kept_children):
    """Changes a module's constant for one test, here and in the children."""

    def set_everywhere(module, name, value):
        monkeypatch.setattr(module, name, value)
        monkeypatch.setitem(_kept_children.constants, (module.__name__, name), value)

    return set_everywhere


@pytest.fixture
def fresh_child(monkeypatch):
    monkeypatch.setattr(child, "started", children.start_afresh)


@pytest.fixture
def in_process(monkeypatch):
    """Runs build in this process, where a test can count calls and make them fail."""
    monkeypatch.setattr(child, "started", children.InProcess.started)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def small_tasks(set_constant):
    """So that small files are shared among tasks, as large ones are."""
    set_constant(spans, "_TASK_BYTES", 9000)
    set_constant(spans, "_FILE_COST", 0)
    set_constant(column_info, "_SMALL_BYTES", 200)
