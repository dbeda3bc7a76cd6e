"""The recipes that cut recordings, on small imitations of the real layouts, against NumPy."""

from collections import Counter

import h5py
import numpy as np
import pandas as pd
import xarray as xr
import zarr
from numpy.lib.stride_tricks import sliding_window_view
from scipy.io import savemat
from scipy.signal import butter, sosfiltfilt

import arrayfeed
from tests.docs.recipes import CODE, write_clips, write_deap, write_recipe
from tests.support import assert_same_bits, cells, everything


def splits_by(groups, found):
    """The one split of each group."""
    pairs = set(zip(groups, found["_split"], strict=True))
    assert len(pairs) == len(set(groups))
    return dict(pairs)


def test_forecast(tmp_path, rng, cook):
    np.save(tmp_path / "series.npy", series := rng.normal(size=(2119, 3)))
    _, found = cook("forecast")
    starts = [*range(1400), *range(1519, 1600), *range(1719, 2000)]
    assert found["_split"] == ["train"] * 1400 + ["val"] * 81 + ["test"] * 281
    assert_same_bits(found["past"], [series[at : at + 96] for at in starts])
    assert_same_bits(found["future"], [series[at + 96 : at + 120] for at in starts])


def test_etth1(tmp_path, rng):
    columns = ["HUFL", "HULL", "MUFL", "MULL", "LUFL", "LULL", "OT"]
    rows = rng.normal(size=(15_000, 7)).cumsum(axis=0)
    dates = pd.date_range("2016-07-01", periods=len(rows), freq="h", name="date")
    pd.DataFrame(rows, dates, columns).to_csv(tmp_path / "ETTh1.csv")
    data = arrayfeed.run(write_recipe(tmp_path, "etth1"), quiet=True)
    assert data.counts == {"train": 8209, "val": 2785, "test": 2785}
    assert sum(path.stat().st_size for path in tmp_path.glob("out/*/*/*.tfrecord")) < 2e6
    scaled = (rows - rows[:8640].mean(axis=0)) / rows[:8640].std(axis=0)
    expected = sliding_window_view(scaled[11520 - 336 : 14400], 432, axis=0).transpose(0, 2, 1)
    found = np.concatenate(data.arrays("test", x="past", y="future", order="input")[:], axis=1)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_tiles_to_a_whole_mask(tmp_path, rng, monkeypatch):
    def scene(height, width):
        rows, columns = np.ogrid[:height, :width]
        mask = np.hypot(rows - rng.integers(30), columns - rng.integers(30)) < 45
        image = rng.integers(0, 80, (height, width, 3)) + 150 * mask[..., None] * [1, 0, 1]
        return image.astype("u1"), 255 * mask.astype("u1")

    monkeypatch.chdir(tmp_path)
    for folder in ("scenes", "new"):
        (tmp_path / folder).mkdir()
    for number in range(5):
        image, mask = scene(150, 170)
        np.savez(f"scenes/{number}.npz", image=image, mask=mask)
    image, mask = scene(101, 203)
    np.savez("new/a.npz", image=image)
    data = arrayfeed.run(write_recipe(tmp_path, "tiles"), quiet=True)
    assert data.arrays("train", x="mask")[:].any(axis=(1, 2)).all()
    assert sum(data.counts.values()) < 5 * 10 * 11 / 2
    exec(*(code for code in CODE if "out/tiles" in code), {})
    assert (np.load("new/a-mask.npy") == (mask > 0)).mean() > 0.99


def test_bearings(tmp_path, rng, cook):
    (tmp_path / "bearings").mkdir()
    windows = []
    for name, number, count in (("B007_0", 118, 10), ("IR007_0", 105, 20), ("Normal_0", 97, 30)):
        drive, fan = rng.normal(size=(2, 1024 * count + 77, 1))
        arrays = {f"X{number:03}_DE_time": drive, f"X{number:03}_FE_time": fan}
        savemat(tmp_path / f"bearings/{name}.mat", arrays | {f"X{number:03}RPM": 1797})
        windows += list(drive[: 1024 * count].reshape(-1, 1024, 1))
    data, found = cook("bearings")
    assert_same_bits(found["vibration"], windows)
    names = data.inverse({"fault": np.array(found["fault"])})["fault"]
    assert list(names) == ["B"] * 10 + ["IR"] * 20 + ["Normal"] * 30
    assert found["_split"] == [s for n in (1, 2, 3) for s in ["train"] * 7 * n + ["test"] * 3 * n]


