import h5py
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from arrayfeed.errors import InputError, UsageError
from tests.sources.matfiles import (
    V5,
    VERSIONS,
    cell,
    put,
    put_cell,
    save,
    struct_array,
    tagged,
    v73,
)
from tests.sources.reading import assert_holds, assert_same, opened, read, read_all, refusal

CLASSES = ["f8", "f4", "c16", "c8", "?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]
# The writers drop trailing axes of length 1, as MATLAB does.
SHAPES = hnp.array_shapes(min_dims=2, max_dims=4, max_side=5).filter(lambda s: s[2:][-1:] != (1,))
ARRAYS = hnp.arrays(st.sampled_from(CLASSES), SHAPES, fill=st.nothing())
TEXTS = st.text("aé日 ", min_size=1, max_size=5)
GRIDS = st.sampled_from([(1, 1), (1, 3), (2, 1), (2, 2)])


@st.composite
def nested(draw, depth=3):
    """A value, a path into it, and the arrays that the path selects."""
    steps = draw(st.lists(st.sampled_from(["{:}", "{2}", ".f", "(:).f"]), max_size=depth))
    leaves = draw(st.sampled_from([hnp.arrays(st.sampled_from(CLASSES), (2, 3)), TEXTS]))

    def build(steps):
        if not steps:
            leaf = draw(leaves)
            return leaf, [leaf]
        shape = {"{2}": (2, 2), ".f": (1, 1)}.get(steps[0]) or draw(GRIDS)
        items, found = zip(*(build(steps[1:]) for _ in range(shape[0] * shape[1])), strict=True)
        selected = found[1] if steps[0] == "{2}" else [leaf for some in found for leaf in some]
        if steps[0].startswith("{"):
            return cell(items, shape), selected
        if shape == (1, 1):
            return {"a": "other", "f": items[0]}, selected
        return struct_array(shape, a=["other"] * len(items), f=items), selected

    value, selected = build(steps)
    return value, "v" + "".join(steps), selected


@settings(max_examples=30)
@given(ARRAYS)
def test_every_class_and_shape_is_the_same_in_every_version(tmp_path, tiny_slabs, values):
    for version in VERSIONS:
        assert_holds(save(tmp_path / "a.mat", version, v=values), "v", [values])


@settings(max_examples=40)
@given(nested())
def test_nested_data_is_the_same_in_every_version(tmp_path, case):
    value, path, expected = case
    for version in VERSIONS:
        assert_holds(save(tmp_path / "a.mat", version, v=value), path, expected)


def test_version_4(tmp_path, tiny_slabs):
    real = np.arange(24.0).reshape(4, 6)
    file = save(tmp_path / "a.mat", "v4", a=real, z=real - 2j, n=real.astype("i2"), s=["ab", "cd"])
    for name, expected in {"a": real, "z": real - 2j, "n": real, "s": ["ab", "cd"]}.items():
        assert_holds(file, name, [expected])


def save_sparse_v73(file, matrix):
    with v73(file) as handle:
        name = "logical" if matrix.dtype == bool else "double"
        group = tagged(handle.create_group("m"), name, sparse=np.uint64(matrix.shape[0]))
        group["jc"] = matrix.indptr.astype("u8")
        if matrix.nnz:
            stored = {"b": "u1", "f": "f8", "c": [("real", "f8"), ("imag", "f8")]}[
                matrix.dtype.kind
            ]
            group["ir"], group["data"] = matrix.indices.astype("u8"), matrix.data.view(stored)
    return file


@pytest.mark.parametrize("version", ["v4", *VERSIONS])
@pytest.mark.parametrize("dtype", ["f8", "c16", "?"])
@pytest.mark.parametrize("density", [0, 0.3])
def test_sparse_matrices_come_out_dense(tmp_path, tiny_slabs, version, dtype, density):
    matrix = scipy.sparse.random(9, 14, density, "csc", rng=1)
    matrix = matrix * (1 + 2j) if dtype == "c16" and density else matrix
    matrix = matrix.astype(bool) if dtype == "?" and version != "v4" else matrix
    file = tmp_path / "a.mat"
    save_sparse_v73(file, matrix) if version == "v7.3" else save(file, version, m=matrix)
    assert_holds(file, "m", [matrix.toarray()])


def test_a_sparse_matrix_too_large_to_be_dense(tmp_path):
    file = save(tmp_path / "a.mat", "v7", m=scipy.sparse.csc_matrix((10**9, 1000)))
    assert "limit" in refusal(file, "m")


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("compress", [False, True])
def test_values_have_their_class_and_not_their_storage_type(tmp_path, tiny_slabs, order, compress):
    v5, grid = V5(order), np.arange(90).reshape(9, 10)
    sparse = [v5.values([0, 1], "i4"), v5.values([0, 1, 2], "i4"), v5.element(9, b"\1\1")]
    file = v5.save(
        tmp_path / "a.mat",
        v5.matrix("d", 6, grid.shape, v5.values(grid, "u1")),
        v5.matrix("z", 0x806, grid.shape, v5.values(grid, "u1"), v5.values(grid - 0.5, "f8")),
        v5.matrix("iq", 0x80A, grid.shape, v5.values(grid, "i2"), v5.values(~grid, "i2")),
        v5.matrix("mistagged", 0x205, (2, 2), *sparse),
        compress=compress,
    )
    assert_holds(file, "d", [grid.astype("f8")])
    assert_holds(file, "z", [grid + 1j * (grid - 0.5)])
    assert_holds(file, "iq", [(grid + 1j * ~grid).astype("c8")])
    assert_holds(file, "mistagged", [np.eye(2, dtype=bool)])


def test_char_matrices_keep_padding_and_surrogate_pairs(tmp_path, tiny_slabs):
    rows = ["A ", "😀", "é日"]
    units = np.array([np.frombuffer(row.encode("utf-16-le"), "<u2") for row in rows])
    pages, v5 = np.stack([units, units[::-1]], axis=2), V5(">")
    arrays = {"s": units, "pages": pages}
    with v73(tmp_path / "new.mat") as handle:
        for name, values in arrays.items():
            put(handle, name, values, "char")
    matrices = [v5.matrix(name, 4, a.shape, v5.values(a, "u2")) for name, a in arrays.items()]
    for file in (tmp_path / "new.mat", v5.save(tmp_path / "old.mat", *matrices)):
        assert_holds(file, "s", [rows])
        assert_holds(file, "pages", [np.array([rows, rows[::-1]]).T])


@pytest.mark.parametrize("version", VERSIONS)
def test_empties(tmp_path, version):
    items = [np.zeros((0, 0)), "", np.zeros((0, 3), "i2")]
    groups = cell([cell([np.eye(2)]), np.zeros((0, 0)), cell([], (0, 0)), cell([np.eye(3)])])
    file = save(tmp_path / "a.mat", version, c=cell(items), none=cell([], (0, 0)), groups=groups)
    assert_holds(file, "c{:}", items)
    assert_holds(file, "none{:}", [])
    assert_holds(file, "groups{:}{:}", [np.eye(2), np.eye(3)])
    with opened(file) as source:
        assert [array.untyped for array in source.select("c{:}")] == [True, False, False]


def test_a_canonical_empty_and_a_header_that_says_7_0(tmp_path):
    with v73(tmp_path / "a.mat", b"MATLAB 7.0 MAT-file") as handle:
        put_cell(handle, "c", [put(handle, "e", np.zeros(2, "u8"), "canonical empty", empty=1)])
    assert_holds(tmp_path / "a.mat", "c{:}", [np.zeros((0, 0))])


def test_a_long_cell_in_column_major_order(tmp_path, monkeypatch):
    monkeypatch.setattr("arrayfeed.sources.matlab.v73.REFERENCES_AT_ONCE", 5)
    items = [np.full((1, 1), float(i)) for i in range(24)]
    for version in VERSIONS:
        file = save(tmp_path / "a.mat", version, c=cell(items, (2, 3, 4)))
        assert_holds(file, "c{:}", items)
        assert_same(read(file, "c{2,1,3}"), items[13])
        with opened(file) as source:
            selection = source.select("c{:}")
            assert [selection[i].read().item() for i in (20, 3, 4)] == [20, 3, 4]


ODD_ONES = [
    *(np.arange(6).reshape(2, 3).astype(dtype) for dtype in CLASSES),
    *(np.ones((3, 1, 2)), np.zeros((0, 3), "u8"), np.ones((40, 40)), "text", np.eye(2, dtype="u8")),
]


@pytest.mark.parametrize("path", ["c{:}", "s{:}.a.x", "sa(:).x"])
def test_the_shortcut_through_headers_tells_every_kind_of_cell_apart(tmp_path, path):
    items = ODD_ONES * 2
    wide = [{"a": {"x": item, **{f"f{n}": 0.0 for n in range(12)}}} for item in items]
    values = {"c": cell(items), "s": cell(wide), "sa": struct_array((2, len(ODD_ONES)), x=items)}
    name = path[:2].rstrip("{")
    file = save(tmp_path / "a.mat", "v7.3", **{name: values[name]})
    assert_holds(file, path, items)
    with opened(file) as source:
        assert "_PlainArray" in {type(array).__name__ for array in source.select(path)}


def test_the_shortcut_on_compact_and_big_endian_datasets(tmp_path):
    compact = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    compact.set_layout(h5py.h5d.COMPACT)
    items = [np.arange(6).reshape(2, 3).astype(dtype) for dtype in ("<f8", ">f8") * 5]
    with v73(tmp_path / "a.mat") as handle:
        nodes = [
            handle.create_dataset(f"#{i}", data=x.T, dcpl=compact) for i, x in enumerate(items)
        ]
        put_cell(handle, "c", [tagged(node, "double") for node in nodes])
    assert_holds(tmp_path / "a.mat", "c{:}", items)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("dat", "It has: data, sa. Did you mean 'data'?"),
        (None, "data, sa"),
        ("data", "is a 1×2 cell, not an array. Paths that lead to arrays: data{:}.x"),
        ("data.x", "data{:}.x"),
        ("data{:}", "data{1}.x"),
        ("data{:}.y", "data{1} has no field 'y'. It has: x."),
        ("data{0}.x", "Indices start at 1"),
        ("data{3}.x", "no element {3}"),
        ("data{:}.x{:}", "is a 2×2 double"),
        ("sa.x", "sa(:).x"),
        ("sa{:}.x", "sa(:).x"),
    ],
)
def test_a_wrong_path_is_told_the_right_one(tmp_path, version, path, words):
    structs = struct_array((1, 2), x=[np.eye(2)] * 2)
    file = save(tmp_path / "a.mat", version, data=cell([{"x": np.eye(2)}] * 2), sa=structs)
    assert words in refusal(file, path)


