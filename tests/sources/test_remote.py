"""Every format from a bucket, fetching about what is read."""

import h5py
import numpy as np
import pytest
import zarr

from arrayfeed import storage
from arrayfeed.errors import InputError
from arrayfeed.inputs.files import list_input
from arrayfeed.sources import memory, open_source
from tests.sources import test_damage as fixtures
from tests.sources import test_tables
from tests.sources.matfiles import put, put_cell, v73
from tests.sources.reading import assert_same, read_all
from tests.sources.test_hdf5 import GRID, point_to
from tests.sources.test_virtual import CUBE, save_growing
from tests.storage import test_buckets

pytestmark = pytest.mark.slow
server, folder, frame = test_buckets.server, test_buckets.folder, test_tables.frame


def remote(path):
    return open_source(path, root=path.rpartition("/")[0], allow_pickle=False)


def test_the_same_values_as_from_a_local_file(folder, tmp_path):
    older = ("npy", "compressed_npz", "v4", "v7", "v73", "long_cell", "hdf5")
    for name in (*older, "netcdf3", "zipped_zarr", "sparse_npz", "table"):
        paths = getattr(fixtures, name)(tmp_path / "a.mat")
        storage.write_bytes(f"{folder}/{name}", (tmp_path / "a.mat").read_bytes())
        with remote(f"{folder}/{name}") as source:
            for path in paths:
                expected = read_all(tmp_path / "a.mat", path)
                for array, values in zip(source.select(path), expected, strict=True):
                    assert_same(array.read(), values)


@pytest.mark.parametrize("version", [2, 3])
def test_a_zarr_folder_is_listed_as_one_file_and_read_by_the_chunk(
    server, folder, tmp_path, version
):
    noise = np.random.default_rng(0).normal(size=(40, 5000))
    group = zarr.open_group(tmp_path / "a.zarr", zarr_format=version)
    group.create_array(
        "x", data=noise, chunks=(4, 5000), shards=(40, 5000) if version == 3 else None
    )
    storage.copy_tree(str(tmp_path), folder)
    [file] = list_input(folder)
    server.gate.reset()
    with remote(file.path) as source:
        assert [entry.path for entry in source.outline()] == ["/x"]
        assert_same(next(source.select("x")[0].slabs(0, 8, 12)), noise[8:12])
    assert server.gate.fetched < 0.2 * noise.nbytes


@pytest.mark.parametrize("name", ["excel.csv", "a.CSV.gz", "a.xlsx", "a.parquet"])
def test_a_table(folder, tmp_path, frame, name):
    test_tables.WRITERS[name](frame, tmp_path / name)
    storage.write_bytes(f"{folder}/{name}", (tmp_path / name).read_bytes())
    for key in ("real", "note"):
        assert_same(test_tables.column(f"{folder}/{name}", key), frame[key].to_numpy())


def test_a_folder_that_acts_as_a_file(folder):
    memory.stash({"x": GRID}, f"{folder}/stash")
    with remote(f"{folder}/stash") as source:
        assert_same(source.select("x")[0].read(), GRID)


@pytest.mark.parametrize("kind", ["link", "storage", "virtual"])
def test_files_that_an_hdf5_file_points_to(folder, tmp_path, kind):
    point_to(tmp_path / "a.h5", kind, "near.dat")
    storage.copy_tree(str(tmp_path), folder)
    with remote(f"{folder}/a.h5") as source:
        assert_same(source.select("x")[0].read(), GRID)


def test_a_virtual_dataset_without_a_fixed_length_is_refused(folder, tmp_path):
    save_growing(tmp_path, CUBE)
    storage.copy_tree(str(tmp_path), folder)
    with remote(f"{folder}/all.h5") as source, pytest.raises(InputError, match="in a bucket"):
        source.select("x")


def test_a_truncated_hdf5_file(folder, tmp_path):
    fixtures.hdf5(tmp_path / "a.h5")
    storage.write_bytes(f"{folder}/a.h5", (tmp_path / "a.h5").read_bytes()[:3000])
    with pytest.raises(InputError, match="truncated"):
        remote(f"{folder}/a.h5")


def test_a_tenth_of_a_file_costs_about_a_tenth(server, folder, tmp_path):
    noise = np.random.default_rng(0).normal(size=(400, 64, 100))
    with v73(tmp_path / "a.mat") as file:
        put_cell(file, "c", [put(file, f"#/{i}", x, "double") for i, x in enumerate(noise)])
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=noise, chunks=(4, 64, 100), compression="lzf")
    storage.copy_tree(str(tmp_path), folder)
    server.gate.reset()
    with remote(f"{folder}/a.mat") as cells, remote(f"{folder}/a.h5") as chunks:
        selection = cells.select("c{:}")
        assert_same(np.array([selection[i].read() for i in range(200, 240)]), noise[200:240])
        assert_same(next(chunks.select("x")[0].slabs(0, 200, 240)), noise[200:240])
    assert server.gate.fetched < 2 * 0.2 * noise.nbytes
