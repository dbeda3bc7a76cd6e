"""The configs of docs/recipes/, run as they stand there, against NumPy."""

import sys
from collections import Counter

import h5py
import numpy as np
import pandas
import pytest
from scipy.io import savemat

import arrayfeed
from tests.docs.recipes import RECIPES
from tests.support import assert_same_bits, bytes_read, everything


def test_the_page_has_a_recipe_for_each_test():
    assert len(RECIPES) == 30


def test_eeg(tmp_path, rng, cook):
    (tmp_path / "eeg").mkdir()
    signals = rng.normal(np.arange(4)[:, None], 2, (6, 10, 4, 50))
    labels = rng.integers(1, 4, (6, 10, 1)).astype(float)
    for number in range(6):
        arrays = {"X": signals[number], "y": labels[number]}
        savemat(tmp_path / f"eeg/S{number + 1:02}.mat", arrays, do_compression=number % 2)
    data, found = cook("eeg")
    splits = np.repeat(["train", "train", "test", "train", "val", "train"], 10)
    assert found["_split"] == splits.tolist()
    signals = signals.reshape(60, 4, 50)
    train = signals[splits == "train"]
    mean, std = train.mean((0, 2), keepdims=True), train.std((0, 2), keepdims=True)
    np.testing.assert_allclose(found["signal"], (signals - mean) / std, rtol=2e-7)
    np.testing.assert_array_equal(found["label"], labels.reshape(-1) - 1)
    origin = data.origin(23)
    assert (origin.file, origin.place) == (str(tmp_path / "eeg/S03.mat"), 3)


def test_radio(tmp_path, rng, cook):
    iq = rng.normal(size=(1000, 32, 2)).astype(np.float32)
    classes, snr = np.sort(rng.choice(3, 1000, p=[0.7, 0.2, 0.1])), rng.integers(-10, 11, (1000, 1))
    with h5py.File(tmp_path / "radio.h5", "w") as file:
        file.create_dataset("X", data=iq, chunks=(64, 32, 2), compression="gzip")
        file["Y"], file["Z"] = np.eye(3, dtype=int)[classes], snr
    _, found = cook("radio")
    kept = np.flatnonzero(snr >= 0)
    np.testing.assert_array_equal(found["_index"], kept)
    assert_same_bits(found["iq"], iq[kept])
    np.testing.assert_array_equal(found["modulation"], classes[kept])
    strata = list(zip(classes[kept], snr[kept, 0], strict=True))
    counts = Counter(zip(found["_split"], strata, strict=True))
    for label, size in Counter(strata).items():
        for split, share in {"train": 0.8, "val": 0.1, "test": 0.1}.items():
            assert abs(counts[split, label] - size * share) < 1


@pytest.mark.parametrize(("files", "method"), [(10, "by recording"), (2, "straddle")])
def test_windows(tmp_path, rng, cook, files, method):
    (tmp_path / "recordings").mkdir()
    recordings = []
    for number in range(files):
        length = 1000 + 7 * number
        recordings.append(
            {"signal": rng.normal(size=(length, 3)), "state": rng.integers(0, 5, length)}
        )
        save = np.savez_compressed if number % 2 else np.savez
        save(tmp_path / f"recordings/{number}.npz", **recordings[-1])
    data, found = cook("windows")
    assert method in data.manifest.split_method
    windows = [
        (n, at) for n, r in enumerate(recordings) for at in range(0, len(r["state"]) - 63, 16)
    ]
    assert len(windows) - len(found["_index"]) == (0 if files == 10 else 6)
    owner = {}
    for row, index in enumerate(found["_index"]):
        number, start = windows[index]
        assert_same_bits(found["signal"][row], recordings[number]["signal"][start : start + 64])
        assert found["state"][row] == recordings[number]["state"][start + 63]
        assert data.origin(index).place == start
        for moment in range(start, start + 64):
            assert owner.setdefault((number, moment), found["_split"][row]) == found["_split"][row]


def test_spectrograms(tmp_path, rng, cook):
    spectrograms = [rng.random((8, rng.integers(3, 30)), np.float32) for _ in range(24)]
    for number, values in enumerate(spectrograms):
        folder = tmp_path / "spectrograms" / ("dog" if number < 16 else "owl")
        folder.mkdir(parents=True, exist_ok=True)
        np.save(folder / f"{number}.npy", values)
    data, found = cook("spectrograms")
    assert data.features["spectrogram"].shape == (8, None)
    for stored, values in zip(found["spectrogram"], spectrograms, strict=True):
        np.testing.assert_allclose(stored, np.log1p(values.astype(float)), rtol=2e-7)
    assert found["label"] == [0] * 16 + [1] * 8
    assert Counter(zip(found["_split"], map(int, found["label"]), strict=True))["test", 1] == 2
    batch = next(iter(data.load("test", batch_size=6, with_index=True)))
    shapes = [spectrograms[index].shape for index in batch["_index"]]
    np.testing.assert_array_equal(batch["spectrogram/shape"], shapes)


