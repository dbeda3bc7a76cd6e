"""What real buckets do and emulators do not: rate limits, races, old protocols and latency."""

import gc
import json
import os
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import fsspec
import h5py
import numpy as np
import pytest

import arrayfeed
from arrayfeed import ArrayfeedError, storage
from arrayfeed.dataset.read.verify import verify
from arrayfeed.errors import UsageError
from arrayfeed.job import lock
from arrayfeed.runners import choose_runner
from arrayfeed.samples import spans
from arrayfeed.stages.write import SamplePlan
from arrayfeed.storage import drivers
from arrayfeed.storage.drivers.base import BucketDriver
from tests.job import test_reruns
from tests.job.test_reruns import run
from tests.sources.matfiles import put, put_cell, tagged, v73
from tests.sources.test_remote import remote
from tests.storage import test_buckets
from tests.storage.servers import wait_for
from tests.support import assert_same_bits, everything

pytestmark = pytest.mark.slow
server, folder, calls = test_buckets.server, test_buckets.folder, test_reruns.calls
ONLY_S3 = pytest.mark.parametrize("server", ["s3"], indirect=True)
LAPSED = json.dumps({"run": "old", "host": "other", "time": 0}).encode()
X = np.random.default_rng(0).random((30, 5))


@pytest.fixture
def config(folder, tmp_path):
    np.save(tmp_path / "x.npy", X)
    features = {"x": {"sample_axis": 0}}
    return {"input": tmp_path / "x.npy", "output": f"{folder}/out", "features": features}


@pytest.mark.parametrize("lapsed", [False, True])
def test_of_runs_that_start_together_one_gets_the_lease(server, folder, monkeypatch, lapsed):
    monkeypatch.setattr(lock, "_SETTLE_SECONDS", 0)
    paths = [f"{folder}/{trial}/lock" for trial in range(5)]
    for path in paths * lapsed:
        storage.write_bytes(path, LAPSED)
    together = threading.Barrier(3 * len(paths), timeout=120)

    def contend(path):
        together.wait()
        with ExitStack() as stack:
            held = None
            with suppress(UsageError):
                held = stack.enter_context(lock.locked(path, "out"))
            together.wait()
        return path if held else None

    with server.gate.under(delay=0.05), ThreadPoolExecutor(together.parties) as pool:
        assert sorted(filter(None, pool.map(contend, 3 * paths))) == paths
    assert not list(storage.walk(folder))


def test_a_run_that_slept_through_its_lease_changes_nothing(config, calls, monkeypatch):
    path = f"{config['output']}/.arrayfeed/lock"
    old = run(config).manifest
    with ExitStack() as other:

        def take_over():
            with monkeypatch.context() as patch:
                patch.setattr(lock, "_is_live", lambda holder: False)
                other.enter_context(lock.locked(path, "out"))

        calls(SamplePlan, "run", 0, take_over)
        with pytest.raises(ArrayfeedError, match="took over"):
            run(config, overwrite=True, seed=5)
        assert arrayfeed.open(config["output"]).manifest == old
        assert storage.stat(path) and storage.is_folder(f"{config['output']}/.arrayfeed/staged")
    assert run(config, overwrite=True, seed=5).manifest.config["seed"] == 5


def test_a_rerun_writes_again_a_shard_that_the_bucket_has_lost(config, calls):
    config["shard_mb"] = 0.0005
    written = calls(SamplePlan, "run", 2, test_reruns.disk_full)
    with pytest.raises(Exception, match="No space left"):
        run(config)
    staged = storage.walk(f"{config['output']}/.arrayfeed/staged")
    storage.remove(next(file.path for file in staged if "/train-0-" in file.path))
    before = len(written)
    data = run(config)
    again = [task for _, task, _ in written[before:]]
    assert 0 in again and 1 not in again
    assert verify(data.path) == []
    assert_same_bits(everything(data)["x"], X)


