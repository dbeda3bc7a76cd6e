"""A dataset goes on reading new files as it was built, though the defaults have changed."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft
import xarray as xr
from scipy.io import savemat

import arrayfeed
from arrayfeed.dataset.format.manifest import describe_file
from arrayfeed.errors import UsageError
from arrayfeed.job import build as pipeline
from tests.support import build, everything

VALUES = np.arange(1.0, 49).reshape(8, 6)


def as_format_2(folder, features, **keys):
    """Rewrites the manifest and the saved statistics as format 2 had them, for this config."""
    manifest = json.loads((folder / "out/manifest.json").read_text())
    arrays = dict(np.load(saved := folder / "out/statistics.bin"))
    index = json.loads(arrays["index"].tobytes())
    index["digests"] = [row[:3] for row in index["digests"] if row[3] == ""]
    with saved.open("wb") as file:
        np.savez(file, **arrays | {"index": np.frombuffer(json.dumps(index).encode(), np.uint8)})
    [entry] = (entry for entry in manifest["files"] if entry["path"] == saved.name)
    entry |= dict(describe_file(saved.name, [saved.read_bytes()]))
    config = manifest["config"]
    for name, feature in config["features"].items():
        feature.pop("order", None)
        feature["steps"] = features[name].get("steps", [])
    del config["accept"]
    del manifest["meanings"], manifest["encodings"]
    manifest.pop("places", None)
    config.pop("decode", None)
    config.pop("time", None)
    config.get("window", {}).pop("cover", None)
    (folder / "out/manifest.json").write_text(json.dumps({**manifest, "format_version": 2, **keys}))
    return arrayfeed.open(folder / "out")


def packed(path, scale):
    array = xr.DataArray(VALUES.astype("i2"), dims=["n", "m"], attrs={"scale_factor": scale})
    array.to_dataset(name="v").to_netcdf(path)


def test_packed_values_stay_as_stored_and_an_append_names_the_key(tmp_path):
    features = {"x": {"path": "v", "sample_axis": 0}}
    packed(tmp_path / "1.nc", 0.5)
    build(tmp_path, features, input="*.nc", decode=False)
    data = as_format_2(tmp_path, features, packing={"x": "scale_factor 0.5"})
    packed(tmp_path / "2.nc", 0.5), packed(tmp_path / "other.cdf", 0.25)
    np.testing.assert_array_equal(next(data.read(tmp_path / "2.nc"))["x"], VALUES)
    held = data.apply(tmp_path / "2.nc", tmp_path / "held", quiet=True)
    np.testing.assert_array_equal(everything(held)["x"], VALUES)
    with pytest.raises(UsageError, match=r"scale_factor 0\.25"):
        list(data.read(tmp_path / "other.cdf"))
    with pytest.raises(UsageError, match="built with `decode: false`"):
        build(tmp_path, features, input="*.nc", options={"append": True})
    grown = build(tmp_path, features, input="*.nc", decode=False, options={"append": True})
    np.testing.assert_array_equal(everything(grown)["x"], [*VALUES, *VALUES])


def test_windows_still_cross_gaps_in_time_and_an_append_names_the_key(tmp_path):
    def write(name):
        days = xr.Variable("time", [0, 1, 2, 3, 4, 90, 91, 92], {"units": "days since 2000-01-01"})
        xr.Dataset({"v": (["time", "m"], VALUES)}, {"time": days}).to_netcdf(tmp_path / name)

    features, keys = (
        {"x": {"path": "v", "sample_axis": 0}},
        {"input": "*.nc", "window": {"size": 4}},
    )
    write("1.nc")
    build(tmp_path, features, time="none", **keys)
    data = as_format_2(tmp_path, features)
    write("2.nc")
    np.testing.assert_array_equal(next(data.read(tmp_path / "2.nc"))["x"], VALUES.reshape(2, 4, 6))
    with pytest.raises(UsageError, match='built with `time: "none"`'):
        build(tmp_path, features, decode=False, options={"append": True}, **keys)
    keys |= {"time": "none", "decode": False, "options": {"append": True}}
    assert build(tmp_path, features, **keys).counts == {"train": 4}


def test_padding_adds_no_last_window_and_an_append_names_the_key(tmp_path):
    np.save(tmp_path / "1.npy", VALUES)
    features, window = {"x": {"sample_axis": 0}}, {"size": 4, "pad": "zero"}
    old = {"input": "*.npy", "window": window | {"cover": False}}
    build(tmp_path, features, **old)
    data = as_format_2(tmp_path, features)
    np.save(tmp_path / "2.npy", VALUES)
    centred = np.pad(VALUES, [(2, 0), (0, 0)])[:8].reshape(2, 4, 6)
    np.testing.assert_array_equal(next(data.read(tmp_path / "2.npy"))["x"], centred)
    with pytest.raises(UsageError, match=r"built with `window.*cover.*false"):
        build(tmp_path, features, input="*.npy", window=window, options={"append": True})
    assert build(tmp_path, features, options={"append": True}, **old).counts == {"train": 4}


def test_predict_puts_an_old_datasets_windows_back(tmp_path):
    np.save(tmp_path / "1.npy", VALUES)
    features = {"x": {"sample_axis": 1}}
    build(tmp_path, features, input="*.npy", window={"size": 3})
    data = as_format_2(tmp_path, features)
    [result] = data.predict(lambda x: x, tmp_path / "1.npy", x="x", y="x", stride=1)
    np.testing.assert_array_equal(result.values, VALUES)


def test_shape_keeps_numpys_order(tmp_path):
    savemat(tmp_path / "1.mat", {"v": VALUES})
    x = {"path": "v", "sample_axis": 0, "shape": [2, 3]}
    build(tmp_path, {"x": x | {"order": "C"}}, input="*.mat")
    [batch] = as_format_2(tmp_path, {"x": x}).read(tmp_path / "1.mat")
    np.testing.assert_array_equal(batch["x"], VALUES.reshape(8, 2, 3))


def test_a_signal_step_keeps_the_last_axis(tmp_path):
    np.save(tmp_path / "1.npy", VALUES)
    x, keys = {"sample_axis": 0, "steps": ["rfft"]}, {"input": "*.npy", "window": {"size": 4}}
    build(tmp_path, {"x": x | {"steps": [{"rfft": {"axis": -1}}]}}, **keys)
    held = as_format_2(tmp_path, {"x": x}).apply(tmp_path / "1.npy", tmp_path / "held", quiet=True)
    expected = np.fft.rfft(VALUES.reshape(2, 4, 6))
    np.testing.assert_allclose(everything(held)["x"], expected, atol=1e-4)
    np.save(tmp_path / "2.npy", VALUES)
    with pytest.raises(UsageError, match=r'built with `features\.x\.steps: .*"axis": -1'):
        build(tmp_path, {"x": x}, options={"append": True}, **keys)


def test_an_append_goes_on_in_the_old_encoding(tmp_path, in_process, monkeypatch):
    np.savez(tmp_path / "1.npz", x=VALUES.astype("f4"), y=np.arange(8))
    features = {name: {"path": name, "sample_axis": 0} for name in "xy"}
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "encoding_of", lambda kind: "bytes")
        build(tmp_path, features, input="*.npz")
    as_format_2(tmp_path, features)
    shutil.copy(tmp_path / "1.npz", tmp_path / "2.npz")
    grown = build(tmp_path, features, input="*.npz", options={"append": True})
    np.testing.assert_array_equal(everything(grown)["x"], [*VALUES, *VALUES])
    spec = tft.TFTransformOutput(grown.path).transformed_feature_spec()
    records = list(tf.data.TFRecordDataset(tf.io.gfile.glob(f"{grown.path}/train/*")))
    found = tf.io.decode_raw(tf.io.parse_example(records, spec)["y"], tf.int64)
    assert sorted(found.numpy().flat) == sorted([*range(8)] * 2)


def test_a_config_that_means_the_same_appends_unchanged(tmp_path):
    np.save(tmp_path / "1.npy", VALUES)
    features = {"x": {"sample_axis": 0, "shape": [2, 3]}}
    build(tmp_path, features, input="*.npy")
    as_format_2(tmp_path, features)
    assert build(tmp_path, features, input="*.npy").manifest.format_version == 2
    np.save(tmp_path / "2.npy", VALUES)
    assert build(tmp_path, features, input="*.npy", options={"append": True}).counts["train"] == 16
