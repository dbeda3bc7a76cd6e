"""Running again: unchanged, changed, over an old dataset, and after a failure at a chosen point."""

import itertools
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import arrayfeed
from arrayfeed import ArrayfeedError, storage
from arrayfeed.dataset.read.verify import verify
from arrayfeed.job import lock
from arrayfeed.job.output import OutputFolder
from arrayfeed.stages.scan import ScanPlan
from arrayfeed.stages.write import SamplePlan
from tests.support import everything, shard_checksums


@pytest.fixture
def config(tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(3):
        x = np.random.default_rng(number).normal(size=(100, 50))
        np.savez_compressed(tmp_path / f"in/{number}.npz", x=x)
    return {
        "input": tmp_path / "in",
        "output": tmp_path / "out",
        "features": {"x": {"path": "x", "sample_axis": 0}},
        "split": {"fractions": {"train": 0.8, "test": 0.2}},
        "shard_mb": 0.018,
    }


def run(config, overwrite=False, **keys):
    return arrayfeed.run(
        {**config, **keys}, overwrite=overwrite, beam_args=["--direct_num_workers=1"]
    )


def snapshot(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.stat().st_mtime_ns for path in files}


@pytest.fixture
def calls(monkeypatch, in_process):
    """Makes a function count its calls, and do `action` before the one numbered `at`."""

    def patch(owner, name, at=None, action=None):
        real, made = getattr(owner, name), []

        def counted(*arguments):
            made.append(arguments)
            if len(made) - 1 == at:
                action()
            return real(*arguments)

        monkeypatch.setattr(owner, name, counted)
        return made

    return patch


def disk_full():
    raise OSError(28, os.strerror(28))


def test_nothing_is_done_if_nothing_changed(config, capsys):
    before = snapshot(run(config).path)
    assert ".arrayfeed" not in os.listdir(config["output"])
    assert snapshot(run(config).path) == before
    assert "Nothing changed" in capsys.readouterr().err


def test_a_change_is_named_and_needs_overwrite(config, tmp_path):
    before = snapshot(run(config).path)
    with pytest.raises(ArrayfeedError, match=r"(?s)config changed \(`seed`\).*--overwrite"):
        run(config, seed=1)
    with pytest.raises(ArrayfeedError, match="--sample changed"):
        arrayfeed.run(config, sample=0.5)
    np.savez(tmp_path / "in/1.npz", x=np.zeros((5, 50)))
    (tmp_path / "in/2.npz").rename(tmp_path / "in/3.npz")
    with pytest.raises(
        ArrayfeedError, match=r"(?s)changed: \S+1.npz.*added: \S+3.npz.*removed: \S+2.npz"
    ):
        run(config)
    assert snapshot(config["output"]) == before
    data = run(config, overwrite=True, split={"fractions": {"train": 1}})
    assert data.counts == {"train": 205}
    assert set(snapshot(data.path)) == {"manifest.json", *(e.path for e in data.manifest.entries())}
    assert not (tmp_path / "out/test").exists()


def test_a_changed_function_table_or_array_is_noticed(config, tmp_path):
    function, table = tmp_path / "mine.py", tmp_path / "labels.csv"
    function.write_text("def fn(inputs):\n    return {**inputs, 'twice': inputs['x'] * 2}\n")
    table.write_text("id,y\n0,1\n1,1\n2,0\n")
    config["features"]["y"] = {"from": {"table": table, "key": "id", "value": "y"}}
    config["preprocessing_fn"], config["split"]["method"] = f"{function}:fn", "exact"
    assert "twice" in run(config).features
    function.write_text("def fn(inputs):\n    return inputs\n")
    table.write_text("id,y\n0,1\n1,0\n2,0\n")
    with pytest.raises(ArrayfeedError, match=r"(?s)label table changed.*preprocessing_fn changed"):
        run(config)
    in_memory = {"output": tmp_path / "other", "features": {"x": {"sample_axis": 0}}}
    arrayfeed.run(in_memory, arrays={"x": np.arange(5)})
    arrayfeed.run(in_memory, arrays={"x": np.arange(5)})
    with pytest.raises(ArrayfeedError, match="input changed: arrays="):
        arrayfeed.run(in_memory, arrays={"x": np.arange(5)[::-1]})


def test_a_run_that_fails_late_keeps_the_graph_and_its_shards(config, calls, capsys, tmp_path):
    config["features"]["x"]["steps"] = ["standardize"]
    whole = run(config, output=tmp_path / "whole")
    written, scanned = calls(SamplePlan, "run", 6, disk_full), calls(ScanPlan, "run")
    with pytest.raises(Exception, match="No space left"):
        run(config)
    with pytest.raises(ArrayfeedError, match="unfinished"):
        arrayfeed.open(config["output"])
    with pytest.raises(ArrayfeedError, match=r"(?s)unfinished run.*`seed`.*--overwrite"):
        run(config, seed=1)
    victim = next((tmp_path / "out/.arrayfeed/staged").rglob("train-0-*.index")).with_suffix("")
    victim.write_bytes(bytes(victim.stat().st_size))  # As a power cut can leave it.
    resumed = run(config)
    assert (len(scanned), len(written)) == (1, 7 + 3)
    assert "Reused the fitted graph.\nWriting: reused 5 of 8 tasks." in capsys.readouterr().err
    assert shard_checksums(resumed) == shard_checksums(whole)
    assert resumed.statistics == whole.statistics


def test_a_failed_overwrite_leaves_the_old_dataset(config, calls):
    old = run(config)
    calls(SamplePlan, "run", 3, disk_full)
    with pytest.raises(Exception, match="No space left"):
        run(config, overwrite=True, seed=1)
    assert verify(old.path) == []
    assert run(config).manifest == old.manifest


def test_a_commit_that_stops_at_any_step_is_finished(config, monkeypatch, tmp_path):
    config["shard_mb"] = 0.08
    old = run(config, seed=1, split={"fractions": {"train": 0.5, "old": 0.5}}).manifest
    with monkeypatch.context() as patch:
        patch.setattr(
            OutputFolder,
            "finish_commit",
            lambda self, _: storage.stat(self._journal) and disk_full(),
        )
        with pytest.raises(ArrayfeedError):
            run(config, overwrite=True)
    saved = shutil.copytree(config["output"], tmp_path / "saved")
    new = run(config, overwrite=True).manifest
    for last in itertools.count():
        shutil.rmtree(config["output"])
        shutil.copytree(saved, config["output"])
        steps = itertools.count()

        def stopping(real, last=last, steps=steps):
            return lambda *arguments: disk_full() if next(steps) >= last else real(*arguments)

        with monkeypatch.context() as patch:
            for name in ("move", "remove", "remove_tree"):
                patch.setattr(storage, name, stopping(getattr(storage, name)))
            try:
                run(config, overwrite=True)
                break
            except ArrayfeedError:
                pass
        if (config["output"] / "manifest.json").exists():
            assert arrayfeed.open(config["output"]).manifest in (old, new)
            assert verify(config["output"]) == []
        assert run(config).manifest == new
        assert set(snapshot(config["output"])) == {
            "manifest.json",
            *(e.path for e in new.entries()),
        }
    assert last > 15


def test_an_input_that_changes_during_the_run_is_an_error(config, calls, tmp_path):
    calls(SamplePlan, "run", 2, lambda: np.savez(tmp_path / "in/0.npz", x=np.ones((100, 50))))
    with pytest.raises(ArrayfeedError, match=r"changed during the run.*0\.npz"):
        run(config)
    assert not config["output"].exists()


def test_other_peoples_files_are_never_touched(config, tmp_path):
    with pytest.raises(ArrayfeedError, match="holds the input"):
        run(config, overwrite=True, output=tmp_path)
    with pytest.raises(ArrayfeedError, match="`work_dir` is within the output"):
        run(config, work_dir=tmp_path / "out/work")
    run(config)
    for name in (".DS_Store", "train/notes.txt"):
        (tmp_path / "out" / name).write_text("mine")
    before = snapshot(config["output"])
    with pytest.raises(ArrayfeedError, match=r"holds train/notes\.txt"):
        run(config, overwrite=True)
    assert snapshot(config["output"]) == before
    (tmp_path / "out/train/notes.txt").unlink()
    run(config, overwrite=True, work_dir=tmp_path / "in")
    assert (tmp_path / "out/.DS_Store").read_text() == "mine"
    assert sorted(os.listdir(tmp_path / "in")) == ["0.npz", "1.npz", "2.npz"]


def test_a_damaged_dataset_is_not_called_up_to_date(config):
    os.truncate(f"{run(config).path}/train/train-00001.tfrecord", 10)
    with pytest.raises(ArrayfeedError, match=r"train-00001\.tfrecord is missing or damaged"):
        run(config)
    assert verify(run(config, overwrite=True).path) == []


def test_a_damaged_list_of_skipped_files_is_named(config, tmp_path):
    (tmp_path / "in/3.npz").write_text("<html>")
    os.truncate(f"{run(config, on_error='skip').path}/skipped.jsonl", 10)
    with pytest.raises(ArrayfeedError, match=r"skipped\.jsonl is missing or damaged"):
        run(config, on_error="skip")


@pytest.mark.parametrize("file_locks", [True, False])
def test_a_second_run_is_refused_while_the_first_lives(config, calls, monkeypatch, file_locks):
    if not file_locks:
        monkeypatch.setattr(lock.fcntl, "flock", lambda *_: os.close(-1))
    refusals = []

    def second():
        with pytest.raises(ArrayfeedError) as caught:
            run(config, overwrite=True)
        refusals.append(str(caught.value))

    calls(SamplePlan, "run", 1, second)
    assert verify(run(config).path) == []
    assert refusals[0].startswith("Another arrayfeed run is writing")


def test_free_space_is_checked_before_any_work(config, calls, monkeypatch):
    scanned = calls(ScanPlan, "run")
    usage = shutil.disk_usage(config["input"])
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=200_000))
    with pytest.raises(ArrayfeedError, match=r"needs about 240 kB .* 200 kB is free"):
        run(config)
    assert not scanned
    assert not config["output"].exists()


