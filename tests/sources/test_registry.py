"""Finding the format, whatever the name, and what opening a file costs."""

import subprocess
import sys
import tracemalloc

import h5py
import netCDF4
import numpy as np
import pytest
import scipy.sparse
import zarr

from arrayfeed.sources import base, is_input, memory, streams
from tests.sources import test_damage as fixtures
from tests.sources.matfiles import save, save_objects, strings
from tests.sources.reading import opened, read_all, refusal


@pytest.mark.parametrize("name", ["npy", "npz", "v4", "v5", "v7", "v73", "hdf5"])
@pytest.mark.parametrize("new_name", ["wrong.NPY", "none"])
def test_the_format_is_found_by_content(tmp_path, name, new_name):
    path = getattr(fixtures, name)(tmp_path / "a.mat")[0]
    file = (tmp_path / "a.mat").rename(tmp_path / new_name)
    assert is_input(str(file))
    assert read_all(file, path)


@pytest.mark.parametrize(
    ("name", "is_data"),
    [
        *[(name, False) for name in (".DS_Store", "._a.mat", "README", "labels.csv", "a.mat.md5")],
        *[(name, True) for name in ("a.MAT", "b.Npz", "c.h5")],
    ],
)
def test_other_files_count_as_data_by_their_extension(tmp_path, name, is_data):
    (tmp_path / name).write_text("Some words about the data, and no more than that.")
    assert is_input(str(tmp_path / name)) == is_data


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"\n<!DOCTYPE html><html>", "HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0", "git lfs pull"),
        (b"# Created by Octave 8.4.0\n# name: x\n", "Octave's text format"),
        (b"RIFF\0\0\0\0WAVEfmt ", "WAV audio. Give the config a `reader`"),
        (b"0".ljust(184) + b"512".ljust(80), "EDF recording. Give the config a `reader`"),
        (b"\x80\x04K\x01.", "pickle, which can run code. Give the config a `reader`"),
        (b"1 2 3\n4 5 6\n", "add .csv or .txt to its name"),
        (b"MATLAB 5.0 MAT-file", "truncated"),
        (b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" + bytes(100), "truncated"),
        (bytes(2000), "not a MATLAB, NumPy, HDF5, NetCDF"),
    ],
)
def test_an_impostor_is_named(tmp_path, content, words):
    (tmp_path / "a.mat").write_bytes(content)
    assert words in refusal(tmp_path / "a.mat", "x")


def test_a_missing_file_and_a_plain_folder(tmp_path):
    assert "does not exist" in refusal(tmp_path / "nothing.npy")
    assert "is a folder" in refusal(tmp_path)


def test_heavy_libraries_wait_until_a_file_needs_them(tmp_path):
    np.save(tmp_path / "a.npy", [1])
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("gzip", data=np.zeros(99), compression="gzip")
        file.create_dataset("zstd", data=np.zeros(99), **pytest.importorskip("hdf5plugin").Zstd())
    script = """if True:
        import sys
        from arrayfeed.sources import open_source
        heavy = {"h5py", "hdf5plugin", "tensorflow", "apache_beam", "scipy", "zarr", "matio"}
        for file, path in [("a.npy", None), ("a.h5", "gzip"), ("a.h5", "zstd")]:
            source = open_source(f"{sys.argv[1]}/{file}", root="/", allow_pickle=False)
            source.select(path)[0].read()
            print(*sorted(heavy & set(sys.modules)))
    """
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    assert output.splitlines() == ["", "h5py", "h5py hdf5plugin"]


def chunked(file, x):
    with h5py.File(file, "w") as handle:
        handle.create_dataset("x", data=x, chunks=(len(x), 2), compression="lzf")


def in_records(file, x):
    with netCDF4.Dataset(file, "w", format="NETCDF3_64BIT_OFFSET") as handle:
        handle.createDimension("t", None), handle.createDimension("n", len(x))
        handle.createVariable("t", "f4", ("t",))
        handle.createVariable("x", "f8", ("t", "n"))[:] = x


def sparse_parts(prefix, x):
    matrix = scipy.sparse.csr_array(x)
    return {
        prefix + key: getattr(matrix, key)
        for key in ("data", "indices", "indptr", "shape", "format")
    }


WRITERS = {
    "a.npz": lambda file, x: np.savez_compressed(file, x=x),
    "a.h5": chunked,
    "v7.mat": lambda file, x: save(file, "v7", x=x),
    "sparse.mat": lambda file, x: save(file, "v5", x=scipy.sparse.csc_matrix(x)),
    "sparse.npz": lambda file, x: np.savez_compressed(file, **sparse_parts("x_", x)),
    "a.nc": in_records,
    "a.zarr": lambda file, x: zarr.open_group(file).create_array("x", data=x, chunks=(100, 100)),
    "table.mat": lambda file, x: save_objects(file, "v7.3", x={"label": strings(["a"]), "x": x}),
    "stash": lambda file, x: memory.stash({"x": x}, str(file)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_memory_stays_far_below_the_array_on_either_axis(tmp_path, monkeypatch, name):
    x = np.zeros((2000, 2000))
    x[::7, ::3] = np.arange(667)
    WRITERS[name](tmp_path / name, x)
    monkeypatch.setattr(base, "SLAB_BYTES", 2**17)
    monkeypatch.setattr(streams, "_SPILL_BYTES", 2**17)
    with opened(tmp_path / name) as source:
        if name == "table.mat":
            assert source.select("x.label")[0].read().tolist() == [["a"]]
        tracemalloc.start()
        array = source.select("x.x" if name == "table.mat" else "x")[0]
        sums = [np.concatenate([s.sum(1) for s in array.slabs(axis, 0, 2000)]) for axis in (0, 1)]
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    np.testing.assert_array_equal(sums, [x.sum(1), x.sum(0)])
    assert peak < x.nbytes / 4
