"""The benchmark runs, and its contenders' records agree with NumPy. No time is judged."""

import subprocess
import sys

import pytest

from tests.support import ROOT


@pytest.mark.slow
def test_the_races_print_a_ratio_for_each_peer(tmp_path):
    small = "--scale 0.01 --workloads w3 --check-peers"
    command = [sys.executable, "-m", "benchmarks", *small.split(), "--folder", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    rows = [line for line in done.stdout.splitlines() if line.startswith("| w3")]
    assert [row.count("x**") for row in rows] == [3, 2]
    assert not (tmp_path / "output").exists()
