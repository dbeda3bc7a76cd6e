"""The processes of a run: their work, their open files, and how they end."""

import gc
import json
import os
import resource
import signal
import site
import subprocess
import tempfile
import threading
import time
import weakref
from functools import partial

import h5py
import numpy as np
import psutil
import pytest

import arrayfeed
from arrayfeed import watchdog
from arrayfeed.errors import InputError, UsageError
from arrayfeed.job import child
from arrayfeed.job.supervisor import Libraries, Setup
from arrayfeed.runners import pool
from arrayfeed.samples import spans
from tests.children import start_afresh
from tests.dataset.datasets import run_python
from tests.job.test_crashes import assert_all_end
from tests.support import (
    COMMAND,
    ROOT,
    assert_same_bits,
    build,
    command,
    everything,
    shard_checksums,
)

X = np.random.default_rng(0).normal(5, 2, (600, 8))


def workers(count):
    return {"beam_args": [f"--direct_num_workers={count}"]}


def test_a_run_with_steps_in_a_new_child_matches_numpy(tmp_path, fresh_child):
    np.savez_compressed(tmp_path / "a.npz", x=X, y=np.arange(600) % 3)
    features = {"x": {"path": "x", "steps": ["standardize"]}, "y": {"path": "y"}}
    split = {"fractions": {"train": 0.8, "test": 0.2}, "stratify_by": "y"}
    before = psutil.Process().children(recursive=True)
    found = everything(build(tmp_path, features, input="a.npz", sample_axis=0, split=split))
    train = X[np.array(found["_split"]) == "train"]
    np.testing.assert_allclose(found["x"], (X - train.mean()) / train.std(), rtol=2e-7)
    assert set(psutil.Process().children(recursive=True)) <= set(before)


@pytest.mark.parametrize("is_used", [False, True])
def test_a_child_with_a_head_start_is_used_or_ended(fresh_child, is_used):
    before, libraries = set(psutil.Process().children()), Libraries(imports=["colorsys"])
    with child.head_start(libraries, debug=False):
        [early] = set(psutil.Process().children()) - before
        with child.started(Setup(libraries=libraries) if is_used else Setup()):
            assert len(set(psutil.Process().children()) - before) == (1 if is_used else 2)
    assert not early.is_running()


@pytest.fixture
def files(tmp_path, set_constant):
    """Each is a task of the scan."""
    set_constant(spans, "_FILE_COST", spans._TASK_BYTES)
    for number, values in enumerate(np.split(X, 6)):
        with h5py.File(tmp_path / f"{number}.h5", "w") as file:
            file.create_dataset("x", data=values, chunks=(100, 8), fletcher32=True)
    return {"input": "*.h5", "sample_axis": 0, "shard_mb": 0.01}


@pytest.mark.parametrize("steps", [[], ["standardize"]])
def test_three_workers_write_what_one_writes(tmp_path, files, steps):
    features = {"x": {"path": "x", "steps": steps}}
    one, three = (
        build(tmp_path, features, output=f"{n}", options=workers(n), **files) for n in (1, 3)
    )
    assert shard_checksums(one) == shard_checksums(three)
    if not steps:
        assert_same_bits(everything(three)["x"], X)


def test_bad_input_in_a_worker_is_reported_as_such(tmp_path, files):
    content = bytearray((tmp_path / "2.h5").read_bytes())
    content[content.index(X[250].tobytes())] ^= 1
    (tmp_path / "2.h5").write_bytes(content)
    with pytest.raises(UsageError, match=r"2\.h5"):
        build(tmp_path, {"x": {"path": "x"}}, options=workers(3), **files)


@pytest.mark.parametrize(
    ("cores", "gigabytes", "expected"), [(64, 256, 64), (64, 11, 32), (8, 1, 1)]
)
def test_the_pool_has_every_core_that_memory_allows(monkeypatch, cores, gigabytes, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores), raising=False)
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": gigabytes, "SC_PAGE_SIZE": 2**30}.get)
    monkeypatch.setattr(pool.Path, "read_text", lambda _: "max")
    assert pool.affordable_workers(64 * 2**20) == expected


def with_reader(folder, body):
    """A config with four files, whose reader runs `body`."""
    for number in range(4):
        (folder / f"{number}.txt").write_text(str(number))
    (folder / "mine.py").write_text(
        "import ctypes, multiprocessing, os, subprocess, time\n"
        "def square(number):\n    return number * number\n"
        f"def read(path):\n    x = int(open(path).read())\n    {body}\n    return {{'x': x}}\n"
    )
    config = {"input": "*.txt", "output": "out", "reader": "mine.py:read", "features": {"x": {}}}
    (folder / "config.yaml").write_text(json.dumps(config))
    return folder / "config.yaml"


