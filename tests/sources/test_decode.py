"""`decode` against netCDF4-python, and what is said without it."""

import base64
import itertools
import random
import re
import warnings

import h5py
import netCDF4
import numpy as np
import pytest
import zarr

import arrayfeed
from arrayfeed.errors import InputError, UsageError
from arrayfeed.sources.packing import DecodedSelection
from tests.sources.reading import opened

KELVIN = np.linspace(250, 300, 120).reshape(20, 2, 3)


def decoded(file, path="x"):
    with opened(file) as source:
        array = DecodedSelection(source.select(path))[0]
        values = array.read()
        assert values.dtype == array.dtype
        np.testing.assert_array_equal(np.concatenate([*array.slabs(0, 0, len(values))]), values)
        return values, " ".join(array.warnings(0))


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
            "_Unsigned": chance.choice(["true", "false"]),
            "missing_value": chance.choice([other, stored[27:29]]),
            "valid_range": chance.choice([np.array([low, high]), np.array([0.1, 7.1])]),
            "valid_min": low,
            "valid_max": high,
            "fill": chance.choice([stored[25], False]),
        }
        chosen = dict(chance.sample(list(choices.items()), chance.randint(1, 4)))
        if dtype[0] != "f" and not chosen.keys() & {"scale_factor", "valid_min", "missing_value"}:
            chosen["valid_max"] = high
        file = write(tmp_path / "a.nc", stored, variant, **chosen)
        with netCDF4.Dataset(file) as handle, warnings.catch_warnings(action="ignore"):
            try:
                expected = handle["x"][:]
            except TypeError:  # It cannot always find a fill value for unsigned bytes.
                continue
        found, _ = decoded(file)
        wanted = expected.astype(np.float64).filled(np.nan)
        np.testing.assert_array_equal(found, wanted, err_msg=f"{dtype} {chosen}")
        assert expected.dtype.kind != "f" or found.dtype == expected.dtype


def test_an_integer_without_attributes_stays_one(tmp_path):
    assert decoded(write(tmp_path / "a.nc", np.uint8([0, 255])))[0].tolist() == [0, 255]
    assert decoded(write(tmp_path / "a.nc", np.int8([-1]), _Unsigned="true"))[0].dtype == "uint8"
    with pytest.raises(InputError, match="-32767, which NetCDF stores where nothing was written"):
        decoded(write(tmp_path / "a.nc", np.int16([1, -32767])))


def test_attributes_of_another_type_than_the_values(tmp_path):
    values, _ = decoded(write(tmp_path / "a.nc", np.float32([1, 1e20]), missing_value=1e20))
    np.testing.assert_array_equal(values, [1, np.nan])
    stored, scale = np.int16([1, 900]), {"scale_factor": 0.5}
    values, said = decoded(write(tmp_path / "a.nc", stored, valid_max=499.5, **scale))
    assert values.tolist() == [0.5, 450] and "valid_max 499.5, which its type int16 cannot" in said
    assert "as floats" in decoded(write(tmp_path / "a.nc", stored, valid_max=500.0, **scale))[1]
    assert decoded(write(tmp_path / "a.nc", stored, scale_factor="2"))[0].tolist() == [2, 1800]
    with pytest.raises(InputError, match="not one number"):
        decoded(write(tmp_path / "a.nc", stored, scale_factor=[1.0, 2.0]))
    with pytest.raises(InputError, match=r"2\*\*53"):
        decoded(write(tmp_path / "a.nc", np.int64([2**53 + 1]), fill=-1))


def test_the_fill_value_where_xarray_keeps_it_in_zarr(tmp_path):
    stored, packed = np.float32([1, -999]), base64.b64encode(np.float64(-999).tobytes()).decode()
    for version, attributes, expected in [
        (2, {"_ARRAY_DIMENSIONS": ["n"]}, np.nan),
        (3, {"_FillValue": packed}, np.nan),
        (2, {}, -999),
    ]:
        options = {"fill_value": -999, "attributes": attributes, "overwrite": True}
        zarr.create_array(tmp_path / f"{version}", data=stored, zarr_format=version, **options)
        np.testing.assert_array_equal(decoded(tmp_path / f"{version}", None)[0], [1, expected])


