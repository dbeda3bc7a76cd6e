"""`split.folds`: who is in each fold, and what each fold is fitted on."""

import json
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import arrayfeed
from arrayfeed import ArrayfeedError
from arrayfeed.dataset.read.verify import verify
from tests.dataset.datasets import run_python
from tests.job.recordings import (
    FEATURES,
    PLAIN,
    SUBJECT,
    WINDOW,
    standardized,
    windows,
    write,
)
from tests.support import assert_same_bits, build, command, shard_checksums

HELD_OUT = {"fractions": {"train": 0.8, "test": 0.2}}
KEYS = {"input": "in", "window": {"size": WINDOW}}


def members(data, split):
    return np.sort(data.arrays(split, with_index=True, raw=True)[:]["_index"])


def vals(data):
    """Each fold's `val`. Its `train` must be all the others."""
    found = [members(data.fold(k), "val") for k in range(data.folds)]
    for k in range(data.folds):
        others = np.sort(np.concatenate(found[:k] + found[k + 1 :]))
        assert members(data.fold(k), "train").tolist() == others.tolist()
        assert data.fold(k).counts["val"] == len(found[k]) > 0
    assert len(set(np.concatenate(found))) == sum(map(len, found))
    assert set(np.concatenate(found)) <= set(members(data, "train"))
    return found


@pytest.fixture(scope="module")
def folded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("folds")
    raw = windows(write(folder / "in", range(30)))
    split = HELD_OUT | {"stratify_by": "y", "group_by": "file", "folds": 4}
    data = build(folder, FEATURES, split=split, **KEYS)
    return SimpleNamespace(data=data, raw=raw, folder=folder, split=split)