def test_every_kind_of_request_outlasts_a_busy_spell(server, folder):
    for name in "abc":
        storage.write_bytes(f"{folder}/in/{name}", name.encode())
    requests = [
        lambda: storage.stat(f"{folder}/in/a").size,
        lambda: storage.read_bytes(f"{folder}/in/a"),
        lambda: storage.is_folder(f"{folder}/in"),
        lambda: storage.move(f"{folder}/in/b", f"{folder}/out/b"),
        lambda: storage.remove(f"{folder}/in/c"),
        lambda: storage.write_bytes(f"{folder}/out/d", b"d"),
    ]
    with server.gate.under(busy_until=time.time() + 12), ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda call: call(), requests))[:3] == [1, b"a", True]
    assert sorted(storage.read_bytes(info.path) for info in storage.walk(folder)) == [
        b"a",
        b"b",
        b"d",
    ]
    drivers._connect.cache_clear()  # That client now sends slowly.


@ONLY_S3
def test_an_older_s3_store_takes_a_run_and_a_large_file(server, config):
    content = np.random.default_rng(1).bytes(20 * 2**20)
    with server.gate.under(old=True):
        assert_same_bits(everything(run(config))["x"], X)
        storage.write_bytes(f"{config['output']}/.arrayfeed/lock", LAPSED)
        assert_same_bits(everything(run(config, overwrite=True))["x"], X)
        storage.write_bytes(path := f"{config['output']}-large", content)
        assert storage.read_bytes(path) == content
    assert 400 not in {request["status"] for request in server.gate.requests}


def test_public_data_and_data_whose_reader_pays(server, config, monkeypatch, tmp_path):
    scheme = server.scheme
    with server.gate.under(preparing=True):
        for bucket in ("public", "paid"):
            storage.write_bytes(f"{scheme}://{bucket}/raw/x.npy", config["input"].read_bytes())
        run(config, output=f"{scheme}://public/dataset")
    with pytest.raises(UsageError, match=f"Permission denied.*{scheme}://requester-pays@paid/"):
        run(config, input=f"{scheme}://paid/raw")
    payer = "requester-pays:mine" if scheme == "gs" else "requester-pays"
    assert_same_bits(everything(run(config, input=f"{scheme}://{payer}@paid/raw"))["x"], X)

    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    lapsed = {
        "type": "authorized_user",
        "client_id": "",
        "client_secret": "",
        "refresh_token": None,
    }
    (tmp_path / "lapsed.json").write_text(json.dumps(lapsed))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "lapsed.json"))
    with pytest.raises(ArrayfeedError, match=f"{scheme}://anonymous@public/"):
        arrayfeed.open(f"{scheme}://public/dataset")
    assert verify(f"{scheme}://anonymous@public/dataset") == []
    data = run(config, input=f"{scheme}://anonymous@public/raw/*.npy", output=tmp_path / "out")
    assert_same_bits(everything(data)["x"], X)
    with pytest.raises(UsageError, match="takes only anonymous@") as caught:
        storage.stat(f"{scheme}://name:hush@public/x")
    assert "hush" not in str(caught.value)


