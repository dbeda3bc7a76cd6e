"""`apply`, `read` and `reuse_fit`: new files through an earlier dataset's config and graph."""

import json
import shutil
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.io

import arrayfeed
from arrayfeed import ArrayfeedError
from arrayfeed.dataset.read.verify import verify
from tests.dataset.datasets import run_python
from tests.job.recordings import (
    FEATURES,
    PLAIN,
    WINDOW,
    as_format_1,
    standardized,
    table,
    windows,
    write,
)
from tests.support import ROOT, assert_same_bits, build, cells, command, everything

KEYS = {"window": {"size": WINDOW}, "where": {"level": {"max": 3}}}
SPLIT = {"fractions": {"train": 0.8, "test": 0.2}, "group_by": "file"}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("apply")
    raw = windows(write(folder / "in", range(25)))
    data = build(folder, FEATURES, input="in", split=SPLIT, **KEYS)
    train = raw[data.arrays("train", with_index=True)[:]["_index"]]
    return SimpleNamespace(data=data, train=train, folder=folder)


def joined(batches):
    batches = list(batches)
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def test_new_files_get_the_old_constants_and_ids(first, tmp_path):
    raw = windows(write(tmp_path / "new", [101, 103, 104, 106]))
    held = first.data.apply(tmp_path / "new", tmp_path / "held", quiet=True)
    found, kept = table(held), np.r_[0:20, 30:40]  # Recording 104 has the level 4.
    assert held.counts == {"test": 30}
    assert found["_index"].tolist() == kept.tolist()
    np.testing.assert_allclose(found["x"], standardized(raw[kept], first.train), atol=1e-6)
    assert found["y"].tolist() == [2] * 10 + [1] * 20
    assert held.inverse({"y": [1]})["y"].tolist() == ["N"]
    assert held.statistics["fitted"] == first.data.statistics["fitted"]
    assert held.origin(35).file.endswith("106.npz")
    assert verify(held.path) == []

    batches = list(first.data.read(tmp_path / "new", batch_size=7, with_index=True))
    assert [len(batch["x"]) for batch in batches] == [7, 7, 7, 7, 2]
    for name, values in joined(batches).items():
        assert_same_bits(values, found[name])
    assert_same_bits(joined(first.data.read(tmp_path / "new", raw=True))["x"], raw[kept])


def test_more_held_out_files_are_appended(first, tmp_path):
    signals = write(tmp_path / "new", [101])
    first.data.apply(tmp_path / "new", tmp_path / "held", quiet=True)
    signals += write(tmp_path / "new", [100])
    with pytest.raises(ArrayfeedError, match="Pass --append"):
        first.data.apply(tmp_path / "new", tmp_path / "held", quiet=True)
    held = first.data.apply(tmp_path / "new", tmp_path / "held", append=True, quiet=True)
    expected = standardized(windows(signals), first.train)
    np.testing.assert_allclose(table(held)["x"], expected, atol=1e-6)
    assert "original train" in (tmp_path / "held/report.html").read_text()


def test_features_leaves_out_labels_and_their_where(first, tmp_path):
    raw = windows(write(tmp_path / "new", [104], label=None, level=None))
    with pytest.raises(ArrayfeedError, match=r"104\.npz.*label"):
        first.data.apply(tmp_path / "new", tmp_path / "held", quiet=True)
    held = first.data.apply(tmp_path / "new", tmp_path / "held", features="x", split="new")
    assert (held.counts, list(held.features)) == ({"new": 10}, ["x"])
    assert "`where` on 'level' does not apply" in held.manifest.warnings[-1]
    np.testing.assert_allclose(table(held)["x"], standardized(raw, first.train), atol=1e-6)
    assert_same_bits(held.transform({"x": raw})["x"], table(held)["x"])
    with pytest.warns(UserWarning, match="`where` on 'level' does not apply"):
        assert_same_bits(
            joined(first.data.read(tmp_path / "new", features=["x"]))["x"], table(held)["x"]
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"signal": np.zeros((80, 2), "f4")}, r"101\.npz.*float32 \[8, 2\].*from float64 \[8, 2\]"),
        ({"signal": np.zeros((80, 3))}, r"101\.npz.*float64 \[8, 3\].*from float64 \[8, 2\]"),
        ({"label": "Q"}, r"'y', sample \d \(from 0\) of .*101\.npz.*'Q' is not in the vocabulary"),
        ({"signal": np.zeros((3, 2))}, "no array as long as one window"),
        ({"level": 9}, "`where` keeps none"),
    ],
)
def test_a_file_that_does_not_suit_is_named(first, tmp_path, change, message):
    write(tmp_path / "new", [101], **change)
    with pytest.raises(ArrayfeedError, match=message):
        first.data.apply(tmp_path / "new", tmp_path / "held", quiet=True)
    with pytest.raises(ArrayfeedError, match=message):
        list(first.data.read(tmp_path / "new"))
    assert not (tmp_path / "held").exists()


