"""From arrays in files to raw samples: axes, views, windows, cells, `from` and `on_error`."""

import itertools
import json
import sys

import h5py
import hdf5storage
import numpy as np
import pytest
import scipy.sparse
from scipy.io import savemat

from arrayfeed import ArrayfeedError
from arrayfeed.samples import spans, spool
from arrayfeed.sources import base
from tests.support import assert_same_bits, build, bytes_read, cells, everything

CUBE = np.random.default_rng(0).normal(size=(23, 23, 23))


def save_hdf5(path, values, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=values, **options)


SAVERS = {
    "c.npy": np.save,
    "fortran.npy": lambda path, x: np.save(path, np.asfortranarray(x)),
    "big.npy": lambda path, x: np.save(path, x.astype(">f8")),
    "stored.npz": lambda path, x: np.savez(path, x=x),
    "deflated.npz": lambda path, x: np.savez_compressed(path, x=np.asfortranarray(x)),
    "v5.mat": lambda path, x: savemat(path, {"x": x}),
    "v7.mat": lambda path, x: savemat(path, {"x": x}, do_compression=True),
    "v73.mat": lambda path, x: hdf5storage.savemat(str(path), {"x": x}),
    "plain.h5": save_hdf5,
    "chunked.h5": lambda path, x: save_hdf5(path, x, chunks=(4, 23, 5), compression="gzip"),
}


@pytest.fixture
def small_tasks(set_constant):
    """So that small files are cut as large ones are."""
    set_constant(spans, "_TASK_BYTES", 400_000)
    set_constant(spans, "_FILE_COST", 300_000)
    set_constant(base, "SLAB_BYTES", 10_000)
    set_constant(spool, "_MAX_ROWS", 3)


@pytest.mark.parametrize("sample", [None, 0.5])
@pytest.mark.parametrize("window", [None, {"size": 5, "stride": 2}, {"size": 2, "stride": 11}])
def test_every_format_and_axis_gives_the_same_samples(tmp_path, small_tasks, window, sample):
    features = {}
    for (name, save), axis in itertools.product(SAVERS.items(), (0, 1, -1)):
        save(tmp_path / name, CUBE)
        path = None if name.endswith("npy") else "x"
        features[f"{name} {axis}"] = {"input": tmp_path / name, "path": path, "sample_axis": axis}
    found = everything(
        build(tmp_path, features, window=window, shard_mb=0.5, options={"sample": sample})
    )
    for name, feature in features.items():
        expected = np.moveaxis(CUBE, feature["sample_axis"], 0)
        if window:
            starts = range(0, 24 - window["size"], window["stride"])
            expected = np.array([expected[start:][: window["size"]] for start in starts])
        assert len(found[name]) == round(len(expected) * (sample or 1))
        assert_same_bits(found[name], expected[found["_index"]])


def test_take_transpose_and_shape_apply_in_that_order(tmp_path):
    views = {
        "row": ({"take": {"axis": 0, "index": -2}}, CUBE[:, -2]),
        "listed": ({"take": {"axis": -1, "index": [3, 0]}}, CUBE[:, :, [3, 0]]),
        "twice": (
            {"take": [{"axis": 0, "index": "::-5"}, {"axis": 1, "index": 1}]},
            CUBE[:, ::-5, 1],
        ),
        "all": (
            {"take": {"axis": 0, "index": "1:3"}, "transpose": [1, 0], "shape": [-1, 1]},
            CUBE[:, 1:3].transpose(0, 2, 1).reshape(23, 46, 1),
        ),
    }
    features = {name: {"path": "x", **keys} for name, (keys, _) in views.items()}
    found = everything(build(tmp_path, features, arrays={"x": CUBE}, sample_axis=0))
    for name, (_, expected) in views.items():
        assert_same_bits(found[name], expected)