@pytest.mark.parametrize("path", ["/linked", "/virtual", "/each/*/x"])
def test_files_that_an_input_points_to_are_inputs_too(config, calls, tmp_path, path):
    def save_part(value):
        with h5py.File(tmp_path / "in/part.h5", "w") as part:
            part["x"] = np.full((100, 50), value)

    save_part(1.0)
    with h5py.File(tmp_path / "in/master.h5", "w") as file:
        file["each/a/x"] = np.ones((100, 50))
        file["linked"] = file["each/b/x"] = h5py.ExternalLink("part.h5", "/x")
        layout = h5py.VirtualLayout((100, 50), float)
        layout[:] = h5py.VirtualSource("part.h5", "x", (100, 50))
        file.create_virtual_dataset("virtual", layout)
    config |= {
        "input": tmp_path / "in/master.h5",
        "features": {"x": {"path": path, "sample_axis": 0}},
    }
    calls(SamplePlan, "run", 1, disk_full)
    with pytest.raises(Exception, match="No space left"):
        run(config)
    for value, holds in ((2.0, "an unfinished run"), (3.0, "a dataset")):
        save_part(value)
        with pytest.raises(ArrayfeedError, match=rf"(?s){holds}.*linked input changed: \S+part.h5"):
            run(config)
        assert everything(run(config, overwrite=True))["x"][-1][0] == value


def test_a_file_is_no_place_for_a_folder(config, tmp_path):
    for key in ("output", "work_dir"):
        with pytest.raises(ArrayfeedError, match=r"0\.npz is a file") as caught:
            run(config, **{key: tmp_path / "in/0.npz/sub"})
        assert caught.value.exit_status == 2
