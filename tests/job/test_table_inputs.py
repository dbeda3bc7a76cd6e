"""Whole runs on tables, and on splits that the input lists."""

import numpy as np
import pandas
import pytest

import arrayfeed
from arrayfeed import ArrayfeedError
from arrayfeed.sources.tables import sheet
from tests.support import build, everything


@pytest.mark.parametrize("style", ["%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p"])
def test_a_series_is_windowed_and_split_by_its_dates(tmp_path, rng, style):
    hours = pandas.date_range("2020-01-10", periods=240, freq="h", name="date")
    frame = pandas.DataFrame({"load": rng.normal(size=240), "count": range(240)}, hours)
    frame.to_csv(tmp_path / "a.csv", sep=";", decimal=",", date_format=style)
    split = {"until": {"train": "2020-01-17", "test": "end"}}
    features = {"x": {"path": ["load", "count"], "sample_axis": 0}}
    keys = {"time": "date", "window": {"size": 24}, "split": split}
    found = everything(build(tmp_path, features, input="a.csv", **keys))
    np.testing.assert_array_equal(np.concatenate(found["x"]), frame.to_numpy())
    assert found["_split"] == ["train"] * 7 + ["test"] * 3


def test_a_table_beside_an_array_gives_labels_and_the_split(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(12.0).reshape(6, 2))
    (tmp_path / "y.csv").write_text("y,part\n1,test\n,train\n3,train\n4,val\n5,train\n6,test\n")
    table = {"input": str(tmp_path / "y.csv")}
    features = {"x": {}, "y": {"path": "y", **table}, "part": {"path": "part", **table}}
    split = {"group_by": "part", "groups": {"val": "val", "test": "test"}}
    found = everything(build(tmp_path, features, input="x.npy", sample_axis=0, split=split))
    np.testing.assert_array_equal(found["y"], [1, np.nan, 3, 4, 5, 6])
    assert found["_split"] == found["part"] == ["test", "train", "train", "val", "train", "test"]


def test_files_whose_columns_look_different_get_one_type(tmp_path):
    (tmp_path / "a.csv").write_text("v,w,y\n1,2,7\n3,4,8\n")
    (tmp_path / "b.csv").write_text("y,w,v\nx,,0.5\n")
    features = {"v": {"path": "v"}, "both": {"path": ["v", "w"]}, "y": {"path": "y"}}
    data = build(tmp_path, features, input="*.csv", sample_axis=0)
    found = everything(data)
    assert (found["v"], found["y"]) == ([1, 3, 0.5], ["7", "8", "x"])
    np.testing.assert_array_equal(found["both"], [[1, 2], [3, 4], [0.5, np.nan]])
    [batch] = data.read(tmp_path / "a.csv")
    assert (batch["v"].dtype, batch["y"].tolist()) == (np.float64, ["7", "8"])


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_paired_tables_must_have_their_ids_in_one_order(tmp_path, ending):
    for name, ids in (("x", [5, 6, 7]), ("y", [5, 7, 6])):
        frame = pandas.DataFrame({"sample_id": ids, name: [1.5, 2.5, 3.5]})
        getattr(frame, f"to_{ending}")(tmp_path / f"{name}.{ending}", index=False)
    features = {"x": {"path": "x"}, "y": {"input": str(tmp_path / f"y.{ending}"), "path": "y"}}
    with pytest.raises(ArrayfeedError, match="place 1 is 6 in the first and 7 in the second"):
        build(tmp_path, features, input=f"x.{ending}", sample_axis=0)


def test_windows_do_not_run_backwards_in_time(tmp_path):
    days = pandas.date_range("2021-01-01", periods=12, name="day")[::-1]
    pandas.DataFrame({"v": range(12)}, days).to_csv(tmp_path / "a.csv")
    keys = {"input": "a.csv", "sample_axis": 0, "time": "day", "window": {"size": 4}}
    with pytest.raises(ArrayfeedError, match="runs backwards"):
        build(tmp_path, {"v": {"path": "v"}}, **keys)