def test_imagery(tmp_path, rng, cook):
    (tmp_path / "bci").mkdir()
    epochs, labels, runs = [], [], []
    for subject in (1, 2):
        none = np.empty((0, 1))
        items = [{"X": rng.normal(size=(900, 5)), "trial": none, "y": none} for _ in range(3)]
        for run in range(4):
            x, y = rng.normal(size=(9000, 5)), rng.permutation(4)[:, None] + 1
            onsets = np.int32([1, 2001, 4100 + run, 7501])[:, None]
            items.append({"X": x, "trial": onsets, "y": y.astype(np.uint8), "fs": 250})
            epochs += [x[onset - 1 + 500 :][:1000] for onset in onsets[:, 0]]
            labels += list(y[:, 0] - 1)
            runs += [(subject, run)] * 4
        savemat(tmp_path / f"bci/A0{subject}T.mat", {"data": cells(*items).T}, do_compression=True)
    data, found = cook("imagery")
    assert_same_bits(found["epoch"], epochs)
    assert found["movement"] == labels
    assert Counter(splits_by(runs, found).values()) == {"train": 6, "test": 2}
    assert (data.origin(22).recording, data.origin(22).start) == (1, 4600)
    config = tmp_path / "config.yaml"
    config.write_text(config.read_text().replace("4:end", ":"))
    data = arrayfeed.run(config, overwrite=True, quiet=True)
    assert_same_bits(everything(data)["epoch"], epochs)
    assert (data.origin(22).array, data.origin(22).recording) == (4, 4)


