import tracemalloc

import h5py
import hdf5plugin
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from arrayfeed.errors import InputError
from arrayfeed.sources.hdf5.dataset import Hdf5Dataset
from tests.sources.reading import assert_holds, opened, refusal
from tests.sources.test_numpy import DTYPES, filled

GRID = np.arange(360, dtype="f4").reshape(6, 5, 12)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in" / "a.h5"


@settings(max_examples=80)
@given(
    DTYPES.filter(lambda dtype: dtype.kind != "U"),
    hnp.array_shapes(max_dims=4, max_side=7),
    st.lists(st.sampled_from(["a", "b c", "é"]), min_size=1, max_size=3),
    st.sampled_from([None, 512]),
    st.data(),
)
def test_any_dataset_round_trips(file, tiny_slabs, dtype, shape, names, user_block, data):
    values, path = filled(dtype, shape), "/" + "/".join(names)
    chunks = data.draw(st.none() | st.tuples(*(st.integers(1, n) for n in shape)))
    compression = chunks and data.draw(st.sampled_from([None, "gzip", "lzf"]))
    with h5py.File(file, "w", userblock_size=user_block) as handle:
        handle.create_dataset(path, data=values, chunks=chunks, compression=compression)
    assert_holds(file, path, [values])


@pytest.mark.parametrize("plugin", [hdf5plugin.Blosc(), hdf5plugin.Zstd(), hdf5plugin.LZ4()])
def test_plugin_filters(file, plugin):
    with h5py.File(file, "w") as handle:
        handle.create_dataset("x", data=GRID, **plugin)
    assert_holds(file, "x", [GRID])


def test_a_filter_that_is_not_installed(file):
    with h5py.File(file, "w") as handle:
        handle.create_dataset("x", (4,), "f4", compression=40000, allow_unknown_filter=True)
    assert "filter 40000" in refusal(file, "x")


