import io
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from arrayfeed.schema import NUMERIC_DTYPES
from tests.sources.reading import assert_holds, assert_same, opened, read, refusal

DTYPES = st.builds(
    lambda name, order: np.dtype(name).newbyteorder(order),
    st.sampled_from([*NUMERIC_DTYPES, "U3"]),
    st.sampled_from("<>"),
)
SHAPES = hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=6)


def filled(dtype, shape):
    """Different values everywhere, so that a misplaced one shows."""
    values = np.random.default_rng(0).integers(0, 100, shape)
    return np.asarray(values % 2 if dtype.kind == "b" else values).astype(dtype)


@settings(max_examples=120)
@given(DTYPES, SHAPES, st.sampled_from("CF"), st.sampled_from([np.savez, np.savez_compressed]))
def test_any_array_round_trips(tmp_path, tiny_slabs, dtype, shape, order, savez):
    values = np.asarray(filled(dtype, shape), order=order)
    np.save(tmp_path / "a.npy", values)
    savez(tmp_path / "a.npz", other=[1], x=values)
    assert_holds(tmp_path / "a.npy", None, [values])
    assert_holds(tmp_path / "a.npz", "x", [values])


@pytest.mark.parametrize("order", "CF")
def test_scattered_reads_give_the_same_as_a_transposition(tmp_path, order):
    values = np.asarray(filled(np.dtype("i4"), (3, 50, 7)), order=order)
    np.save(tmp_path / "a.npy", values)
    assert_holds(tmp_path / "a.npy", None, [values])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("aligned", [False, True])
def test_fields_of_a_structured_array(tmp_path, tiny_slabs, order, aligned):
    fields = [("id", "u1"), ("image", ">f4", (2, 3)), ("é", [("x", "<i8"), ("tag", "S2")])]
    records = np.zeros((5, 4), np.dtype(fields, align=aligned), order=order)
    records["image"] = np.arange(120).reshape(5, 4, 2, 3)
    records["é"]["x"] = np.arange(20).reshape(5, 4)
    records["é"]["tag"] = "ab"
    np.save(tmp_path / "a.npy", records)
    np.savez_compressed(tmp_path / "a.npz", table=records)
    assert_holds(tmp_path / "a.npy", "image", [records["image"]])
    assert_holds(tmp_path / "a.npy", "é.x", [records["é"]["x"]])
    assert_holds(tmp_path / "a.npz", "table.é.tag", [np.full((5, 4), "ab")])
    assert "id, image, é.x, é.tag" in refusal(tmp_path / "a.npy")


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_header_version(tmp_path, version):
    with open(tmp_path / "a.npy", "wb") as file:
        np.lib.format.write_array(file, np.arange(3), version)
    assert_same(read(tmp_path / "a.npy"), np.arange(3))


@pytest.mark.parametrize("order", "CF")
def test_files_that_differ_in_their_first_length_keep_their_own(tmp_path, order):
    lookalike = "a, 'shape': (7,), }"
    for shape in [(1,), (0,), (10,), (12_345,), (10, 2), (2, 10), (0, 2), (10, 0, 3)]:
        values = np.asarray(filled(np.dtype("i2"), shape), order=order)
        np.save(tmp_path / "plain.npy", values)
        assert_holds(tmp_path / "plain.npy", None, [values])
        np.save(tmp_path / "fields.npy", values.view([(lookalike, "i2")]))
        assert_holds(tmp_path / "fields.npy", lookalike, [values])


def test_a_header_from_python_2(tmp_path):
    header = b"{'descr': '<f8', 'fortran_order': False, 'shape': (2L,), }".ljust(69) + b"\n"
    (tmp_path / "a.npy").write_bytes(b"\x93NUMPY\1\0F\0" + header + np.array([1.0, 2]).tobytes())
    assert_same(read(tmp_path / "a.npy"), [1.0, 2.0])


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_zip64_with_any_compression(tmp_path, monkeypatch, method):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    values = np.arange(600).reshape(20, 30)
    with (
        zipfile.ZipFile(tmp_path / "a.npz", "w", method) as archive,
        archive.open("in/side.npy", "w", force_zip64=True) as member,
    ):
        np.save(member, values)
    assert_holds(tmp_path / "a.npz", "in/side", [values])


def test_the_checksum_is_checked_before_the_last_slab_even_of_a_part(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.arange(5000))
    content = bytearray((tmp_path / "a.npz").read_bytes())
    content[300] ^= 1
    (tmp_path / "a.npz").write_bytes(content)
    with opened(tmp_path / "a.npz") as source:
        array = source.select("x")[0]
        assert array.flat().checksummed
        for _ in range(2):
            with pytest.raises(Exception, match="CRC"):
                next(array.slabs(0, 0, 100))


def test_a_header_that_claims_terabytes(tmp_path):
    content = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(content, header)
    (tmp_path / "a.npy").write_bytes(content.getvalue())
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", content.getvalue())
    assert "8,000,000,000,000 bytes" in refusal(tmp_path / "a.npy")
    assert "8,000,000,000,000 bytes" in refusal(tmp_path / "a.npz", "x")


def test_arrays_appended_to_one_file_are_not_dropped(tmp_path):
    with open(tmp_path / "a.npy", "wb") as file:
        np.save(file, [1])
        np.save(file, [2])
    assert "several arrays" in refusal(tmp_path / "a.npy")


@pytest.mark.parametrize(
    ("values", "words"),
    [(np.zeros(2, "m8[s]"), 'astype("int64")'), (np.array([b"\xff"]), "not UTF-8")],
)
def test_types_that_a_record_cannot_hold(tmp_path, values, words):
    np.save(tmp_path / "a.npy", values)
    assert words in refusal(tmp_path / "a.npy")


def test_a_wrong_key_lists_the_right_ones(tmp_path):
    np.savez(tmp_path / "a.npz", features=[1], labels=[2])
    message = refusal(tmp_path / "a.npz", "label")
    assert "features, labels" in message
    assert "Did you mean 'labels'?" in message


def test_object_arrays_need_allow_pickle(tmp_path):
    rows = [np.arange(2), np.arange(5)]
    np.savez(tmp_path / "a.npz", rows=np.array(rows, object), words=np.array(["a", "é"], object))
    np.save(tmp_path / "b.npy", {"x": np.eye(2), "mixed": [1, "a"]})
    assert "allow_pickle: true" in refusal(tmp_path / "a.npz", "rows")
    assert_holds(tmp_path / "a.npz", "rows", rows, allow_pickle=True)
    assert_holds(tmp_path / "a.npz", "words", [["a", "é"]], allow_pickle=True)
    assert_holds(tmp_path / "b.npy", "x", [np.eye(2)], allow_pickle=True)
    assert "int, str" in refusal(tmp_path / "b.npy", "mixed", allow_pickle=True)