def test_a_reader_runs_in_every_worker(tmp_path):
    data = arrayfeed.run(with_reader(tmp_path, "time.sleep(0.1); x = os.getpid()"), **workers(2))
    assert len(set(map(int, everything(data)["x"])) - {os.getpid()}) == 2


@pytest.mark.parametrize(
    "body",
    [
        "with multiprocessing.get_context('fork').Pool(1) as p: [x] = p.map(square, [x])",
        "with multiprocessing.get_context('spawn').Pool(1) as p: [x] = p.map(square, [x])",
        "x = square(x) + len(subprocess.run(['cat'], capture_output=True, timeout=60).stdout)",
    ],
    ids=["fork", "spawn", "stdin"],
)
def test_a_reader_may_start_processes(tmp_path, body):
    assert everything(arrayfeed.run(with_reader(tmp_path, body)))["x"] == [0, 1, 4, 9]


@pytest.mark.slow
def test_a_scripts_reader_may_use_a_pool_too(tmp_path):
    code = """
        import multiprocessing, sys, arrayfeed

        def square(number):
            return number * number

        def read(path):
            with multiprocessing.get_context("fork").Pool(1) as pool:
                return {"x": pool.map(square, [3])[0]}

        config = {"input": sys.argv[1], "output": sys.argv[2], "features": {"x": {}}}
        print(arrayfeed.run(config | {"reader": read}).arrays()[0]["x"])
    """
    (tmp_path / "a.txt").touch()
    assert run_python(code, tmp_path / "a.txt", tmp_path / "out") == "9\n"


@pytest.mark.parametrize("how", ["run", "read"])
def test_a_crash_in_a_reader_names_the_file_and_spares_the_caller(tmp_path, how, monkeypatch):
    config = with_reader(tmp_path, "x == 7 and ctypes.string_at(0)")
    data = arrayfeed.run(config) if how == "read" else None
    (tmp_path / "2.txt").write_text("7")
    monkeypatch.setattr(child, "started", start_afresh)
    with pytest.raises(InputError, match=r"SIGSEGV\) while reading \S+2\.txt with the reader mine"):
        if data:
            list(data.read(tmp_path / "*.txt", reader=f"{tmp_path}/mine.py:read"))
        else:
            arrayfeed.run(config)


def workers_around_a_load(*, emit, pool):
    before = pool.call(os.getpid)
    pool.load("wave")
    return before, pool.call(os.getpid)


def test_workers_are_replaced_though_the_caller_ignores_its_children():
    handler = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        finds_tests = partial(site.addsitedir, str(ROOT))
        with start_afresh(Setup(workers=1, prepare=finds_tests)) as driver:
            before, after = driver.call(workers_around_a_load, print)
    finally:
        signal.signal(signal.SIGCHLD, handler)
    assert before != after


def test_a_read_that_is_left_unfinished_leaves_nothing_behind(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "a.npz", x=np.zeros((3000, 1000)))
    data = build(tmp_path, {"x": {"path": "x", "sample_axis": 0}}, input="a.npz")
    monkeypatch.setattr(child, "started", start_afresh)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before, batches = psutil.Process().children(recursive=True), data.read(tmp_path / "a.npz")
    next(batches)
    started = set(psutil.Process().children(recursive=True)) - set(before)
    assert started and list(tmp_path.glob("arrayfeed-*"))
    del batches
    assert_all_end(started)
    assert not list(tmp_path.glob("arrayfeed-*"))


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["caller", "supervisor", "driver"])
def test_no_process_outlives_another_even_within_a_call_that_holds_the_gil(tmp_path, victim):
    body = (
        "subprocess.Popen(['sleep', '600']); os.mkdir(path + '.in'); ctypes.PyDLL(None).sleep(600)"
    )
    caller = psutil.Popen([*COMMAND, "run", with_reader(tmp_path, body)], stderr=subprocess.PIPE)
    while not list(tmp_path.glob("*.in")):
        assert caller.poll() is None
        time.sleep(0.05)
    family, [supervisor] = caller.children(recursive=True), caller.children()
    driver = min(supervisor.children(), key=lambda fork: (fork.create_time(), fork.pid))
    {"caller": caller, "supervisor": supervisor, "driver": driver}[victim].kill()
    message = caller.communicate(timeout=30)[1]
    assert victim == "caller" or b"A worker process died (SIGKILL)" in message
    assert_all_end(family)


def virtual_sources(file):
    layout = h5py.VirtualLayout(X.shape, "f8")
    for n in range(len(X)):
        layout[n] = h5py.VirtualSource(f"{n}.h5", "d", (8,))
    file.create_virtual_dataset("x", layout)
    return {"x": {"path": "x", "sample_axis": 0}}


def linked_samples(file):
    for n in range(len(X)):
        file[f"g/{n}"] = h5py.ExternalLink(f"{n}.h5", "d")
    return {"x": {"path": "g/*"}}


