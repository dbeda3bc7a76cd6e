import itertools

import numpy as np
import pytest

from arrayfeed import ArrayfeedError
from arrayfeed.config.load import load_config
from arrayfeed.inputs.file_sets import list_file_sets
from arrayfeed.inputs.files import list_input
from tests.support import build


@pytest.fixture
def make(tmp_path):
    def files(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            with (tmp_path / name).open("wb") as file:
                np.save(file, [1]) if ".npy" in name.lower() or "." not in name else None

    return files


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("", ["2.NPY", "10.npy", "sub/bare", "sub/é [1].npy"]),
        ("*.npy", ["2.NPY", "10.npy"]),
        ("*", ["2.NPY", "10.npy", "sub/bare", "sub/é [1].npy"]),
        ("**/*.npy", ["2.NPY", "10.npy", "sub/é [1].npy"]),
        ("[0-3].npy", ["2.NPY"]),
        ("[!2]?.npy", ["10.npy"]),
        ("s*/* [1].npy", ["sub/é [1].npy"]),
        ("sub/é [1].npy", ["é [1].npy"]),
    ],
)
def test_listing_is_natural_and_leaves_out_litter(tmp_path, make, pattern, expected):
    names = ["10.npy", "2.NPY", "._2.npy", ".DS_Store", "README.md", "sub/é [1].npy", "sub/bare"]
    make(*(f"run [a]/{name}" for name in [*names, ".cache/3.npy", "__MACOSX/4.npy"]))
    assert [file.name for file in list_input(str(tmp_path / "run [a]" / pattern))] == expected


def test_the_output_is_no_part_of_an_input_around_it(tmp_path, make):
    make("a.npy", "out/constants.npy")
    config = load_config({"input": tmp_path, "output": tmp_path / "out", "features": {"x": {}}})
    assert [file_set.files[0].name for file_set in list_file_sets(config)] == ["a.npy"]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("nowhere/*.npy", "does not exist"), ("*.mat", "holds: notes.txt"), ("", "has no MATLAB")],
)
def test_an_input_without_files_says_what_is_there(tmp_path, make, pattern, message):
    make("notes.txt")
    with pytest.raises(ArrayfeedError, match=message):
        list_input(str(tmp_path / pattern))


def pairs(folder, x, y):
    features = {"x": {"input": folder / x}, "y": {"input": folder / y}}
    file_sets = list_file_sets(load_config({"output": folder / "out", "features": features}))
    return [tuple(file.name for file in file_set.files) for file_set in file_sets]


@pytest.mark.parametrize(
    ("x", "y", "left", "right"),
    [
        ("x/*.npy", "y/*.npy", "x/{}.npy", "y/{}.npy"),
        ("x", "y", "x/img_{}.npy", "y/{}_mask.npy"),
        ("x/*.npy", "y/*.npy", "x/img{}.npy", "y/label{}.npy"),
        ("*_x.npy", "y_*.npy", "{}_x.npy", "y_{}.npy"),
    ],
)
def test_files_are_paired_by_what_varies(tmp_path, make, x, y, left, right):
    expected = [(left.format(n), right.format(n)) for n in (11, 12, 110)]
    make(*(name for pair in expected for name in pair))
    assert pairs(tmp_path, x, y) == [tuple(n.rpartition("/")[2] for n in pair) for pair in expected]


@pytest.mark.parametrize(
    ("names", "alone"),
    [
        (["x/1", "x/2", "x/3", "y/1", "y/3"], "x/2"),
        (["x/1", "y/1", "y/7"], "y/7"),
        (["x/1", "y/2"], "x/1"),
        (["x/a11", "x/a12", "y/b21", "y/b22"], "x/a11"),
        (["x/cat", "y/dog"], "x/cat"),
    ],
)
def test_a_file_without_a_partner_is_named(tmp_path, make, names, alone):
    make(*(f"{name}.npy" for name in names))
    with pytest.raises(ArrayfeedError, match=f"{alone}.npy has no partner"):
        pairs(tmp_path, "x/*.npy", "y/*.npy")