def pack(group, name, scale, offset):
    group[name] = np.round((KELVIN - offset) / scale).astype("i2")
    group[name].attrs.update(scale_factor=scale, add_offset=offset)


@pytest.fixture
def years(tmp_path):
    for year, scale, offset in [(2019, 0.001, 275.0), (2020, 0.002, 250.0)]:
        with h5py.File(tmp_path / f"{year}.nc", "w") as file:
            pack(file, "t", scale, offset)
            pack(file, "run1/t", 0.001, 275.0), pack(file, "run2/t", 0.002, 250.0)

    def run(input_="*.nc", feature=None, **more):
        features = {"x": feature or {"path": "t", "sample_axis": 0}}
        config = {"input": tmp_path / input_, "output": tmp_path / "out", "shuffle": False}
        return arrayfeed.run(config | {"features": features} | more, quiet=True, overwrite=True)

    return run


def values_of(data):
    return np.array([sample["x"] for sample in data.arrays("train")])


def test_packing_that_differs_is_an_error_until_the_config_decides(years, tmp_path):
    differs = r"packed with scale_factor 0.002, add_offset 250.0, but .* scale_factor 0.001"
    with pytest.raises(UsageError, match=differs):
        years(on_error="skip")
    with pytest.raises(UsageError, match=differs):
        years("2019.nc", {"path": "run*/t"})
    data = years(decode=True)
    np.testing.assert_allclose(values_of(data), [*KELVIN, *KELVIN], atol=1e-3)
    assert not data.manifest.warnings
    [batch] = data.read(tmp_path / "2020.nc", batch_size=20)
    np.testing.assert_allclose(batch["x"], KELVIN, atol=1e-3)


def test_without_the_key_values_stay_and_later_files_must_be_packed_alike(years, tmp_path):
    data = years("2019.nc")
    assert values_of(data).dtype == "int16"
    [warning] = data.manifest.warnings
    assert "attributes scale_factor, add_offset. Set `decode: true`" in warning
    with pytest.raises(UsageError, match="but the dataset's own input with scale_factor"):
        list(data.read(tmp_path / "2020.nc"))
    with pytest.raises(UsageError, match="but the dataset's own input with scale_factor"):
        data.apply(tmp_path / "2020.nc", output=tmp_path / "new", quiet=True)


def test_a_features_own_key_comes_first_and_stacked_paths_are_decoded_apart(years):
    features = {
        "x": {"path": ["run1/t", "run2/t"]},
        "stored": {"path": "t", "decode": False},
    }
    data = years(decode=True, sample_axis=0, features=features)
    np.testing.assert_allclose(values_of(data)[:20], np.stack([KELVIN] * 2, -1), atol=1e-3)
    assert data.features["stored"].dtype == "int16" and not data.manifest.warnings


def test_a_value_that_was_never_written_is_noticed_without_any_attribute(years, tmp_path):
    write(tmp_path / "a.cdf", np.float32([1, 2, netCDF4.default_fillvals["f4"]]), "NETCDF3_CLASSIC")
    [warning] = years("a.cdf", {"path": "x", "sample_axis": 0}).manifest.warnings
    assert "9.97e+36" in warning and "`decode: true`" in warning


@pytest.mark.parametrize("variant", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_units_and_axes_that_differ_between_files_are_noticed(years, tmp_path, variant):
    for name, units, axes in [("a", "K", "txy"), ("b", "K", "txy"), ("c", "degC", "tyx")]:
        with netCDF4.Dataset(tmp_path / f"{name}.cdf", "w", format=variant) as file:
            for axis in axes:
                file.createDimension(axis, 2)
            variable = file.createVariable("v", "f8", tuple(axes))
            variable.units, variable[:] = units, KELVIN[:2, :, :2]
    feature = {"path": "v", "sample_axis": 0}
    assert not years("[ab].cdf", feature).manifest.warnings
    axes, units = years("*.cdf", feature).manifest.warnings
    assert re.search(r"axes .* t, x, y in .*a\.cdf, but t, y, x in .*c\.cdf", axes)
    assert re.search(r"units .* K in .*a\.cdf, but degC in .*c\.cdf", units)
