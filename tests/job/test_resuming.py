"""Which finished work a rerun takes over, and which faults must never cost an input."""

import errno
import json
import os
import shutil

import h5py
import numpy as np
import pytest

from arrayfeed import ArrayfeedError, storage
from arrayfeed.samples import spans
from arrayfeed.sources import zips
from arrayfeed.stages.scan import ScanPlan
from arrayfeed.stages.select import SelectPlan
from arrayfeed.stages.write import SamplePlan
from tests.job import test_reruns
from tests.job.test_reruns import disk_full, run
from tests.support import assert_same_bits, everything, shard_checksums

pytestmark = pytest.mark.slow

calls = test_reruns.calls
X = np.random.default_rng(0).normal(size=(12, 5))


@pytest.fixture
def config(tmp_path, set_constant):
    """Six files of two samples, each of which is a task of the scan."""
    set_constant(spans, "_FILE_COST", spans._TASK_BYTES)
    (tmp_path / "in").mkdir()
    for number in range(6):
        np.savez_compressed(tmp_path / f"in/{number}.npz", x=X[2 * number :][:2], y=[0, 1])
    return {
        "input": tmp_path / "in",
        "output": tmp_path / "out",
        "sample_axis": 0,
        "features": {"x": {"path": "x"}, "y": {"path": "y"}},
        "on_error": "skip",
        "shard_mb": 0.0005,
    }


@pytest.fixture
def opening(monkeypatch, in_process):
    """Lets a test fail the opening of files. Modes are enforced, which they are not for root."""
    faults, real = {}, storage.open_read

    def open_read(path):
        if os.path.exists(path) and not os.stat(path).st_mode & 0o400:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
        if error := faults.get(os.path.basename(path)):
            raise error
        return real(path)

    monkeypatch.setattr(storage, "open_read", open_read)
    return faults


def interrupt(config, calls, plan=SamplePlan, at=1):
    calls(plan, "run", at, disk_full)
    with pytest.raises(Exception, match="No space left"):
        run(config)


def assert_whole(data):
    assert_same_bits(everything(data)["x"], X)
    assert (data.manifest.skipped_files, data.manifest.skipped_samples) == (0, 0)


@pytest.mark.parametrize("plan", [ScanPlan, SamplePlan])
def test_a_skipped_file_that_is_mended_joins_a_resumed_run(config, calls, opening, tmp_path, plan):
    (tmp_path / "in/1.npz").chmod(0)
    interrupt(config, calls, plan, at=2)
    (tmp_path / "in/1.npz").chmod(0o644)
    resumed = run(config)
    assert_whole(resumed)
    assert shard_checksums(resumed) == shard_checksums(run(config, output=tmp_path / "fresh"))


def test_a_skipped_file_that_is_mended_makes_a_dataset_out_of_date(config, opening, tmp_path):
    (tmp_path / "in/1.npz").chmod(0)
    assert run(config).manifest.skipped_files == 1
    (tmp_path / "in/1.npz").chmod(0o644)
    with pytest.raises(ArrayfeedError, match=r"1\.npz, which was skipped, can be read now"):
        run(config)


def test_what_the_scan_skipped_stays_listed_after_resuming(config, calls, tmp_path):
    content = bytearray((tmp_path / "in/1.npz").read_bytes())
    content[content.index(b"PK\x01\x02") + 16] ^= 1  # The checksum of x.
    (tmp_path / "in/1.npz").write_bytes(content)
    interrupt(config, calls, ScanPlan, at=4)
    scanned = calls(ScanPlan, "run")
    data = run(config)
    assert len(scanned) == 2
    assert_same_bits(everything(data)["x"], np.delete(X, [2, 3], axis=0))
    [line] = (tmp_path / "out/skipped.jsonl").read_text().splitlines()
    assert json.loads(line)["file"].endswith("1.npz")


def test_a_sample_that_is_neither_decoded_nor_skipped_stops_the_run(
    config, monkeypatch, in_process
):
    real = ScanPlan.run
    monkeypatch.setattr(ScanPlan, "run", lambda plan, task, to: real(plan, min(task, 4), to))
    with pytest.raises(ArrayfeedError, match=r"5\.npz: 2 planned samples were not decoded"):
        run(config)


def test_a_changed_step_keeps_the_decoded_input_and_the_keys(config, calls, tmp_path):
    config["where"] = {"y": {"min": 0}}
    interrupt(config, calls)
    config["features"]["x"]["steps"] = [{"scale": 2}]
    config["features"]["name"] = {"from": {"name": r"\d"}}
    scanned = calls(ScanPlan, "run")
    calls(SamplePlan, "run", 1, disk_full)
    with pytest.raises(Exception, match="No space left"):
        run(config, overwrite=True)
    config["features"]["x"]["steps"] = [{"scale": 4}]
    selected = calls(SelectPlan, "run")
    data = run(config, overwrite=True)
    assert not scanned and not selected
    assert_same_bits(everything(data)["x"], (4 * X).astype(np.float32))


