"""A sample that was never written is bad input, and not zeros."""

import os

import h5py
import netCDF4
import numpy as np
import pytest
import zarr

from arrayfeed.errors import UsageError
from tests.support import build, everything

VALUES = np.arange(1.0, 161).reshape(40, 4)
X = {"x": {"path": "x", "sample_axis": 0}}


def half_written(path, shards=None):
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("x", (40, 4), "f8", chunks=(8, 4))[:16] = VALUES[:16]
            file["y"] = np.arange(40)
    else:
        group = zarr.open_group(path, mode="w")
        array = group.create_array("x", shape=(40, 4), dtype="f8", chunks=(8, 4), shards=shards)
        array[:16] = VALUES[:16]
        group.create_array("y", data=np.arange(40))


@pytest.mark.parametrize(
    ("name", "shards"), [("a.h5", None), ("a.zarr", None), ("b.zarr", (40, 4))]
)
def test_they_are_refused_skipped_or_accepted(tmp_path, name, shards):
    half_written(tmp_path / name, shards)
    features = X | {"y": {"path": "y", "sample_axis": 0}}
    with pytest.raises(UsageError, match=r"samples 16 to 39 .* never written.*\[unwritten\]"):
        build(tmp_path, features, input=name)
    data = build(tmp_path, features, input=name, on_error="skip")
    np.testing.assert_array_equal(everything(data)["x"], VALUES[:16])
    assert data.manifest.skipped_samples == 24
    zeros = build(tmp_path, features, input=name, accept="unwritten", output="zeros")
    assert zeros.counts == {"train": 40}
    assert len(next(zeros.read(tmp_path / name))["x"]) == 40


def test_a_window_counts_if_any_of_it_was_written(tmp_path):
    half_written(tmp_path / "a.h5")
    data = build(tmp_path, X, input="a.h5", window={"size": 10, "stride": 5}, on_error="skip")
    assert everything(data)["_index"] == [0, 1, 2, 3]


def test_an_empty_mask_beside_a_written_image_is_a_sample(tmp_path):
    group = zarr.open_group(tmp_path / "a.zarr", mode="w")
    group.create_array("x", data=VALUES, chunks=(1, 4))
    group.create_array("mask", data=VALUES > 100, chunks=(1, 4))
    data = build(tmp_path, X | {"mask": {"path": "mask", "sample_axis": 0}}, input="a.zarr")
    np.testing.assert_array_equal(everything(data)["mask"], VALUES > 100)


def test_a_group_whose_array_was_only_created(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["t1/x"] = file["t3/x"] = VALUES
        file.create_dataset("t2/x", VALUES.shape, "f8")
    with pytest.raises(UsageError, match=r"t2/x.* never written"):
        build(tmp_path, {"x": {"path": "t*/x"}}, input="a.h5")
    data = build(tmp_path, {"x": {"path": "t*/x"}}, input="a.h5", on_error="skip")
    assert everything(data)["_index"] == [0, 2]


def test_a_files_label_that_was_only_created(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"] = VALUES
        file.create_dataset("y", (), "i4")
    with pytest.raises(UsageError, match="/y was never written"):
        build(tmp_path, X | {"y": {"from": {"path": "y"}}}, input="a.h5")


def test_netcdf_records_that_were_passed_over(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("time", None), file.createDimension("n", 4)
        variable = file.createVariable("x", "f8", ("time", "n"))
        variable[0], variable[2] = VALUES[:2]
    with pytest.raises(UsageError, match=r"sample 1 .* never written"):
        build(tmp_path, X, input="a.nc")


def test_what_an_interrupted_write_leaves_is_no_chunk(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=VALUES[:, 0], chunks=(10,), zarr_format=2)
    (tmp_path / "a.zarr/3").rename(tmp_path / "a.zarr/3.5f2a.partial")
    with pytest.raises(UsageError, match="samples 30 to 39"):
        build(tmp_path, {"x": {"sample_axis": 0}}, input="a.zarr")


@pytest.mark.parametrize("size", [0, 10, 100])
def test_an_empty_or_short_shard_is_damage(tmp_path, size):
    zarr.create_array(tmp_path / "a.zarr", data=VALUES, chunks=(4, 4), shards=(20, 4))
    os.truncate(tmp_path / "a.zarr/c/1/0", size)
    with pytest.raises(UsageError, match="damaged or truncated: its shard c/1/0"):
        build(tmp_path, {"x": {"sample_axis": 0}}, input="a.zarr", accept="unwritten")
