"""The forks that decode for a local run on Linux."""

import signal
import subprocess
import sys

import h5py
import numpy as np
import pytest

from arrayfeed.errors import UsageError
from tests.reading.datasets import run_python
from tests.support import assert_same_bits, build, everything, shard_checksums

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks"),
]


def recordings():
    """Enough for three tasks."""
    return np.random.default_rng(0).random((6, 600, 4000))


def test_the_work_is_done_in_forks_only_while_they_serve():
    code = """
        import os
        from arrayfeed.stages import forks

        with forks.serving(os.getpid, 2):
            print(forks.call(os.getpid) != os.getpid(), forks.call(os.getppid) == os.getppid())
        print(forks.call(os.getpid) == os.getpid())
    """
    assert run_python(code).split() == ["True"] * 3


@pytest.mark.parametrize("victim", ["os.getpid()", "os.getppid()"], ids=["fork", "child"])
def test_the_child_and_its_forks_die_together(victim):
    code = (
        "import os, time; from arrayfeed.stages import forks\n"
        f"work = lambda: [os.kill({victim}, 9), time.sleep(300)]\n"
        "with forks.serving(work, 3): forks.call(work)"
    )
    # All hold the pipe of the output, so reading it to its end waits for all.
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=120)
    assert done.returncode == -signal.SIGKILL


@pytest.fixture
def files(tmp_path):
    for number, values in enumerate(recordings()):
        with h5py.File(tmp_path / f"{number}.h5", "w") as file:
            file.create_dataset("x", data=values, chunks=(10, 4000), fletcher32=True)
    return {"input": "*.h5", "sample_axis": 0}


@pytest.mark.parametrize("steps", [[], ["standardize"]])
def test_forks_write_what_one_thread_writes(tmp_path, isolated, files, steps):
    features = {"x": {"path": "x", "steps": steps}}
    one, three = (
        build(tmp_path, features, output=f"{n}", options=_workers(n), **files) for n in (1, 3)
    )
    assert shard_checksums(one) == shard_checksums(three)
    if not steps:
        assert_same_bits(everything(three)["x"], recordings().reshape(-1, 4000))


def test_bad_input_in_a_fork_is_reported_as_such(tmp_path, isolated, files):
    content = bytearray((tmp_path / "2.h5").read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / "2.h5").write_bytes(content)
    with pytest.raises(UsageError, match=r"2\.h5"):
        build(tmp_path, {"x": {"path": "x"}}, options=_workers(3), **files)


def _workers(count):
    return {"beam_args": [f"--direct_num_workers={count}"]}