def test_folders_with_one_file_each_are_still_paired_by_name(tmp_path, make):
    make("x/img_1.npy", "y/mask_2.npy")
    with pytest.raises(ArrayfeedError, match="has no partner"):
        pairs(tmp_path, "x", "y")
    assert pairs(tmp_path, "x/img_1.npy", "y/mask_2.npy") == [("img_1.npy", "mask_2.npy")]


def test_an_array_cannot_be_in_two_given_splits(tmp_path, make):
    make("train/1.npy", "test/2.npy", "both.npy")
    features = {"x": {"path": "x"}, "y": {"path": "y_{split}"}}
    keys = {"output": tmp_path / "out", "features": features, "split": {"names": ["train", "test"]}}
    with pytest.raises(ArrayfeedError, match=r"both\.npy gives feature 'x' to both"):
        list_file_sets(
            load_config({**keys, "input": [tmp_path / "{split}", tmp_path / "both.npy"]})
        )
    (tmp_path / "test/3.npy").symlink_to(tmp_path / "train/1.npy")
    with pytest.raises(ArrayfeedError, match=r"3\.npy gives feature 'x' to both"):
        list_file_sets(load_config({**keys, "input": tmp_path / "{split}"}))


@pytest.mark.parametrize(
    ("left", "right", "values"),
    [
        ("sub{0}_run{1}", "run{1}_sub{0}", "123"),
        ("sub{0}/run{1}", "run{1}/sub{0}", "12"),
        ("subject-{0}_run-{1}", "r{1}s{0}", "12"),
        ("sub{0}_{1}", "{1}_sub{0}", "12"),
        ("{0}Hz_{1}V", "{1}V_{0}Hz", "12"),
        ("from{0}_to{1}", "to{1}_from{0}", "ab"),
    ],
)
def test_counters_in_another_order_are_refused(tmp_path, make, left, right, values):
    grid = list(itertools.product(values, repeat=2))
    make(*(f"{side}.npy".format(*n) for n in grid for side in (f"x/{left}", f"y/{right}")))
    with pytest.raises(ArrayfeedError, match="both have the same order"):
        pairs(tmp_path, f"x/{left}.npy".format("*", "*"), f"y/{right}.npy".format("*", "*"))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("sub{0}_run{1}", "sub{0}_run{1}_mask"),
        ("img_{0}_{1}", "{0}_{1}_img"),
        ("img_{0}_{1}", "mask_{0}_{1}"),
        ("sub{0}_img_run{1}", "sub{0}_run{1}_img"),
        ("subject{0}_run{1}", "s{0}r{1}"),
        ("{0}Hz_{1}V", "Hz{0}_V{1}"),
    ],
)
def test_counters_in_one_order_are_paired(tmp_path, make, left, right):
    grid = itertools.product("123", repeat=2)
    expected = [(f"{left}.npy".format(*n), f"{right}.npy".format(*n)) for n in grid]
    make(*(f"{side}/{name}" for pair in expected for side, name in zip("xy", pair, strict=True)))
    x, y = (f"{side}.npy".format("*", "*") for side in (f"x/{left}", f"y/{right}"))
    assert pairs(tmp_path, x, y) == expected


def test_a_folders_files_are_all_read_whatever_their_formats(tmp_path):
    (tmp_path / "grid.nc").write_bytes(b"CDF\x01" + bytes(28))
    (tmp_path / "a.zarr/x").mkdir(parents=True)
    for name in (".zgroup", "x/.zarray", "x/0"):
        (tmp_path / "a.zarr" / name).write_text("{}")
    np.save(tmp_path / "b.npy", [1])
    assert [file.name for file in list_input(str(tmp_path))] == ["a.zarr", "b.npy", "grid.nc"]


@pytest.mark.parametrize("pattern", ["", "**/*"])
def test_a_folder_that_holds_a_dataset_is_never_input(tmp_path, pattern):
    np.savez(tmp_path / "a.npz", x=[1, 2, 3])
    features = {"x": {"path": "x", "sample_axis": 0}}
    for output in ("out/trial", "out/full"):
        assert build(tmp_path, features, input=pattern, output=output).counts == {"train": 3}