def test_emotion(tmp_path, rng, cook):
    trials, labels = write_deap(tmp_path, rng)
    data, found = cook("emotion")
    assert_same_bits(found["eeg"], trials[..., :640].transpose(0, 1, 3, 2).reshape(-1, 128, 4))
    assert_same_bits(found["ratings"], labels.reshape(-1, 4).repeat(5, axis=0))
    assert Counter(splits_by(np.arange(75) // 5, found).values()) == {"train": 12, "test": 3}
    origin = data.origin(38)
    assert (origin.file[-7:], origin.recording, origin.start) == ("s02.mat", 2, 384)


def test_scene(tmp_path, rng, cook):
    cube, cover = (
        rng.integers(1, 9000, (60, 21, 6), np.uint16),
        rng.integers(0, 4, (60, 21), np.uint8),
    )
    savemat(tmp_path / "Indian_pines_corrected.mat", {"indian_pines_corrected": cube})
    savemat(tmp_path / "Indian_pines_gt.mat", {"indian_pines_gt": cover}, do_compression=True)
    data, found = cook("scene")
    labelled = np.argwhere(cover)
    train, later = np.split(labelled, [round(0.7 * len(labelled))])
    test = later[abs(later[:, None] - train).max(axis=2).min(axis=1) > 8]
    rows, columns = np.r_[train, test].T
    assert found["_split"] == ["train"] * len(train) + ["test"] * len(test)
    patches = sliding_window_view(np.pad(cube, [(4, 4), (4, 4), (0, 0)]), (9, 9, 6))
    assert_same_bits(found["patch"], patches[rows, columns, 0])
    assert_same_bits(found["cover"], cover[rows, columns])
    assert data.origin(22).start == (-3, -3)
    assert "straddle" in data.manifest.split_method


def test_pde(tmp_path, rng, cook):
    with h5py.File(tmp_path / "burgers.h5", "w") as file:
        file["u"] = u = rng.random((1250, 4, 8), np.float32)
    data, found = cook("pde")
    assert found["_split"] == ["train"] * 3000 + ["test"] * 600
    assert_same_bits(found["now"], u[:1200, :-1].reshape(-1, 8))
    assert_same_bits(found["next"], u[:1200, 1:].reshape(-1, 8))
    assert "150 samples beyond `counts` left out" in data.manifest.split_method


def test_ecg(tmp_path, rng, cook):
    (tmp_path / "ecg").mkdir()
    records = [rng.integers(-900, 900, rng.integers(90, 180), np.int16) for _ in range(16)]
    rhythms = list("NNAO~NAO" * 2)
    for number, record in enumerate(records):
        savemat(tmp_path / f"ecg/A{number * 100:05}.mat", {"val": record[None]}, format="4")
    lines = [f"A0{n // 10}/A{n * 100:05},{rhythm}\n" for n, rhythm in enumerate(rhythms)]
    (tmp_path / "ecg/REFERENCE.csv").write_text("".join(lines[::-1]))
    data, found = cook("ecg")
    assert [list(one) for one in found["ecg"]] == [list(one) for one in records]
    assert list(data.inverse({"rhythm": np.array(found["rhythm"])})["rhythm"]) == rhythms


def test_batteries(tmp_path, rng, cook):
    (tmp_path / "batteries").mkdir()
    voltages, capacities = [], []
    for name in ("B0005", "B0018"):
        cycles = np.empty((1, 9), [("type", object), ("data", object)])
        for number, kind in enumerate(["charge", "discharge", "impedance"] * 3):
            fields = {"Voltage_measured": rng.random((1, 20 + number))}
            if kind == "discharge":
                voltages.append(fields["Voltage_measured"][0])
                capacities.append(fields.setdefault("Capacity", rng.random()))
            cycles[0, number] = kind, {"Re": 0.05} if kind == "impedance" else fields
        savemat(tmp_path / f"batteries/{name}.mat", {name: {"cycle": cycles}}, do_compression=True)
    data, found = cook("batteries")
    assert_same_bits(found["voltage"], voltages)
    assert found["capacity"] == capacities
    assert found["_index"] == [1, 4, 7, 10, 13, 16]
    assert found["_split"] == ["train"] * 3 + ["test"] * 3
    assert data.manifest.skipped_samples == 0


def test_mri(tmp_path, rng, cook):
    (tmp_path / "knees").mkdir()
    slices, patients = [], []
    for number in range(8):
        with h5py.File(tmp_path / f"knees/file{number}.h5", "w") as file:
            kspace = rng.random((3, 10, 6 + number % 3, 2), np.float32).view(np.complex64)[..., 0]
            file["kspace"], file.attrs["patient_id"] = kspace, f"p{number % 4}"
        slices += list(kspace)
        patients += [f"p{number % 4}"] * 3
    data, found = cook("mri")
    assert data.features["kspace"].shape == (10, None)
    assert_same_bits(found["kspace"], slices)
    assert found["patient"] == patients
    assert Counter(splits_by(patients, found).values()) == {"train": 3, "test": 1}


def test_clips(tmp_path, rng, cook):
    clips = write_clips(tmp_path, rng)
    data, found = cook("clips")
    assert_same_bits(found["audio"], clips)
    assert (found["rate"], found["word"]) == ([16_000] * 16, [0] * 8 + [1] * 8)
    assert data.origin(9).file == str(tmp_path / "clips/yes/9.wav")


def test_subjects(tmp_path, rng, cook):
    (tmp_path / "subjects").mkdir()
    windows, ages = [], []
    for number in range(5):
        eeg = rng.normal(number, 1 + number, (1000 + 100 * number, 3))
        np.savez(tmp_path / f"subjects/{number}.npz", eeg=eeg, rate=128, age=20 + number)
        eeg = sosfiltfilt(butter(4, [8, 30], "bandpass", fs=128, output="sos"), eeg, axis=0)
        eeg = ((eeg - eeg.mean(axis=0)) / eeg.std(axis=0)).astype(np.float32)
        windows += [eeg[at : at + 256] for at in range(0, len(eeg) - 255, 128)]
        ages += [20 + number] * (len(windows) - len(ages))
    _, found = cook("subjects")
    assert_same_bits(found["eeg"], windows)
    assert found["age"] == ages
    assert Counter(splits_by(ages, found).values()) == {"train": 4, "test": 1}


def test_weather(tmp_path, rng, cook):
    (tmp_path / "weather").mkdir()
    days = xr.date_range("2021-01-01", "2021-12-31")
    field = xr.DataArray(rng.normal(size=(365, 2, 3)), {"time": days}, ["time", "y", "x"], "t2m")
    for name, month in field.groupby(field.time.dt.strftime("%b")):
        month.to_netcdf(tmp_path / f"weather/{name}.nc")
    data, _ = cook("weather")
    spans = [("01-01", "09-14"), ("09-15", "11-14"), ("11-15", "12-31")]
    for split, (first, last) in zip(data.counts, spans, strict=True):
        wanted = field.sel(time=slice(f"2021-{first}", f"2021-{last}"))
        wanted = wanted[wanted.time.dt.day > 2].values
        assert sorted(data.arrays(split)[:]["today"].flat) == sorted(wanted.flat)
    assert data.manifest.splits["val"].covers == "2021-09-15 to 2021-11-14"


def test_episodes(tmp_path, rng, cook):
    lengths, store = rng.integers(20, 40, 10), zarr.open_group(tmp_path / "pusht.zarr", mode="w")
    action = np.c_[np.repeat(np.arange(10), lengths), rng.random(lengths.sum())]
    store["data/action"], store["data/state"] = action, rng.random((len(action), 5))
    store["meta/episode_ends"] = np.cumsum(lengths)
    _, found = cook("episodes")
    episodes = np.split(action, np.cumsum(lengths)[:-1])
    assert_same_bits(
        found["action"], [e[at : at + 16] for e in episodes for at in range(len(e) - 15)]
    )
    assert (
        len({(x[0, 0], split) for x, split in zip(found["action"], found["_split"], strict=True)})
        == 10
    )


def test_emg(tmp_path, rng, cook):
    (tmp_path / "ninapro").mkdir()
    runs = [own for m in (1, 2, 3) for r in range(1, 7) for own in ((0, 0), (m, r))]
    labels = np.repeat(runs, 30, axis=0)
    emg = np.c_[labels, rng.random(len(labels))]
    savemat(
        tmp_path / "ninapro/S1.mat",
        {"emg": emg, "restimulus": labels[:, :1], "rerepetition": labels[:, 1:]},
    )
    data, found = cook("emg")
    assert data.counts == {"train": 36, "test": 18}
    for x, movement, split in zip(found["emg"], found["movement"], found["_split"], strict=True):
        assert (x[:, 0] == movement + 1).all() and (
            np.isin(x[:, 1], [2, 5]) == (split == "test")
        ).all()
