"""The bucket file systems against emulators, with the local one and NumPy as the answer."""

import io
import os
import subprocess
import sys
import uuid
from functools import partial
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

from arrayfeed import ArrayfeedError, storage
from arrayfeed.errors import UsageError
from arrayfeed.runners import choose_runner
from arrayfeed.samples import spans
from arrayfeed.stages.scan import ScanPlan
from arrayfeed.storage import drivers
from tests.job import test_reruns
from tests.job.test_reruns import run
from tests.storage import servers
from tests.support import assert_same_bits, everything

MB = 2**20
calls = test_reruns.calls


@pytest.fixture(scope="module", params=["gs", "s3"])
def server(request, tmp_path_factory):
    scheme, folder = request.param, tmp_path_factory.mktemp("emulator")
    with (
        servers.emulator(scheme, folder) as gate,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name in filter(servers.is_cloud_setting, list(os.environ)):
            patch.delenv(name)
        for name, value in servers.client_settings(folder, **{scheme: gate.port}).items():
            patch.setenv(name, value)
        choose_runner([]).activate()
        yield SimpleNamespace(scheme=scheme, gate=gate)


@pytest.fixture
def folder(server):
    server.gate.set()
    return f"{server.scheme}://{servers.BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture(scope="module")
def noise(server):
    content = np.random.default_rng(0).bytes(20 * MB + 17)
    path = f"{server.scheme}://{servers.BUCKET}/noise"
    storage.write_bytes(path, content)
    return path, content


def test_listing_agrees_with_a_local_folder(folder, tmp_path):
    names = ["a.npy", "empty", "b c#?.npy", "sub/é.npy", "sub/deep/x", "sub2/y"]
    for root in (folder, str(tmp_path / "root")):
        for name in names:
            storage.write_bytes(f"{root}/{name}", b"" if name == "empty" else name.encode())
        storage.write_bytes(f"{root}-sibling/z", b"z")

    def observe(root):
        listings = [
            sorted((storage.relative(f.path, root), f.size) for f in storage.walk(root, depth))
            for depth in (None, 0, 1)
        ]
        paths = [f"{root}/{name}" for name in [*names, "sub", "su", "missing"]]
        kinds = [(storage.is_folder(path), storage.stat(path) is None) for path in paths]
        contents = [storage.read_bytes(f"{root}/{name}") for name in names]
        return listings, kinds, contents, list(storage.walk(f"{root}/missing"))

    assert observe(folder) == observe(str(tmp_path / "root"))
    assert all(storage.stat(info.path) == info for info in storage.walk(folder))
    storage.remove_tree(folder)
    assert not storage.is_folder(folder)
    assert storage.read_bytes(f"{folder}-sibling/z") == b"z"


def test_a_file_appears_whole_or_not_at_all(folder):
    path = f"{folder}/file"
    storage.write_bytes(path, b"old")
    before = storage.stat(path)
    with pytest.raises(KeyboardInterrupt), storage.create(path) as file:
        file.write(bytes(17 * MB))
        raise KeyboardInterrupt
    assert list(storage.walk(folder)) == [before]
    storage.write_bytes(path, b"new")
    assert storage.stat(path).version != before.version


@pytest.mark.parametrize("end", [b"\r", b"\r\n", b"\n--==0==--", b""])
def test_no_ending_is_taken_for_part_of_the_request(folder, end):
    with storage.create(f"{folder}/file") as file:
        file.write(end)
    assert storage.read_bytes(f"{folder}/file") == end


def test_move_replaces_and_remove_may_be_repeated(folder):
    storage.write_bytes(f"{folder}/a", b"a")
    storage.write_bytes(f"{folder}/b", b"old")
    storage.move(f"{folder}/a", f"{folder}/b")
    storage.remove(f"{folder}/a")
    assert [storage.read_bytes(info.path) for info in storage.walk(folder)] == [b"a"]
    with pytest.raises(FileNotFoundError):
        storage.move(f"{folder}/a", f"{folder}/b")


def test_what_is_missing_is_a_file_not_found_error(server, folder):
    for path in (f"{folder}/missing", f"{server.scheme}://no-such-bucket/file"):
        assert storage.stat(path) is None
        with pytest.raises(FileNotFoundError, match=path):
            storage.open_read(path)
        with pytest.raises(FileNotFoundError, match=path):
            storage.fill({path: [(0, memoryview(bytearray(1)))]})
    with pytest.raises(FileNotFoundError, match="no-such-bucket"):
        storage.write_bytes(f"{server.scheme}://no-such-bucket/file", b"x")


def test_seeks_and_reads_agree_with_bytes_in_memory(noise):
    path, content = noise
    rng = np.random.default_rng(1)
    expected = io.BytesIO(content)
    with storage.open_read(path) as file:
        for _ in range(60):
            whence = int(rng.choice(3))
            place = int(rng.choice([rng.integers(len(content) + 99), expected.tell()]))
            offset = place - (0, expected.tell(), len(content))[whence]
            size = int(rng.choice([0, 1, 5000, 70_000, 9 * MB], p=[0.1, 0.2, 0.3, 0.35, 0.05]))
            assert file.seek(offset, whence) == expected.seek(offset, whence)
            assert file.read(size) == expected.read(size)
            assert file.tell() == expected.tell()


def test_a_stream_of_small_reads_takes_few_requests(server, noise):
    path, content = noise
    server.gate.reset()
    with storage.open_read(path) as file:
        assert b"".join(iter(lambda: file.read(8192), b"")) == content
    assert server.gate.gets < 20
    assert server.gate.fetched < 1.01 * len(content)


def test_ranges_may_overlap_and_come_in_any_order(noise):
    path, content = noise
    wanted = [(9 * MB, 10), (5, 9 * MB), (0, 0), (100, 50), (120, 5), (len(content) - 3, 3)]
    ranges = [(offset, memoryview(bytearray(size))) for offset, size in wanted]
    storage.fill({path: ranges})
    assert all(buffer == content[offset : offset + len(buffer)] for offset, buffer in ranges)
    for offset in (len(content) - 3, len(content) + 10):
        with pytest.raises(EOFError):
            storage.fill({path: [(offset, memoryview(bytearray(4)))]})


def test_a_file_replaced_under_a_reader_is_an_error(server, folder):
    storage.write_bytes(f"{folder}/file", bytes(MB))
    with storage.open_read(f"{folder}/file") as file:
        file.read(10)
        storage.write_bytes(f"{folder}/file", b"\1" * MB)
        with pytest.raises(OSError, match="changed while"):
            file.read()


def test_rows_of_a_npy_file_cost_about_their_size(server, folder):
    array = np.random.default_rng(2).random((512, 8192))
    with storage.create(f"{folder}/x.npy") as file:
        np.save(file, array)
    rows = np.empty((8, 8192))
    server.gate.reset()
    ranges = [(128 + 61 * i * row.nbytes, memoryview(row).cast("B")) for i, row in enumerate(rows)]
    storage.fill({f"{folder}/x.npy": ranges})
    np.testing.assert_array_equal(rows, array[::61][:8])
    assert server.gate.fetched < 1.05 * rows.nbytes


@pytest.mark.parametrize("chunks", [None, (4, 8192)])
def test_rows_of_an_hdf5_file_cost_about_their_size(server, folder, tmp_path, chunks):
    array = np.random.default_rng(3).random((512, 8192))
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("x", data=array, chunks=chunks)
    storage.copy_tree(str(tmp_path), folder)
    server.gate.reset()
    with storage.open_read(f"{folder}/x.h5") as raw, h5py.File(raw) as file:
        for start in (400, 100):
            np.testing.assert_array_equal(file["x"][start : start + 16], array[start : start + 16])
    assert server.gate.fetched < 1.5 * array[:32].nbytes


@pytest.mark.parametrize(("suffix", "status"), [("npz", 403), ("h5", 401)])
def test_access_that_a_bucket_withdraws_in_mid_scan_skips_nothing(
    server, folder, tmp_path, set_constant, calls, suffix, status
):
    x = np.random.default_rng(4).random((4, 3, 5))
    for number, part in enumerate(x):
        np.savez_compressed(tmp_path / f"part{number}.npz", x=part)
        with h5py.File(tmp_path / f"part{number}.h5", "w") as file:
            file.create_dataset("x", data=part, compression="gzip")
    storage.copy_tree(str(tmp_path), folder)
    config = {"input": f"{folder}/*.{suffix}", "output": tmp_path / "out", "on_error": "skip"}
    config["features"] = {"x": {"path": "x", "sample_axis": 0}}
    set_constant(spans, "_FILE_COST", spans._TASK_BYTES)
    refuse = partial(server.gate.set, refuse=["part2", status])
    scanned = calls(ScanPlan, "run", 1, refuse)
    with pytest.raises(ArrayfeedError, match=rf"part2\.{suffix}.*same command again") as caught:
        run(config)
    assert caught.value.exit_status == 1
    server.gate.set()
    assert_same_bits(everything(run(config))["x"], x.reshape(12, 5))
    assert len(scanned) == 5


@pytest.mark.parametrize("server", ["s3"], indirect=True)
def test_beam_options_choose_the_s3_endpoint(server, folder, monkeypatch):
    storage.write_bytes(f"{folder}/file", b"found")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{servers.free_port()}")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    choose_runner([f"--s3_endpoint_url=http://127.0.0.1:{server.gate.port}"]).activate()
    assert storage.read_bytes(f"{folder}/file") == b"found"
    choose_runner([]).activate()
    with pytest.raises(ConnectionError, match="Could not connect"):
        storage.stat(f"{folder}/file")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(PermissionError, match="credentials"):
        storage.stat(f"{folder}/file")


def test_other_schemes_and_missing_extras_name_the_remedy(monkeypatch):
    with pytest.raises(UsageError, match=r"hdfs:// paths are not supported.*gs:// or s3://"):
        storage.stat("hdfs://host/file")
    drivers._connect.cache_clear()
    monkeypatch.delitem(sys.modules, "arrayfeed.storage.drivers.s3", raising=False)
    monkeypatch.setitem(sys.modules, "s3fs", None)
    with pytest.raises(UsageError, match="pip install s3fs"):
        storage.stat("s3://bucket/file")


def test_a_workers_copy_of_the_graph_goes_when_it_exits(folder, tmp_path):
    storage.write_bytes(f"{folder}/saved_model.pb", b"graph")
    script = (
        "import os, sys; from arrayfeed.stages.graph import FittedGraph, Written;"
        "from arrayfeed.runners import choose_runner; choose_runner([]).activate();"
        "files = (Written.of(sys.argv[1] + '/saved_model.pb'),);"
        "print(*os.listdir(FittedGraph(None, sys.argv[1], files)._local_folder()))"
    )
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    copied = subprocess.check_output([sys.executable, "-c", script, folder], env=environment)
    assert copied.split() == [b"saved_model.pb"]
    assert not list(tmp_path.iterdir())