@pytest.mark.parametrize("chunks", [(6, 5, 1), (1, 5, 12), (4, 2, 5), (6, 1, 12)])
@pytest.mark.parametrize("axis", range(3))
def test_each_chunk_is_decoded_once(file, tiny_slabs, monkeypatch, chunks, axis):
    with h5py.File(file, "w") as handle:
        handle.create_dataset("x", data=GRID, chunks=chunks, compression="gzip")
    touched, read_box = [], Hdf5Dataset.read_box

    def counting(self, box):
        numbers = [np.unique(np.array(run) // n) for run, n in zip(box, chunks, strict=True)]
        touched.extend(np.broadcast(*np.ix_(*numbers)))
        return read_box(self, box)

    monkeypatch.setattr(Hdf5Dataset, "read_box", counting)
    with opened(file) as source:
        array = source.select("x")[0]
        assert array.grain(axis) == chunks[axis]
        list(array.slabs(axis, 0, GRID.shape[axis]))
    assert len(touched) == len(set(touched)) == np.prod(np.ceil(np.divide(GRID.shape, chunks)))


@pytest.mark.parametrize("chunks", [None, True])
def test_compound_types_text_and_odd_storage(file, tiny_slabs, chunks):
    table = np.zeros(6, [("n", ">i2"), ("image", "f4", (5, 12)), ("at", [("x", "f8")])])
    table["n"], table["image"], table["at"]["x"] = range(6), GRID, 0.5
    named = np.array([(1, "é"), (2, "")], [("n", "u1"), ("name", h5py.string_dtype())])
    words = np.array([["a", "é"], ["", "日本"]], h5py.string_dtype())
    datasets = {
        "table": table,
        "named": named,
        "words": words,
        "fixed": np.array([b"ab", b"c"]),
        "z": GRID.view([("real", "f4"), ("imag", "f4")]),
        "kind": np.array([0, 2], h5py.enum_dtype({"a": 0, "b": 2}, "i1")),
    }
    with h5py.File(file, "w") as handle:
        for name, values in datasets.items():
            handle.create_dataset(name, data=values, chunks=chunks)
        handle["one"], handle["title"] = 2.5, "text"
        handle.create_dataset("blocks", (6,), ("f4", (5, 12)), chunks=chunks)[...] = GRID
        handle.create_dataset("unwritten", (3,), "i4", fillvalue=7)
    expected = {
        "table/n": table["n"],
        "table.image": GRID,
        "table/at/x": table["at"]["x"],
        "named/name": ["é", ""],
        "named/n": named["n"],
        "words": words,
        "fixed": ["ab", "c"],
        "z": GRID.view("c8"),
        "z/imag": GRID[..., 1::2],
        "kind": np.array([0, 2], "i1"),
        "one": 2.5,
        "title": "text",
        "blocks": GRID,
        "unwritten": np.full(3, 7, "i4"),
    }
    for path, values in expected.items():
        assert_holds(file, path, [values])
    assert "n, image, at.x" in refusal(file, "table")


def test_variable_length_rows(file):
    rows = [np.arange(n % 5, dtype="i2") + n for n in range(40)]
    with h5py.File(file, "w") as handle:
        dataset = handle.create_dataset("rows", (40,), h5py.vlen_dtype("i2"))
        for number, row in enumerate(rows):
            dataset[number] = row
    assert_holds(file, "rows", rows)


def test_a_group_per_sample_in_natural_order(file):
    with h5py.File(file, "w") as handle:
        for number in (10, 2, 1):
            handle[f"trials/t{number}/x"] = np.arange(number)
            handle[f"labels/y_{number}"] = number
        handle["trials/t11/other"] = 0
    with opened(file) as source:
        x, y = source.select("/trials/t*/x"), source.select("/labels/y_*")
        assert [x[i].shape for i in range(3)] == [(1,), (2,), (10,)]
        assert [x.identity(i) for i in range(3)] == [y.identity(i) for i in range(3)]
        assert source.select("/trials/*/*").identity(3) == "t11/other"
        with pytest.raises(InputError, match="/trials/t11 has no dataset or group 'x'"):
            x[3]
    assert "labels, trials" in refusal(file, "/trial/*/x")
    assert "/labels/y_1, /labels/y_2" in refusal(file, "/labels")


def point_to(file, kind, target):
    """Make `x` in `file` stand for GRID, kept in the file `target`, relative to its folder."""
    if kind == "storage":
        (file.parent / target).write_bytes(b"head" + GRID.tobytes())
    else:
        with h5py.File(file.parent / target, "w") as other:
            other["data"] = GRID
    with h5py.File(file, "w") as handle:
        if kind == "storage":
            handle.create_dataset("x", GRID.shape, "f4", external=[(target, 4, GRID.nbytes)])
        elif kind == "virtual":
            layout = h5py.VirtualLayout(GRID.shape, "f4")
            layout[...] = h5py.VirtualSource(target, "data", GRID.shape)
            handle.create_virtual_dataset("x", layout)
        else:
            handle["group/link"] = h5py.ExternalLink(target, "/data")
            handle["x"] = h5py.SoftLink("/group/link")


@pytest.mark.parametrize("kind", ["link", "storage", "virtual"])
def test_other_files_are_followed_only_within_the_inputs_folder(file, tiny_slabs, kind):
    point_to(file, kind, "near.dat")
    assert_holds(file, "x", [GRID])
    (file.parent / "near.dat").rename(file.parent.parent / "moved.dat")
    assert "missing" in refusal(file, "x")
    (file.parent / "near.dat").symlink_to("../moved.dat")
    assert "outside the input's folder" in refusal(file, "x")
    point_to(file, kind, "../far.dat")
    assert "outside the input's folder" in refusal(file, "x")


def test_a_virtual_source_is_not_taken_from_the_working_directory(file, tmp_path, monkeypatch):
    point_to(file, "virtual", "near.dat")
    with h5py.File(tmp_path / "near.dat", "w") as decoy:
        decoy["data"] = -GRID
    monkeypatch.chdir(tmp_path)
    assert_holds(file, "x", [GRID])


def test_loops_and_dangling_links(file):
    with h5py.File(file, "w") as handle:
        handle["a"], handle["b"], handle["c"] = map(h5py.SoftLink, ["/b", "/a", "/nothing"])
        group = handle.create_group("g")
        group["again"] = group
    assert "back to itself" in refusal(file, "a")
    assert "does not exist" in refusal(file, "c")
    with opened(file) as source:
        assert "holds itself" in list(source.outline())[-1].summary


@pytest.mark.parametrize("chunks", [None, (1, 100)])
def test_a_shape_of_terabytes_that_was_never_written(file, chunks):
    with h5py.File(file, "w") as handle:
        handle.create_dataset("x", (10**10, 100), "f8", chunks=chunks)
    assert "8,000,000,000,000 bytes" in refusal(file, "x")


def test_a_file_that_this_process_has_open_already(file):
    with h5py.File(file, "w") as handle:
        handle["x"] = GRID
    with h5py.File(file):
        assert_holds(file, "x", [GRID])


def test_octaves_own_layout_is_not_read_transposed(file):
    with h5py.File(file, "w") as handle:
        handle["x/type"], handle["x/value"] = "matrix", GRID.T
        handle["x"].attrs["OCTAVE_NEW_FORMAT"] = np.uint8(1)
    assert "save('-v7'" in refusal(file, "/x/value")


def test_a_few_columns_of_text_take_no_memory_for_those_between(file):
    with h5py.File(file, "w") as handle:
        handle.create_dataset("t", (4, 500_000), h5py.string_dtype())[:, 0] = list("abcd")
    with opened(file) as source:
        array = source.select("t")[0]
        tracemalloc.start()
        try:
            [slab] = array.slabs(1, 0, 2)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert slab.tolist() == [list("abcd"), [""] * 4]
    assert peak < 8e6  # The pointers between the first and the last take 24 MB.
