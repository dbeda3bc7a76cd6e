"""A chunk that holds far more than its shape has room for is refused before it is inflated."""

import functools
import tracemalloc

import h5py
import hdf5plugin
import numcodecs
import numpy as np
import pytest
import zarr

from arrayfeed.errors import InputError
from arrayfeed.inspection.config import suggest_config
from tests.sources.reading import assert_same, read, refusal

VALUES = np.arange(400, dtype="f4").reshape(100, 4)
LARGE = 150 * 2**20
FILTERS = {
    "gzip": {"compression": "gzip", "compression_opts": 1},
    "shuffled": {"compression": "gzip", "compression_opts": 1, "shuffle": True, "fletcher32": True},
    "zstd": hdf5plugin.Zstd(),
    "blosc": hdf5plugin.Blosc(),
    "blosc2": hdf5plugin.Blosc2(),
    "lz4": hdf5plugin.LZ4(),
    "bitshuffle": hdf5plugin.Bitshuffle(),
}


def refused_in_little_memory(file, path):
    tracemalloc.start()
    try:
        assert "far more bytes than its shape" in refusal(file, path)
        assert tracemalloc.get_traced_memory()[1] < LARGE / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", FILTERS)
def test_hdf5(tmp_path, name):
    with h5py.File(tmp_path / "large.h5", "w") as file:
        zeros = np.zeros((LARGE // 2**12, 2**10), "f4")
        large = file.create_dataset("x", data=zeros, chunks=zeros.shape, **FILTERS[name])
        _, chunk = large.id.read_direct_chunk((0, 0))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("sound", data=VALUES, chunks=(30, 4), **FILTERS[name])
        array = file.create_dataset("x", (100, 4), "f4", chunks=(100, 4), **FILTERS[name])
        array.id.write_direct_chunk((0, 0), chunk)
    assert_same(read(tmp_path / "a.h5", "sound"), VALUES)
    refused_in_little_memory(tmp_path / "a.h5", "x")


@functools.cache
def large_chunk(name):
    return numcodecs.get_codec({"id": name}).encode(np.zeros(LARGE, "u1"))


@pytest.mark.parametrize("name", ["zlib", "gzip", "zstd", "blosc", "lz4"])
def test_zarr_2(tmp_path, name):
    codec = numcodecs.get_codec({"id": name})
    zarr.create_array(tmp_path / "a", data=VALUES, compressors=codec, zarr_format=2)
    assert_same(read(tmp_path / "a"), VALUES)
    (tmp_path / "a/0.0").write_bytes(large_chunk(name))
    refused_in_little_memory(tmp_path / "a", None)


def test_zarr_3_also_in_inspect(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=VALUES)
    (tmp_path / "a.zarr/c/0/0").write_bytes(large_chunk("zstd"))
    refused_in_little_memory(tmp_path / "a.zarr", None)
    with pytest.raises(InputError, match="far more bytes"):
        suggest_config([str(tmp_path / "a.zarr")])