def test_a_path_that_is_not_matlabs(tmp_path):
    with pytest.raises(UsageError, match="not a MATLAB path"):
        read_all(save(tmp_path / "a.mat", "v7", x=1.0), "/x")


@pytest.mark.parametrize("version", VERSIONS)
def test_a_bad_cell_condemns_itself_alone(tmp_path, version):
    good = {"x": np.eye(2)}
    groups = cell([cell([good, good]), "stray", cell([good])])
    file = save(tmp_path / "a.mat", version, c=cell([good, "stray", good]), groups=groups)
    with opened(file) as source:
        for path, bad, words in [("c{:}.x", 1, "mixed-type cell"), ("groups{:}{:}.x", 2, "char")]:
            selection = source.select(path)
            with pytest.raises(InputError, match=words):
                selection[bad]
            assert_same(selection[bad + 1].read(), np.eye(2))


def test_objects_are_refused_with_the_line_that_converts_them(tmp_path):
    with v73(tmp_path / "new.mat") as handle:
        put(
            handle,
            "s",
            np.array([[0xDD000000, 2, 1, 1, 1, 1]], "u4"),
            "dictionary",
            object_decode=3,
        )
        tagged(handle.create_group("f"), "function_handle", object_decode=1)
        put(handle, "x", [[1.0]], "double")
    v5 = V5()
    v5.save(
        tmp_path / "old.mat",
        v5.matrix("s", 17, None, v5.element(1, b"MCOS"), v5.element(1, b"dictionary")),
        v5.matrix("f", 16, (1, 1)),
        v5.matrix("x", 6, (1, 1), v5.values([1], "u1")),
    )
    for file in (tmp_path / "new.mat", tmp_path / "old.mat"):
        assert "MATLAB object (dictionary)" in refusal(file, "s")
        assert "x = values(s);" in refusal(file, "s")
        assert "function handle" in refusal(file, "f")
        assert_same(read(file, "x"), [[1.0]])