def test_each_fold_is_fitted_on_its_own_train(folded):
    data, raw = folded.data, folded.raw
    assert (data.folds, verify(data.path)) == (4, [])
    for k, val in enumerate(vals(data)):
        fold = data.fold(k)
        train = raw[members(fold, "train")]
        assert (fold.counts, fold.folds) == ({"train": 180, "val": 60, "test": 60}, 0)
        assert np.bincount(val // 10 % 3).tolist() == [20, 20, 20]
        for split in fold.counts:
            [batch] = fold.load(split, 500, with_index=True).as_numpy_iterator()
            expected = standardized(raw[batch["_index"]], train)
            np.testing.assert_allclose(batch["x"], expected, atol=1e-6)
            assert_same_bits(fold.arrays(split)[:]["x"], batch["x"])
            np.testing.assert_allclose(fold.inverse({"x": expected})["x"], raw[batch["_index"]])
        assert_same_bits(np.asarray(fold.layer("x")(raw[batch["_index"]])), batch["x"])
        assert fold.statistics["splits"]["train"]["x"]["raw"]["std"] == pytest.approx(train.std())
        assert "transformed" not in fold.statistics["splits"]["train"]["x"]
        assert fold.class_weights("y") == {0: 1, 1: 1, 2: 1}
    both = fold.load(["val", "test", "train"], 7, shuffle=True, x="_index")
    assert len(both) == 43 and sorted(np.concatenate(list(both))) == list(range(300))


@pytest.mark.slow
def test_a_fold_is_a_dataset_for_new_files_and_for_other_processes(folded, tmp_path):
    fold = pickle.loads(pickle.dumps(folded.data.fold(2)))
    assert arrayfeed.open(fold.path).statistics == fold.statistics
    raw = windows(write(tmp_path / "new", [100]))
    expected = standardized(raw, folded.raw[members(fold, "train")])
    held = fold.apply(tmp_path / "new", tmp_path / "held", quiet=True)
    np.testing.assert_allclose(held.arrays("test", order="input")[:]["x"], expected, atol=1e-6)
    np.testing.assert_allclose(next(fold.read(tmp_path / "new"))["x"], expected, atol=1e-6)
    code = """
        import os, sys, arrayfeed, numpy as np, tensorflow_transform as tft, tensorflow as tf
        print(*tft.TFTransformOutput(sys.argv[1]).transform_raw_features(
            {"x": tf.constant([np.zeros((8, 2)).tobytes()])})["x"].numpy()[0, 0], flush=True)
        arrays = arrayfeed.open(sys.argv[1]).arrays("val")
        if not os.fork():
            print(*arrays[0]["x"][0], flush=True)
            os._exit(0)
        os.wait()
    """
    values, forked = run_python(code, fold.path).splitlines()
    zeros = fold.transform({"x": np.zeros((1, 8, 2))})["x"][0, 0]
    assert_same_bits(np.float32(values.split()), zeros)
    assert_same_bits(np.float32(forked.split()), fold.arrays("val")[0]["x"][0])


def test_the_dataset_itself_is_as_without_folds(folded):
    split = {key: value for key, value in folded.split.items() if key != "folds"}
    plain = build(folded.folder, FEATURES, output="plain", split=split, store="raw", **KEYS)
    assert shard_checksums(plain) == shard_checksums(folded.data)
    assert plain.statistics == folded.data.statistics
    [batch] = plain.load("train", 500).as_numpy_iterator()
    assert_same_bits(folded.data.arrays("train")[:]["x"], batch["x"])
    with pytest.raises(ArrayfeedError, match="has no folds"):
        plain.fold(0)
    with pytest.raises(ArrayfeedError, match="folds 0 to 3, and no 4"):
        folded.data.fold(4)


def test_info_and_the_report_show_folds_and_classes(folded):
    shown = " ".join(command("info", folded.data.path).stdout.split())
    assert "Folds of train (exact, by file, stratified by y) 0 train 180 val 60" in shown
    assert "Classes of y train test A 80 20 N 80 20 V 80 20" in shown
    facts = json.loads(command("info", folded.data.fold(1).path, "--json").stdout)
    assert facts["class_counts"]["y"]["val"] == {"A": 20, "N": 20, "V": 20}
    assert facts["fitted"] == folded.data.fold(1).statistics["fitted"]
    assert "Folds of train" in (folded.folder / "out/report.html").read_text()


CHAINS = {
    "a": [{"fill_missing": "mean"}, "standardize"],
    "b": ["log1p", {"minmax": {"per": "element"}}],
    "c": [{"standardize": {"like": "a"}}],
    "d": [{"standardize": {"like": "c"}}, "minmax"],
}


@pytest.mark.slow
def test_a_changed_sample_changes_no_constant_of_its_own_fold(tmp_path):
    x = np.random.default_rng(0).random((12, 600))
    x[::2, 0] = np.nan
    features = {name: {"path": "x", "steps": steps} for name, steps in CHAINS.items()}
    keys = {"sample_axis": 0, "split": {"folds": 3}}
    data = build(tmp_path, features, arrays={"x": x}, **keys)
    for k in range(3):
        train, fitted = x[members(data.fold(k), "train")], data.fold(k).statistics["fitted"]
        filled = np.nan_to_num(train, nan=np.nanmean(train))
        assert fitted["a"][1]["std"] == fitted["c"][0]["std"] == pytest.approx(filled.std(), 1e-12)
        largest = (np.nanmax(train) - filled.mean()) / filled.std()
        assert fitted["d"][1]["max"] == pytest.approx(largest, 1e-12)
        np.testing.assert_allclose(fitted["b"][0]["max"][1:], np.log1p(train.max(axis=0))[1:])
    x[members(data.fold(0), "val")[0]] *= 100
    other = build(tmp_path, features, arrays={"x": x}, output="other", **keys)
    assert other.fold(0).statistics["fitted"] == data.fold(0).statistics["fitted"]
    assert other.fold(1).statistics["fitted"] != data.fold(1).statistics["fitted"]


@pytest.mark.slow
def test_a_preprocessing_fn_is_fitted_for_each_fold(tmp_path):
    def center(inputs):
        import tensorflow_transform as tft

        return {"x": inputs["x"] - tft.mean(inputs["x"])}

    x, split = np.arange(8, dtype=np.float32), {"folds": 2, "method": "ordered"}
    keys = {"sample_axis": 0, "split": split, "preprocessing_fn": center}
    data = build(tmp_path, {"x": {}}, arrays={"x": x}, **keys)
    means = [-own.transform({"x": [0]})["x"][0] for own in (data, data.fold(0), data.fold(1))]
    assert means == [3.5, 5.5, 1.5]


def test_a_label_that_a_folds_train_lacks_is_an_error(tmp_path):
    keys = {"sample_axis": 0, "split": {"folds": 2, "method": "ordered"}}
    with pytest.raises(ArrayfeedError, match=r"fold 1 lacks the labels 'c' of feature 'y'"):
        build(
            tmp_path, {"y": {"steps": ["vocabulary"]}}, arrays={"y": np.array([*"ababac"])}, **keys
        )


@pytest.mark.parametrize(
    ("split", "unit", "sizes"),
    [
        ({"folds": 3, "method": "exact"}, None, [320] * 3),
        ({"folds": 4}, 80, [240] * 4),
        ({"folds": 3, "method": "stable", **HELD_OUT}, None, None),
        ({"folds": 2, "method": "stable", "group_by": "file", **HELD_OUT}, 80, None),
        ({"folds": 3, "method": "exact", "counts": {"train": 30, "test": 5}}, None, [10] * 3),
        ({"folds": "groups", "group_by": "subject"}, "subject", [240] * 4),
        ({"folds": "groups", "group_by": "subject", "groups": {"test": [2]}}, "subject", [240] * 3),
        ({"folds": 5, "group_by": "recording", "stratify_by": "y"}, 80, None),
    ],
)
def test_folds_divide_train_as_the_split_says(tmp_path, split, unit, sizes):
    write(tmp_path / "in", range(12))
    data = build(tmp_path, PLAIN | SUBJECT, input="in", split=split)
    found = vals(data)
    assert sum(map(len, found)) == data.counts["train"]
    assert sizes is None or list(map(len, found)) == sizes
    if unit:
        groups = [set(val // 80 % (4 if unit == "subject" else 12)) for val in found]
        assert sum(map(len, groups)) == len(set().union(*groups))
    if split["folds"] == "groups":
        assert [{int(fold.group)} for fold in data.manifest.folds] == groups


def test_folds_of_a_given_train_are_stratified(tmp_path):
    write(tmp_path / "train", range(6))
    write(tmp_path / "test", [6])
    split = {"names": ["train", "test"], "folds": 2, "stratify_by": "y"}
    data = build(tmp_path, PLAIN, input="{split}", split=split)
    for k in range(2):
        assert sorted(data.fold(k).arrays("val")[:]["y"]) == [*"A" * 80, *"N" * 80, *"V" * 80]
        assert len(set(members(data.fold(k), "val") // 80)) == 3
        assert members(data.fold(k), "test").tolist() == list(range(80))


def test_ordered_folds_are_consecutive_stretches(tmp_path):
    write(tmp_path / "in", range(2), length=50)
    split = HELD_OUT | {"method": "ordered", "folds": 4}
    found = vals(build(tmp_path, PLAIN, input="in", split=split))
    assert_same_bits(found, np.arange(80).reshape(4, 20))
    found = vals(build(tmp_path, PLAIN, input="in", output="b", split=split | {"within": "file"}))
    assert found[1].tolist() == [*range(10, 20), *range(60, 70)]


@pytest.mark.parametrize(("files", "split"), [(1, {}), (1, HELD_OUT), (5, HELD_OUT), (10, {})])
def test_no_value_is_in_both_train_and_val_of_a_fold(tmp_path, files, split):
    write(tmp_path / "in", range(files), length=200, label="A")
    keys = {"input": "in", "window": {"size": 8, "stride": 2}}
    data = build(tmp_path, PLAIN, split=split | {"folds": 5}, **keys)
    plain = build(tmp_path, PLAIN, output="plain", **keys | ({"split": split} if split else {}))
    assert shard_checksums(data) == shard_checksums(plain)
    unused = data.counts["train"] - sum(map(len, vals(data)))
    assert unused <= 12 and (f"no fold uses {unused} " in data.manifest.fold_method) == bool(unused)
    for fold in map(data.fold, range(5)):
        values = [set(fold.arrays(name)[:]["x"].ravel()) for name in fold.counts]
        assert sum(map(len, values)) == len(set().union(*values))


def test_appended_samples_join_the_folds(folded, tmp_path):
    write(tmp_path / "in", range(8))
    keys = {"split": {"folds": 2, "group_by": "subject"}, **KEYS}
    old = build(tmp_path, {"x": FEATURES["x"]} | SUBJECT, **keys)
    before, fitted = vals(old), old.fold(1).statistics["fitted"]
    write(tmp_path / "in", range(10, 16), subjects=6)
    data = build(tmp_path, {"x": FEATURES["x"]} | SUBJECT, options={"append": True}, **keys)
    for k, val in enumerate(vals(data)):
        assert len(val) == 70 and val[:40].tolist() == before[k].tolist()
        train, held = (data.fold(k).arrays(name, raw=True)[:] for name in ("train", "val"))
        assert not set(train["subject"]) & set(held["subject"])
        mean = data.fold(k).statistics["splits"]["val"]["x"]["raw"]["mean"]
        assert mean == pytest.approx(held["x"].mean())
    assert data.fold(1).statistics["fitted"] == fitted and verify(data.path) == []


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ({"folds": 1}, "a number from 2 to 1000, or `groups`"),
        ({"folds": "groups"}, "needs `group_by`"),
        ({"folds": 2, "fractions": {"train": 0.5, "val": 0.5}}, "no split can be named 'val'"),
        ({"folds": 2, "fractions": {"test": 1}}, "there is none"),
        ({"folds": 3, "group_by": "file"}, "`train` has 2 groups"),
        ({"folds": 200, "method": "exact"}, "Fold 160 of `folds: 200` would have no sample"),
    ],
)
def test_folds_that_cannot_be_made_are_refused(tmp_path, split, message):
    write(tmp_path / "in", range(2))
    with pytest.raises(ArrayfeedError, match=message):
        build(tmp_path, PLAIN, input="in", split=split)
