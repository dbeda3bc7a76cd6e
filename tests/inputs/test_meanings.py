"""Units, axes and labels must agree in all files, wherever those come in."""

from contextlib import nullcontext

import h5py
import numpy as np
import pytest
import xarray as xr
from scipy.io import savemat

from arrayfeed.errors import UsageError
from arrayfeed.inspection.config import suggest_config
from tests.support import build, cells, everything

V = {"x": {"path": "v", "sample_axis": 0}}
LEVELS = {"level": [500, 850, 1000]}


def field(path, units="K", order=None, since="2000-01-01", calendar="standard", **axes):
    axes = {"time": [0, 1], **(axes or LEVELS)}
    values = np.random.default_rng(0).random([len(own) for own in axes.values()])
    array = xr.DataArray(values, axes, attrs={"units": units}).transpose(*(order or axes))
    array["time"].attrs = {"units": f"days since {since}", "calendar": calendar}
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".zarr":
        array.to_dataset(name="v").to_zarr(path, consolidated=False)
    else:
        variant = "NETCDF3_64BIT" if path.suffix == ".cdf" else "NETCDF4"
        array.to_dataset(name="v").to_netcdf(path, format=variant)
    return path


GRID = {"lat": [10.0, 11.0, 12.0], "lon": [0.0, 1.0, 2.0]}
DISAGREEING = [
    ("units", {}, {"units": "degC"}),
    ("units", {"units": "µV"}, {"units": "mV"}),
    ("units", {"units": "counts"}, {"units": "photons"}),
    ("axes", GRID, GRID | {"order": ["time", "lon", "lat"]}),
    ("coordinates", {}, {"level": [1000, 850, 500]}),
    ("coordinates", {}, {"level": [500, 700, 1000]}),
    ("coordinates", {"band": ["r", "g", "b"]}, {"band": ["b", "g", "r"]}),
    ("coordinates", GRID, GRID | {"lat": [42.0, 41.0, 40.0]}),
    ("coordinates", {"forecast_hour": [6, 12]}, {"forecast_hour": [24, 48]}),
    ("coordinates", {"column": ["wind", "rain"]}, {"column": ["snow", "rain"]}),
    ("coordinates", {"step": np.array([1, 2], "m8[h]")}, {"step": np.array([1, 2], "m8[D]")}),
    ("units", {"units": "mJy/beam"}, {"units": "MJy/beam"}),
    ("units", {"units": "kg kg-1"}, {"units": "mol mol-1"}),
]
ORDINARY = [
    ({}, {"units": "kelvin"}),
    ({"units": "m/s"}, {"units": "m s-1"}),
    ({"units": "°C"}, {"units": "degrees Celsius"}),
    ({"units": "µg/m³"}, {"units": "μg/m³"}),
    ({}, {"units": ""}),
    ({"units": "C"}, {"units": "deg. C"}),
    ({"units": "W m⁻²"}, {"units": "W/m^2"}),
    ({"units": "1"}, {"units": "dimensionless"}),
    ({"units": "PSU"}, {"units": "psu"}),
    ({"member": [0, 1]}, {"member": [2, 3]}),
    ({"station": ["Oslo"]}, {"station": ["Köln"]}),
    ({}, {"level": np.float32([500, 850, 1000])}),
    ({}, {"since": "2010-05-01"}),
    (GRID, {"lat": [40.0, 41.0, 42.0], "lon": [7.0, 8.0, 9.0]}),
    (GRID, {"latitude": GRID["lat"], "longitude": GRID["lon"]}),
]


@pytest.mark.parametrize("suffix", ["nc", "cdf", "zarr"])
@pytest.mark.parametrize(("check", "first", "second"), DISAGREEING)
def test_files_that_disagree_are_refused_and_never_skipped(tmp_path, suffix, check, first, second):
    field(tmp_path / "in/a.nc", **first), field(tmp_path / f"in/b.{suffix}", **second)
    with pytest.raises(UsageError, match=rf"b\.{suffix}.*a\.nc.*`accept: \[{check}\]`\.$"):
        build(tmp_path, V, input="in", on_error="skip")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("first", "second"), ORDINARY)