def test_a_step_that_fails_costs_no_decoding_and_no_overwrite(config, calls):
    config["features"]["x"]["steps"] = ["log"]
    with pytest.raises(ArrayfeedError, match="made nan"):
        run(config)
    del config["features"]["x"]["steps"]
    scanned = calls(ScanPlan, "run")
    assert_whole(run(config))
    assert not scanned


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"shuffle": False},
        {"where": {"y": {"in": [1]}}},
        {"features": {"x": {"path": "y"}, "y": {"path": "x"}}},
        {"features": {"x": {"path": "x", "dtype": "float32"}, "y": {"path": "y"}}},
        {"window": {"size": 2}},
    ],
)
def test_no_change_is_answered_with_old_work(config, calls, tmp_path, change):
    interrupt(config, calls, at=2)
    fresh = run(config, output=tmp_path / "fresh", **change)
    assert shard_checksums(run(config, overwrite=True, **change)) == shard_checksums(fresh)


def test_a_linked_file_that_only_the_scan_reaches_is_an_input_of_its_task(calls, tmp_path):
    def save_part(value):
        with h5py.File(tmp_path / "part.h5", "w") as part:
            part["x"] = np.full(3, value)

    save_part(1.0)
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file["a/x"], file["b/x"] = np.zeros(3), h5py.ExternalLink("part.h5", "/x")
    config = {"input": tmp_path / "all.h5", "output": tmp_path / "out"}
    config["features"] = {"x": {"path": "/*/x"}}
    interrupt(config, calls, at=0)
    save_part(2.0)
    assert everything(run(config, overwrite=True))["x"][1][0] == 2


@pytest.mark.parametrize("code", [errno.EACCES, errno.EMFILE, errno.EIO, errno.ESTALE])
@pytest.mark.parametrize("when", ["survey", "scan"])
def test_a_fault_of_the_machine_stops_the_run_and_keeps_its_work(
    config, calls, opening, code, when
):
    def fail():
        opening["4.npz"] = OSError(code, os.strerror(code))

    scanned = calls(ScanPlan, "run", 3, fail if when == "scan" else dict)
    if when == "survey":
        fail()
    with pytest.raises(ArrayfeedError, match=rf"{os.strerror(code)}.*4\.npz.*again") as caught:
        run(config)
    assert caught.value.exit_status == 1
    opening.clear()
    assert_whole(run(config))
    assert len(scanned) == (6 if when == "survey" else 7)


@pytest.mark.parametrize("loss", ["mode", "folder"])
def test_access_that_is_lost_during_the_scan_skips_nothing(config, calls, opening, tmp_path, loss):
    lose, regain = {
        "mode": (
            lambda: os.chmod(tmp_path / "in/4.npz", 0),
            lambda: os.chmod(tmp_path / "in/4.npz", 0o644),
        ),
        "folder": (
            lambda: shutil.move(tmp_path / "in", tmp_path / "away"),
            lambda: shutil.move(tmp_path / "away", tmp_path / "in"),
        ),
    }[loss]
    scanned = calls(ScanPlan, "run", 4, lose)
    with pytest.raises(ArrayfeedError) as caught:
        run(config)
    assert caught.value.exit_status == 1
    regain()
    assert_whole(run(config))
    assert len(scanned) == 7


@pytest.mark.parametrize("defect", [TypeError, KeyError, IndexError, ValueError, RuntimeError])
def test_a_defect_of_arrayfeed_is_not_taken_for_damage(config, monkeypatch, in_process, defect):
    def broken(pieces, expected):
        raise defect("a slip")

    monkeypatch.setattr(zips, "_checked", broken)
    with pytest.raises(
        ArrayfeedError, match=rf"0\.npz.*{defect.__name__}.*never skipped"
    ) as caught:
        run(config)
    assert caught.value.exit_status == 1


def test_receipts_are_json_and_keep_any_name(config, calls, tmp_path):
    os.rename(tmp_path / "in/0.npz", os.fsencode(tmp_path / "in") + b"/0\xff.npz")
    config["split"] = {
        "fractions": {"train": 0.5, "test": 0.5},
        "group_by": "file",
        "stratify_by": "y",
    }
    interrupt(config, calls)
    receipts = list((tmp_path / "out").rglob("done/*"))
    assert len(receipts) == 6 + 1 + 1
    assert all(json.loads(path.read_text())["result"] for path in receipts)
    assert_whole(run(config))