def test_cells_that_vary_keep_their_shapes_until_a_view_evens_them(tmp_path, small_tasks):
    items = [CUBE[n, : 3 + n % 4, : 2 + n // 2] for n in range(12)]
    names = [f"né {n}" * n for n in range(12)]
    savemat(tmp_path / "a.mat", {"c": cells(*items), "names": cells(*names)})
    corner = [{"axis": 0, "index": ":3"}, {"axis": 1, "index": ":2"}]
    features = {
        "c": {"path": "c{:}"},
        "corner": {"path": "c{:}", "take": corner},
        "name": {"path": "names{:}"},
    }
    data = build(tmp_path, features, input="a.mat")
    found = everything(data)
    assert [data.features[name].shape for name in features] == [(None, None), (3, 2), ()]
    assert_same_bits(found["c"], items)
    assert_same_bits(found["corner"], [item[:3, :2] for item in items])
    assert found["name"] == names


def test_windows_stay_within_each_cell(tmp_path):
    items = [CUBE[0, :7], CUBE[1, :2], CUBE[2, :9]]
    savemat(tmp_path / "a.mat", {"c": cells(*items)})
    features = {"c": {"path": "c{:}", "sample_axis": 0}}
    data = build(tmp_path, features, input="a.mat", window={"size": 4, "stride": 3})
    assert_same_bits(everything(data)["c"], [x[at : at + 4] for x in items[::2] for at in (0, 3)])
    assert (data.origin(3).array, data.origin(3).place) == (2, 3)


def test_from_gives_each_sample_its_files_value(tmp_path):
    for name, count, gain in (
        ("cat/S01_-5dB", 2, 0.5),
        ("cat/S02_0dB", 0, 1.0),
        ("dog/S10_20dB", 3, 2.0),
    ):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        np.savez(tmp_path / "in" / name, x=CUBE[:count], gain=gain)
    features = {
        "x": {"path": "x", "sample_axis": 0},
        "kind": {"from": "folder"},
        "subject": {"from": {"name": r"S\d+"}},
        "snr": {"from": {"name": r"_(-?\d+)dB"}, "dtype": "int8"},
        "gain": {"from": {"path": "gain"}},
    }
    found = everything(build(tmp_path, features, input="in"))
    rows = list(zip(*(found[name] for name in list(features)[1:]), strict=True))
    assert rows == [("cat", "S01", -5, 0.5)] * 2 + [("dog", "S10", 20, 2.0)] * 3
    where = {"kind": {"in": ["dog", "owl"]}, "snr": {"min": 0}}
    assert everything(build(tmp_path, features, input="in", output="b", where=where))["_index"] == [
        2,
        3,
        4,
    ]
    with pytest.raises(ArrayfeedError, match=r"finds nothing in 'S10_20dB\.npz'"):
        build(tmp_path, {**features, "subject": {"from": {"name": "S0."}}}, input="in", output="c")


def skipped(data):
    with open(f"{data.path}/skipped.jsonl") as lines:
        return [json.loads(line) for line in lines]


def test_bad_files_stop_the_run_or_are_skipped_and_recorded(tmp_path):
    for number in range(6):
        x = CUBE[number].astype(np.float32 if number == 0 else float)
        np.savez_compressed(tmp_path / f"{number}.npz", x=x, y=np.arange(22 if number == 2 else 23))
    damaged = bytearray((tmp_path / "4.npz").read_bytes())
    damaged[3000] ^= 1  # Within the values of x, where only decoding can tell.
    (tmp_path / "4.npz").write_bytes(damaged)
    arguments = {"features": {"x": {"path": "x"}, "y": {"path": "y"}}, "sample_axis": 0}
    for files, message in (("[01]", "mixed types"), ("[12]", "counts differ"), ("[34]", r"4\.npz")):
        with pytest.raises(ArrayfeedError, match=message):
            build(tmp_path, input=f"{files}.npz", **arguments)
        assert not (tmp_path / "out").exists()
    data = build(tmp_path, input="*.npz", on_error="skip", **arguments)
    assert_same_bits(everything(data)["x"], CUBE[[1, 3, 5]].reshape(-1, 23))
    assert [entry["file"] for entry in skipped(data)] == [f"../{n}.npz" for n in (0, 2, 4)]
    assert (data.counts, data.manifest.skipped_files) == ({"train": 69}, 3)
    assert data.statistics["splits"]["train"]["x"]["raw"]["mean"] == pytest.approx(
        CUBE[[1, 3, 5]].mean()
    )
    assert data.origin(everything(data)["_index"][-1]).file.endswith("5.npz")
    with pytest.raises(ArrayfeedError, match="No sample is left"):
        build(tmp_path, input="[24].npz", output="none", on_error="skip", **arguments)


def test_a_bad_cell_is_skipped_for_all_features(tmp_path):
    structs = [{"x": CUBE[n], "y": float(n)} for n in range(8)]
    structs[0]["x"], structs[3]["y"] = "text", np.empty((0, 0))
    del structs[6]["y"]
    savemat(tmp_path / "a.mat", {"c": cells(*structs), "row": np.arange(8.0)})
    features = {
        "x": {"path": "c{:}.x"},
        "y": {"path": "c{:}.y", "shape": []},
        "row": {"path": "row", "sample_axis": 1, "shape": []},
    }
    data = build(tmp_path, features, input="a.mat", on_error="skip")
    found = everything(data)
    assert found["_index"] == found["y"] == found["row"] == [1, 2, 4, 5, 7]
    assert_same_bits(found["x"], CUBE[found["_index"]])
    assert [entry["place"] for entry in skipped(data)] == [0, 3, 6]
    assert "c{4}.y" in skipped(data)[1]["reason"]


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        ({}, r"(?s)needs `sample_axis`.*0 +gives 4 samples of \[3\].*none +gives 1 sample"),
        ({"sample_axis": 2}, "has no `sample_axis: 2`"),
        ({"sample_axis": 0, "shape": [2]}, "has 3 values, which do not fit"),
        ({"sample_axis": 0, "take": {"axis": 0, "index": 3}}, "is outside axis 0"),
        ({"sample_axis": 0, "transpose": [1, 0]}, "must name each axis"),
        ({"sample_axis": 0, "dtype": "int8"}, r"sample 3 \(from 0\) of .*a\.npy"),
        ({"sample_axis": 0, "steps": [{"scale": -1}, "log1p"]}, r"'x', sample \d .*a\.npy"),
    ],
)
def test_a_feature_that_does_not_fit_its_array_is_refused(tmp_path, feature, message):
    np.save(tmp_path / "a.npy", np.arange(12.0).reshape(4, 3) * 14)
    with pytest.raises(ArrayfeedError, match=message) as caught:
        build(tmp_path, {"x": feature}, input="a.npy")
    assert caught.value.exit_status == 2
    assert not (tmp_path / "out").exists()