def test_ordinary_files_pass(tmp_path, first, second):
    field(tmp_path / "in/a.nc", **first), field(tmp_path / "in/b.cdf", **second)
    assert build(tmp_path, V, input="in").counts == {"train": 4}


@pytest.mark.parametrize(("check", "first", "second"), DISAGREEING[:5:2] + DISAGREEING[3:4])
def test_later_files_are_compared_with_the_dataset(tmp_path, check, first, second):
    field(tmp_path / "in/a.nc", **first)
    data, new = build(tmp_path, V, input="in"), field(tmp_path / "in/b.nc", **second)
    for call in (
        lambda: list(data.read(new)),
        lambda: data.apply(new, tmp_path / "held", quiet=True),
        lambda: build(tmp_path, V, input="in", options={"append": True}),
    ):
        with pytest.raises(UsageError, match=rf"accept: \[{check}\]"):
            call()
    assert len(next(data.read(new, accept=[check]))["x"]) == 2
    assert data.apply(new, tmp_path / "held", quiet=True, accept=[check]).counts == {"test": 2}
    grown = build(tmp_path, V, input="in", options={"append": True}, accept=[check])
    assert grown.counts == {"train": 4}


@pytest.mark.parametrize("feature", [{"path": "run*/v"}, {"from": {"path": "gain"}}])
def test_units_are_compared_under_a_star_and_for_from(tmp_path, feature):
    for name, units in (("a", "V"), ("b", "mV")):
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file["run1/n"] = file["run2/n"] = file["run1/v"] = file["run2/v"] = [1.0, 2.0]
            file["gain"] = 2.0
            file["run1/v"].attrs["units"] = "V"
            file["run2/v"].attrs["units"] = file["gain"].attrs["units"] = units
    with pytest.raises(UsageError, match="units of feature 'y' differ"):
        build(tmp_path, {"x": {"path": "run*/n"}, "y": feature}, input="*.h5")


@pytest.mark.parametrize("path", ["/X", "/raw/X", "/layers/counts"])
@pytest.mark.parametrize("genes", ["cba", "abd"])
def test_anndata_files_must_list_the_same_genes(tmp_path, path, genes):
    import anndata
    from scipy import sparse

    for name, own in (("a", "abc"), ("b", "abc"), ("c", genes)):
        matrix = sparse.csr_matrix(np.eye(2, 3))
        cells_ = anndata.AnnData(matrix, layers={"counts": np.ones((2, 3))})
        cells_.var_names, cells_.obs_names = list(own), [f"{name}1", f"{name}2"]
        cells_.raw = cells_
        with anndata.settings.override(allow_write_nullable_strings=True):
            cells_.write_h5ad(tmp_path / f"{name}.h5ad")
    features = {"x": {"path": path, "sample_axis": 0}}
    with pytest.raises(UsageError, match=r"labels along the axis 'var'.*c\.h5ad"):
        build(tmp_path, features, input="*.h5ad")
    assert build(tmp_path, features, input="[ab].h5ad").counts == {"train": 4}


def test_times_come_out_on_the_first_files_scale(tmp_path):
    files = field(tmp_path / "a.nc"), field(tmp_path / "b.nc", since="2000-03-01")
    dates = np.concatenate([xr.load_dataset(file)["time"] for file in files])
    days = (dates - np.datetime64("2000-01-01")) / np.timedelta64(1, "D")
    data = build(tmp_path, {"t": {"path": "time"}}, input="*.nc", sample_axis=0)
    assert everything(data)["t"] == days.tolist() == [0, 1, 60, 61]
    assert next(data.read(files[1]))["t"].tolist() == [60, 61]
    each = build(tmp_path, V | {"t": {"from": {"path": "time"}}}, input="*.nc", output="each")
    assert everything(each)["t"][-1].tolist() == [60, 61]
    with pytest.raises(UsageError, match="360_day"):
        list(data.read(field(tmp_path / "c.cdf", calendar="360_day")))