def test_whole_numbers_that_are_scaled_may_have_decimals_later(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1,x\n3,y\n")
    (tmp_path / "new.csv").write_text("a,b\n2.5,x\n")
    features = {"a": {"path": "a", "sample_axis": 0, "steps": ["standardize"]}}
    [batch] = build(tmp_path, features, input="a.csv").read(tmp_path / "new.csv")
    assert batch["a"].tolist() == [0.5]


def test_a_range_must_have_the_same_columns_in_every_file(tmp_path):
    (tmp_path / "a.csv").write_text("a,b,c,d\n1,2,3,4\n")
    (tmp_path / "b.csv").write_text("a,c,b,d\n1,3,2,4\n")
    with pytest.raises(ArrayfeedError, match=r"(?s)differ.*b\.csv"):
        build(tmp_path, {"x": {"path": "a..d"}}, input="*.csv", sample_axis=0)


def test_a_folder_gives_its_tables_only_where_they_are_named(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.csv").write_text("v\n1\n2\n")
    with pytest.raises(ArrayfeedError, match=r"only where `input` names them.*in/\*\.csv"):
        build(tmp_path, {"x": {}}, input="in", sample_axis=0)
    np.save(tmp_path / "in" / "b.npy", np.arange(5))
    assert build(tmp_path, {"x": {}}, input="in", sample_axis=0).counts == {"train": 5}


def test_all_columns_share_two_passes_over_the_text(tmp_path, rng, monkeypatch, in_process):
    frame = pandas.DataFrame(rng.normal(size=(3000, 30)), columns=[f"c{n}" for n in range(30)])
    frame.to_csv(tmp_path / "a.csv", index=False)
    passes, blocks = [], sheet.Sheet._blocks
    monkeypatch.setattr(sheet.Sheet, "_blocks", lambda self: passes.append(1) or blocks(self))
    monkeypatch.setattr(sheet, "BLOCK_CELLS", 3000)
    features = {"x": {"path": ["c3..c20", "c1"]}, "y": {"path": "c29"}, "z": {"path": "c0"}}
    found = everything(build(tmp_path, features, input="a.csv", sample_axis=0))
    np.testing.assert_array_equal(found["x"], frame.iloc[:, [*range(3, 21), 1]])
    assert len(passes) == 2


def test_each_split_may_have_a_label_table_of_its_own(tmp_path):
    for split, labels in {"train": "1\n1,2", "test": "x"}.items():
        (tmp_path / split).mkdir()
        (tmp_path / f"{split}.csv").write_text(f"id,y\n0,{labels}\n")
        for number in range(2 if split == "train" else 1):
            np.save(tmp_path / split / f"{number}.npy", np.full(2, len(split) + number / 2))
    rule = {"table": str(tmp_path / "{split}.csv"), "key": "id", "value": "y"}
    features = {"x": {"sample_axis": "none"}, "y": {"from": rule}}
    data = build(tmp_path, features, input="{split}/*.npy", split={"names": ["train", "test"]})
    assert everything(data)["y"] == ["x", "1", "2"]
    assert next(data.read(tmp_path / "test"))["y"].tolist() == ["x"]


def listed(tmp_path, train, test, base=0, **split):
    np.savez(tmp_path / "a.npz", x=np.arange(40.0).reshape(20, 2) ** 3 % 17, mask=test)
    np.save(tmp_path / "train.npy", train)
    features = {
        "x": {"path": "x"},
        "in_train": {"input": str(tmp_path / "train.npy"), "indices": {"base": base}},
        "in_test": {"path": "mask"},
    }
    split = {"masks": {"train": "in_train", "test": "in_test"}, **split}
    return build(tmp_path, features, input="a.npz", sample_axis=0, split=split, accept=["copies"])


def test_indices_and_masks_give_the_splits_and_leave_out_the_rest(tmp_path):
    data = listed(tmp_path, [20.0, 3, 1], np.arange(20) // 3 == 2, base=1)
    found = everything(data)
    assert list(zip(found["_index"], found["_split"], strict=True)) == [
        *((0, "train"), (2, "train"), (6, "test"), (7, "test"), (8, "test"), (19, "train"))
    ]
    assert "14 samples beyond `masks` left out" in data.manifest.split_method


def test_masks_are_not_taken_for_labels(tmp_path, rng):
    is_train = np.arange(200) < 100
    np.savez(tmp_path / "a.npz", x=rng.normal(size=(200, 4)), a=is_train, b=~is_train)
    features, masks = {name: {"path": name} for name in "xab"}, {"train": "a", "test": "b"}
    data = build(tmp_path, features, input="a.npz", sample_axis=0, split={"masks": masks})
    assert data.manifest.warnings == ()


@pytest.mark.parametrize("keys", [{"carve": {"from": "train", "val": 0.2}}, {"folds": 5}])
def test_a_masked_split_can_be_carved_or_folded(tmp_path, keys):
    data = listed(tmp_path, np.arange(0, 20, 2), np.arange(20) % 4 == 1, **keys)
    data = data.fold(0) if "folds" in keys else data
    assert data.counts == {"train": 8, "val": 2, "test": 5}
    assert all(sample["_index"] % 2 == 0 for sample in data.arrays("val", with_index=True))


@pytest.mark.parametrize(
    ("train", "test", "message"),
    [
        ([1, 2], np.arange(20) == 2, r"(?s)sample 2.*both train and test"),
        ([1, 20], np.arange(20) == 2, "lists 20, and with `base: 0`"),
        ([1], np.arange(20), "neither true nor false"),
        (np.arange(20) % 2, np.arange(20) == 2, "so it is a mask"),
        ([1], np.zeros(20), "Its mask is true for no sample"),
    ],
)
def test_lists_that_cannot_be_the_splits(tmp_path, train, test, message):
    with pytest.raises(ArrayfeedError, match=message):
        listed(tmp_path, train, test)


@pytest.mark.parametrize(
    ("lengths", "window"), [((9, 8), {"size": 2, "stride": 1}), ((32, 8), {"size": 4})]
)
def test_a_count_error_names_a_window_that_fits(tmp_path, lengths, window):
    np.savez(tmp_path / "a.npz", x=np.arange(lengths[0]), y=np.arange(lengths[1]))
    features = {"x": {"path": "x"}, "y": {"path": "y"}}
    advice = f"`window: {str(window).replace(chr(39), '')}` and `each: window` on feature 'y' fit"
    for stated in ({}, {"window": {"size": 3}}):
        with pytest.raises(ArrayfeedError) as caught:
            build(tmp_path, features, input="a.npz", sample_axis=0, **stated)
        assert advice in str(caught.value)
    features["y"]["each"] = "window"
    data = build(tmp_path, features, input="a.npz", sample_axis=0, window=window)
    assert everything(data)["y"] == list(range(8))


@pytest.mark.parametrize(("name", "path"), [("land.npy", "*"), ("land.npz", "arr_0")])
def test_one_static_file_goes_with_all_others_as_advised(tmp_path, name, path):
    (np.save if path == "*" else np.savez)(tmp_path / name, land := np.eye(3))
    for year in (2001, 2002):
        np.save(tmp_path / f"t{year}.npy", np.full((2, 3, 3), year))
    features = {"t": {"sample_axis": 0}, "land": {"input": str(tmp_path / name), "path": path}}
    with pytest.raises(ArrayfeedError, match=r"is one file.*`from: \{path: NAME\}`"):
        build(tmp_path, features, input="t*.npy")
    features["land"] = {"input": str(tmp_path / name), "from": {"path": path}}
    split = {"fractions": {"train": 0.5, "test": 0.5}, "group_by": "file"}
    found = everything(build(tmp_path, features, input="t*.npy", split=split))
    np.testing.assert_array_equal(found["land"], [land] * 4)


def test_a_config_with_no_break_spaces_or_in_windows_1252(tmp_path):
    np.save(tmp_path / "é\xa01.npy", np.arange(4))
    text = "input: é\xa01.npy\xa0 # née\noutput:\xa0out\n"
    text += "features:\n\xa0\xa0x:\n\xa0 \xa0 sample_axis: 0\xa0\n"
    (tmp_path / "c.yaml").write_bytes(text.encode("cp1252"))
    assert arrayfeed.run(tmp_path / "c.yaml", quiet=True).counts == {"train": 4}


def test_an_unknown_step_is_not_taken_for_one_that_only_looks_alike(tmp_path):
    with pytest.raises(ArrayfeedError, match=r"no step 'diff'\. The steps are.*preprocessing_fn"):
        build(tmp_path, {"x": {"steps": ["diff"]}}, input="a.npy")
