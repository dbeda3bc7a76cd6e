"""A damaged file gives data or an InputError, and nothing else."""

import errno
import io
import itertools
import os
import zlib

import h5py
import netCDF4
import numpy as np
import pandas
import pytest
import scipy.sparse
import zarr

from arrayfeed import storage
from tests.sources.damage import assert_survives_damage
from tests.sources.matfiles import cell, save, save_objects, strings, struct_array
from tests.sources.reading import opened, read_all, refusal

GRID = np.arange(24.0).reshape(4, 6)


def npy(file):
    with file.open("wb") as handle:
        np.save(handle, np.array([(1, "ab")] * 3, [("n", ">i2"), ("s", "U2")]))
    return ["n", "s"]


def npz(file, savez=np.savez):
    with file.open("wb") as handle:
        savez(handle, x=GRID, s=["a", "b"])
    return ["x", "s"]


def compressed_npz(file):
    return npz(file, np.savez_compressed)


def v4(file):
    save(file, "v4", z=GRID + 1j, s=["ab", "cd"], m=scipy.sparse.csc_matrix(GRID))
    return ["z", "s", "m"]


def v5(file, version="v5"):
    cells = cell([{"z": GRID + 1j, "s": "é"}, {"z": np.zeros((0, 0)), "s": "b"}])
    structs = struct_array((1, 2), x=[GRID > 3, GRID > 9])
    matrix = GRID if version == "v7.3" else scipy.sparse.csc_matrix(GRID)
    save(file, version, c=cells, sa=structs, m=matrix)
    return ["c{:}.z", "c{:}.s", "sa(:).x", "m"]


def v7(file):
    return v5(file, "v7")


def v73(file):
    return v5(file, "v7.3")


def long_cell(file):
    save(file, "v7.3", c=cell([{"x": GRID[:2, :2] + i} for i in range(8)]))
    return ["c{:}.x"]


def variable_length(file):
    with h5py.File(file, "w") as handle:
        handle["words"] = np.array(["a", "bcd"], h5py.string_dtype())
        rows = handle.create_dataset("rows", (2,), h5py.vlen_dtype("i4"))
        rows[0], rows[1] = [1, 2], [3]
    return ["words", "rows"]


def hdf5(file):
    with h5py.File(file, "w") as handle:
        handle.create_dataset("g/1/x", data=GRID, compression="gzip", chunks=(2, 3))
        handle["g/2/x"] = GRID
        handle["table"] = np.array([(1, b"ab")], [("n", "i4"), ("s", "S2")])
    return ["/g/*/x", "table/s"]


def netcdf3(file):
    with netCDF4.Dataset(file, "w", format="NETCDF3_CLASSIC") as handle:
        handle.createDimension("t", None), handle.createDimension("x", 6)
        for name in "ab":
            handle.createVariable(name, "i2", ("t", "x"), fill_value=-1)[:] = GRID
        handle["a"].units = "K"
    return ["a", "b"]


def zipped_zarr(file):
    with zarr.storage.ZipStore(file, mode="w") as store:
        zarr.open_group(store, mode="w").create_array("x", data=GRID + 1, chunks=(4, 3))
    return ["x"]


def sparse_npz(file):
    with file.open("wb") as handle:
        scipy.sparse.save_npz(handle, scipy.sparse.csr_array(GRID))
    return [None]


def table(file):
    frame = pandas.DataFrame({"x": [1.0, 2], "c": pandas.Categorical(["a", "b"])})
    save_objects(file, "v7", t=frame, s=strings(["a", "bc"]))
    content = file.read_bytes()
    # Uncompressed, since a checksum would catch every change before the objects are parsed.
    plain, at = content[:128], 128
    while at < len(content):
        size = int.from_bytes(content[at + 4 : at + 8], "little")
        plain, at = plain + zlib.decompress(content[at + 8 : at + 8 + size]), at + 8 + size
    file.write_bytes(plain)
    return ["t.x", "t.c", "s"]


WRITERS = [npy, npz, compressed_npz, v4, v5, v7, v73, long_cell, hdf5, variable_length]


@pytest.mark.parametrize("write", [*WRITERS, netcdf3, zipped_zarr, sparse_npz, table])
def test_truncated_and_flipped(tmp_path, write):
    file = tmp_path / "a.mat"
    checksummed = write in (npz, compressed_npz, v7, sparse_npz)
    trials = 60 if write in (v73, long_cell, hdf5, zipped_zarr) else 200
    assert_survives_damage(file, write(file), trials=trials, checksummed=checksummed)


@pytest.mark.parametrize(("mark", "distance"), [(b"GCOL", 24), (b"\x19\x01\x01\x00\x10", 1)])
def test_damage_on_which_the_hdf5_library_would_hang_or_crash(tmp_path, mark, distance):
    variable_length(tmp_path / "a.h5")
    content = bytearray((tmp_path / "a.h5").read_bytes())
    content[content.index(mark) + distance] ^= 0xFF
    (tmp_path / "a.h5").write_bytes(content)
    assert "damaged" in refusal(tmp_path / "a.h5", "words")


@pytest.mark.parametrize("path", ["chunked", "table/word"])
def test_a_corrupt_heap_is_found_in_any_layout(tmp_path, path):
    words = np.array([f"label{n}" for n in range(40)], h5py.string_dtype())
    table = np.array(list(enumerate(words)), [("n", "i2"), ("word", words.dtype)])
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("chunked", data=words, chunks=(8,), compression="gzip")
        file["table"] = table
    content = bytearray((tmp_path / "a.h5").read_bytes())
    content[content.index(b"GCOL") + 505] ^= 4
    (tmp_path / "a.h5").write_bytes(content)
    assert "heap of variable-length data is corrupt" in refusal(tmp_path / "a.h5", path)


def test_a_failed_read_within_the_hdf5_library_is_no_damage(tmp_path):
    """The library's descriptor is made that of a folder, so that its next read fails."""
    paths = hdf5(tmp_path / "a.h5")
    with opened(tmp_path / "a.h5") as source:
        folder = os.open(tmp_path, os.O_RDONLY)
        os.dup2(folder, source._file.id.get_vfd_handle())
        os.close(folder)
        with pytest.raises(IsADirectoryError, match=r"a\.h5"):
            source.select(paths[0])[0].read()


@pytest.mark.parametrize(
    "write", [npy, compressed_npz, v4, v7, variable_length, netcdf3, zipped_zarr]
)
def test_no_failed_read_is_taken_for_damage(tmp_path, monkeypatch, write):
    class Failing(io.FileIO):
        def read(self, *count):
            return fail(self) or super().read(*count)

        def readinto(self, buffer):
            return fail(self) or super().readinto(buffer)

    def fail(opened):
        """Zarr's threads may still be reading for the attempt before, which had another name."""
        if opened.name == str(file) and next(reads) == failing:
            raise OSError(errno.EIO, os.strerror(errno.EIO))

    path = write(tmp_path / "a.mat")[0]
    monkeypatch.setattr(storage, "open_read", Failing)
    failing = -1
    while True:
        os.link(tmp_path / "a.mat", file := tmp_path / f"{failing + 1}.mat")
        reads, failing = itertools.count(), failing + 1
        try:
            read_all(file, path)
        except OSError as error:
            assert error.errno == errno.EIO
        else:
            break
    assert next(reads) == failing > 2
