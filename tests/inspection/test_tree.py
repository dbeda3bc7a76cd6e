import h5py
import netCDF4
import numpy as np
import pytest
import scipy.io.wavfile

from arrayfeed.errors import InputError
from arrayfeed.inspection.config import suggest_config
from arrayfeed.inspection.tree import describe
from tests.sources.matfiles import cell, save, struct_array

NOISE = np.random.default_rng(0).normal(size=(20, 4, 3))


def cells(folder, version="v7.3"):
    items = [{"channel": x + 1j, "snr": float(i)} for i, x in enumerate(NOISE)]
    save(folder / "a.mat", version, data=cell(items, (20, 1)), fs=100.0)


def archives(folder):
    for own in np.split(NOISE, [4, 11]):
        np.savez_compressed(folder / f"{len(own)}.npz", features=own, labels=range(len(own)))


def groups(folder):
    with h5py.File(folder / "a.h5", "w") as file:
        for number, x in enumerate(NOISE):
            file[f"trial_{number}/no"], file[f'trial_{number}/a \x1b"#: b'] = x, "text"


def lines(*paths):
    return [" ".join(line.split()) for line in describe(list(map(str, paths))).splitlines()]


@pytest.mark.parametrize("version", ["v7", "v7.3"])
def test_the_tree_speaks_matlab(tmp_path, version):
    cells(tmp_path, version)
    heading, *tree = lines(tmp_path / "a.mat")
    assert f"MATLAB {version}," in heading
    assert tree == [
        "data 20×1 cell",
        "{:} 1×1 struct",
        ".channel 4×3 complex double path: data{:}.channel",
        ".snr 1×1 double path: data{:}.snr",
        "fs 1×1 double path: fs",
    ]


def test_a_folder_shows_how_its_files_differ(tmp_path):
    archives(tmp_path)
    np.savez(tmp_path / "odd.npz", features=NOISE.astype("f4"), labels=range(20))
    (tmp_path / "page.npz").write_text("<html>")
    found = lines(tmp_path)
    assert "features float64 (4..9, 4, 3) path: features" in found
    assert found[found.index("odd.npz: NumPy .npz") + 1].startswith("features float32")
    assert "page.npz is an HTML page" in found[-1]


def test_control_characters_are_escaped(tmp_path):
    groups(tmp_path)
    text = describe([str(tmp_path)])
    assert "\x1b" not in text
    assert "path: /trial_*/a \\x1b" in text


def test_a_file_without_anything_to_read(tmp_path):
    np.save(tmp_path / "a.npy", {"a": 1})
    assert "allow_pickle" in describe([str(tmp_path)])
    with pytest.raises(InputError, match=r"(?s)no array.*allow_pickle"):
        suggest_config([str(tmp_path)])


def cycles(folder, version="v7"):
    """As NASA's batteries: the kind of each element decides which fields it has."""
    kinds = ["impedance", "charge", "discharge"] * 20
    data = [
        {"z": NOISE[0] + 1j} if kind == "impedance" else {"volts": np.ones((1, 50 + n)) * n}
        for n, kind in enumerate(kinds)
    ]
    for own in data[2::3]:
        own["capacity"] = own["volts"].mean() / 7
    save(folder / "a.mat", version, cycle=struct_array((1, 60), type=kinds, data=data))


@pytest.mark.parametrize("version", ["v7", "v7.3"])
def test_elements_that_differ(tmp_path, version):
    cycles(tmp_path, version)
    found = lines(tmp_path / "a.mat")
    assert "(:).type 1×6..9 char path: cycle(:).type" in found
    assert ".volts 1×51..109 double, in some path: cycle(:).data.volts" in found
    assert ".z 4×3 complex double, in some path: cycle(:).data.z" in found


def test_a_long_history_does_not_crowd_out_the_data(tmp_path):
    history = {f"step{n}": {f"option{m}": 1.0 for m in range(30)} for n in range(30)}
    save(tmp_path / "a.mat", "v7", s={"cfg": history, "trial": NOISE})
    *_, cut, last = lines(tmp_path / "a.mat")
    assert (cut, last) == (
        "... more of .cfg, which is not shown",
        ".trial 20×4×3 double path: s.trial",
    )


@pytest.mark.parametrize("variant", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_what_netcdf_says_about_its_values(tmp_path, variant):
    for year in (1, 2):
        with netCDF4.Dataset(tmp_path / f"{year}.nc", "w", format=variant) as file:
            file.createDimension("time", 3), file.createDimension("lat", 2)
            sst = file.createVariable("sst", "i2", ("time", "lat"), fill_value=-9)
            sst.setncatts({"units": "degC", "scale_factor": 0.5 * year})
    found = lines(tmp_path)
    assert found[2] == f"1.nc, 2.nc: {'NetCDF-4' if variant == 'NETCDF4' else 'NetCDF-3'}"
    assert "axes: time, lat; units: degC; scale_factor: differs by file; _FillValue: -9" in found


def test_what_is_not_read_is_named(tmp_path):
    np.save(tmp_path / "a.npy", NOISE)
    for name in "ab":
        scipy.io.wavfile.write(tmp_path / f"{name}.wav", 8000, np.zeros(9, "i2"))
    save(tmp_path / "eeg.set.mat", "v7", EEG={"data": "eeg.fdt", "times": np.arange(999.0)})
    (tmp_path / "eeg.set.mat").rename(tmp_path / "eeg.set")
    np.ones(999, "f4").tofile(tmp_path / "eeg.fdt")
    with h5py.File(tmp_path / "frame.h5", "w") as file:
        file["df/block0_values"] = NOISE
        file["df"].attrs["pandas_type"] = np.bytes_("frame")
    text = describe([str(tmp_path)])
    for words in ("a.wav (and 1 like it) is WAV", "eeg.fdt holds the signal", "pandas' own layout"):
        assert "`reader`" in text[text.index(words) :].partition("\n")[0]
    assert "eeg.fdt" in describe([str(tmp_path / "eeg.set")])
    with pytest.raises(InputError, match=r"eeg\.fdt holds the signal.*`reader`"):
        suggest_config([str(tmp_path / "eeg.set")])