@pytest.mark.parametrize(
    ("target", "fault"),
    [
        ({}, None),
        ({"since": "1999-12-31", "time": [1, 2]}, None),
        ({"lat": [10.0, 12.0]}, None),
        ({"since": "2000-01-02"}, "'time' place 0"),
        ({"lat": [12.0, 11.0, 10.0]}, "'lat' place 0"),
        ({"lon": [5.0, 6.0, 7.0]}, "'lon' place 0"),
        ({"order": ["time", "lon", "lat"]}, "`transpose`"),
    ],
)
def test_paired_files_agree_on_the_axes_that_they_share(tmp_path, target, fault):
    files = {"x": field(tmp_path / "x.nc", **GRID), "y": field(tmp_path / "y.nc", **GRID | target)}
    features = {name: V["x"] | {"input": file} for name, file in files.items()}
    if fault:
        with pytest.raises(UsageError, match=fault):
            build(tmp_path, features)
    assert build(tmp_path, features, accept=["pairs", "axes"] if fault else []).counts["train"] == 2


@pytest.mark.parametrize(("bands", "is_refused"), [("rgb", False), ("mqx", False), ("bgr", True)])
def test_paired_bands_are_the_same_or_quite_others(tmp_path, bands, is_refused):
    files = field(tmp_path / "x.nc", band=list("rgb")), field(tmp_path / "y.nc", band=list(bands))
    features = {file.stem: V["x"] | {"input": file} for file in files}
    with pytest.raises(UsageError, match="'band' place 0") if is_refused else nullcontext():
        assert build(tmp_path, features).counts == {"train": 2}


@pytest.mark.parametrize(
    ("since", "days"),
    [("2000-01-02 06", 1.25), ("20000103", 2), ("2000/01/04", 3), ("2001", 366), ("2000-02", 31)],
)
def test_the_spellings_of_a_times_start(tmp_path, since, days):
    field(tmp_path / "a.nc"), field(tmp_path / "b.nc", since=since)
    data = build(tmp_path, {"t": {"path": "time"}}, input="*.nc", sample_axis=0)
    assert everything(data)["t"] == [0, 1, days, days + 1]


@pytest.mark.filterwarnings("ignore:Variable time has datetime type")
def test_bounds_follow_their_times_and_nat_is_nan(tmp_path):
    for year in (2000, 2001):
        days = np.datetime64(f"{year}-01-01", "ns") + np.arange(3, dtype="m8[D]")
        variables = {
            "bounds": (("time", "n"), np.c_[days[:-1], days[1:]]),
            "seen": ("time", np.r_[days[0], np.datetime64("NaT")]),
        }
        file = xr.Dataset(variables, {"time": ("time", days[:-1], {"bounds": "bounds"})})
        file.to_netcdf(
            tmp_path / f"{year}.nc", encoding={"time": {"units": f"days since {year}-1-1"}}
        )
    features = {name: {"path": name} for name in variables}
    found = everything(build(tmp_path, features, input="*.nc", sample_axis=0))
    np.testing.assert_array_equal(found["bounds"], [[0, 1], [1, 2], [366, 367], [367, 368]])
    np.testing.assert_array_equal(found["seen"], [0, np.nan, 366, np.nan])


def test_a_short_first_file_does_not_hide_that_later_ones_differ(tmp_path):
    for name, levels in (("a", [1000, 900]), ("b", [1000, 900, 800]), ("c", [1000, 900, 500])):
        field(tmp_path / f"{name}.nc", level=levels)
    with pytest.raises(UsageError, match=r"c\.nc.*b\.nc"):
        build(tmp_path, V, input="*.nc")


