"""The driver's own share of a cluster's run, in a bucket that takes 50 ms for each request.

`pytest -m slow -s` prints the figures of docs/internals/performance.md.
ARRAYFEED_TASKS sets their size.
"""

import os
import time
from collections import Counter

import numpy as np
import pytest

from arrayfeed.config.load import load_config
from arrayfeed.job import output
from arrayfeed.job.request import RunOptions
from arrayfeed.job.run import run_job
from arrayfeed.runners.local import LocalRunner
from tests.storage import test_buckets

pytestmark = pytest.mark.slow
server, folder = test_buckets.server, test_buckets.folder
TASKS = int(os.environ.get("ARRAYFEED_TASKS", "60"))


def drivers_share(gate, url, folder, tasks):
    """The stages run here too, but without the delay, and do not count."""
    own, requests = Counter(), []

    def start():
        gate.reset()
        gate.set(delay=0.05)
        own.subtract(seconds=time.perf_counter(), processor=time.process_time())

    def stop():
        own.update(seconds=time.perf_counter(), processor=time.process_time())
        requests.extend(gate.requests)
        gate.set()

    class Cluster(LocalRunner):
        is_cluster = True

        def _run(self, *arguments):
            stop()
            super()._run(*arguments)
            start()

    np.save(folder / "x.npy", np.random.default_rng(0).random((tasks * 30, 128)))
    config = {"input": folder / "x.npy", "output": url, "features": {"x": {"sample_axis": 0}}}
    config |= {"shard_mb": 0.03, "split": {"fractions": {"train": 0.4, "val": 0.3, "test": 0.3}}}
    start()
    manifest = run_job(load_config(config), RunOptions(Cluster(), isolated=False), id)
    stop()
    shards = len(manifest.splits["train"].shards)
    print(f"\n{shards} tasks, {len(requests)} requests:", {k: round(n, 2) for k, n in own.items()})
    return shards, requests


def test_each_task_costs_the_driver_one_request_and_those_overlap(
    server, folder, tmp_path, monkeypatch
):
    monkeypatch.setattr(output, "MANY_ERRANDS", 1)
    few, fixed = drivers_share(server.gate, f"{folder}/few", tmp_path, 2)
    many, requests = drivers_share(server.gate, f"{folder}/many", tmp_path, TASKS)
    assert many - few > 0.9 * TASKS
    assert len(requests) - len(fixed) < 1.3 * (many - few)
    receipts = [r for r in requests if "/write/" in r["path"] and "/done/" in r["path"]]
    assert np.median([request["with"] for request in receipts]) > 8