def linked_features(file):
    linked_samples(file)
    return {f"f{n}": {"path": f"g/{n}", "sample_axis": 0} for n in range(300)}


@pytest.mark.slow
@pytest.mark.parametrize("write", [virtual_sources, linked_samples, linked_features])
def test_hundreds_of_files_and_spools_fit_in_128_descriptors(tmp_path, write):
    for n, row in enumerate(X):
        with h5py.File(tmp_path / f"{n}.h5", "w") as part:
            part.create_dataset("d", data=row, chunks=(4,) if n % 8 else None)
    with h5py.File(tmp_path / "all.h5", "w") as file:
        config = {"input": "all.h5", "output": "out", "features": write(file)}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    done = command(
        *("run", tmp_path / "config.yaml", "--direct_num_workers=8"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128)),
    )
    assert done.returncode == 0, done.stderr
    found = everything(arrayfeed.open(tmp_path / "out"))
    rows = found.get("x") or [np.array(found[f"f{n}"]) for n in range(300)]
    assert_same_bits(rows, X[: 600 if "x" in found else 300])


@pytest.mark.slow
def test_hundreds_of_arrays_in_memory_fit_in_256_descriptors(tmp_path):
    code = """
        import resource, sys, arrayfeed
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        arrays = {f"f{n}": [str(n), "a"] for n in range(300)}
        config = {"output": sys.argv[1], "sample_axis": 0, "features": dict.fromkeys(arrays)}
        print(*arrayfeed.run({**config, "shuffle": False}, arrays=arrays).arrays()[0].values())
    """
    assert run_python(code, tmp_path / "out").split() == list(map(str, range(300)))


def spinning_file(path):
    """The mappings of a virtual dataset lie in a heap, which opening the dataset parses."""
    with h5py.File(path, "w") as file:
        layout = h5py.VirtualLayout((3,), "f8")
        layout[:] = h5py.VirtualSource(".", "d", (3,))
        file.create_virtual_dataset("x", layout)
    content = bytearray(path.read_bytes())
    content[content.index(b"GCOL") + 24] ^= 0xFF
    path.write_bytes(content)


@pytest.fixture
def impatient(tmp_path, monkeypatch):
    """From here on, the watchdog of a new process allows one second."""
    (folder := tmp_path / "site").mkdir()
    code = f"import {watchdog.__name__} as watchdog; watchdog.PATIENCE_SECONDS = 1"
    (folder / "sitecustomize.py").write_text(code)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)


@pytest.mark.slow
@pytest.mark.parametrize("verb", ["run", "inspect"])
def test_a_spin_within_the_hdf5_library_ends_with_the_files_name(tmp_path, impatient, verb):
    spinning_file(tmp_path / "a.h5")
    features = {"x": {"path": "x", "sample_axis": 0, "steps": ["standardize"]}}
    config = {"input": "a.h5", "output": "out", "features": features}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    done = command(verb, tmp_path / ("config.yaml" if verb == "run" else "a.h5"))
    assert done.returncode == 2
    assert done.stderr.startswith(f"Error: {tmp_path}/a.h5 is damaged: the HDF5 library made no")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_spin_within_read_is_an_error_that_the_caller_survives(tmp_path, fresh_child, impatient):
    data = build(tmp_path, {"x": {"path": "x", "sample_axis": 0}}, arrays={"x": np.zeros(3)})
    spinning_file(tmp_path / "a.h5")
    with pytest.raises(InputError, match=r"a\.h5 is damaged: the HDF5 library made no progress"):
        list(data.read(tmp_path / "a.h5"))


@pytest.mark.slow
def test_a_slow_disk_and_a_long_healthy_read_are_left_alone(tmp_path, impatient):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=X, compression="gzip")
    code = """
        import sys, threading, time
        from arrayfeed import watchdog
        from arrayfeed.sources import open_source

        def spin(until):
            while time.monotonic() < until:
                pass

        watchdog.start()
        with open_source(sys.argv[1], root="/", allow_pickle=False) as source:
            while time.thread_time() < 4:
                source.select("x")[0].read()
            threading.Thread(target=spin, args=[time.monotonic() + 4]).start()
            time.sleep(4)
        sum(range(10**8))  # One long call is no fault once the file is closed.
        print("alive")
    """
    assert run_python(code, tmp_path / "a.h5") == "alive\n"


def test_the_watchdog_keeps_no_array_of_the_thread_that_it_looks_at():
    def work():
        array = np.zeros(3)
        with watchdog.reading("a.h5", timed_bytes=0):
            (looking := threading.Thread(target=watchdog._positions)).start()
            looking.join()
        return weakref.ref(array)

    gc.disable()
    try:
        assert work()() is None
    finally:
        gc.enable()
