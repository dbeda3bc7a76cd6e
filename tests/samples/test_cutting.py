"""Cutting samples: what does not fit, what is skipped, and what the summary says."""

import json
import sys
from collections import Counter

import h5py
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.io import savemat

from arrayfeed import ArrayfeedError
from arrayfeed.inputs import column_info
from arrayfeed.samples import spans
from arrayfeed.sources import base
from arrayfeed.sources.hdf5 import source as hdf5
from arrayfeed.stages import scan
from tests.support import assert_same_bits, build, bytes_read, cells, everything

TRIALS = np.arange(6 * 40 * 2.0).reshape(6, 40, 2)
X = {"path": "x", "sample_axis": [0, 1]}
HALVES = {"train": 0.5, "test": 0.5}


@pytest.mark.parametrize(
    ("values", "label", "message"),
    [
        (6, {}, r"6 recordings and 24 windows.* 6 values.*`each: recording` would fit"),
        (24, {}, r"6 recordings and 24 windows.* 24 values.*`each: window` would fit"),
        (24, {"each": "recording"}, r"needs 6 values.*`each: window` would fit"),
        (6, {"each": "window"}, r"needs 24 values.*`each: recording` would fit"),
        (7, {"each": "window"}, r"6 recordings and 24 windows.* 7 values in feature 'y'.*Check"),
        (1, {"each": "recording"}, "needs 6 values"),
        (6, {"sample_axis": "none"}, "feature 'y' has none.*6 recordings and 24 windows"),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_count_that_does_not_fit_shows_what_would(tmp_path, values, label, message, order):
    features = dict([("x", X), ("y", {"sample_axis": 0, **label})][::order])
    with pytest.raises(ArrayfeedError, match=message):
        build(tmp_path, features, arrays={"x": TRIALS, "y": np.ones(values)}, window={"size": 10})


def test_labels_must_fit_array_by_array_and_axis_by_axis(tmp_path):
    arrays = {"x": [TRIALS[0], TRIALS[1, :20]], "y": [np.ones(2), np.ones(4)]}
    features = {"x": {}, "y": {"each": "window"}}
    with pytest.raises(ArrayfeedError, match=r"counts of windows differ \(4 and 2\) in array 1"):
        build(tmp_path, features, arrays=arrays, sample_axis=0, window={"size": 10})
    arrays, window = (
        {"x": TRIALS, "y": np.ones((40, 6))},
        {"size": [3, 3], "pad": "edge", "stride": 1},
    )
    with pytest.raises(ArrayfeedError, match=r"is \[40, 6\], and .* needs \[6, 40\]"):
        build(tmp_path, features, arrays=arrays, sample_axis=[0, 1], window=window)
    with pytest.raises(ArrayfeedError, match=r"differ \(240 and 6\).*`each: recording` would fit"):
        build(tmp_path, {"x": X, "y": {"sample_axis": 0}}, arrays={"x": TRIALS, "y": np.ones(6)})


def epochs(folder, onsets, window=(), **keys):
    arrays = {"x": TRIALS[0], "onsets": onsets, "y": np.arange(len(onsets))}
    window = {"size": 10, "at": {"path": "onsets", "base": 1}, **dict(window)}
    features = {"x": {}, "y": {"each": "window"}}
    return build(folder, features, arrays=arrays, sample_axis=0, window=window, **keys)


@pytest.mark.parametrize(
    ("onsets", "window", "message"),
    [
        ([1, 32], {}, "event 1 .*at 32 leaves.*places 32 to 41, and the recording has 1 to 40"),
        ([0], {}, "Check `base`"),
        ([2], {"offset": -2}, "places 0 to 9"),
        ([900], {"pad": "zero"}, "at 900 leaves"),
        ([1.5], {}, "1.5 is no whole number"),
        ([np.nan], {}, "nan is no whole number"),
        (np.uint64([2**64 - 1]), {"offset": 5}, "no whole number"),
        ([True, False], {}, "From a mask"),
        (np.ones((2, 2)), {}, "needs a vector of places"),
        (np.ones(0), {}, "no array with an event"),
    ],
)
def test_a_bad_event_is_an_error(tmp_path, onsets, window, message):
    with pytest.raises(ArrayfeedError, match=message):
        epochs(tmp_path, onsets, window)


def test_a_bad_event_is_skipped_with_its_label(tmp_path):
    data = epochs(tmp_path, [35, 21, np.nan, 1], on_error="skip")
    found = everything(data)
    assert_same_bits(found["x"], [TRIALS[0, 20:30], TRIALS[0, :10]])
    assert found["y"] == found["_index"] == [1, 3]
    lines = (tmp_path / "out/skipped.jsonl").read_text().splitlines()
    assert [json.loads(line)["place"] for line in lines] == [0, 2]
    assert [data.origin(index).start for index in range(4)] == [None, 20, None, 0]


def test_only_epochs_that_overlap_forbid_a_random_split(tmp_path):
    split = {"fractions": HALVES, "method": "exact"}
    with pytest.raises(ArrayfeedError, match="would leak"):
        epochs(tmp_path, [31, 1, 22, 11], split=split)
    assert epochs(tmp_path, [31, 1, 21, 11], split=split).counts == {"train": 2, "test": 2}
    data = epochs(tmp_path, [1, 21, 22], split=split, where={"y": {"max": 1}}, output="b")
    assert data.counts == {"train": 1, "test": 1}


@pytest.mark.parametrize(("trials", "method"), [(6, "by recording"), (1, "straddle")])
def test_the_summary_says_how_overlapping_windows_were_kept_apart(tmp_path, trials, method):
    keys = {"window": {"size": 10, "stride": 5}, "split": {"fractions": HALVES}}
    data = build(tmp_path, {"x": X}, arrays={"x": TRIALS[:trials]}, **keys)
    assert method in data.manifest.split_method


def test_recordings_can_be_named_and_a_feature_of_that_name_comes_first(tmp_path):
    np.savez(tmp_path / "a.npz", x=TRIALS, session=np.arange(6) // 3)
    split = {"group_by": "recording", "groups": {"test": [1, "a#4"]}}
    keys = {"input": "a.npz", "window": {"size": 40}}
    found = everything(build(tmp_path, {"x": X}, split=split, **keys))
    assert found["_split"] == ["train", "test", "train", "train", "test", "train"]
    features = {"x": X, "recording": {"path": "session", "sample_axis": 0, "each": "recording"}}
    split["groups"] = {"test": 1}
    found = everything(build(tmp_path, features, split=split, output="b", **keys))
    assert found["_split"] == ["train"] * 3 + ["test"] * 3


def test_counts_are_drawn_at_random_and_keep_class_shares(tmp_path):
    arrays, split = {"y": np.arange(400) // 300}, {"counts": {"train": 40, "test": 8}}
    keys = {"features": {"y": {"sample_axis": 0}}, "arrays": arrays}
    found = everything(build(tmp_path, split=split | {"stratify_by": "y"}, **keys))
    expected = {("train", 0): 30, ("train", 1): 10, ("test", 0): 6, ("test", 1): 2}
    assert Counter(zip(found["_split"], map(int, found["y"]), strict=True)) == expected
    found = everything(build(tmp_path, split={"counts": {"train": 40}}, output="b", **keys))
    assert len(found["y"]) == 40 and max(found["_index"]) > 200
    with pytest.raises(ArrayfeedError, match="asks for 401 samples, and the input has 400"):
        build(tmp_path, split={"counts": {"train": 401}}, output="c", **keys)


@pytest.mark.parametrize("axis", [0, -1])
def test_a_list_of_paths_is_stacked_on_a_new_last_axis(tmp_path, set_constant, axis):
    set_constant(base, "SLAB_BYTES", 1500)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["u"], file["small"], file["g/n"] = TRIALS, TRIALS.astype("f4"), 0
        file.create_dataset("v", data=-TRIALS, chunks=(5, 7, 1))
        file["g/n"].attrs["gain"] = np.float32([1.5, 2])
    gain = {"from": {"attribute": "gain", "of": "/g/n"}}
    keys = {"input": "a.h5", "sample_axis": axis}
    found = everything(build(tmp_path, {"uv": {"path": ["/u", "/v"]}, "gain": gain}, **keys))
    assert_same_bits(found["uv"], np.moveaxis(np.stack([TRIALS, -TRIALS], -1), axis % 3, 0))
    assert_same_bits(found["gain"][-1], np.float32([1.5, 2]))
    for feature, message in (
        ({"path": ["/u", "/small"]}, r"/u and /small are float64 .* and float32"),
        ({"from": {"attribute": "gian", "of": "g/n"}}, "no attribute 'gian'. It has: gain"),
    ):
        with pytest.raises(ArrayfeedError, match=message):
            build(tmp_path, {"u": {"path": "u"}, "x": feature}, output="b", **keys)


def test_recordings_may_differ_in_channels_and_be_text(tmp_path):
    signals = [TRIALS[0, :7], TRIALS[1, :6, :1], TRIALS[2, :3]]
    words = [np.array(list(text)) for text in ("abcdefg", "hijklm", "nop")]
    window, arrays = {"size": 3, "stride": 4, "pad": "zero"}, {"x": signals, "w": words}
    found = everything(
        build(tmp_path, {"x": {}, "w": {}}, arrays=arrays, sample_axis=0, window=window)
    )
    wide = [np.pad(one, [(1, 1), (0, 0)]) for one in signals]
    assert_same_bits(found["x"], [x[at : at + 3] for x in wide for at in range(0, len(x) - 2, 4)])
    assert ["".join(row) for row in found["w"]] == ["ab", "def", "hi", "klm", "no"]


def write_cycles(path):
    kinds = ["impedance", "discharge", "charge", "discharge"]
    items = [{"kind": kind, "v": TRIALS[n], "capacity": n + 0.5} for n, kind in enumerate(kinds)]
    del items[0]["v"], items[0]["capacity"], items[2]["capacity"]
    savemat(path, {"c": cells(*items), "codes": [[0, 1, 0, 1]]})


@pytest.mark.parametrize("axis", [None, 0])
@pytest.mark.parametrize(
    ("kind", "wanted"),
    [({"path": "c{:}.kind"}, "discharge"), ({"path": "codes", "sample_axis": 1}, 1)],
)
def test_recordings_that_where_drops_need_not_have_every_field(tmp_path, kind, wanted, axis):
    write_cycles(tmp_path / "a.mat")
    capacity = {"path": "c{:}.capacity", "each": "recording", "shape": []}
    features = {
        "v": {"path": "c{:}.v", "sample_axis": 0},
        "capacity": capacity if axis is None else capacity | {"sample_axis": axis},
        "kind": {**kind, "each": "recording"},
    }
    keys = {"input": "a.mat", "window": {"size": 20}}
    data = build(tmp_path, features, where={"kind": {"in": [wanted]}}, **keys)
    found = everything(data)
    assert_same_bits(found["v"], TRIALS[[1, 3]].reshape(4, 20, 2))
    assert found["capacity"] == [1.5, 1.5, 3.5, 3.5]
    assert [data.origin(index).recording for index in found["_index"]] == [1, 1, 3, 3]
    with pytest.raises(ArrayfeedError, match="has no field"):
        build(tmp_path, features, where={"kind": {"in": [wanted, "charge", 0]}}, output="b", **keys)


def test_a_bad_label_is_skipped_with_its_recording(tmp_path):
    write_cycles(tmp_path / "a.mat")
    features = {
        "v": {"path": "c{2:end}.v", "sample_axis": 0},
        "capacity": {"path": "c{2:end}.capacity", "each": "recording", "shape": []},
    }
    data = build(tmp_path, features, input="a.mat", window={"size": 20}, on_error="skip")
    assert everything(data)["capacity"] == [1.5, 1.5, 3.5, 3.5]
    assert data.manifest.skipped_samples == 2


@pytest.mark.skipif(sys.platform != "linux", reason="counts bytes through /proc")
@pytest.mark.parametrize("name", ["a.npz", "a.h5"])
@pytest.mark.parametrize("window", [{"size": 60_000, "stride": 999}, {"size": 1000}])
def test_the_source_is_decoded_once(
    tmp_path, monkeypatch, in_process, set_constant, rng, name, window
):
    set_constant(spans, "_TASK_BYTES", 200_000)
    set_constant(column_info, "_SMALL_BYTES", 100_000)
    np.savez_compressed(tmp_path / "a.npz", x=(x := rng.random(200_000)))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=x, chunks=(1000,), compression="gzip")
    read, run = [], scan.ScanPlan.run

    def counting(*arguments):
        before, receipt = bytes_read(), run(*arguments)
        read.append(bytes_read() - before)
        return receipt

    monkeypatch.setattr(scan.ScanPlan, "run", counting)
    features = {"x": {"path": "x", "sample_axis": 0, "take": {"axis": 0, "index": [0, -1]}}}
    options = {"beam_args": ["--direct_num_workers=1"]}
    data = build(tmp_path, features, input=name, window=window, options=options)
    windows = sliding_window_view(x, window["size"])[:: window.get("stride", 1000)]
    assert_same_bits(everything(data)["x"], windows[:, [0, -1]])
    assert sum(read) < 1.2 * x.nbytes
    assert (len(read) > 1) == (name == "a.h5")


def test_groups_are_listed_once_and_share_an_extent(
    tmp_path, monkeypatch, in_process, set_constant
):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for number in range(300):
            file[f"t{number}/x"] = np.full(3 + number % 5, number)
            file[f"t{number}/y"] = number
    listings, tables = [], []
    names, assemble = hdf5.member_names, scan.assemble_table
    set_constant(spans, "_TASK_BYTES", 50_000)
    monkeypatch.setattr(hdf5, "member_names", lambda group: listings.append(1) or names(group))
    monkeypatch.setattr(scan, "assemble_table", lambda *a: tables.append(assemble(*a)) or tables[0])
    features = {"x": {"path": "/*/x", "sample_axis": 0}, "y": {"path": "/*/y", "each": "recording"}}
    found = everything(build(tmp_path, features, input="a.h5", window={"size": 4}))
    assert found["y"] == [x[0] for x in found["x"]] == [n for n in range(300) if n % 5]
    assert len(listings) == len(features)
    assert [len(store.extents) for store in tables[0].table.stores] == [3, 3]
