"""A dataset that is moved, alone or with its project, or shared without its lists of files."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import arrayfeed
from arrayfeed.dataset.format.manifest import NAMING_INPUTS
from arrayfeed.dataset.read.verify import verify
from arrayfeed.errors import UsageError
from tests.support import command, everything


def write(project, *names):
    for name in names:
        np.save(project / "in" / f"{name}.npy", np.random.default_rng(ord(name)).random((4, 3)))


def run(project, output="out", steps=(), options=None, **keys):
    y = {"from": {"table": str(project / "t.csv"), "key": "file", "value": "y"}}
    config = {
        "input": str(project / "in"),
        "output": str(project / output),
        "features": {"x": {"sample_axis": 0, "steps": steps}, "y": y},
        **keys,
    }
    return arrayfeed.run(config, quiet=True, **(options or {}))


APPEND = {"append": True}


@pytest.fixture
def laptop(tmp_path):
    project = tmp_path / "ada lovelace" / "laptop"
    (project / "in").mkdir(parents=True)
    (project / "t.csv").write_text("file,y\na,1\nb,2\nc,3\nbad,4\n")
    write(project, "a", "b")
    return project


def test_a_moved_project_is_read_applied_and_appended_to(laptop, tmp_path):
    (laptop / "in/bad.npy").write_bytes(b"\x93NUMPY")
    os.link(laptop / "in/a.npy", laptop / "in/link.npy")  # A warning names it.
    keys = {"steps": ["standardize"], "on_error": "skip"}
    assert "link.npy" in run(laptop, **keys).manifest.warnings[0]
    run(laptop, "held", reuse_fit=str(laptop / "out"), on_error="skip")
    cluster = laptop.rename(tmp_path / "cluster")
    for path in (path for path in cluster.rglob("*") if path.is_file()):
        assert not [
            word
            for word in (b"laptop", b"lovelace", tmp_path.name.encode())
            if word in path.read_bytes()
        ], path
    data = arrayfeed.open(cluster / "out")
    assert data.origin(5).file == str(cluster / "in/b.npy")
    assert str(cluster / "in/link.npy") in data.manifest.warnings[0]
    assert run(cluster, **keys).manifest == data.manifest
    write(cluster, "c")
    assert next(data.read(cluster / "in/c.npy"))["y"].tolist() == [3] * 4
    assert data.apply(cluster / "in/c.npy", tmp_path / "new", quiet=True).counts == {"test": 4}
    (cluster / "out").rename(cluster / "fit")  # A reused fit is known by its content.
    held = run(cluster, "held", options=APPEND, reuse_fit=str(cluster / "fit"), on_error="skip")
    assert everything(held)["y"] == [1] * 4 + [2] * 4 + [3] * 4
    assert held.manifest.fit.dataset == str(cluster / "fit")
    [expected] = arrayfeed.open(cluster / "fit").read(cluster / "in/c.npy")
    np.testing.assert_equal(next(held.read(cluster / "in/c.npy")), expected)
    again = held.apply(cluster / "in/c.npy", tmp_path / "again", quiet=True)
    np.testing.assert_equal(again.arrays("test", order="input")[:], expected)


def test_another_fit_in_the_same_place_is_noticed(laptop):
    run(laptop, steps=["standardize"])
    run(laptop, "held", reuse_fit=str(laptop / "out"))
    run(laptop, steps=["minmax"], options={"overwrite": True})
    with pytest.raises(UsageError, match="the fit that is reused changed"):
        run(laptop, "held", reuse_fit=str(laptop / "out"))


def test_a_dataset_that_moved_alone_finds_its_inputs_through_the_config(laptop, tmp_path):
    checksums = [shard.checksum for shard in run(laptop).manifest.splits["train"].shards]
    moved = (laptop / "out").rename(tmp_path / "elsewhere")
    assert run(laptop, moved).counts == {"train": 8}
    write(laptop, "c")
    data = run(laptop, moved, options=APPEND)
    assert [shard.checksum for shard in data.manifest.splits["train"].shards[:1]] == checksums
    assert [data.origin(n).file for n in (0, 8)] == [str(laptop / f"in/{n}.npy") for n in "ac"]


def test_a_table_that_is_not_where_it_was_can_be_given(laptop, tmp_path):
    data = run(laptop)
    table = (laptop / "t.csv").rename(tmp_path / "labels.csv")
    write(laptop, "c")
    with pytest.raises(UsageError, match=r"'y' .*t\.csv, which is not there.*--table FILE"):
        data.read(laptop / "in/c.npy")
    assert next(data.read(laptop / "in/c.npy", table=table))["y"].tolist() == [3] * 4
    arguments = data.path, laptop / "in/c.npy", "--output", tmp_path / "held", "--table", table
    assert command("apply", *arguments).returncode == 0
    np.save(tmp_path / "a.npy", np.ones((2, 3)))
    with pytest.raises(UsageError, match="stands for the dataset's own"):
        data.read(tmp_path / "a.npy", table=table)
    table.write_text("file,y\na,9\n")
    assert next(data.read(tmp_path / "a.npy", table=table))["y"].tolist() == [9] * 2


def test_new_times_from_a_copy_can_be_accepted(laptop, tmp_path):
    run(laptop)
    cluster = Path(shutil.copytree(laptop, tmp_path / "cluster", copy_function=shutil.copyfile))
    for options in ({}, APPEND):
        with pytest.raises(UsageError, match=r"accept: \[file_times\]"):
            run(cluster, options=options)
    assert run(cluster, accept=["file_times"]).counts == {"train": 8}
    write(cluster, "c")
    assert run(cluster, accept=["file_times"], options=APPEND).counts == {"train": 12}
    assert run(cluster).counts == {"train": 12}
    np.save(cluster / "in/a.npy", np.ones((5, 3)))
    with pytest.raises(UsageError, match=r"input changed: \S+a\.npy"):
        run(cluster, accept=["file_times"], options=APPEND)


@pytest.mark.parametrize("link", ["output", "project", "reader's"])
def test_paths_hold_however_links_lead_to_the_dataset(laptop, tmp_path, link):
    (tmp_path / "scratch").mkdir()
    if link == "output":
        (laptop / "out").symlink_to(tmp_path / "scratch")
    (home := tmp_path / "home").symlink_to(laptop)
    folder = run(home if link == "project" else laptop).path
    (tmp_path / "latest").symlink_to(folder)
    for name in (folder, os.path.realpath(folder), tmp_path / "latest"):
        assert os.path.samefile(arrayfeed.open(name).origin(0).file, laptop / "in/a.npy")
    stored = json.loads(Path(folder, "manifest.json").read_text())["config"]["input"]
    assert stored == ["../ada lovelace/laptop/in" if link == "output" else "../in"]


def test_a_copy_without_the_names_of_its_inputs_verifies_and_loads(laptop):
    (laptop / "in/bad.npy").write_bytes(b"")
    data = run(laptop, on_error="skip")
    for name in NAMING_INPUTS:
        Path(data.path, name).unlink(missing_ok=True)
    assert not [
        p for p in Path(data.path).rglob("*.*") if b".npy" in p.read_bytes() and p.suffix != ".bin"
    ]
    assert verify(data.path) == []
    assert len(list(data.load("train"))) == 8
    assert command("info", data.path).returncode == 0
    with pytest.raises(UsageError, match=r"has no sources\.jsonl"):
        data.origin(0)
    write(laptop, "c")
    with pytest.raises(UsageError, match=r"accept: \[table_rows\]"):
        data.read(laptop / "in/c.npy")
    assert len(next(data.read(laptop / "in/c.npy", features="x"))["x"]) == 4


def test_descriptions_are_shown_as_text(laptop):
    tfds = pytest.importorskip("tensorflow_datasets")
    text = "Bench <script>alert(1)</script> [runs](x) \x1b[2J"
    features = {"x": {"sample_axis": 0, "description": "Volts | per\nmetre"}}
    data = run(laptop, "2nd Bench-Runs", features=features, description=text)
    readme, report = (Path(data.path, name).read_text() for name in ("README.md", "report.html"))
    assert r"Bench \<script\>alert(1)\</script\> \[runs\](x)" in readme
    assert r"| Volts \| per metre |" in readme
    assert "Bench &lt;script&gt;" in report and "Volts | per" in report
    shown = command("info", data.path).stdout
    assert "Bench <script>" in shown and "Volts | per metre" in shown
    assert "\x1b" not in readme + report + shown
    info = tfds.builder_from_directory(data.path).info
    assert (info.name, info.description) == ("dataset_2nd_bench_runs", text)
    assert info.features["x"].doc.desc == "Volts | per\nmetre"


def test_an_append_may_change_a_description(laptop):
    run(laptop, description="Two files.")
    with pytest.raises(UsageError, match="`description` changed"):
        run(laptop, description="Three files.", options=APPEND)
    write(laptop, "c")
    data = run(laptop, description="Three files.", options=APPEND)
    assert "Three files." in Path(data.path, "README.md").read_text()


def test_a_renamed_input_folder_is_followed_unless_it_is_the_label(laptop):
    by_folder = {"x": {"sample_axis": 0}, "y": {"from": "folder"}}
    run(laptop), run(laptop, "labelled", features=by_folder)
    write(laptop, "c")
    renamed = str((laptop / "in").rename(laptop / "recordings"))
    assert run(laptop, input=renamed, options=APPEND).counts == {"train": 12}
    with pytest.raises(UsageError, match="input removed"):
        run(laptop, "labelled", features=by_folder, input=renamed, options=APPEND)


def test_tables_are_known_by_their_content_for_each_feature(laptop):
    def features(*folders):
        tables = (str(laptop / folder / "t.csv") for folder in folders)
        rules = ({"table": table, "key": "file", "value": "y"} for table in tables)
        return {"x": {"sample_axis": 0}, "y": {"from": next(rules)}, "z": {"from": next(rules)}}

    for folder, label in (("one", 1), ("two", 2)):
        (laptop / folder).mkdir()
        (laptop / folder / "t.csv").write_text(f"file,y\na,{label}\nb,{label}\n")
    data = run(laptop, features=features("one", "two"))
    with pytest.raises(UsageError, match="a label table changed"):
        run(laptop, features=features("two", "one"))
    (laptop / "z").mkdir(), (laptop / "one").rename(laptop / "z/one")
    assert run(laptop, features=features("z/one", "two")).manifest == data.manifest
    batch = next(data.read(laptop / "in/a.npy", table=laptop / "z/one/t.csv"))
    assert (batch["y"][0], batch["z"][0]) == (1, 2)
    with pytest.raises(UsageError, match="must tell which table"):
        data.read(laptop / "in/a.npy", table=laptop / "t.csv")


def test_a_readers_modules_are_looked_for_beside_it(laptop, tmp_path, fresh_child):
    code = "import numpy, factor\ndef read(path): return {'x': numpy.load(path) * factor.N}"
    for version in (1, 2):
        (folder := laptop / f"v{version}").mkdir()
        (folder / "reading.py").write_text(code)
        (folder / "factor.py").write_text(f"N = {version}")
        os.utime(folder / "factor.py", (version, version))
    keys = {"features": {"x": {"path": "x", "sample_axis": 0}}}
    run(laptop, reader=f"{laptop}/v1/reading.py:read", **keys)
    write(laptop, "c")
    keys |= {"input": str((laptop / "in").rename(tmp_path / "in")), "options": APPEND}
    with pytest.raises(UsageError, match=r"linked input changed: .*v2/factor\.py"):
        run(laptop, reader=f"{laptop}/v2/reading.py:read", **keys)
    moved = (laptop / "v1").rename(laptop / "code")
    assert run(laptop, reader=f"{moved}/reading.py:read", **keys).counts == {"train": 12}


def test_a_shared_copy_is_no_input_but_data_with_a_manifest_of_its_own_is(laptop):
    os.remove(Path(run(laptop).path, "sources.jsonl"))
    copy = (laptop / "out").rename(laptop / "in/copy")
    np.savez(copy / "fitted.npz", mean=np.zeros(3))
    (theirs := laptop / "in/theirs").mkdir()
    for name in ("manifest.json", "dataset_info.json"):
        (theirs / name).write_text("{}")
    np.save(theirs / "c.npy", np.ones((5, 3)))
    assert run(laptop, features={"x": {"sample_axis": 0}}).counts == {"train": 13}