def test_a_cell_that_refers_to_itself(tmp_path):
    with v73(tmp_path / "a.mat") as handle:
        loop = tagged(handle.create_dataset("c", (1, 300), h5py.ref_dtype), "cell")
        loop[...] = np.full((1, 300), loop.ref)
    for path in ("c", "c{:}", "c" + "{:}" * 8):
        assert "refers to itself" in refusal(tmp_path / "a.mat", path)


def test_nesting_past_the_limit(tmp_path):
    v5 = V5()
    inner = v5.matrix("", 6, (1, 1), v5.values([1], "u1"))
    for name in [""] * 2000 + ["c"]:
        inner = v5.matrix(name, 1, (1, 1), inner)
    assert "more than 32 levels" in refusal(v5.save(tmp_path / "a.mat", inner), "c{:}")


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize(("flags", "path"), [(6, "x"), (1, "x{:}")])
def test_a_size_that_the_file_cannot_hold(tmp_path, compress, flags, path):
    v5 = V5()
    matrix = v5.matrix("x", flags, (10**6, 10**6), v5.values([1], "f8"))
    assert "1,000,000,000,000" in refusal(
        v5.save(tmp_path / "a.mat", matrix, compress=compress), path
    )


def test_a_failed_checksum_condemns_even_the_first_cell(tmp_path, tiny_slabs):
    noise = np.random.default_rng(0).normal(size=(50, 100))
    file = save(tmp_path / "a.mat", "v7", c=cell([noise, noise + 1]))
    file.write_bytes(file.read_bytes()[:-2] + b"??")
    assert "corrupt" in refusal(file, "c{1}")
