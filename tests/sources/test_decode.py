"""`decode` against netCDF4-python, xarray, pynwb and anndata."""

import base64
import datetime
import itertools
import random
import warnings

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr

from arrayfeed.errors import InputError, UsageError
from arrayfeed.sources.decoding import DecodedSelection, Decoding
from tests.sources.reading import assert_same, opened
from tests.support import build, everything

KELVIN = np.linspace(250, 300, 120).reshape(20, 2, 3)


def decoded(file, path="x", **keys):
    with opened(file) as source:
        array = DecodedSelection(source.select(path), Decoding(**keys), str(file))[0]
        values = array.read()
        assert values.dtype == array.dtype.replace("string", "O")
        np.testing.assert_array_equal(np.concatenate([*array.slabs(0, 0, len(values))]), values)
        return values


def write(file, stored, variant="NETCDF4", fill=None, **attributes):
    with netCDF4.Dataset(file, "w", format=variant) as handle:
        handle.createDimension("n", len(stored))
        variable = handle.createVariable("x", stored.dtype, ("n",), fill_value=fill)
        variable.set_auto_maskandscale(False)
        variable[:] = stored
        variable.setncatts(attributes)
    return file


@pytest.mark.parametrize("variant", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_random_attributes_give_what_netcdf4_python_gives(tmp_path, variant):
    chance = random.Random(0)
    dtypes = ["i1", "i2", "i4", "f4", "f8", *(["u1", "u2"] if variant == "NETCDF4" else [])]
    for dtype in itertools.islice(itertools.cycle(dtypes), 200):
        stored = np.r_[
            np.arange(-20, 21).astype(dtype), np.array([netCDF4.default_fillvals[dtype]], dtype)
        ]
        real = chance.choice([np.float32, np.float64])
        low, high, other = stored[[22, chance.choice([4, 35]), 30]]
        choices = {
            "scale_factor": real(chance.choice([0.01, -3])),
            "add_offset": real(chance.choice([0, 273.15])),
            "_Unsigned": chance.choice(["true", "false"]) if dtype[0] != "u" else "true",
            "missing_value": chance.choice([other, stored[27:29]]),
            "valid_range": np.array([low, high]),
            "valid_min": low,
            "valid_max": high,
            "fill": chance.choice([stored[25], False]),
        }
        chosen = dict(chance.sample(list(choices.items()), chance.randint(1, 4)))
        if chosen.get("_Unsigned") == "true" and dtype[0] == "i":
            stored = stored[:-1]  # With the other sign, the default is a value like any other.
        if dtype[0] != "f" and not chosen.keys() & {"scale_factor", "valid_min", "missing_value"}:
            chosen["valid_max"] = high
        file = write(tmp_path / "a.nc", stored, variant, **chosen)
        with netCDF4.Dataset(file) as handle, warnings.catch_warnings(action="ignore"):
            try:
                expected = handle["x"][:]
            except TypeError:  # It cannot always find a fill value for unsigned bytes.
                continue
        found = decoded(file)
        wanted = expected.astype(np.float64).filled(np.nan)
        np.testing.assert_array_equal(found, wanted, err_msg=f"{dtype} {chosen}")
        assert expected.dtype.kind != "f" or found.dtype == expected.dtype


def test_an_integer_without_attributes_stays_one(tmp_path):
    assert decoded(write(tmp_path / "a.nc", np.uint8([0, 255]))).tolist() == [0, 255]
    with pytest.raises(InputError, match=r"-32767, which NetCDF stores.*`missing: \[-32767\]`"):
        decoded(write(tmp_path / "a.nc", np.int16([1, -32767])))


@pytest.mark.parametrize(
    ("stored", "unsigned"), [(np.int16([-32767, -1, 5]), "true"), (np.uint8([255, 5]), "false")]
)
def test_the_other_sign_is_applied_as_xarray_does(tmp_path, stored, unsigned):
    file = write(tmp_path / "a.nc", stored, _Unsigned=unsigned)
    expected = xr.load_dataset(file)["x"].values
    assert expected[0] in (32769, -1)
    assert_same(decoded(file), expected)


def test_attributes_of_another_type_than_the_values(tmp_path):
    file, stored = tmp_path / "a.nc", np.int16([1, 900])
    same = np.testing.assert_array_equal
    same(decoded(write(file, np.float32([1, 1e20]), missing_value=1e20)), [1, np.nan])
    same(decoded(write(file, stored, valid_max=449.0, scale_factor=0.5)), [0.5, np.nan])
    same(decoded(write(file, stored, valid_max=500.0, scale_factor=0.5)), [0.5, 450])
    same(decoded(write(file, stored, scale_factor="2")), [2, 1800])
    with pytest.raises(InputError, match="not one number"):
        decoded(write(file, stored, scale_factor=[1.0, 2.0]))
    with pytest.raises(InputError, match=r"2\*\*53"):
        decoded(write(file, np.int64([2**53 + 1]), fill=-1))


def test_the_fill_value_where_xarray_keeps_it_in_zarr(tmp_path):
    stored, packed = np.float32([1, -999]), base64.b64encode(np.float64(-999).tobytes()).decode()
    for version, attributes, expected in [
        (2, {"_ARRAY_DIMENSIONS": ["n"]}, np.nan),
        (3, {"_FillValue": packed}, np.nan),
        (2, {}, -999),
    ]:
        options = {"fill_value": -999, "attributes": attributes, "overwrite": True}
        zarr.create_array(tmp_path / f"{version}", data=stored, zarr_format=version, **options)
        np.testing.assert_array_equal(decoded(tmp_path / f"{version}", None), [1, expected])


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC", 2, 3])
def test_what_xarray_packs_is_decoded_by_default(tmp_path, kind):
    for year, scale, offset in [(2019, 0.001, 275.0), (2020, 0.002, 250.0)]:
        values = xr.Dataset({"t": (("n", "y", "x"), np.where(KELVIN > 299, np.nan, KELVIN))})
        packing = {"scale_factor": scale, "add_offset": offset, "_FillValue": -32767}
        values["t"].encoding = {"dtype": "int16", **packing}
        if isinstance(kind, int):
            values.to_zarr(tmp_path / f"{year}.data", zarr_format=kind)
        else:
            values.to_netcdf(tmp_path / f"{year}.data", format=kind)
    engine = "zarr" if isinstance(kind, int) else "netcdf4"
    expected = [xr.load_dataset(file, engine=engine)["t"] for file in sorted(tmp_path.iterdir())]
    features = {"x": {"path": "t"}, "counts": {"path": "t", "decode": False}}
    data = build(tmp_path, features, input="*.data", sample_axis=0)
    np.testing.assert_array_equal(everything(data)["x"], np.concatenate(expected))
    assert data.features["counts"].dtype == "int16"
    [batch] = data.read(tmp_path / "2020.data")
    np.testing.assert_array_equal(batch["x"], expected[1])


def test_netcdf_4_from_before_it_marked_its_files(tmp_path):
    file = write(tmp_path / "a.nc", np.int16([1880]), scale_factor=0.01)
    with h5py.File(file, "a") as handle:
        del handle.attrs["_NCProperties"]
    assert decoded(file).tolist() == [18.8]


def test_zeros_are_values_though_zarr_fills_with_zero(tmp_path):
    options = {"fill_value": 0, "attributes": {"_ARRAY_DIMENSIONS": ["n"]}, "zarr_format": 2}
    zarr.create_array(tmp_path / "a", data=np.float32([0, 1]), **options)
    assert decoded(tmp_path / "a", None, decode=True).tolist() == [0, 1]


def pack(group, name, scale, offset):
    group[name] = np.round((KELVIN - offset) / scale).astype("i2")
    group[name].attrs.update(scale_factor=scale, add_offset=offset)


@pytest.fixture
def years(tmp_path):
    """Plain HDF5, which does not say what its attributes mean."""
    for year, scale, offset in [(2019, 0.001, 275.0), (2020, 0.002, 250.0)]:
        with h5py.File(tmp_path / f"{year}.h5", "w") as file:
            pack(file, "t", scale, offset)
            pack(file, "run1/t", 0.001, 275.0), pack(file, "run2/t", 0.002, 250.0)

    def run(input_="*.h5", path="t", **keys):
        features = {"x": {"path": path, "sample_axis": 0}}
        return build(tmp_path, features, input=input_, options={"overwrite": True}, **keys)

    return run


def test_a_factor_in_plain_hdf5_is_asked_about_unless_the_file_declares_cf(years, tmp_path):
    with pytest.raises(UsageError, match=r"scale_factor 0.001.*`decode: true`.*`decode: false`"):
        years(on_error="skip")
    np.testing.assert_allclose(everything(years(decode=True))["x"], [*KELVIN, *KELVIN], atol=1e-3)
    with h5py.File(tmp_path / "2019.h5", "a") as file:
        file.attrs["Conventions"] = "CF-1.8"
    np.testing.assert_allclose(everything(years("2019.h5"))["x"], KELVIN, atol=1e-3)


def test_values_that_stay_as_stored_must_be_packed_alike(years, tmp_path):
    differs = r"packings .* scale_factor 0.002, .* scale_factor 0.001.*`accept: \[packing\]`"
    with pytest.raises(UsageError, match=differs):
        years(decode=False, on_error="skip")
    with pytest.raises(UsageError, match=differs):
        years("2019.h5", "run*/t", decode=False)
    data = years("2019.h5", decode=False)
    with pytest.raises(UsageError, match="the dataset's own input"):
        list(data.read(tmp_path / "2020.h5"))
    assert next(data.read(tmp_path / "2020.h5", accept=["packing"]))["x"].dtype == "int16"


def test_stacked_paths_are_decoded_apart(years):
    data = years("2019.h5", ["run1/t", "run2/t"], decode=True)
    np.testing.assert_allclose(everything(data)["x"], np.stack([KELVIN] * 2, -1), atol=1e-3)


def test_files_that_decode_to_several_types_come_to_one(tmp_path):
    write(tmp_path / "a.nc", np.int16([2, 4]), scale_factor=np.float32(0.5))
    write(tmp_path / "b.nc", np.int16([2, 4]), scale_factor=0.1)
    data = build(tmp_path, {"x": {"path": "x", "sample_axis": 0}}, input="*.nc")
    assert_same(np.array(everything(data)["x"]), [1, 2, 0.2, 0.4])


@pytest.mark.parametrize("dtype", ["i2", "f4", "f8"])
def test_missing_makes_nan_in_any_format(tmp_path, dtype):
    np.save(tmp_path / "a.npy", np.array([[1, -9999], [3, 2]], dtype))
    data = build(tmp_path, {"x": {"sample_axis": 0, "missing": -9999}}, input="a.npy")
    np.testing.assert_array_equal(everything(data)["x"], [[1, np.nan], [3, 2]])


def test_a_marker_on_packed_values_is_stored_or_else_decoded(tmp_path):
    file = write(tmp_path / "a.nc", np.int16([-9999, 0, -2000]), scale_factor=0.01, add_offset=20.0)
    assert np.isnan(decoded(file, missing=(-79.99,))).tolist() == [True, False, False]
    assert np.isnan(decoded(file, missing=(0,))).tolist() == [False, True, False]


def test_a_packed_file_suits_a_dataset_of_float32(tmp_path):
    write(tmp_path / "a.nc", np.float32([1, 2]))
    data = build(tmp_path, {"x": {"path": "x", "sample_axis": 0}}, input="a.nc")
    [batch] = data.read(write(tmp_path / "b.nc", np.int16([1880]), scale_factor=0.01))
    assert_same(batch["x"], np.float32([18.8]))


def test_a_marker_that_the_type_cannot_hold_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.uint8([1, 241]))
    with pytest.raises(UsageError, match="uint8, which cannot hold -9999"):
        build(tmp_path, {"x": {"sample_axis": 0, "missing": [-9999]}}, input="a.npy")