def test_a_sample_over_the_limit_is_refused_unread(tmp_path):
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.uint8, (2**30 + 1,))  # A sparse file.
    with pytest.raises(ArrayfeedError, match="the limit is"):
        build(tmp_path, {"x": {"sample_axis": "none"}}, input="a.npy")


def test_cells_must_line_up_and_not_just_be_as_many(tmp_path):
    grid = np.arange(6.0).reshape(2, 3).astype(object)
    nested = {"x": cells(cells(1, 2), cells(3)), "y": cells(cells(1), cells(2, 3))}
    savemat(tmp_path / "a.mat", {**nested, "grid": grid, "turned": grid.T, "z": nested["x"]})
    for one, other in (("x{:}{:}", "y{:}{:}"), ("grid{:}", "turned{:}")):
        with pytest.raises(ArrayfeedError, match="do not line up"):
            build(tmp_path, {"a": {"path": one}, "b": {"path": other}}, input="a.mat")
    found = everything(
        build(tmp_path, {"a": {"path": "x{:}{:}"}, "b": {"path": "z{:}{:}"}}, input="a.mat")
    )
    assert found["a"] == found["b"] == [1, 2, 3]


def test_a_name_gives_no_value_that_is_not_in_it(tmp_path):
    save_hdf5(tmp_path / "calibration.h5", CUBE)
    features = {"x": {"path": "x", "sample_axis": 0}, "n": {"from": {"name": r"\d+"}}}
    with pytest.raises(ArrayfeedError, match="finds nothing"):
        build(tmp_path, features, input="*.h5")
    with pytest.raises(ArrayfeedError, match="arrays= has no files"):
        build(tmp_path, {**features, "n": {"from": "folder"}}, arrays={"x": CUBE})


def test_a_listed_value_that_nothing_has_is_warned_about(tmp_path):
    arrays, where = {"kind": ["cat", "dog", "owl"]}, {"kind": {"in": ["cat", "dgo", "owl"]}}
    data = build(tmp_path, {"kind": {"sample_axis": 0}}, arrays=arrays, where=where)
    assert any("no sample has 'dgo'" in warning for warning in data.manifest.warnings)


@pytest.mark.skipif(sys.platform != "linux", reason="counts bytes through /proc")
def test_one_tiny_sample_does_not_make_tasks_read_everything(tmp_path):
    for number in range(100):
        np.save(tmp_path / f"{number}.npy", np.full(2**15 if number else 1, float(number)))
    arguments = {"features": {"x": {"sample_axis": "none"}}, "input": "*.npy", "shard_mb": 2}
    build(tmp_path, output="imports", **arguments)
    before = bytes_read()
    build(tmp_path, **arguments)
    assert bytes_read() - before < 1.3 * 100 * 2**18


