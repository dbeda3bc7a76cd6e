"""The driver's memory when there are very many files or samples."""

import json
import subprocess
import sys

import numpy as np
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]

# Plans everything, with Beam loaded, and stops when the write job would be submitted.
PLAN = """
import json, re, sys
from arrayfeed.beam import run_stages

def stop(stage):
    plan = stage.handle.plan
    positions = plan.partition.positions(plan.tasks - 1)
    share = (plan.assignment.splits_of(positions) == 0).mean()
    peak = int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) * 1024
    print(json.dumps({"samples": plan.samples, "share": share, "peak": peak}))
    sys.exit(0)

run_stages(json.loads(sys.argv[1]), stop)
"""


def plan(folder, sample_axis):
    config = {
        "input": str(folder / "in"),
        "output": str(folder / "out"),
        "features": {"x": {"sample_axis": sample_axis}},
        "split": {"fractions": {"train": 0.8, "test": 0.2}},
    }
    # No record is written, so the disk need not have room for them.
    script = f"from arrayfeed.job import space\nspace._check = id\n{PLAN}"
    found = json.loads(subprocess.check_output([sys.executable, "-c", script, json.dumps(config)]))
    print(found)
    assert found["share"] == pytest.approx(0.8, abs=0.01)
    assert found["peak"] < 1e9
    return found["samples"]


def test_planning_100_000_files(tmp_path):
    for number in range(100_000):
        path = tmp_path / f"in/{number // 1000}/{number}.npy"
        if number % 1000 == 0:
            path.parent.mkdir(parents=True)
        np.save(path, np.zeros(100))
    assert plan(tmp_path, "none") == 100_000


def test_planning_100_million_samples(tmp_path):
    (tmp_path / "in").mkdir()
    np.lib.format.open_memmap(tmp_path / "in/sparse.npy", "w+", np.float32, (10**8, 256))
    assert plan(tmp_path, 0) == 10**8
