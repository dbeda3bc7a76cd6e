"""The benchmark runs, and its contenders' records agree with NumPy. No time is judged."""

import subprocess
import sys

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.slow


def printed_lines(options, folder):
    command = [sys.executable, "-m", "benchmarks", *options.split(), "--folder", folder]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert not (folder / "output").exists()
    return done.stdout.splitlines()


@pytest.mark.exhaustive
def test_the_races_print_a_ratio_for_each_peer(tmp_path):
    lines = printed_lines("--scale 0.01 --workloads w3 --check-peers", tmp_path)
    assert [line.count("x**") for line in lines if line.startswith("| w3")] == [3, 2, 0]


@pytest.mark.exhaustive
def test_the_log_mel_race_prints_a_ratio_for_each_script(tmp_path):
    header, _, row, _ = printed_lines("--scale 0.005 --suites signals", tmp_path)
    assert header == "| arrayfeed | float64 | float32 | tuned |"
    assert row.count("x**") == 3