@ONLY_S3
def test_a_dataset_is_read_with_the_flags_that_it_was_written_with(server, config, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    flags = ["--s3_access_key_id=mine", "--s3_secret_access_key=hush"]
    data = arrayfeed.run(config, beam_args=flags, quiet=True)
    with pytest.raises(ArrayfeedError, match="credentials"):
        arrayfeed.open(config["output"])
    choose_runner([]).activate()
    assert_same_bits(everything(pickle.loads(pickle.dumps(data)))["x"], X)
    held = data.apply(config["input"], output=f"{config['output']}-held", quiet=True)
    assert_same_bits(everything(held)["x"], X)
    choose_runner([]).activate()
    assert "hush" not in repr(data._contents.folder)


@pytest.mark.parametrize("server", ["gs"], indirect=True)
def test_google_is_reached_without_the_class_that_has_grpc(server, config, monkeypatch):
    import gcsfs

    assert not any(name.startswith("GCSFS_") for name in os.environ)
    drivers._connect.cache_clear()
    monkeypatch.setattr(gcsfs, "GCSFileSystem", None)  # Which that is depends on other packages.
    monkeypatch.setattr(fsspec.core, "url_to_fs", None)
    assert_same_bits(everything(run(config))["x"], X)


def write_hdf5(path, kind):
    """Gives the path to read, and its arrays."""
    rng = np.random.default_rng(0)
    x = rng.random((3000, 200))
    if kind == "cells":
        cells = list(x.reshape(20, 150, 200))
        with v73(path) as file:
            put(file, "first", x[:500], "double")
            refs = file.create_group("#refs#")
            nodes = [
                refs.create_dataset(str(n), data=c.T, compression=1) for n, c in enumerate(cells)
            ]
            put_cell(file, "x", [tagged(node, "double") for node in nodes])
        return "x{:}", cells
    with h5py.File(path, "w", libver="latest" if kind == "latest" else None) as file:
        file["first"] = x[:500]
        if kind == "text":
            x = np.array([str(row) for row in x[:, :20].tolist()], object)
            file.create_dataset("group/x", data=x, dtype=h5py.string_dtype())
        else:
            file.create_dataset("group/x", data=x, chunks=(10, 50), compression=1)
    return "group/x", [x]


@pytest.mark.parametrize(
    ("kind", "most"), [("chunks", 0), ("cells", 0), ("text", 1), ("latest", 3)]
)
def test_hdf5_waits_for_a_bucket_outside_its_lock(folder, tmp_path, monkeypatch, kind, most):
    path, expected = write_hdf5(tmp_path / "a.mat", kind)
    storage.copy_tree(str(tmp_path), folder)
    get, locked = BucketDriver.get, []

    def noting(*arguments):
        locked.append(h5py._objects.phil._is_owned())
        return get(*arguments)

    monkeypatch.setattr(BucketDriver, "get", noting)
    with remote(f"{folder}/a.mat") as source:
        for array, values in zip(source.select(path), expected, strict=True):
            assert not list(array.warnings(0))
            np.testing.assert_array_equal(np.concatenate([*array.slabs(0, 7, 140)]), values[7:140])
            np.testing.assert_array_equal(array.read(), values)
    assert len(locked) > 2 and sum(locked) <= most


def test_the_network_thread_collects_no_garbage_while_hdf5_may_wait_for_it(folder, tmp_path):
    path, _ = write_hdf5(tmp_path / "a.h5", "latest")
    storage.copy_tree(str(tmp_path), folder)
    threads, threshold = set(), gc.get_threshold()
    with ExitStack() as stack, remote(f"{folder}/a.h5") as source:
        gc.callbacks.append(lambda *_: threads.add(threading.current_thread().name))
        gc.set_threshold(1)
        stack.callback(gc.set_threshold, *threshold)
        stack.callback(gc.callbacks.pop)
        for array in source.select(path):
            array.read()
        seen = wait_for(threads.copy)
    assert "fsspecIO" not in seen and gc.isenabled()


@pytest.mark.parametrize("kind", ["ragged", "text"])
def test_reads_of_samples_that_vary_overlap(server, folder, tmp_path, set_constant, kind):
    rng = np.random.default_rng(0)
    parts = [[rng.random(length) for length in (3, 1, 4, 2)] for _ in range(12)]
    for number, rows in enumerate(parts):
        with h5py.File(tmp_path / f"{number}.h5", "w") as file:
            if kind == "text":
                file["x"] = parts[number] = [str(row) for row in rows]
            else:
                dataset = file.create_dataset("x", (4,), h5py.vlen_dtype("f8"))
                for place, row in enumerate(rows):
                    dataset[place] = row
    features = {"x": {"path": "x", **({"sample_axis": 0} if kind == "text" else {})}}
    config = {"input": tmp_path / "*.h5", "output": tmp_path / "out", "features": features}
    set_constant(spans, "_FILE_COST", spans._TASK_BYTES)
    with server.gate.under(delay=0.05):
        found = everything(run(config, work_dir=folder))["x"]
    for one, other in zip(found, (row for rows in parts for row in rows), strict=True):
        np.testing.assert_array_equal(one, other)
    reads = [r for r in server.gate.requests if "/spool/" in r["path"] and r["status"] == 206]
    assert len(reads) >= 24 and np.median([request["with"] for request in reads]) > 3
