"""Sparse matrices in archives, groups and memory, against SciPy's own dense form."""

import h5py
import numpy as np
import pytest
import scipy.sparse
import zarr

from arrayfeed.sources import memory
from tests.sources.reading import assert_holds, opened, refusal, run_and_read

DENSE = scipy.sparse.random(12, 8, 0.3, rng=0).toarray() * (np.arange(12) % 5 > 0)[:, None]
PARTS = ("data", "indices", "indptr")


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia"])
@pytest.mark.parametrize("dense", [DENSE, DENSE > 0, DENSE * 1j, 0 * DENSE.astype("i2")])
def test_every_format_of_save_npz(tmp_path, tiny_slabs, form, dense):
    matrix = scipy.sparse.coo_array(dense)
    matrix = matrix.tobsr((3, 2)) if form == "bsr" else matrix.asformat(form)
    scipy.sparse.save_npz(tmp_path / "a.npz", matrix)
    assert_holds(tmp_path / "a.npz", None, [dense])
    assert_holds(tmp_path / "a.npz", "data", [matrix.data])


def test_entries_in_one_place_add_up(tmp_path):
    by_rows = scipy.sparse.csr_array(([1, 2, 4], [2, 0, 2], [0, 3, 3]), shape=(2, 3))
    for matrix in (by_rows, by_rows.tocoo()):
        scipy.sparse.save_npz(tmp_path / "a.npz", matrix)
        assert_holds(tmp_path / "a.npz", None, [[[2, 0, 5], [0, 0, 0]]])


def test_coordinates_in_one_array(tmp_path, tiny_slabs):
    matrix = scipy.sparse.coo_array(DENSE)
    np.savez(
        tmp_path / "a.npz", format=b"coo", shape=(12, 8), data=matrix.data, coords=matrix.coords
    )
    assert_holds(tmp_path / "a.npz", None, [matrix.toarray()])


def test_several_matrices_in_one_archive(tmp_path):
    matrices = {"x.": scipy.sparse.csc_array(DENSE), "adj_": scipy.sparse.csr_array(DENSE[:8])}
    parts = {p + key: getattr(m, key) for p, m in matrices.items() for key in (*PARTS, "shape")}
    np.savez(tmp_path / "a.npz", **parts)
    assert_holds(tmp_path / "a.npz", "x", [DENSE])
    assert "by rows or by columns" in refusal(tmp_path / "a.npz", "adj")


def put(group, name, values):
    if isinstance(group, h5py.Group):
        group.create_dataset(name, data=values, chunks=(min(4, len(values)),))
    else:
        group.create_array(name, data=np.asarray(values), chunks=(4,))


@pytest.mark.parametrize("layout", ["csr_matrix", "csc_matrix", "h5sparse", "10x"])
@pytest.mark.parametrize("container", [h5py.File, zarr.open_group])
def test_groups(tmp_path, tiny_slabs, layout, container):
    square, axis = DENSE[:8], int(layout in ("csc_matrix", "10x"))
    matrix = scipy.sparse.coo_array(square).asformat(("csr", "csc")[axis])
    group = container(tmp_path / "a", mode="w").create_group("X")
    for key in PARTS:
        put(group, key, getattr(matrix, key))
    if layout == "10x":
        put(group, "shape", [8, 8]), put(group, "barcodes", np.arange(8))
    elif layout == "h5sparse":
        group.attrs.update({"h5sparse_format": "csr", "h5sparse_shape": [8, 8]})
    else:
        group.attrs.update({"encoding-type": layout, "shape": [8, 8]})
    del group
    assert_holds(tmp_path / "a", "/X", [square])
    with opened(tmp_path / "a") as source:
        assert source.select("X")[0].grain(axis) < 8
        paths = [entry.path for entry in source.outline()]
    assert paths == ["/X", "/X/barcodes"][: 1 + (layout == "10x")]


def test_anndatas_categories_are_their_names(tmp_path):
    with h5py.File(tmp_path / "a.h5ad", "w") as file:
        file["kind/codes"], file["kind/categories"] = np.int8([1, -1, 0]), [b"B", b"T"]
        file["kind"].attrs["encoding-type"] = "categorical"
    assert_holds(tmp_path / "a.h5ad", "kind", [["T", "", "B"]])


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("integer", [7, 0, 0], [7, np.nan, 0]),
        ("boolean", [True, False, False], [1, np.nan, 0]),
        ("string-array", [b"a", b"NA", b"c"], ["a", "", "c"]),
    ],
)
def test_anndatas_missing_values(tmp_path, tiny_slabs, kind, values, expected):
    with h5py.File(tmp_path / "a.h5ad", "w") as file:
        file["n/values"], file["n/mask"] = values * 9, [False, True, False] * 9
        file["n"].attrs["encoding-type"] = f"nullable-{kind}"
    assert_holds(tmp_path / "a.h5ad", "n", [expected * 9])


@pytest.mark.parametrize(("key", "value"), [("indices", 8), ("indices", -1), ("indptr", 900)])
def test_an_index_that_leads_outside(tmp_path, key, value):
    matrix = scipy.sparse.csr_array(DENSE)
    getattr(matrix, key)[3] = value
    scipy.sparse.save_npz(tmp_path / "a.npz", matrix)
    assert "damaged" in refusal(tmp_path / "a.npz")


def test_in_memory(tmp_path, tiny_slabs):
    matrix = scipy.sparse.coo_matrix(DENSE)
    arrays = {"x": matrix, "list": [matrix, matrix.T]}
    memory.stash(arrays, str(tmp_path / "a"))
    assert_holds(tmp_path / "a", "x", [DENSE])
    assert_holds(tmp_path / "a", "list", [DENSE, DENSE.T])
    assert memory.digest({"x": matrix}) == memory.digest({"x": DENSE})


def test_through_a_run(tmp_path):
    scipy.sparse.save_npz(tmp_path / "a.npz", scipy.sparse.csr_array(DENSE))
    features = {"x": {"input": str(tmp_path / "a.npz")}, "y": {}}
    arrays = {"y": scipy.sparse.csc_array(-DENSE)}
    found = run_and_read(tmp_path, {"sample_axis": 0, "features": features}, arrays=arrays)
    np.testing.assert_array_equal([found["x"], found["y"]], [DENSE, -DENSE])