def test_a_value_that_was_never_written_is_nan_without_any_attribute(tmp_path):
    stored = np.float32([1, netCDF4.default_fillvals["f4"]])
    found = decoded(write(tmp_path / "a.nc", stored, "NETCDF3_CLASSIC"))
    np.testing.assert_array_equal(found, [1, np.nan])


def test_nwb_gives_what_pynwb_gives_in_units(tmp_path):
    import pynwb

    start = datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)
    nwb, counts = pynwb.NWBFile("session", "id", start), np.int16([[1, -2], [30, 4], [5, 600]])
    group = nwb.create_electrode_group("shank", "", "CA1", nwb.create_device("probe"))
    for _ in range(2):
        nwb.add_electrode(group=group, location="CA1")
    common = {"data": counts, "rate": 1000.0, "conversion": 1e-6, "offset": 0.25}
    region = nwb.create_electrode_table_region([0, 1], "both")
    nwb.add_acquisition(pynwb.TimeSeries(name="plain", unit="volts", **common))
    nwb.add_acquisition(
        pynwb.ecephys.ElectricalSeries(
            name="lfp", electrodes=region, channel_conversion=np.array([1.0, 10.0]), **common
        )
    )
    with pynwb.NWBHDF5IO(tmp_path / "a.nwb", "w") as file:
        file.write(nwb)
    for name, series in nwb.acquisition.items():
        found = decoded(tmp_path / "a.nwb", f"/acquisition/{name}/data")
        np.testing.assert_allclose(found - 0.25, series.get_data_in_units() - 0.25, rtol=1e-5)


def test_anndata_07_categories_are_names(tmp_path):
    import anndata

    with h5py.File(tmp_path / "a.h5ad", "w") as file:
        file["X"], file["obs/kind"] = np.ones((3, 2)), np.int8([1, 0, 1])
        file["obs/_index"] = np.array(list("abc"), h5py.string_dtype())
        file["obs/__categories/kind"] = np.array(["NK", "T"], h5py.string_dtype())
        file["obs/__categories/kind"].attrs["ordered"] = False
        file["obs/kind"].attrs["categories"] = file["obs/__categories/kind"].ref
        marks = {"encoding-type": "dataframe", "encoding-version": "0.1.0", "_index": "_index"}
        file["obs"].attrs.update(marks | {"column-order": ["kind"]})
        with warnings.catch_warnings(action="ignore"):
            expected = list(anndata.io.read_elem(file["obs"])["kind"])
    assert decoded(tmp_path / "a.h5ad", "/obs/kind").tolist() == expected == ["T", "NK", "T"]