def test_skipping_leaves_out_the_wrong_type_though_most_files_have_it(tmp_path):
    write(tmp_path / "in", [0])
    data = build(tmp_path, PLAIN, input="in", on_error="skip")
    write(tmp_path / "new", [1, 2], signal=np.zeros((5, 2), "f4"))
    [signal] = write(tmp_path / "new", [3])
    held = data.apply(tmp_path / "new", tmp_path / "held", quiet=True)
    assert_same_bits(table(held)["x"], signal)
    with pytest.warns(UserWarning, match="Skipped: .*float32"):
        found = joined(data.read(tmp_path / "new", with_index=True))
    assert_same_bits(found["x"], signal)
    assert_same_bits(found["_index"], table(held)["_index"])


def test_a_dataset_without_saved_statistics_applies_all_the_same(first, tmp_path):
    as_format_1(shutil.copytree(first.data.path, tmp_path / "old"))
    signals = write(tmp_path / "new", [100])
    held = arrayfeed.open(tmp_path / "old").apply(tmp_path / "new", tmp_path / "held", quiet=True)
    expected = standardized(windows(signals), first.train)
    np.testing.assert_allclose(table(held)["x"], expected, atol=1e-6)


def test_drift_from_the_training_split_shows(first, tmp_path):
    data = first.data
    write(tmp_path / "same", range(100, 130))
    assert data.apply(tmp_path / "same", tmp_path / "a", quiet=True).manifest.warnings == ()
    write(tmp_path / "moved", range(100, 130), shift=3)
    # An applied dataset passes on the training split that it was compared with.
    held = arrayfeed.open(tmp_path / "a").apply(tmp_path / "moved", tmp_path / "b", quiet=True)
    [warning] = held.manifest.warnings
    assert "feature 'x' is far from that in the original dataset's 'train'" in warning
    report = (tmp_path / "b/report.html").read_text()
    assert "original train" in report and f"{first.train.mean():.4g}" in report


def test_a_copy_of_a_training_file_is_found(first, tmp_path):
    index = int(first.data.arrays("train", with_index=True)[0]["_index"])
    held = first.data.apply(first.data.origin(index).file, tmp_path / "held", quiet=True)
    assert any(
        "10 samples identical to samples of the original" in w for w in held.manifest.warnings
    )


def test_a_format_1_dataset_is_applied_and_read(tmp_path):
    data, wave = arrayfeed.open(ROOT / "tests/format_1/dataset"), np.arange(12).reshape(4, 3) * 1j
    np.savez(tmp_path / "new.npz", wave=wave, label=["owl", "dog", "owl", "émeu"])
    [step] = data.statistics["fitted"]["wave"]
    expected = (np.stack([wave.real, wave.imag], axis=-1) - step["mean"]) / step["std"]
    names = ["wave", "label"]
    held = table(data.apply(tmp_path / "new.npz", tmp_path / "held", features=names, quiet=True))
    for found in (held, joined(data.read(tmp_path / "new.npz", features=names))):
        np.testing.assert_allclose(found["wave"], expected, rtol=2e-7)
        assert found["label"].tolist() == [1, 0, 1, 2]


