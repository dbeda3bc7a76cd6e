"""Zarr 2 and 3 as the Zarr library writes them."""

import json
import shutil
import zipfile

import numcodecs
import numpy as np
import pytest
import zarr

from arrayfeed.errors import InputError
from arrayfeed.inputs.files import list_input
from tests.sources.reading import assert_holds, opened, refusal, run_and_read

CUBE = np.arange(1.0, 1 + 6 * 5 * 4).reshape(6, 5, 4)
both = pytest.mark.parametrize("version", [2, 3])
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


def write(folder, version, **options):
    group = zarr.open_group(folder, zarr_format=version)
    group.create_array("g/x", data=CUBE, chunks=(2, 3, 4), **options).attrs["rate"] = 250
    return folder


@pytest.mark.parametrize(
    ("version", "options"),
    [
        (2, {"order": "F", "compressors": numcodecs.Zlib()}),
        (2, {"chunk_key_encoding": {"name": "v2", "separator": "/"}, "compressors": None}),
        (3, {"chunk_key_encoding": {"name": "default", "separator": "."}}),
        (3, {"shards": (4, 6, 4)}),
    ],
)
@pytest.mark.parametrize("packing", [None, zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_as_a_folder_and_as_a_zip(tmp_path, tiny_slabs, version, options, packing):
    store = write(tmp_path / "a.zarr", version, **options)
    if packing is not None:
        with zipfile.ZipFile(tmp_path / "a.zip", "w", packing) as archive:
            for file in store.rglob("*"):
                archive.write(file, file.relative_to(tmp_path if packing else store))
        store = tmp_path / "a.zip"
    assert_holds(store, "/g/x", [CUBE])
    with opened(store) as source:
        array = source.select("g/x")[0]
        assert (array.grain(0), array.coverages()) == (2, ())
        assert source.attribute("rate", "/g/x")[0].read() == 250
        assert [entry.path for entry in source.outline()] == [None, "/g/x"]


@both
def test_types(tmp_path, version):
    group = zarr.open_group(tmp_path / "a", zarr_format=version)
    arrays = {
        "big": np.arange(5, dtype=">i2"),
        "flags": np.array([True, False]),
        "scalar": np.array(2 + 1j),
        "fixed": np.array(["a", "ü"]),
    }
    for name, values in arrays.items():
        group.create_array(name, data=values)
        assert_holds(tmp_path / "a", name, [values])
    group.create_array("words", shape=(2,), dtype=str)[:] = ["a", "größer"]
    assert_holds(tmp_path / "a", "words", [["a", "größer"]])
    group.create_array("table", data=np.array([(1, 2.5)], [("n", "i4"), ("x", "f8")]))
    assert_holds(tmp_path / "a", "table/x", [[2.5]])
    group.create_array("days", data=np.array(["2020"], "M8[D]"))
    assert_holds(tmp_path / "a", "days", [["2020-01-01"]])


@both
def test_a_folder_of_stores_is_input_and_a_lone_array_needs_no_path(tmp_path, version):
    for number in (1, 2):
        zarr.create_array(tmp_path / f"in/{number}.zarr", data=number * CUBE, zarr_format=version)
    config = {"input": str(tmp_path / "in"), "features": {"x": {"sample_axis": 0}}}
    np.testing.assert_array_equal(run_and_read(tmp_path, config)["x"], [*CUBE, *(2 * CUBE)])
    assert [file.name for file in list_input(f"{tmp_path}/in/*.zarr")] == ["1.zarr", "2.zarr"]


@both
def test_a_changed_chunk_or_attribute_changes_the_version(tmp_path, version):
    store, versions = write(tmp_path / "a.zarr", version), set()
    array = zarr.open_array(store / "g/x")
    for change in (
        lambda: None,
        lambda: array.attrs.update(a=1),
        lambda: array.set_basic_selection(0, 7),
    ):
        change()
        [file] = list_input(str(store))
        versions.add(file.version)
    assert len(versions) == 3


def test_numbered_groups(tmp_path):
    group = zarr.open_group(tmp_path / "a")
    for number in (10, 2, 1):
        group.create_array(f"t{number}/x", data=CUBE + number)
    assert_holds(tmp_path / "a", "/t*/x", [CUBE + 1, CUBE + 2, CUBE + 10])
    assert [file.name for file in list_input(f"{tmp_path}/a/t*")] == ["t1", "t2", "t10"]


@both
def test_a_missing_chunk_is_counted_and_a_damaged_one_refused(tmp_path, version):
    store = write(tmp_path / "a.zarr", version)
    chunk = store / ("g/x/0.0.0" if version == 2 else "g/x/c/0/0/0")
    chunk.write_bytes(chunk.read_bytes()[:-9])
    assert "damaged" in refusal(store, "g/x")
    chunk.unlink()
    with opened(store) as source:
        [coverage] = source.select("g/x")[0].coverages()
        assert (coverage.written.sum(), coverage.written.size) == (5, 6)
    chunk.symlink_to("nowhere")
    with opened(store) as source, pytest.raises(InputError, match="link to nothing"):
        source.select("g/x")[0].read()


def test_an_unknown_type_leaves_the_other_arrays_readable(tmp_path):
    store = write(tmp_path / "a.zarr", 3)
    shutil.copytree(store / "g/x", store / "odd")
    zarr.consolidate_metadata(store)
    for file in (store / "odd/zarr.json", store / "zarr.json"):
        file.write_text(file.read_text().replace("float64", "float3"))
    assert_holds(store, "g/x", [CUBE])
    assert "does not know" in refusal(store, "odd")


def test_a_pickle_is_never_loaded(tmp_path):
    store = write(tmp_path / "a.zarr", 2)
    metadata = json.loads((store / "g/x/.zarray").read_text()) | {"filters": [{"id": "pickle"}]}
    (store / "g/x/.zarray").write_text(json.dumps(metadata))
    assert "is pickled" in refusal(store, "g/x")
