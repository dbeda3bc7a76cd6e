import os

# Set before any client is imported: each would otherwise ask a cloud's metadata server.
os.environ |= {"NO_GCE_CHECK": "true", "AWS_EC2_METADATA_DISABLED": "true"}
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import pytest
from hypothesis import HealthCheck, settings

from arrayfeed.job import child, launch

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")

_REAL_CALL = child.call


@pytest.fixture(scope="session", autouse=True)
def _runs_in_process():
    """`arrayfeed.run` builds in this process, so that Beam and TensorFlow are imported once.

    The command line and the `isolated` fixture use the real child process.
    """

    def call(function, argument, emit, how):
        return launch.build_here(argument, emit)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(child, "call", call)
        yield


@pytest.fixture
def isolated(monkeypatch):
    monkeypatch.setattr(child, "call", _REAL_CALL)