def test_reuse_fit_takes_paired_files_and_another_table(first, tmp_path):
    signals = write(tmp_path / "new", [1, 2])
    (tmp_path / "ids").mkdir()
    for n in (1, 2):
        np.save(tmp_path / f"ids/{n}.npy", np.arange(10) + 100 * n)
    (tmp_path / "labels.csv").write_text("file,label\n1,V\n2,A\n")
    rule = {"table": str(tmp_path / "labels.csv"), "key": "file", "value": "label"}
    features = {
        "x": {"path": "signal", "sample_axis": 0},
        "y": {"from": rule, "steps": ["vocabulary"]},
        "id": {
            "input": str(tmp_path / "ids"),
            "sample_axis": 0,
            "each": "window",
            "dtype": "int16",
        },
    }
    keys = {"input": "new", "window": KEYS["window"], "reuse_fit": first.data.path}
    data = build(tmp_path, features, **keys)
    found = table(data)
    np.testing.assert_allclose(found["x"], standardized(windows(signals), first.train), atol=1e-6)
    assert found["y"].tolist() == [2] * 10 + [0] * 10
    assert_same_bits(found["id"], np.r_[100:110, 200:210].astype(np.int16))
    with pytest.raises(ArrayfeedError, match=r"paired files.*reuse_fit"):
        data.read(tmp_path / "new")
    with pytest.raises(ArrayfeedError, match=r"`steps` of feature 'x' must be as in.*standardize"):
        build(tmp_path, {"x": {"steps": ["minmax"]}}, output="other", **keys)
    with pytest.raises(ArrayfeedError, match=r"would replace or be within.*--append"):
        first.data.apply(tmp_path / "new", first.data.path, overwrite=True)


def test_paired_folders_given_splits_and_varying_shapes(tmp_path):
    for top, lengths in (("old", [2, 3]), ("new", [4, 4])):
        for side in "xy":
            (tmp_path / top / side).mkdir(parents=True)
            for n, length in enumerate(lengths):
                values = np.full(length, n + 10 * (side == "y"))
                np.savez(tmp_path / top / side / f"{n}.npz", a_train=values, a_test=-values)
    features = {s: {"input": str(tmp_path / "old" / s), "path": "a_{split}"} for s in "xy"}
    data = build(tmp_path, features, sample_axis="none", split={"names": ["train"]})
    held = data.apply(tmp_path / "new", tmp_path / "held", quiet=True)
    assert held.features == data.features
    assert_same_bits(everything(held)["y"], [np.full(4, -10), np.full(4, -11)])
    for files in ("new", "new/x", "new/x/*.npz"):  # The first also holds the files of y.
        [batch] = data.read(tmp_path / files, features="x", split="train")
        assert_same_bits(batch["x"], [np.full(4, 0), np.full(4, 1)])


def test_each_feature_keeps_its_side_of_a_pair(tmp_path):
    for top in ("old", "new"):
        (tmp_path / top).mkdir()
        write(tmp_path / top / "a", [0], at=[1, 10])
        [signal] = write(tmp_path / top / "b", [0], at=[5, 15], shift=9)
    features = {"x": PLAIN["x"], "y": PLAIN["x"] | {"input": str(tmp_path / "old/b/*.npz")}}
    features["side"] = {"from": "folder"}
    data = build(tmp_path, features, input="old/a/*.npz")
    batch = joined(data.read(tmp_path / "new", features=["y", "side"]))
    assert_same_bits(batch["y"], signal)
    assert set(batch["side"]) == {"a"}
    with pytest.raises(ArrayfeedError, match="come from paired files"):
        data.read(tmp_path / "new/b", features=["y", "side"])
    window = {"size": 2, "at": {"path": "at", "base": 0}}
    events = build(tmp_path, features, input="old/a/*.npz", output="events", window=window)
    with pytest.raises(ArrayfeedError, match="events are in the files of feature 'x'"):
        events.read(tmp_path / "new", features="y")


