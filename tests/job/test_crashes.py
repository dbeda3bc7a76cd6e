"""Real runs, killed at seeded moments of every stage. ARRAYFEED_KILLS sets how many."""

import os
import random
import resource
import signal
import subprocess
import time
from collections import Counter

import numpy as np
import psutil
import pytest

import arrayfeed
from arrayfeed.dataset.read.verify import verify
from tests.support import COMMAND, command, shard_checksums

pytestmark = pytest.mark.slow

CONFIG = """\
input: "*.npz"
output: out
sample_axis: 0
features:
  x: {path: x, steps: [standardize]}
  y: {path: y}
split:
  fractions: {train: 0.8, test: 0.2}
  stratify_by: y
shard_mb: 2
"""
# The file whose appearance shows that a stage is under way, and about how long that goes on.
STAGES = {
    "start": ("run.json", 1.0),
    "scan": ("work/*/scan/*/spool/*", 0.2),
    "select": ("work/*/scan/*/done/2", 1.5),
    "fit": ("work/*/fit/*/done/*", 1.0),
    "write": ("work/*/write/*/done/*", 0.6),
    "finish": ("work/*/write/*/merged-statistics", 0.1),
    "commit": ("commit.json", 0.004),
}
KILLS = int(os.environ.get("ARRAYFEED_KILLS", len(STAGES)))


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("crashes"), np.random.default_rng(0)
    for number in range(12):
        x, y = rng.random((500, 4000), np.float32), rng.integers(0, 4, 500)
        np.savez(folder / f"{number}.npz", x=x, y=y)
    (folder / "config.yaml").write_text(CONFIG)
    done = command("run", folder / "config.yaml")
    assert done.returncode == 0, done.stderr
    return folder / "config.yaml", arrayfeed.open(folder / "out")


def start(config, output, **options):
    arguments = [*COMMAND, "run", str(config), "--output", str(output)]
    return psutil.Popen(
        arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options
    )


def wait_for(process, output, pattern, count=1):
    deadline = time.monotonic() + 200
    while process.poll() is None:
        assert time.monotonic() < deadline
        try:
            if len(list((output / ".arrayfeed").glob(pattern))) >= count:
                return
        except FileNotFoundError:
            return
        time.sleep(0.001)


def descendants(process):
    try:
        return process.children(recursive=True)
    except psutil.NoSuchProcess:
        return []


def assert_all_end(processes):
    _, alive = psutil.wait_procs(processes, timeout=5)
    assert not [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]


def assert_resumes(reference, output):
    config, whole = reference
    if (output / "manifest.json").exists():
        assert verify(output) == []
    done = command("run", config, "--output", output)
    assert done.returncode == 0, done.stderr
    data = arrayfeed.open(output)
    assert verify(output) == []
    assert shard_checksums(data) == shard_checksums(whole)
    assert data.statistics == whole.statistics
    assert not (output / ".arrayfeed").exists()
    return done.stderr


@pytest.mark.parametrize("number", range(KILLS))
def test_a_killed_run_resumes_to_the_same_dataset(reference, tmp_path, number):
    pattern, seconds = list(STAGES.values())[number % len(STAGES)]
    process = start(reference[0], tmp_path / "out")
    wait_for(process, tmp_path / "out", pattern)
    time.sleep(random.Random(number).uniform(0, seconds))
    workers = descendants(process) if seconds > 0.01 else []
    if process.poll() is None:
        process.kill()
    process.communicate()
    assert_all_end(workers)
    print("exit status", process.returncode)
    assert_resumes(reference, tmp_path / "out")


def test_only_the_last_quarter_is_written_again(reference, tmp_path):
    tasks = len(reference[1].manifest.splits["train"].shards)
    process = start(reference[0], tmp_path / "out")
    wait_for(process, tmp_path / "out", "work/*/write/*/done/*", tasks * 3 // 4 + 2)
    workers = descendants(process)
    process.send_signal(signal.SIGINT)
    assert "Interrupted" in process.communicate(timeout=10)[1]
    assert process.returncode == 130
    assert_all_end(workers)
    staged = {path.stat().st_mtime_ns for path in (tmp_path / "out").rglob("train-*")}
    assert "Reused the fitted graph" in assert_resumes(reference, tmp_path / "out")
    kept = Counter(
        p.stat().st_mtime_ns in staged for p in (tmp_path / "out").rglob("train-*.tfrecord")
    )
    assert kept[True] >= tasks * 3 // 4


@pytest.mark.parametrize("stage", ["scan", "write"])
def test_a_worker_that_dies_is_an_error(reference, tmp_path, stage):
    process = start(reference[0], tmp_path / "out")
    wait_for(process, tmp_path / "out", STAGES[stage][0])
    workers = descendants(process)
    workers[-1].kill()
    message = process.communicate(timeout=30)[1]
    assert process.returncode == 1
    assert "A worker process died (SIGKILL)" in message
    assert_all_end(workers)
    assert_resumes(reference, tmp_path / "out")


def test_a_disk_that_refuses_writes_is_an_error(reference, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))

    process = start(reference[0], tmp_path / "out", preexec_fn=limit)
    message = process.communicate(timeout=100)[1]
    assert process.returncode == 1
    assert message.splitlines()[-1].startswith("Error: The disk is full")
    assert_resumes(reference, tmp_path / "out")
