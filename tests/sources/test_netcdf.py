"""NetCDF-3 as the NetCDF library and SciPy write it."""

import netCDF4
import numpy as np
import pytest
import scipy.io

from tests.sources.reading import assert_holds, opened, refusal

VARIANTS = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]
CUBE = np.arange(7 * 3 * 5).reshape(7, 3, 5)


def write(file, variant, dtypes, records=7):
    with netCDF4.Dataset(file, "w", format=variant) as handle:
        handle.setncatts({"mode": "über", "variables": np.float32(1.5)})
        for name, length in (("time", None), ("y", 3), ("längs", 5)):
            handle.createDimension(name, length)
        handle.createVariable("fixed", "f4", ("y", "längs"))[:] = CUBE[0]
        handle.createVariable("scalar", "f8")[...] = 2.5
        for dtype in dtypes:
            variable = handle.createVariable(f"é_{dtype}", dtype, ("time", "y", "längs"))
            variable[:records] = CUBE[:records]
    return file


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("dtypes", [["i1"], ["i2"], ["i1", "i2", "i4", "f4", "f8"]])
def test_records_are_padded_unless_one_variable_has_them(tmp_path, tiny_slabs, variant, dtypes):
    file = write(tmp_path / "a.nc", variant, dtypes)
    for dtype in dtypes:
        assert_holds(file, f"/é_{dtype}", [CUBE.astype(dtype)])
    assert_holds(file, "fixed", [CUBE[0].astype("f4")])
    assert_holds(file, "scalar", [2.5])


def test_many_small_records_are_read_together(tmp_path):
    assert_holds(write(tmp_path / "a.nc", VARIANTS[0], ["i2", "f8"]), "é_i2", [CUBE.astype("i2")])


def test_no_records(tmp_path):
    file = write(tmp_path / "a.nc", VARIANTS[0], ["i2", "f8"], records=0)
    assert_holds(file, "é_f8", [np.empty((0, 3, 5))])


def test_attributes_and_the_names_of_axes(tmp_path):
    with opened(write(tmp_path / "a.nc", VARIANTS[0], ["i2"])) as source:
        assert source.attribute("mode", "/")[0].read() == "über"
        assert source.attribute("variables", "/")[0].read() == np.float32(1.5)
        axes = {entry.path: entry.axes for entry in source.outline()}
    assert axes == {"/fixed": ("y", "längs"), "/scalar": (), "/é_i2": ("time", "y", "längs")}


def test_characters_are_text_along_their_last_axis(tmp_path):
    with scipy.io.netcdf_file(tmp_path / "a.nc", "w") as handle:
        handle.createDimension("station", None), handle.createDimension("letter", 5)
        names = np.array([b"Oslo", "Köln".encode()], "S5")
        handle.createVariable("name", "c", ("station", "letter"))[:] = names.view("S1").reshape(
            2, 5
        )
        handle.createVariable("height", "h", ("station",))[:] = [23, 37]
    assert_holds(tmp_path / "a.nc", "name", [["Oslo", "Köln"]])
    assert_holds(tmp_path / "a.nc", "height", [np.int16([23, 37])])


def test_a_truncated_file_is_refused_where_the_library_gives_zeros(tmp_path):
    file = write(tmp_path / "a.nc", VARIANTS[0], ["i2", "f8"])
    file.write_bytes(file.read_bytes()[:-16])
    with netCDF4.Dataset(file) as handle:
        assert handle["é_f8"][-1, -1, -1] != CUBE[-1, -1, -1]
    assert "truncated" in refusal(file, "é_f8")


def test_the_integers_of_cdf5_get_the_line_that_converts_them(tmp_path):
    assert "nccopy" in refusal(write(tmp_path / "a.nc", VARIANTS[2], ["u2"]), "fixed")


@pytest.mark.parametrize("variant", ["NETCDF4", "NETCDF4_CLASSIC"])
def test_netcdf_4_joins_characters_too(tmp_path, variant):
    with netCDF4.Dataset(tmp_path / "a.nc", "w", format=variant) as handle:
        handle.createDimension("station", 2), handle.createDimension("letter", 5)
        names = np.array([b"Oslo", "Köln".encode()], "S5").view("S1").reshape(2, 5)
        handle.createVariable("name", "S1", ("station", "letter"))[:] = names
    assert_holds(tmp_path / "a.nc", "name", [["Oslo", "Köln"]])


def test_a_variable_with_the_name_of_a_dimension_that_it_does_not_lie_along(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as handle:
        handle.createDimension("time", 2), handle.createDimension("level", 3)
        handle.createVariable("level", "f8", ("time", "level"))[:] = CUBE[0, :2, :3]
    assert_holds(tmp_path / "a.nc", "level", [CUBE[0, :2, :3].astype("f8")])


def test_a_streamed_file_has_the_records_that_fit_it(tmp_path):
    file = write(tmp_path / "a.nc", VARIANTS[0], ["i2", "f8"])
    content = file.read_bytes()
    file.write_bytes(content[:4] + b"\xff" * 4 + content[8:])
    assert_holds(file, "é_f8", [CUBE.astype("f8")])


def test_a_count_from_2_to_the_31_on(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w", format="NETCDF3_64BIT_OFFSET") as handle:
        handle.set_fill_off()  # The file is then a hole, and takes no room.
        handle.createDimension("n", 2**31 + 5)
        handle.createVariable("x", "i1", ("n",))[-1] = 7
    with opened(tmp_path / "a.nc") as source:
        assert next(source.select("x")[0].slabs(0, 2**31 + 3, 2**31 + 5)).tolist() == [0, 7]