@pytest.mark.parametrize("key", ["0", "in/0.npz"])
def test_a_new_file_does_not_get_an_old_files_row(tmp_path, key):
    write(tmp_path / "in", [0])
    write(tmp_path / "new", [1])
    (tmp_path / "new/1.npz").rename(tmp_path / "new/0.npz")
    shutil.copytree(tmp_path / "in", tmp_path / "copy/in")
    (tmp_path / "t.csv").write_text(f"file,label\n{key},cat\n")
    rule = {"table": str(tmp_path / "t.csv"), "key": "file", "value": "label"}
    data = build(tmp_path, PLAIN | {"y": {"from": rule}}, input="in")
    with pytest.raises(ArrayfeedError, match=r"new/0\.npz.*\[table_rows\]"):
        list(data.read(tmp_path / "new"))
    with pytest.raises(ArrayfeedError, match=r"new/0\.npz.*\[table_rows\]"):
        data.apply(tmp_path / "new", tmp_path / "held", quiet=True)
    assert set(next(data.read(tmp_path / "new", accept=["table_rows"]))["y"]) == {"cat"}
    assert set(next(data.read(tmp_path / "copy/in"))["y"]) == {"cat"}


def test_a_file_of_empty_cells_takes_the_datasets_type(tmp_path):
    scipy.io.savemat(
        tmp_path / "old.mat", {"c": cells(np.ones((2, 3), "f4"), np.ones((1, 1), "f4"))}
    )
    scipy.io.savemat(tmp_path / "new.mat", {"c": cells(np.zeros((0, 0)), np.zeros((0, 0)))})
    [batch] = build(tmp_path, {"x": {"path": "c{:}"}}, input="old.mat").read(tmp_path / "new.mat")
    assert_same_bits(batch["x"], [np.zeros((0, 0), "f4")] * 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"inputs": np.zeros(3)}, "a file, a folder or a glob"),
        ({"output": None}, "`output`"),
        ({"split": ["a"]}, "the one split"),
        ({"features": "z"}, "not a raw feature"),
    ],
)
def test_odd_arguments_are_explained(first, tmp_path, arguments, message):
    with pytest.raises(ArrayfeedError, match=message):
        first.data.apply(**{"inputs": first.folder / "in", "output": tmp_path / "o"} | arguments)


def test_label_tables_keep_the_types_that_the_dataset_has(tmp_path):
    write(tmp_path / "in", [0, 1])
    write(tmp_path / "new", [2])
    (tmp_path / "t.csv").write_text("file,code,dose\n0,a,0.5\n1,b,1\n2,7,2\n")
    rule = {"table": str(tmp_path / "t.csv"), "key": "file"}
    features = PLAIN | {name: {"from": rule | {"value": name}} for name in ("code", "dose")}
    [batch] = build(tmp_path, features, input="in").read(tmp_path / "new", batch_size=100)
    assert (batch["code"][0], batch["dose"][0], batch["dose"].dtype) == ("7", 2, np.float64)