def test_a_balloon_may_drift_either_way(tmp_path):
    for name, places in (("a", [50.0, 51.0]), ("b", [50.0, 49.0])):
        lat = ("level", places, {"units": "degrees_north"})
        xr.Dataset({"v": ("level", [1.0, 2.0])}, {"lat": lat}).to_netcdf(tmp_path / f"{name}.nc")
    data = build(tmp_path, {"x": {"path": "v", "sample_axis": "none"}}, input="*.nc")
    assert data.counts == {"train": 2}


@pytest.mark.parametrize("paths", [{"x": ["u", "w"]}, {"x": "u", "y": "w"}])
def test_arrays_of_one_file_must_have_their_axes_in_one_order(tmp_path, paths):
    arrays = {"u": (("time", "site"), np.eye(3)), "w": (("site", "time"), np.eye(3))}
    xr.Dataset(arrays).to_netcdf(tmp_path / "a.nc")
    features = {name: {"path": path} for name, path in paths.items()}
    with pytest.raises(UsageError, match=r"\[axes\]"):
        build(tmp_path, features, input="a.nc", sample_axis=0)


def test_codes_must_stand_for_the_same_classes(tmp_path):
    for name, classes in (("a", "sea land"), ("b", "sea land ice"), ("c", "land sea")):
        xr.Dataset({"v": ("n", [0, 1], {"flag_meanings": classes})}).to_netcdf(
            tmp_path / f"{name}.nc"
        )
    with pytest.raises(UsageError, match=r"classes of feature 'x' differ.*c\.nc"):
        build(tmp_path, V, input="*.nc")


def test_same_holds_for_the_trials_of_one_file_too(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for trial, rate in (("t1", 250), ("t2", 500)):
            file[f"{trial}/v"] = np.ones(3)
            file[trial].attrs["fs"] = rate
    with pytest.raises(UsageError, match="'fs' differ within"):
        build(tmp_path, {"x": {"path": "t*/v"}}, input="a.h5", same="fs")


def save_npz(path, fs, names):
    np.savez(f"{path}.npz", v=np.random.default_rng(0).random((40, 2)), fs=fs, ch_names=names)


def save_mat(path, fs, names):
    savemat(f"{path}.mat", {"v": np.ones((40, 2)), "fs": fs, "ch_names": cells(*names)})


def save_h5(path, fs, names):
    with h5py.File(f"{path}.h5", "w") as file:
        file["v"], file.attrs["ch_names"] = np.ones((40, 2)), names
        file["v"].attrs["fs"] = fs


@pytest.mark.parametrize("save", [save_npz, save_mat, save_h5])
def test_same_names_what_must_be_equal_and_inspect_proposes_it(tmp_path, save):
    (tmp_path / "in").mkdir()
    save(tmp_path / "in/a", 250, ["Fz", "Cz"]), save(tmp_path / "in/b", 250.0, ["Fz", "Cz"])
    data = build(tmp_path, V, input="in", same=["fs", "ch_names"])
    assert list(data.features) == ["x"]
    save(tmp_path / "fast", 500, ["Fz", "Cz"]), save(tmp_path / "turned", 250, ["Cz", "Fz"])
    for name, fault in (("fast", "500 in .* 250 in"), ("turned", r"\['Cz', 'Fz'\] in")):
        with pytest.raises(UsageError, match=rf"{fault}.*`accept: \[same\]`"):
            list(data.read(tmp_path / f"{name}.*"))
    lines = suggest_config([str(tmp_path / "in/a.*")]).yaml.splitlines()
    [line] = [line for line in lines if line.startswith("same:")]
    assert "fs" in line and "ch_names" in line


def test_same_must_be_found(tmp_path):
    save_npz(tmp_path / "a", 250, ["Fz"])
    with pytest.raises(UsageError, match="no variable or attribute 'rate'"):
        build(tmp_path, V, input="a.npz", same="rate")