def test_labels_in_a_table(tmp_path, rng, cook):
    (tmp_path / "scans").mkdir()
    scans, malignant = rng.random((12, 5, 5)), rng.integers(0, 2, 12)
    rows = []
    for number in rng.permutation(12):
        np.save(tmp_path / f"scans/{number:03}.npy", scans[number])
        rows.append(f"{number:03},{['benign', 'malignant'][malignant[number]]}\n")
    (tmp_path / "labels.csv").write_text("id,diagnosis\n" + "".join(rows))
    _, found = cook("scans")
    assert_same_bits(found["scan"], scans)
    np.testing.assert_array_equal(found["diagnosis"], malignant)


def test_a_series_in_a_csv_file(tmp_path, rng, cook):
    hours = pandas.date_range("2021-01-20", periods=16 * 24, freq="h", name="date")
    frame = pandas.DataFrame(rng.normal(size=(len(hours), 2)), hours, ["load", "temperature"])
    frame.to_csv(tmp_path / "load.csv")
    data, found = cook("load")
    assert data.counts == {"train": 40, "test": 16}
    np.testing.assert_array_equal(np.concatenate(found["future"]), frame["load"][48:])
    assert found["_split"].index("test") * 6 + 48 == hours.get_loc("2021-02-01 00:00")


def test_last_column_is_the_label(tmp_path, rng, cook):
    matrix = np.c_[rng.normal(size=(100, 6)), rng.integers(0, 3, 100)]
    np.save(tmp_path / "matrix.npy", matrix)
    data, found = cook("matrix")
    assert data.counts == {"train": 80, "test": 20}
    assert_same_bits(found["x"], matrix[:, :-1])
    assert_same_bits(found["y"], matrix[:, -1].astype(np.int64))


def test_given_splits(tmp_path, rng, cook):
    x, y = rng.integers(0, 256, (130, 4, 4), np.uint8), rng.integers(0, 10, 130)
    np.savez(
        tmp_path / "digits.npz", x_train=x[:100], y_train=y[:100], x_test=x[100:], y_test=y[100:]
    )
    data, found = cook("digits")
    assert data.counts == {"train": 90, "test": 30, "val": 10}
    assert found["_split"][100:] == ["test"] * 30
    assert_same_bits(found["x"], x)
    assert_same_bits(found["y"], y)
    assert (data.origin(101).split, data.origin(101).place) == ("test", 1)


def test_trial(tmp_path, rng, cook):
    values = rng.random((10_000, 1000), np.float32)
    np.save(tmp_path / "large.npy", values)
    data, found = cook("trial", sample=0.01)
    assert (data.counts, data.manifest.sample) == ({"train": 100}, 0.01)
    assert_same_bits(found["x"], values[found["_index"]])
    np.testing.assert_array_equal(np.bincount(np.array(found["_index"]) // 1000), [10] * 10)


@pytest.mark.skipif(sys.platform != "linux", reason="counts bytes through /proc")
@pytest.mark.parametrize("kind", ["npy", "npz", "chunked"])
def test_a_trial_reads_little_more_than_its_share(tmp_path, rng, kind):
    values, path = rng.random((40_000, 500), np.float32), tmp_path / "large"
    with path.open("w+b") as file:
        if kind == "chunked":
            with h5py.File(file, "w") as hdf5:
                hdf5.create_dataset("x", data=values, chunks=(10, 500), compression="lzf")
        else:
            np.save(file, values) if kind == "npy" else np.savez(file, x=values)
    feature = {"sample_axis": 0, **({} if kind == "npy" else {"path": "x"})}
    config = {"input": path, "output": tmp_path / "out", "features": {"x": feature}}
    arrayfeed.run(config, sample=0.001, quiet=True)  # So that imports are not counted.
    before = bytes_read()
    data = arrayfeed.run(config, sample=0.01, quiet=True, overwrite=True)
    assert bytes_read() - before < 0.04 * values.nbytes
    found = everything(data)
    assert_same_bits(found["x"], values[found["_index"]])