def test_no_code_that_the_dataset_names_is_run(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.txt").write_text("1 2 3 6")
    (tmp_path / "own.py").write_text(
        "import numpy as np\n"
        "def read(path):\n    return {'x': np.loadtxt(path), 'y': -np.loadtxt(path)}\n"
        "def add(inputs):\n    return {'x': inputs['x'], 'sum': inputs['x'] + inputs['y']}\n"
    )
    features = {"x": {"steps": ["minmax"]}, "y": {"steps": [{"scale": 2}]}}
    functions = {"reader": f"{tmp_path}/own.py:read", "preprocessing_fn": f"{tmp_path}/own.py:add"}
    data = build(tmp_path, features, input="in", sample_axis=0, allow_pickle=True, **functions)
    (tmp_path / "own.py").write_text("raise SystemExit('it ran')")
    for call in (data.read, lambda files: data.apply(files, tmp_path / "held")):
        with pytest.raises(ArrayfeedError, match=r"built with the reader.*--reader"):
            call(tmp_path / "in")

    def reader(path):
        yield from ({"x": np.loadtxt(path) + n, "y": np.ones(4)} for n in (0, 5))

    shutil.copy(tmp_path / "in/a.txt", tmp_path / "in/b.txt")
    held = data.apply(tmp_path / "in", tmp_path / "held", reader=reader, quiet=True)
    assert not held.manifest.config["allow_pickle"]
    for found in (table(held), joined(data.read(tmp_path / "in", reader=reader, with_index=True))):
        np.testing.assert_allclose(found["sum"], 2 + np.tile([0, 1, 2, 5, 5, 6, 7, 10], 2) / 5)
        assert found["_index"].tolist() == list(range(16))
    only_x = data.apply(tmp_path / "in", tmp_path / "x", reader=reader, features="x", quiet=True)
    assert list(only_x.features) == ["x"]
    with pytest.raises(ArrayfeedError, match="'y' also needs 'x'"):
        data.apply(tmp_path / "in", tmp_path / "y", reader=reader, features="y", quiet=True)
    with pytest.raises(ArrayfeedError, match="computes a feature 'sum'"):
        build(tmp_path, {"x": {}, "sum": {}}, input="in", output="z", reuse_fit=data.path)


def test_a_pickle_is_read_only_if_the_caller_allows_it(tmp_path):
    np.save(tmp_path / "a.npy", np.array([np.ones(2), np.ones(3)], object))
    data = build(tmp_path, {"x": {}}, input="a.npy", allow_pickle=True)
    with pytest.raises(ArrayfeedError, match="--allow-pickle"):
        list(data.read(tmp_path / "a.npy"))
    [batch] = data.read(tmp_path / "a.npy", allow_pickle=True)
    assert list(map(len, batch["x"])) == [2, 3]


@pytest.mark.parametrize(("save", "path"), [(np.save, None), (np.savez_compressed, "arr_0")])
def test_read_streams_a_large_file(tmp_path, save, path):
    save(tmp_path / "small", np.zeros((2, 4096), "f4"))
    save(tmp_path / "large", np.arange(12_000, dtype="f4")[:, None].repeat(4096, axis=1))
    data = build(tmp_path, {"x": {"path": path, "sample_axis": 0}}, input="small.*")
    tracemalloc.start()
    try:
        firsts = [batch["x"][:, -1].copy() for batch in data.read(tmp_path / "large.*")]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert np.concatenate(firsts).tolist() == list(range(12_000))
    assert peak < 12_000 * 4096 * 4 / 4


def test_read_needs_no_beam_and_inverse_no_tensorflow(first):
    code = """
        import sys, arrayfeed
        data = arrayfeed.open(sys.argv[1])
        print(data.inverse({"y": [1]})["y"], data.inverse({"x": [[[0, 1]] * 8]})["x"][0, 0, 0])
        next(data.read(sys.argv[2], raw=True))
        print({"apache_beam", "tensorflow"} & set(sys.modules))
    """
    label, mean, heavy = run_python(code, first.data.path, first.folder / "in").split()
    assert (label, heavy) == ("['N']", "set()")
    assert float(mean) == pytest.approx(first.train[..., 0].mean(), rel=1e-12)


@pytest.mark.slow
def test_the_commands_lead_to_apply(first, tmp_path):
    write(tmp_path / "new", [101])
    config = {"input": str(first.folder / "in"), "output": first.data.path, "features": FEATURES}
    (tmp_path / "c.yaml").write_text(json.dumps(config | KEYS | {"split": SPLIT}))
    advice = f"arrayfeed apply {first.data.path} FILES --output DIR"
    again = command("run", "c.yaml", "--input", "new", "--output", "held", cwd=tmp_path)
    assert again.returncode == 2 and advice in again.stderr and "accept: [refit]" in again.stderr
    asked = "--input", "new", "--output", "anew", "--accept", "refit"
    assert "fit the steps again" not in command("run", "c.yaml", *asked, cwd=tmp_path).stderr
    assert advice in command("run", "c.yaml", "--input", "new", cwd=tmp_path).stderr
    with pytest.raises(ArrayfeedError, match="arrayfeed apply"):
        build(tmp_path, FEATURES, input="new", split={"fractions": {"test": 1}})

    flags = "--features", "x,y", "--direct_num_workers", "1", "--output", "held"
    done = command("apply", first.data.path, "new", *flags, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "`where` on 'level' does not apply" in done.stderr
    assert f"It uses the fit of {first.data.path}" in done.stdout
    assert table(arrayfeed.open(tmp_path / "held"))["y"].tolist() == [2] * 10
