"""Runs in the real child process: with steps, with few open files, and stuck in a library."""

import json
import os
import resource
import signal
import subprocess
import sys
import textwrap

import h5py
import numpy as np
import pytest

import arrayfeed
from tests.reading.datasets import run_python
from tests.support import assert_same_bits, build, command, everything

pytestmark = pytest.mark.slow

X = np.random.default_rng(0).normal(5, 2, (600, 8))
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the watchdog reads /proc")


def test_a_run_with_steps_in_the_child_matches_numpy(tmp_path, isolated):
    np.savez_compressed(tmp_path / "a.npz", x=X, y=np.arange(600) % 3)
    features = {"x": {"path": "x", "steps": ["standardize"]}, "y": {"path": "y"}}
    split = {"fractions": {"train": 0.8, "test": 0.2}, "stratify_by": "y"}
    found = everything(build(tmp_path, features, input="a.npz", sample_axis=0, split=split))
    train = X[np.array(found["_split"]) == "train"]
    np.testing.assert_allclose(found["x"], (X - train.mean()) / train.std(), rtol=2e-7)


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


def test_hundreds_of_arrays_in_memory_fit_in_256_descriptors(tmp_path):
    code = """
        import resource, sys, arrayfeed
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        arrays = {f"f{n}": [str(n), "a"] for n in range(300)}
        config = {"output": sys.argv[1], "sample_axis": 0, "features": dict.fromkeys(arrays)}
        print(*arrayfeed.run({**config, "shuffle": False}, arrays=arrays).arrays()[0].values())
    """
    assert run_python(code, tmp_path / "out").split() == list(map(str, range(300)))


@pytest.fixture
def impatient(tmp_path):
    """An environment in which the watchdog allows one second, and a child logs as its fork dies."""
    code = """
        import os, signal
        from arrayfeed.sources.hdf5 import watchdog

        watchdog.PATIENCE_SECONDS = 1
        log = lambda *_: os.write(2, b"A library logs a line.\\n" * 100)
        os.register_at_fork(after_in_parent=lambda: signal.signal(signal.SIGCHLD, log))
    """
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(textwrap.dedent(code))
    paths = [str(tmp_path / "site"), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}


@linux_only
@pytest.mark.parametrize("steps", [[], ["standardize"]], ids=["in the child", "in its fork"])
def test_a_spin_within_the_hdf5_library_ends_with_the_files_name(tmp_path, impatient, steps):
    """The mappings of a virtual dataset lie in a heap, which opening the dataset parses."""
    with h5py.File(tmp_path / "a.h5", "w") as file:
        features = {"x": {"path": "x", "sample_axis": 0, "steps": steps}}
        layout = h5py.VirtualLayout((3,), "f8")
        layout[:] = h5py.VirtualSource(".", "d", (3,))
        file.create_virtual_dataset("x", layout)
    content = bytearray((tmp_path / "a.h5").read_bytes())
    content[content.index(b"GCOL") + 24] ^= 0xFF
    (tmp_path / "a.h5").write_bytes(content)
    config = {"input": "a.h5", "output": "out", "features": features}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    done = command("run", tmp_path / "config.yaml", env=impatient)
    assert done.returncode == 2
    assert done.stderr.startswith(f"Error: {tmp_path}/a.h5 is damaged: the HDF5 library made no")
    assert not (tmp_path / "out").exists()


@linux_only
def test_a_slow_disk_and_a_long_healthy_read_are_left_alone(tmp_path, impatient):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=X, compression="gzip")
    code = """
        import sys, threading, time
        from arrayfeed.sources import open_source

        def spin():
            while True:
                pass

        with open_source(sys.argv[1], root="/", allow_pickle=False) as source:
            while time.thread_time() < 4:
                source.select("x")[0].read()
            threading.Thread(target=spin, daemon=True).start()
            time.sleep(4)
        print("alive")
    """
    assert run_python(code, tmp_path / "a.h5", env=impatient) == "alive\n"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
@pytest.mark.parametrize("victim", ["os.getpid()", "os.getppid()"], ids=["fork", "child"])
def test_the_child_and_its_fork_die_together(victim):
    code = (
        "import os, time; from arrayfeed.job.overlap import while_tensorflow_loads;"
        f"work = lambda: [os.kill({victim}, 9), time.sleep(300)];"
        "while_tensorflow_loads('tensorflow', work, print)"
    )
    # Both hold the pipe of the output, so reading it to its end waits for both.
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=120)
    assert done.returncode == -signal.SIGKILL