def test_any_byte_but_0_is_true_by_every_route(tmp_path):
    mask = np.uint8([[255, 0], [2, 1]] * 2).view(bool)
    np.save(tmp_path / "c.npy", mask)
    np.save(tmp_path / "f.npy", np.asfortranarray(mask.view(np.uint8).T).view(bool))
    np.savez(tmp_path / "a.npz", x=mask)
    save_hdf5(tmp_path / "a.h5", mask)
    features = {
        "c": {"input": tmp_path / "c.npy"},
        "f": {"input": tmp_path / "f.npy", "sample_axis": 1},
        "npz": {"input": tmp_path / "a.npz", "path": "x"},
        "h5": {"input": tmp_path / "a.h5", "path": "x"},
        "scaled": {"input": tmp_path / "c.npy", "steps": [{"scale": 1}]},
    }
    data, expected = build(tmp_path, features, sample_axis=0), np.array([[1, 0], [1, 1]] * 2)
    found = everything(data)
    for name in features:
        assert_same_bits(found[name], expected.astype(np.float32 if name == "scaled" else bool))
    assert_same_bits(data.transform({"scaled": mask})["scaled"], found["scaled"])
    assert_same_bits(np.asarray(data.layer("scaled")(mask)), found["scaled"])
    in_memory = build(tmp_path, {"x": {"sample_axis": 0}}, arrays={"x": mask}, output="b")
    assert_same_bits(everything(in_memory)["x"], expected.astype(bool))


@pytest.mark.parametrize("lengths", [(7, 7, 7), (7, 9, 8)])
def test_windows_stay_within_each_array_of_a_list(tmp_path, lengths):
    recordings = [CUBE[n, :length] for n, length in enumerate(lengths)]
    data = build(tmp_path, {"x": {"sample_axis": 0}}, arrays={"x": recordings}, window={"size": 3})
    expected = [x[at : at + 3] for x in recordings for at in range(0, len(x) - 2, 3)]
    assert_same_bits(everything(data)["x"], expected)


NANOSECONDS = 1_700_000_000_000_000_000 + np.arange(-3, 3)


@pytest.mark.parametrize(
    ("values", "condition", "kept"),
    [
        (NANOSECONDS, {"min": 1.7e18}, [3, 4, 5]),
        (NANOSECONDS, {"max": 1.7e18}, [0, 1, 2, 3]),
        (NANOSECONDS.astype("u8"), {"min": -1.5, "max": int(NANOSECONDS[1])}, [0, 1]),
        (NANOSECONDS, {"in": [1.7e18]}, [3]),
        (np.int8([-3, -2, 2, 3]), {"min": -2.5, "max": 2.5}, [1, 2]),
        (np.int8([1, 2, 3, 4]), {"min": 1.5, "max": 3.5}, [1, 2]),
        (np.array([False, True]), {"min": 0.5, "max": 1e30}, [1]),
        (np.float32([0.1, 1 / 3, 0.5]), {"min": 0.1, "max": 0.333333333333}, [0, 1]),
        (np.float32([2**24, 2**24 + 2, 2**24 + 4]), {"min": 2**24 + 1, "max": 2**24 + 3}, [1]),
        (np.float64([2**53, 2**53 + 2]), {"min": 2**53 + 1}, [1]),
        (np.float32([0, 1, np.inf, np.nan]), {"min": 1e-50, "max": 1e40}, [1]),
        (np.float32([1, 1.7e18]), {"min": 1.7e18, "max": 1.7e18}, [1]),
        (np.float32([1, 123456792, 0.1]), {"in": [123456792, 0.1]}, [1, 2]),
    ],
)
def test_where_compares_exactly(tmp_path, values, condition, kept):
    data = build(tmp_path, {"t": {"sample_axis": 0}}, arrays={"t": values}, where={"t": condition})
    assert everything(data)["_index"] == kept
    assert not [warning for warning in data.manifest.warnings if "`where`" in warning]


def test_a_group_is_named_by_its_exact_value_too(tmp_path):
    split = {"group_by": "id", "groups": {"test": [123456792]}}
    arrays = {"id": np.float32([1, 123456792, 2])}
    found = everything(build(tmp_path, {"id": {"sample_axis": 0}}, arrays=arrays, split=split))
    assert found["_split"] == ["train", "test", "train"]


@pytest.mark.parametrize(
    "kind", ["csr_matrix", "csc_array", "coo_matrix", "dok_array", "dia_array"]
)
def test_a_sparse_matrix_in_memory_gives_dense_samples(tmp_path, kind):
    dense = np.triu(np.arange(9.0).reshape(3, 3))
    data = build(
        tmp_path, {"x": {"sample_axis": 0}}, arrays={"x": getattr(scipy.sparse, kind)(dense)}
    )
    np.testing.assert_array_equal(everything(data)["x"], dense)
